"""Clearings that run only now and then, for another purpose than the loop's main step."""

from itertools import combinations

from trainlint.api import Program
from trainlint.api.flow import ANYTHING, sources_of, varies_with
from trainlint.api.libraries import last_name
from trainlint.api.order import are_exclusive, conditions, guards, is_later, outcomes, runs_with, scopes
from trainlint.api.roles import Gradients, Mode, Weights
from trainlint.api.trace import Call, Constant, Exit, Guard, Loop, Node, Operation, Position, Value
from trainlint.api.training import (
    backward_before,
    backwards,
    optimizer_steps,
    periodic_guards,
    training_loop_around,
)

_BAD_NUMBERS = ("isfinite", "isinf", "isnan")


def regular_clearings(program: Program, clearings: list[Call], update: Call, loop: Loop) -> list[Call]:
    """Those of `clearings` that are on no side branch of `loop`."""
    kept = [clearing for clearing in clearings if not _only_discards(program, clearing, update, loop)]
    if not all(_is_for_other_job(program, clearing, update, loop) for clearing in kept):
        return kept
    take_turns = any(are_exclusive(program, one, other) for one, other in combinations(kept, 2))
    return kept if take_turns else []


def _own_guards(node: Node, other: Node, loop: Loop) -> list[Guard]:
    return [guard for guard in guards(node, loop) if guard.kind != "exit" and not other.is_inside(guard)]


def _is_for_other_job(program: Program, clearing: Call, update: Call, loop: Loop) -> bool:
    """Whether `clearing` waits for an occasional step, evaluation or checkpoint, and `update` does not."""
    own = _own_guards(clearing, update, loop)
    if loop not in clearing.loops or not own or _own_guards(update, clearing, loop):
        return False
    if scopes(update, Gradients.SKIPS_STEPS) or runs_with(program, clearing, update).always:
        return False
    if periodic_guards(program, update, loop) or are_exclusive(program, clearing, update):
        return False
    main = backward_before(program, update, loop)
    if main is None or main.is_inside(own[-1]):
        return False
    if any(_is_first_iteration(test, holds, loop) for test, holds in conditions(program, clearing, loop)):
        return True
    for guard in own:
        if backwards(program, guard) and any(step.is_certain for step in optimizer_steps(program, guard)):
            return any(varies_with(program, guard.test, outer).always for outer in loop.open_loops)
    periods, training = periodic_guards(program, clearing, loop), training_loop_around(program, update)
    jobs = [
        *program.calls(Weights.SAVES, Mode.EVALUATION, inside=loop),
        *(training.evaluation_loops if training else ()),
    ]
    return bool(periods) and any(
        job.is_inside(periods[0]) and periodic_guards(program, job, loop) == periods for job in jobs
    )


def _is_first_iteration(test: Value, holds: bool, loop: Loop) -> bool:
    match test:
        case Operation(symbol="==", operands=[Position() as count, Constant(value=0)]):
            return holds and count.loop is loop
    return False


def _needs_bad_number(guard: Guard) -> bool:
    """Whether `guard` is like `if not torch.isfinite(loss).all():`."""

    def is_bad(test: Value, holds: bool) -> bool:
        while isinstance(test, Call) and test.receiver and test.method in ("all", "any", "item"):
            test = test.receiver
        return last_name(test) in _BAD_NUMBERS and holds != (last_name(test) == "isfinite")

    tests = outcomes(guard.test, guard.holds)
    return bool(tests) and all(is_bad(test, holds) for test, holds in tests)


def _only_discards(program: Program, clearing: Call, update: Call, loop: Loop) -> bool:
    """Whether `clearing` is on a side branch that drops gradients: those of a bad batch, or of a probe."""
    own = _own_guards(clearing, update, loop)
    if loop not in clearing.loops or not own or optimizer_steps(program, own[-1]):
        return False
    if own[0].kind == "handler":
        return True
    if inside := backwards(program, own[-1]):
        main = backward_before(program, update, loop)
        return main not in inside and is_later(clearing, inside[-1])
    if _needs_bad_number(own[0]):
        return True
    is_skipped = any(end.keyword == "continue" for end in program.events(Exit, own[0]))
    tested = sources_of(
        program, [own[0].test], ANYTHING.stopping_at(lambda part: last_name(part) in _BAD_NUMBERS)
    )
    is_of_batch = any(
        last_name(part) in _BAD_NUMBERS or Gradients.CLIPS in part.roles
        for part in tested
        if part.is_inside(loop)
    )
    return (
        (is_skipped or is_of_batch)
        and are_exclusive(program, clearing, update)
        and set(own).isdisjoint(periodic_guards(program, clearing, loop))
    )
