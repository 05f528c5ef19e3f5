"""pip's requirements and constraints files."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.markers import Marker

from trainlint.dependencies.listing import Declaration, Include, Listing
from trainlint.dependencies.readers.specifiers import conda_declaration, pip_declaration, wheel_declaration
from trainlint.dependencies.versions import ANY_VERSION
from trainlint.findings import Place
from trainlint.sources import Problem, Source

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-(?P<short>[rc])|--(?P<long>requirement|constraint)[=\s])\s*(?P<target>.+)")
_EDITABLE = re.compile(r"^(-e|--editable[=\s])\s*")
_OPTIONS = re.compile(r"(^|\s)--?[A-Za-z].*")
_LOCATION = re.compile(r"[^@;]*[/\\]|\.|\w+[+:]|[^@\s]+\.(whl|zip|tar|tar\.\w+|tgz)(\[.*\])?\s*(;|$)")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_CONDA_EXPORT = re.compile(r"[\w.-]+=[\w.*+!]+(=\S+)?")


def read_requirements(source: Source) -> Listing:
    listing = Listing()
    for text, place in _logical_lines(source):
        read_line(text, place, listing)
    return listing


def read_line(text: str, place: Place, listing: Listing) -> None:
    """Add the requirement or the `-r` or `-c` include in `text` to `listing`."""
    if include := _INCLUDE.fullmatch(text):
        target = include["target"].strip("\"'").replace("\\", "/")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(place.path), target))
        if not re.search(r"^(\.\.)?/|:|\$\{", path):  # only the project's own files are read
            listing.includes.append(Include(path, place, (include["short"] or include["long"])[0] == "c"))
        return
    text = _OPTIONS.sub("", _EDITABLE.sub("", text)).strip()
    try:
        if declaration := _declaration(text, place):
            listing.declarations.append(declaration)
    except ValueError as error:
        listing.problems.append(invalid_requirement(error, place))


def invalid_requirement(error: ValueError, place: Place) -> Problem:
    return Problem(place.span, f"Invalid requirement: {str(error).splitlines()[0]}")


def _declaration(text: str, place: Place) -> Declaration | None:
    if not text or text == "@EXPLICIT":
        return None
    if _CONDA_EXPORT.fullmatch(text):  # `conda list --export` is often saved under this name
        return conda_declaration(text, place)
    if _LOCATION.match(text):
        location, *marker = re.split(r";\s", text, maxsplit=1)
        egg = _EGG.search(location)
        found = wheel_declaration(location.strip(), place)
        found = found or (Declaration(egg[1], ANY_VERSION, place) if egg else None)
        return replace(found, marker=Marker(marker[0])) if found and marker else found
    if "${" in text:  # pip fills in environment variables, so the version is unknown
        name = re.match(r"[\w.-]+", text)
        return Declaration(name[0], ANY_VERSION, place) if name else None
    return pip_declaration(text, place)


def _logical_lines(source: Source) -> Iterator[tuple[str, Place]]:
    """Lines joined at backslashes and without comments, each with the place of its first part."""
    parts: list[str] = []
    place = None
    for row, line in enumerate([*source.lines, ""], 1):
        code = _COMMENT.sub("", line)
        continued = line.endswith("\\") and not line.lstrip().startswith("#")
        parts.append(line[:-1] if continued else code)
        if place is None and (shown := code.removesuffix("\\").rstrip()):
            start = len(shown.encode()) - len(shown.lstrip().encode())
            place = Place(source.path, (row, start, row, len(shown.encode())))
        if not continued:
            if place:
                yield _COMMENT.sub("", "".join(parts)).strip(), place
            parts, place = [], None
