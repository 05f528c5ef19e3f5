"""What a rule may ask `autofix` to do, as plain, hashable data: one subclass of `Remedy` per codemod."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """Of nested remedies, only the outermost one's fields after `message` count."""

    safe: bool
    message: str
    # The repair has looked at each run of the edited code in this trace, also those that have no finding.
    suits_every_run: bool = False
    # Top-level variables or attributes that change in form. An importer's read of one rules the fix out.
    alters: frozenset[str] = frozenset()
    # The call that reads a file whose contents change. Any other file that makes it rules the fix out.
    file_reader: str | None = None
