"""Work out the names that code computes to look something up, as in `getattr(zoo, f"{kind.title()}Net")`.

This is done only for a look-up. Elsewhere, rules want to see how a text was made.
"""

from collections.abc import Callable, Sequence

from trainlint import syntax
from trainlint.interpreter.evaluation.choices import arms, with_arms
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.folding import compute_text
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Choice,
    Class,
    Constant,
    Function,
    Item,
    Operation,
    Value,
)

_MAX_DEPTH = 5  # of operations inside each other; each level can multiply the work
_MAX_LENGTH = 200  # of a name
_TEXT_METHODS = frozenset(
    {"capitalize", "casefold", "lower", "removeprefix", "removesuffix", "replace", "strip", "title", "upper"}
)
_SPLITTING_METHODS = frozenset({"partition", "rpartition", "rsplit", "split"})

_Compute = Callable[[Sequence[syntax.Scalar]], object]


def spelled(machine: Machine, name: Value, depth: int = 0) -> Value:
    """`name` as a constant, or as a choice with constant arms, as far as it can be worked out."""
    recipe = _recipe(name) if depth < _MAX_DEPTH else None
    if recipe is None:
        return name
    compute, written = recipe
    parts = [spelled(machine, part, depth + 1) for part in written]
    varying = [part for part in parts if type(part) is not Constant]
    if len(varying) > 1 or (varying and type(varying[0]) is not Choice):
        return name

    def with_arm(arm: Value) -> Value:
        known = [part if type(part) is Constant else arm for part in parts]
        scalars = [part.value for part in known if type(part) is Constant]
        try:
            text = compute(scalars) if len(scalars) == len(known) else None
        except (AttributeError, IndexError, TypeError, ValueError):
            return name
        is_name = isinstance(text, str) and len(text) <= _MAX_LENGTH
        return machine.stamp(Constant(str(text)), name.syntax) if is_name else name

    if not varying:
        return with_arm(name)
    possible = arms(varying[0])
    return (possible and with_arms(machine, varying[0], {arm: with_arm(arm) for arm in possible})) or name


def _recipe(name: Value) -> tuple[_Compute, list[Value]] | None:
    """How to compute `name`, and the values to compute it from."""
    match name:
        case Attribute(base=Class(definition=definition) | Function(definition=definition), attribute=word):
            if definition and word in ("__name__", "__qualname__"):
                return _joined, [Constant(definition.name)]
        case Operation(symbol="format" | "+", syntax=syntax.Operator(symbol="format" | "+")):
            return _joined, name.operands
        case Operation(symbol="format", syntax=syntax.Operator(symbol="%")):
            return _filled("%"), name.operands
        case Call(method="format", receiver=Value() as text) if not name.keywords:
            return _filled("format"), [text, *name.arguments]
        case Call(method=str(method), receiver=Value() as text) if (
            method in _TEXT_METHODS and not name.keywords
        ):
            return (lambda parts: getattr(parts[0], method)(*parts[1:])), [text, *name.arguments]
        case Item(
            base=Call(method=str(method), receiver=Value() as text) as split, key=Constant(value=int(at))
        ):
            if method in _SPLITTING_METHODS and not split.keywords:
                return (lambda parts: getattr(parts[0], method)(*parts[1:])[at]), [text, *split.arguments]
    return None


def _joined(parts: Sequence[syntax.Scalar]) -> str | None:
    """Not for numbers, whose format in an f-string is not kept."""
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(parts) else None


def _filled(symbol: str) -> _Compute:
    return lambda parts: (text := compute_text(symbol, parts)) and text.value


def by_name(machine: Machine, name: Value, look_up: Callable[[str], Value | None]) -> Value | None:
    """What `look_up` finds for each text that `name` may be. None if no such text is known."""
    name = spelled(machine, name)
    found: dict[Value, Value] = {}
    results: dict[str, Value | None] = {}
    for arm in arms(name) or ():
        if type(arm) is not Constant:
            found[arm] = machine.unknown(arm.syntax)
        elif isinstance(arm.value, str):
            if arm.value not in results:
                results[arm.value] = look_up(arm.value)
            if result := results[arm.value]:
                found[arm] = result
    return with_arms(machine, name, found) if any(results.values()) else None
