"""Remedies that any rule can ask for.

Their templates are Python code with two kinds of field. `{0}`, `{1}`... stand for the code at places,
and get brackets where they need them. A dotted name such as `{torch.no_grad}` stands for the file's own
spelling of it, which is imported if there is none; `{a.b|c.d}` takes the first that the file can spell.
"""

from dataclasses import dataclass

from trainlint.autofix.remedies import Remedy
from trainlint.findings import Place


@dataclass(frozen=True, kw_only=True)
class ReplaceText(Remedy):
    """Replace the expression at `place`. It is `{0}` in the template, and `parts` are `{1}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SetKeyword(Remedy):
    """Add or change an argument of the call at `place`. `parts` are `{0}` onwards."""

    place: Place
    name: str
    template: str
    parts: tuple[Place, ...] = ()
    position: int | None = None  # the parameter's index, unless it is keyword-only


@dataclass(frozen=True, kw_only=True)
class CallEarlier(Remedy):
    """Move the method call at `place`, which has no arguments, to just before the one at `before`."""

    place: Place
    before: Place


@dataclass(frozen=True, kw_only=True)
class CallSuccessor(Remedy):
    """Turn the method call at `place` into a call of `method`, whose parameters are in another order."""

    place: Place
    method: str
    positional: tuple[str, ...]  # the old parameters in order; only the first keeps its position
    renamed: tuple[tuple[str, str], ...] = ()
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class InsertStatement(Remedy):
    """Insert statements before or after the one that `place` starts in. `parts` are `{0}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()
    after: bool = False


@dataclass(frozen=True, kw_only=True)
class ReplaceStatement(Remedy):
    """Replace the statement that `place` starts in. `parts` are `{0}` onwards in the template."""

    place: Place
    template: str
    parts: tuple[Place, ...]


@dataclass(frozen=True, kw_only=True)
class MoveStatement(Remedy):
    """Move the statement that `place` starts in to just after that of `after`, in the same function."""

    place: Place
    after: Place


@dataclass(frozen=True, kw_only=True)
class WrapInScope(Remedy):
    """Indent the statement that `place` starts in under `with`. `template` gives the context manager."""

    place: Place
    template: str


@dataclass(frozen=True, kw_only=True)
class MoveScope(Remedy):
    """Enter the manager at `place` around the statements that `around` start in, and no longer where it is.

    It is an item of a `with`, or a statement of its own.
    """

    place: Place
    around: tuple[Place, ...]


@dataclass(frozen=True, kw_only=True)
class Combined(Remedy):
    """Remedies that land together or not at all. Only this one's `safe` and `message` count."""

    remedies: tuple[Remedy, ...]


@dataclass(frozen=True, kw_only=True)
class FirstOf(Remedy):
    """The first of these remedies that can be carried out, with its own `safe` and `message`."""

    remedies: tuple[Remedy, ...]
    safe: bool = False
    message: str = ""
