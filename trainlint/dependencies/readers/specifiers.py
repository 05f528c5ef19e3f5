"""The spellings of a version range: pip's, conda's and Poetry's."""

import re
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from trainlint.dependencies.listing import Declaration
from trainlint.dependencies.versions import ANY_VERSION, Versions
from trainlint.findings import Place

_CLAUSE = re.compile(r"\s*(\^|~=?|[<>!=]=|[<>=])?\s*([^\s,]+)")
_CONDA_SPEC = re.compile(r"(?:\S+::)?(?P<name>\w[\w.-]*)\s*(?P<rest>.*)")
_CONDA_BRACKET = re.compile(r"""\[.*?version=(?:["']([^"']*)|([^,\]]*))""")
_CONDA_BUILD = re.compile(r"(?<=[\w*])(?:=|\s+)[\w*][^\s,|]*$")


def pip_declaration(text: str, place: Place, group: str | None = None) -> Declaration:
    """Parse `text` as a PEP 508 requirement. Raises `InvalidRequirement`."""
    requirement = Requirement(text)
    wheel = wheel_declaration(requirement.url, place) if requirement.url else None
    versions = wheel.versions if wheel else Versions.of(requirement.specifier)
    return Declaration(requirement.name, versions, place, requirement.marker, group)


def wheel_declaration(location: str, place: Place) -> Declaration | None:
    """What a wheel's path or URL pins through its file name."""
    try:
        name, version, _, _ = parse_wheel_filename(unquote(re.split(r"[/\\]", urlsplit(location).path)[-1]))
    except (InvalidWheelFilename, ValueError):
        return None
    return Declaration(name, Versions.of(f"=={version}"), place)


def conda_declaration(text: str, place: Place) -> Declaration | None:
    """A match specification, such as `conda-forge::numpy=1.19=py37_0`."""
    spec = _CONDA_SPEC.fullmatch(text.strip())
    if not spec:
        return None
    bracket = _CONDA_BRACKET.search(spec["rest"])
    wanted = bracket[1] or bracket[2] or "" if bracket else _CONDA_BUILD.sub("", spec["rest"].split("[")[0])
    return Declaration(
        spec["name"], _loose_versions(wanted, prefix_operators=("", "=")), place, by_conda=True
    )


def poetry_versions(text: str) -> Versions:
    """The versions that a Poetry range such as `^1.2 || ~2.0` allows."""
    return _loose_versions(text, prefix_operators=())


def _loose_versions(text: str, prefix_operators: tuple[str, ...]) -> Versions:
    """A range with no PEP 440 equivalent, such as OpenSSL's `1.1.1g`, allows any version."""
    try:
        options = [
            ",".join(_clause(sign, version, prefix_operators) for sign, version in _CLAUSE.findall(option))
            for option in re.split(r"\|+", text)
        ]
        return Versions.of(*options)
    except ValueError:
        return ANY_VERSION


def _clause(operator: str, version: str, prefix_operators: tuple[str, ...]) -> str:
    stem = version.rstrip(".*")
    if not stem:
        return ""
    if operator in ("^", "~"):
        release = Version(stem).release
        first_nonzero = next((index for index, part in enumerate(release) if part), len(release) - 1)
        kept = release[: first_nonzero + 1] if operator == "^" else release[:2]
        return f">={stem},<{'.'.join(map(str, (*kept[:-1], kept[-1] + 1)))}"
    if operator not in ("", "=", "==", "!="):
        return operator + stem
    is_prefix = (stem != version or operator in prefix_operators) and Version(stem).base_version == stem
    return ("!=" if operator == "!=" else "==") + stem + (".*" if is_prefix else "")
