"""The test by which one loop serves both training and evaluation, as in `if phase == "train":`."""

from dataclasses import dataclass

from trainlint.api import Program
from trainlint.api.autograd import uses_gradients
from trainlint.api.code import names_in, place_of, syntax, walk
from trainlint.api.flow import records_gradients
from trainlint.api.order import guards
from trainlint.api.roles import Training
from trainlint.api.trace import Loop


@dataclass(frozen=True)
class TrainingPhase:
    test: str  # it has the same value before the loop as in it
    code: frozenset[syntax.Syntax]  # all that runs only if the test holds
    other_code: tuple[syntax.Syntax, ...]  # the rest of the loop
    runs: frozenset[Loop]  # those in which the test holds


def training_phase(program: Program, runs: list[Loop]) -> TrainingPhase | None:
    """For the `runs` of one `for` loop, the one `if` in its body that holds all use of gradients."""
    loop = runs[0].syntax
    if not isinstance(loop, syntax.Repeat) or loop.target is None:
        return None
    match [statement for statement in loop.body if uses_gradients(statement)]:
        case [syntax.If() as branch] if _is_fixed_boolean(branch.test, loop.assigned | names_in(loop.target)):
            code = frozenset(part for statement in branch.body for part in walk(statement))
        case _:
            return None
    training = set()
    for run in runs:
        backwards = [call for call in program.calls(Training.BACKWARD, inside=run) if call.syntax in code]
        if any(guards(call, run) or not records_gradients(program, call) for call in backwards):
            return None
        if backwards:
            training.add(run)
    test = program.code(place_of(branch.test, runs[0]))
    if not training or not set(test).isdisjoint("{}#"):  # these cannot go into a template of one line
        return None
    rest = (statement for statement in loop.body if statement is not branch)
    return TrainingPhase(test, code, (loop.source, *rest, *branch.otherwise), frozenset(training))


def _is_fixed_boolean(test: syntax.Expression, assigned: frozenset[str]) -> bool:
    """Whether `test` gives a real `bool`, as `set_grad_enabled` demands, from a name not `assigned`."""
    match test:
        case syntax.Operator(
            symbol="==" | "!=" | "is" | "is not", operands=[syntax.Name(name=name), syntax.Constant()]
        ):
            return name not in assigned
    return False
