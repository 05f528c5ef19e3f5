"""Functions and models that a loop compiles again, although one compilation would do."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import FREEZING_SWITCH
from trainlint.facts.flow.dataflow import changes_with, direct_uses, is_same_each_pass, made_in
from trainlint.facts.loops import only_counts, passes
from trainlint.facts.objects.aliases import calls_on, iterated
from trainlint.facts.order.guards import guards, scopes
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program
from trainlint.facts.tracing.compilation import calls_through, compiles_by_mode, is_traced
from trainlint.facts.training.updates import loops_hidden_in, updates
from trainlint.frameworks.roles import Compiles, Graph, Is, Parameter, Training
from trainlint.interpreter.alternatives import options, stands_for
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Container,
    Element,
    Function,
    Instance,
    Item,
    Partial,
    Tuple,
    Value,
)

_FEW_PASSES = 4
_WRAPPERS = (Compiles.EACH_WRAPPER, Compiles.EACH_FUNCTION, Compiles.EACH_DEFINITION)
_OTHERS = (Compiles.EXPRESSION, Compiles.EXPRESSION_ONCE, Compiles.MODEL)
_STARTS_RUN = (Training.MAKES_WEIGHTS, Training.LOADS_STATE, Graph.CLEARS_GRAPH, Graph.NEW_GRAPH)


@dataclass(frozen=True)
class Recompilation:
    call: Call
    loop: Loop
    runs: list[Call]  # of what it compiled, in the same pass
    is_per_epoch: bool


def recompilations(program: Program) -> Iterator[Recompilation]:
    by_mode = [Compiles.IN_GRAPH_MODE] if compiles_by_mode(program) else []
    for call in program.calls(*_WRAPPERS, *_OTHERS, *by_mode):
        if call.loops and not is_traced(call) and not (by_mode and scopes(call, *by_mode, Training.FORWARD)):
            found = (_recompilation(program, call, loop) for loop in repeating_loops(program, call))
            if first := next(filter(None, found), None):
                yield first


def _recompilation(program: Program, call: Call, loop: Loop) -> Recompilation | None:
    count = passes(program, loop)
    if (count is not None and count <= _FEW_PASSES) or (
        isinstance(iterated(loop), (Tuple, Container)) and count
    ):
        return None
    # Where only some passes compile what all of them run, the program is switching phase.
    conditions = [guard for guard in guards(call, loop) if guard.sort == "branch"]
    runs = [
        run
        for run in _executions(program, call)
        if loop in run.loops and not is_traced(run) and all(map(run.is_inside, conditions))
    ]
    if not runs or program.calls(*_STARTS_RUN, inside=loop) or not _repeats_work(program, call, loop):
        return None
    depth = min(len(run.loops) + loops_hidden_in(program, run) for run in runs) - len(loop.open_loops)
    if len(call.loops) > len(loop.open_loops) or depth > 1:
        return None
    fits = _is_loop_of_epochs(program, call, loop) if depth else _is_loop_of_steps(program, loop, runs)
    return Recompilation(call, loop, runs, depth == 1) if fits else None


def _executions(program: Program, call: Call) -> list[Call]:
    if call.wrapped:
        return calls_through(program, call)
    if Compiles.EXPRESSION_ONCE in call.roles:
        return [call]
    if Compiles.MODEL in call.roles:
        called = calls_on(program, call.receiver) if call.receiver else []
        return [each for each in called if each.roles & {Training.UPDATE, Training.PREDICT}]
    users = direct_uses(program, call)
    return [each for each in users if isinstance(each, Call) and call in options(each.callee)]


def _repeats_work(program: Program, call: Call, loop: Loop) -> bool:
    """Whether each pass compiles, and what it compiles is much the same each time."""
    if call.wrapped:
        is_cached = (
            not _is_new_object(call.wrapped, loop)
            if Compiles.EACH_FUNCTION in call.roles
            else Compiles.EACH_DEFINITION in call.roles and not _is_new_function(call.wrapped, loop)
        )
        return not is_cached and not call.spread and _is_same_code(call.wrapped, loop)
    if Compiles.MODEL in call.roles:
        return call.receiver is not None and is_same_each_pass(call.receiver, loop)
    if Compiles.EXPRESSION_ONCE in call.roles:
        built = options(call.receiver) if call.receiver else []
        is_fresh = all(loop in each.loops and not isinstance(each, (Element, Attribute)) for each in built)
        return is_fresh and not _goes_over_parts(program, built, loop)
    compiled = [each for each in (call.argument("outputs"), call.argument("updates")) if each]
    return bool(compiled) and not _goes_over_parts(program, compiled, loop)


def _is_new_object(callee: Value, loop: Loop) -> bool:
    if isinstance(callee, Attribute):  # an inherited method, which is bound anew each time
        return loop in callee.loops and isinstance(callee.base, Instance) and not callee.set_elsewhere
    is_made = isinstance(callee, (Function, Partial)) or (
        isinstance(callee, Call) and callee.wrapped is not None
    )
    return is_made and loop in callee.loops


def _is_new_function(callee: Value, loop: Loop) -> bool:
    return isinstance(callee, Function) and loop in callee.loops


def _is_same_code(callee: Value, loop: Loop) -> bool:
    if isinstance(callee, Call) and callee.wrapped:
        return _is_same_code(callee.wrapped, loop)
    if isinstance(callee, Partial):
        is_same_owner = not callee.is_method or is_same_each_pass(callee.arguments[0], loop)
        return is_same_owner and _is_same_code(callee.callee, loop)
    return isinstance(callee, Function) or is_same_each_pass(callee, loop)


def _goes_over_parts(program: Program, compiled: list[Value], loop: Loop) -> bool:
    """Whether each pass takes another layer, output or model, and not just other numbers."""
    made = made_in(loop, compiled)
    parts = [
        each for value in compiled for each in (value.contents if isinstance(value, Container) else [value])
    ]
    for each in made:
        if loop not in each.loops:
            continue
        if isinstance(each, Attribute) and not program.is_a(each, Is.METADATA):
            parts.append(each.base)
        elif isinstance(each, Call) and (each.is_opaque or isinstance(each.receiver, Instance)):
            parts += [each.callee, *each.given]
        elif isinstance(each, (Element, Item)) and stands_for(each) and program.kind(each):
            parts.append(each)
    return any(
        changes_with(each, loop) and (isinstance(each, (Element, Item)) or program.is_a(each, Is.MODEL))
        for each in parts
    )


def _is_loop_of_steps(program: Program, loop: Loop, runs: list[Call]) -> bool:
    is_fed = any(changes_with(each, loop) for run in runs for each in run.given)
    return only_counts(loop) or is_fed or bool(updates(program, loop))


def _is_loop_of_epochs(program: Program, call: Call, loop: Loop) -> bool:
    """Whether each pass goes on fitting one model, and is not a phase with other layers or another loss.

    A function that is compiled once an epoch costs too little to be reported.
    """
    if Compiles.MODEL not in call.roles or not only_counts(loop) or not updates(program, loop):
        return False
    losses = [
        each for each in (call.argument(Parameter.LOSS_FUNCTION), call.argument("loss_weights")) if each
    ]
    freezes = any(write.target == FREEZING_SWITCH for write in program.events(Write, loop))
    return not freezes and not any(changes_with(each, loop) for each in losses)
