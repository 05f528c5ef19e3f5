"""Names with wildcards in them, such as `transformers.**` and `*Scheduler`."""

import re
from functools import cache

from trainlint.frameworks.schema import FunctionTable


def has_patterns(table: FunctionTable) -> bool:
    """Whether `table` has a wildcard other than a `*` or `**` that is a whole name, which an index finds."""
    return "*" in table.owners or any("*" in name and name.strip("*") for name in table.names.split())


def matches(patterns: str, name: str) -> bool:
    """Whether the dotted `name` is one of `patterns`, which are split at white space."""
    return bool(_compiled(patterns).fullmatch(name)) if "*" in patterns else name in patterns.split()


@cache
def _compiled(patterns: str) -> re.Pattern[str]:
    forms = (
        re.escape(pattern)
        .replace(r"\.\*\*", r"(?:\.\w+)*")
        .replace(r"\*\*", r"[\w.]+")
        .replace(r"\*", r"\w*")
        for pattern in patterns.split()
    )
    return re.compile("|".join(forms))
