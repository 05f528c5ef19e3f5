"""Recognise dependency files by their names."""

import re
from enum import Enum


class Format(Enum):
    """Each format's value is the pattern of its paths."""

    REQUIREMENTS = r"([^/]*[-_.])?(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.(txt|in)"
    PYPROJECT = r"pyproject\.toml"
    TOML_LOCK = r"(poetry|uv|pdm)\.lock|pylock(\.[^./]+)?\.toml"
    PIPFILE_LOCK = r"Pipfile\.lock"
    CONDA = r"([^/]*[-_.])?(environment|conda|env)([-_.][^/]*)?\.ya?ml"


LOCKS = (Format.TOML_LOCK, Format.PIPFILE_LOCK)

_PATHS = re.compile(
    "(?:^|/)(?:" + "|".join(f"(?P<{member.name}>{member.value})" for member in Format) + ")$", re.IGNORECASE
)


def format_of(path: str) -> Format | None:
    match = _PATHS.search(path)
    return Format[match.lastgroup] if match and match.lastgroup else None


def is_dependency_file(path: str) -> bool:
    """Whether the file at this path, with forward slashes, may declare versions."""
    return format_of(path) is not None
