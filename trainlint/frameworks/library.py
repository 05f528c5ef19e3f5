"""One model file, read and indexed by name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from trainlint.frameworks.reading import ModelError, read_toml
from trainlint.frameworks.roles import TRAINING_ROLES, roles_named
from trainlint.frameworks.schema import GUESSED, CallTable, FunctionTable, MethodTable, ModelFile


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = file = read_toml(path, ModelFile)
        self.aliases = {other: name for name, others in file.aliases.items() for other in others.split()}
        self.functions = _by_name(file.functions)
        self.methods = _by_name(file.methods)
        self.attributes = {
            (owner, name): table.kind
            for table in file.attributes
            for owner in table.of.split()
            for name in table.names.split()
        }

    @cached_property
    def training_names(self) -> frozenset[str]:
        """The last names of the functions and methods that have a training role."""
        tables = (*self.file.functions, *(table for table in self.file.methods if table.owners != GUESSED))
        training = (table for table in tables if not TRAINING_ROLES.isdisjoint(roles_named(table.roles)))
        return frozenset(name for table in training for name in table.names.split())

    def error(self, problem: str, place: str) -> ModelError:
        return ModelError(f"{self.path}: {problem} - at `$.{place}`")


def _by_name(tables: Iterable[FunctionTable | MethodTable]) -> dict[str, list[tuple[str, CallTable]]]:
    """For each dotted name or pattern, the tables that list it, each with the module or kind it is under."""
    index = defaultdict(list)
    for table in tables:
        for owner in table.owners.split():
            entry: tuple[str, CallTable] = owner, table
            for name in table.names.split():
                index[f"{owner}.{name}"].append(entry)
    return dict(index)
