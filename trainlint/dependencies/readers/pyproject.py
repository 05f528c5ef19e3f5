"""`pyproject.toml`: the standard tables, dependency groups and Poetry's."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from packaging.markers import InvalidMarker, Marker

from trainlint.dependencies.listing import PYTHON, Declaration, Listing
from trainlint.dependencies.readers.documents import Node, parse_toml
from trainlint.dependencies.readers.requirements import invalid_requirement
from trainlint.dependencies.readers.specifiers import pip_declaration, poetry_versions, wheel_declaration
from trainlint.dependencies.versions import ANY_VERSION, Versions
from trainlint.sources import Source


def read_pyproject(source: Source) -> Listing:
    document = parse_toml(source)
    listing = Listing()
    if python := document["project"]["requires-python"].text:
        listing.declarations.append(Declaration(PYTHON, poetry_versions(python.value), python.place))
    for group, requirements in _requirement_lists(document):
        for text in filter(None, (element.text for element in requirements.elements())):
            try:
                if not text.value.startswith("-e") and "{" not in text.value:  # PDM's and Hatch's local paths
                    listing.declarations.append(pip_declaration(text.value, text.place, group))
            except ValueError as error:
                listing.problems.append(invalid_requirement(error, text.place))
    for group, table in _poetry_tables(document["tool"]["poetry"]):
        listing.declarations += filter(
            None, (_poetry_declaration(*entry, group) for entry in table.entries())
        )
    return listing


def _requirement_lists(document: Node) -> Iterator[tuple[str | None, Node]]:
    yield None, document["project"]["dependencies"]
    yield from document["project"]["optional-dependencies"].entries()
    yield from document["dependency-groups"].entries()


def _poetry_tables(poetry: Node) -> Iterator[tuple[str | None, Node]]:
    yield None, poetry["dependencies"]
    yield "dev", poetry["dev-dependencies"]
    for name, group in poetry["group"].entries():
        yield name, group["dependencies"]


def _poetry_declaration(name: str, entry: Node, group: str | None) -> Declaration | None:
    """`entry` is a range, a table, or a list of tables that are alternatives."""
    options = entry.elements() or [entry]
    first = options[0]
    shown = (
        first.text or first["version"].text or first["url"].text or first["git"].text or first["path"].text
    )
    if not shown:
        return None
    marker = _poetry_marker(first) if len(options) == 1 else None
    group = f"extra with {name}" if first["optional"].value is True else group
    return Declaration(name, reduce(or_, map(_poetry_option, options)), shown.place, marker, group)


def _poetry_option(option: Node) -> Versions:
    if wanted := option.text or option["version"].text:
        return poetry_versions(wanted.value)
    location = option["url"].text or option["path"].text
    wheel = wheel_declaration(location.value, location.place) if location else None
    return wheel.versions if wheel else ANY_VERSION


def _poetry_marker(option: Node) -> Marker | None:
    conditions = []
    if markers := option["markers"].text:
        conditions.append(markers.value)
    if platform := option["platform"].text:
        conditions.append(f"sys_platform == {platform.value!r}")
    if python := option["python"].text:
        conditions.append(
            " or ".join(
                " and ".join(f"python_version {clause.operator} {clause.version!r}" for clause in specifiers)
                for specifiers in poetry_versions(python.value).options
            )
        )
    try:
        return Marker(" and ".join(f"({condition})" for condition in conditions if condition))
    except InvalidMarker:  # there is no condition, or none that has a standard spelling
        return None
