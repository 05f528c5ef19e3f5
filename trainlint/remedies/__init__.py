"""What a rule may ask `autofix` to do, as plain, hashable data: one subclass of `Remedy` per codemod."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Remedy:
    safe: bool
    message: str
