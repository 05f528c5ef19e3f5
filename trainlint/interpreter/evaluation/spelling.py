"""Work out the names that code computes to look something up, as in `getattr(zoo, f"{kind.title()}Net")`.

This is done only for a look-up. Elsewhere, rules want to see how a text was made.
"""

import re
from collections.abc import Callable, Sequence

from trainlint import syntax
from trainlint.frameworks.roles import Is
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.evaluation.choices import MAX_ARMS, arms, with_arms
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.folding import compute_text
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Choice,
    Class,
    Constant,
    Function,
    Item,
    Module,
    Operation,
    Unknown,
    Value,
)

_MAX_DEPTH = 5  # of operations inside each other; each level can multiply the work
_MAX_LENGTH = 200  # of a name
_TEXT_METHODS = frozenset(
    {"capitalize", "casefold", "lower", "removeprefix", "removesuffix", "replace", "strip", "title", "upper"}
)
SPLITTING_METHODS = frozenset({"partition", "rpartition", "rsplit", "split"})
_ALIAS = re.compile(r"\^(\w+)\\?\.")

_Compute = Callable[[Sequence[syntax.Scalar]], object]


def spelled(machine: Machine, name: Value, depth: int = 0, *, or_default: bool = False) -> Value:
    """`name` as a constant, or as a choice with constant arms, as far as it can be worked out.

    With `or_default`, options and parameters have their defaults.
    """
    if or_default and depth < _MAX_DEPTH and (default := _default_of(machine, name)):
        return spelled(machine, default, depth + 1, or_default=True)
    recipe = _recipe(name) if depth < _MAX_DEPTH else None
    if recipe is None:
        return name
    compute, written = recipe
    parts = [spelled(machine, part, depth + 1, or_default=or_default) for part in written]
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


def usual_texts(machine: Machine, name: Value) -> list[str]:
    """The texts that `name` may be when options and parameters have their defaults."""
    spellings = (spelled(machine, option, or_default=True) for option in options(name)[:MAX_ARMS])
    found = (arm.value for spelling in spellings for arm in arms(spelling) or () if type(arm) is Constant)
    return list(dict.fromkeys(text for text in found if isinstance(text, str)))


def _default_of(machine: Machine, value: Value) -> Value | None:
    match value:
        case Unknown():
            return value.default
        case Carried(following=None):
            return value.initial
        case Attribute() if value.attribute in machine.usual_options:
            kind = machine.kinds.of(value.base)
            return machine.usual_options[value.attribute] if kind and Is.OPTIONS in kind.traits else None
        case Api():  # as in `FLAGS.model`
            holder, _, option = value.qualified.rpartition(".")
            kind = machine.catalogue.function(holder).returns
            return machine.usual_options.get(option) if kind and Is.OPTIONS in kind.traits else None
    return None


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
        case Call(api="builtins.str", arguments=[text]):
            return _joined, [text]
        case Call(api="re.sub", arguments=[Constant(value=str(pattern)), _, text]):
            # Loaders expand aliases such as `^np.`. No pattern of the checked code is ever run.
            if alias := _ALIAS.fullmatch(pattern):
                return (lambda parts: None if str(parts[0]).startswith(alias[1]) else parts[0]), [text]
        case Call(method="format", receiver=Value() as text) if not name.keywords:
            return _filled("format"), [text, *name.arguments]
        case Call(method=str(method), receiver=Value() as text) if (
            method in _TEXT_METHODS and not name.keywords
        ):
            return (lambda parts: getattr(parts[0], method)(*parts[1:])), [text, *name.arguments]
        case Item(
            base=Call(method=str(method), receiver=Value() as text) as split, key=Constant(value=int(at))
        ):
            if method in SPLITTING_METHODS and not split.keywords:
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


def by_usual_name(machine: Machine, name: Value, look_up: Callable[[str], Value | None]) -> Value | None:
    """As `by_name`, or else the code that the default of `name` picks, beside what another name would."""
    if found := by_name(machine, name, look_up):
        return found
    picked = [made for text in usual_texts(machine, name) if (made := look_up(text)) and _is_code(made)]
    return machine.any_of([*picked, machine.unknown(name.syntax)]) if picked else None


def _is_code(value: Value) -> bool:
    return type(value) in (Api, Class, Function, Module) or (
        type(value) is Call and value.wrapped is not None
    )
