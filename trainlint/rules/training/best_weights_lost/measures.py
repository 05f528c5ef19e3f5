"""Scores whose good direction is beyond doubt: losses, errors and shares of correct predictions."""

from trainlint.facts.api_names import REDUCING, SUMMARIES
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import carries_numbers, inputs, is_stand_in, origins
from trainlint.facts.libraries import last_name, package_of
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Operation,
    Position,
    Value,
)

# They put numbers into an array as they are.
_GATHERING = frozenset({"array", "cat", "concatenate", "double", "stack", "tensor"})
# Of a difference, they give an error.
_MAGNITUDES = frozenset({"abs", "square"})
# Higher is better.
_MATCHING = frozenset({"accuracy_score", "eq"})
# Lower is better.
LOSS_NAMES = frozenset(name for name in REDUCING if name.endswith(("_loss", "entropy", "_logits")))

Aim = tuple[Value, bool]  # a number, and whether it wins by rising


def are_known_measures(program: Program, aims: list[Aim], epochs: Loop) -> bool:
    """Whether each is a sum or mean, with fixed weights, of errors that fall or of hits that rise."""
    pending, seen = list(aims), set(aims)
    while pending:
        value, higher_wins = pending.pop()
        if _is_hit(value) if higher_wins else _is_error(program, value):
            continue
        terms = _terms(program, value, epochs)
        if not terms:
            return False
        found = {(each, rises == higher_wins) for each, rises in terms} - seen
        seen |= found
        pending += found
    return True


def _is_hit(value: Value) -> bool:
    return last_name(value) in _MATCHING or (isinstance(value, Operation) and value.symbol == "==")


def _is_error(program: Program, value: Value) -> bool:
    match value:
        case Operation(symbol="!="):
            return True
        case Operation(symbol="**", operands=[base, power]):
            return number(program, power) == 2 and _is_difference(base)
        case Call(subject=Value() as base) if last_name(value) == "pow":
            return number(program, value.given[-1]) == 2 and _is_difference(base)
        case Call(subject=Value() as base) if last_name(value) in _MAGNITUDES:
            return _is_difference(base)
        case Call(method="__call__", receiver=Value() as criterion):
            return program.is_a(criterion, Is.LOSS_MODULE)
    return isinstance(value, Call) and last_name(value) in LOSS_NAMES and package_of(value) == "torch"


def _is_difference(value: Value) -> bool:
    return isinstance(value, Operation) and value.symbol == "-"


def _terms(program: Program, value: Value, epochs: Loop) -> list[tuple[Value, bool]]:
    """What it adds up or scales, each with whether it rises with that. Empty for any other formula."""
    terms: list[tuple[Value, bool]] = []
    match value:
        case Operation(symbol="neg" | "-"):
            terms = [*((each, True) for each in value.operands[:-1]), (value.operands[-1], False)]
        case Operation(symbol="+"):
            terms = [(each, True) for each in value.operands]
        case Operation(symbol="/" | "*", operands=[term, weight]) if _is_weight(program, weight, epochs):
            terms = [(term, True)]
        case Operation(symbol="*", operands=[weight, term]) if _is_weight(program, weight, epochs):
            terms = [(term, True)]
        case Operation(symbol="**", operands=[term, power]) if number(program, power) == 0.5:
            terms = [(term, True)]
        case Call(subject=Value() as subject) if last_name(value) in SUMMARIES | _GATHERING:
            terms = [(subject, True)]
        case Choice(test=Value()):
            return [(each, True) for each in inputs(value)]  # a constant here would stand in for the score
        case _ if isinstance(value, Container) or is_stand_in(value):
            terms = [(each, True) for each in inputs(value)]
    return [each for each in terms if number(program, each[0]) is None]


def _is_weight(program: Program, weight: Value, epochs: Loop) -> bool:
    """Whether it is made of constants that are not negative, and of counts of rows or batches."""

    def is_step(part: Value) -> bool:
        if isinstance(part, Operation):
            return part.symbol in ("+", "*", "/")
        if isinstance(part, Carried) and part.loop is epochs:
            return False
        return is_stand_in(part) or getattr(part, "api", None) in ("builtins.max", "builtins.float")

    def is_fixed(part: Value) -> bool:
        if (amount := number(program, part)) is not None:
            return amount >= 0
        if isinstance(part, Position):
            return epochs in part.loop.loops
        grows = any(
            isinstance(each, Container) and each.loose and epochs not in each.loops for each in inputs(part)
        )
        is_size = not carries_numbers(program, part) or not carries_numbers(
            program, getattr(part, "base", part)
        )
        return is_size and not grows and not isinstance(part, Constant)

    parts = list(origins([weight], is_step))
    callees = {each.callee for each in parts if isinstance(each, Call)}
    return all(is_step(each) or each in callees or is_fixed(each) for each in parts)
