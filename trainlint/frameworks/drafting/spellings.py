"""The public classes and functions of a package, each with all the names that it can be imported by."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.library_source.definitions import Definition, LibrarySource
from trainlint.frameworks.rows import NO_ROW

_TEST_MODULES = frozenset({"conftest", "test", "tests"})


@dataclass(frozen=True)
class Export:
    definition: Definition
    name: str  # the canonical one
    aliases: tuple[str, ...]


def exports(source: LibrarySource, package: str, catalogue: Catalogue) -> list[Export]:
    """What `package` defines, and what it re-exports of the libraries in `catalogue`, in order of name."""
    modules = [
        module for module in source.modules(package) if _TEST_MODULES.isdisjoint(module.name.split(".")[1:])
    ]
    module_names = {module.name for module in modules}
    spellings: dict[Definition, set[str]] = defaultdict(set)
    for module in modules:
        for name in source.public_names(module):
            if definition := source.member(module, name):
                spellings[definition].add(f"{canonical_name(catalogue, module.name)}.{name}")
    found = []
    for definition, names in spellings.items():
        if definition.kind in ("class", "function") and _is_in(definition, package.partition(".")[0]):
            name = min(names, key=lambda name: _preference(name, definition))
        elif catalogue.function(name := canonical_name(catalogue, definition.name)) is NO_ROW:
            continue
        # An alias that is also a module would rename all that is imported from that module.
        found.append(Export(definition, name, tuple(sorted(names - module_names - {name}))))
    return sorted(found, key=lambda export: export.name)


def canonical_name(catalogue: Catalogue, name: str) -> str:
    return reduce(catalogue.canonical, name.split("."), "")


def _is_in(definition: Definition, package: str) -> bool:
    return definition.name.partition(".")[0] == package


def _preference(name: str, definition: Definition) -> tuple[bool, int, bool, str]:
    """The canonical name is public and short, and ends as the definition does."""
    return "._" in name, name.count("."), name.rpartition(".")[2] != definition.name.rpartition(".")[2], name
