"""Draft a model file from the source of a package, which is read and never imported."""

from collections.abc import Iterable
from pathlib import Path

from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.drafting.document import document
from trainlint.frameworks.drafting.inheritance import Inheritance
from trainlint.frameworks.drafting.spellings import exports
from trainlint.frameworks.library_source.definitions import LibrarySource


def draft(package: str, search_paths: Iterable[Path], catalogue: Catalogue) -> list[str] | None:
    """The lines of a model file for `package`, or None if `search_paths` have no source of it."""
    top = package.partition(".")[0]
    # The catalogue knows the frameworks' classes by name, so a draft is the same with or without them.
    source = LibrarySource(search_paths, is_skipped=lambda name: name != top and catalogue.is_framework(name))
    if not any(module.path for module in source.modules(package)):
        return None
    found = exports(source, package, catalogue)
    inheritance = Inheritance(source, catalogue)
    rows = {export: inheritance.row(export.definition) for export in found}
    clearing = {export for export in found if inheritance.clears_in_step(export.definition)}
    return list(document(package, source, rows, clearing))
