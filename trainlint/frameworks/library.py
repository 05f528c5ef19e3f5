"""One model file, read and indexed by name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from trainlint.frameworks.patterns import has_patterns, matches
from trainlint.frameworks.reading import ModelError, read_toml
from trainlint.frameworks.roles import TRAINING_ROLES, Training, roles_named
from trainlint.frameworks.schema import ANY, UNKNOWN, CallTable, FunctionTable, MethodTable, ModelFile


class Library:
    """The tables of the model file at `path`, indexed by dotted name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = file = read_toml(path, ModelFile)
        self.aliases = {other: name for name, others in file.aliases.items() for other in others.split()}
        for name, others in file.aliases.items():
            if name in self.aliases or any(self.aliases[other] != name for other in others.split()):
                raise self.error(
                    "A spelling has one canonical name, which is no alias itself", f"aliases.{name}"
                )
        self.functions = _by_name(file.functions)
        self._patterned = list(filter(has_patterns, file.functions))
        self.methods = _by_name(file.methods)
        self.attributes = {
            (owner, name): table.kind
            for table in file.attributes
            for owner in table.of.split()
            for name in table.names.split()
        }

    @cached_property
    def training_names(self) -> frozenset[str]:
        """The names of calls that have a training role, and are unlikely to mean something else."""
        methods = [table for table in self.file.methods if _trains(table)]
        steps = {table.owners for table in methods if "__call__" in table.names.split()}
        functions = [table for table in self.file.functions if _trains(table) or table.returns in steps]
        names = {name for table in functions for name in table.names.split()}
        names |= {name for table in methods for name in table.names.split() if _implies_training(name, table)}
        return frozenset(names - {name for _, name in self.attributes})  # `grad` is mostly the attribute

    def matching(self, name: str) -> list[CallTable]:
        """The tables that cover the function `name` by a pattern such as `*Scheduler`."""
        module, _, last = name.rpartition(".")
        return [
            table
            for table in self._patterned
            if matches(table.owners, module) and matches(table.names, last)
            if not matches(table.excluding, last)
        ]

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


def _trains(table: CallTable) -> bool:
    return not TRAINING_ROLES.isdisjoint(roles_named(table.roles))


def _implies_training(method: str, table: MethodTable) -> bool:
    """Whether the name `method` alone implies training. Many objects have a `step` or an `update`."""
    return "_" in method or table.owners in (ANY, UNKNOWN) or Training.FITS in roles_named(table.roles)
