"""The test by which one loop serves both training and evaluation, as in `if phase == "train":`."""

from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.backprop.gradient_code import uses_gradients
from trainlint.facts.flow.gradient_way import records_gradients
from trainlint.facts.order.guards import guards
from trainlint.facts.source_code import code_at, names_in, place_of, walk
from trainlint.frameworks.roles import Training
from trainlint.interpreter.contexts import Loop

_GIVE_BOOLEANS = frozenset({"==", "!=", "is", "is not"})


@dataclass(frozen=True)
class TrainingPhase:
    test: str  # it has the same value before the loop as in it
    code: frozenset[syntax.Syntax]  # all that runs only if the test holds
    other_code: tuple[syntax.Syntax, ...]  # the rest of the loop
    runs: frozenset[Loop]  # those in which it holds


def training_phase(program: Program, runs: list[Loop]) -> TrainingPhase | None:
    """For the runs of one loop, the one `if` in its body that holds all use of gradients."""
    loop = runs[0].syntax
    if not isinstance(loop, syntax.Repeat) or loop.target is None:
        return None
    branches = [each for each in loop.body if uses_gradients(each)]
    branch = branches[0] if len(branches) == 1 else None
    if not (
        isinstance(branch, syntax.If)
        and _is_fixed_boolean(branch.test, loop.assigned | names_in(loop.target))
    ):
        return None
    code = frozenset(part for each in branch.body for part in walk(each))
    training = set()
    for run in runs:
        backwards = [each for each in program.calls(Training.BACKWARD, inside=run) if each.syntax in code]
        if any(guards(each, run) or not records_gradients(program, each) for each in backwards):
            return None
        if backwards:
            training.add(run)
    test = code_at(program, place_of(branch.test, runs[0]))
    if not training or not set(test).isdisjoint("{}#"):
        return None
    rest = (loop.source, *(each for each in loop.body if each is not branch), *branch.otherwise)
    return TrainingPhase(test, code, rest, frozenset(training))


def _is_fixed_boolean(test: syntax.Expression, assigned: frozenset[str]) -> bool:
    match test:
        case syntax.Operator(symbol=symbol, operands=[syntax.Name(name=name), syntax.Constant()]):
            return symbol in _GIVE_BOOLEANS and name not in assigned
    return False
