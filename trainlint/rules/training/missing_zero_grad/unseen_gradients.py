"""Gradients that a step may get from elsewhere than the `backward` calls written in its loop."""

from trainlint.facts.api_names import RECORDING_NAMES
from trainlint.facts.backprop.autograd import attached_source, back_propagated
from trainlint.facts.backprop.gradient_code import may_need_gradients
from trainlint.facts.flow.dataflow import is_text, origins
from trainlint.facts.flow.gradient_way import passes_gradient
from trainlint.facts.libraries import is_standard_library, last_name, names_framework_member
from trainlint.facts.objects.aliases import flattened
from trainlint.facts.order.positions import events_in, inside_of
from trainlint.facts.program import Program
from trainlint.facts.training.steps import OptimizerStep, backwards
from trainlint.frameworks.roles import Is, Training
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call, Function, Generator, Instance, Value

_ITERATING = ("__iter__", "__next__", "__getitem__")


def may_have_unseen_gradients(program: Program, step: OptimizerStep, backward: Call) -> bool:
    """Whether anything but a `backward` of the loop may add gradients between a step and this call."""
    loop = backward.loops[-1]
    return _source_may_add(program, loop) or any(
        _may_back_propagate(program, call, is_late=call.index > backward.index)
        for call in program.events(Call, loop)
        if not backward.index <= call.index <= step.call.index
    )


def _source_may_add(program: Program, loop: Loop) -> bool:
    """An iterator runs before each pass, though the trace shows its code before the loop or not at all."""
    for each in origins([loop.source] if loop.source else []):
        if isinstance(each, Generator):
            body = inside_of(program, each.call)
            calls = (call for call in events_in(program, body) if isinstance(call, Call))
            if backwards(program, body) or any(_may_back_propagate(program, call) for call in calls):
                return True
        elif isinstance(each, Instance) and not program.is_a(each, Is.MODEL):
            members = (owner.members.values.get(name) for owner in each.of.lineage for name in _ITERATING)
            if any(
                isinstance(one, Function) and may_need_gradients(program, one.definition) for one in members
            ):
                return True
        elif isinstance(each, Call) and _is_out_of_sight(each) and _is_given_a_model(program, each):
            return True
    return False


def _is_given_a_model(program: Program, call: Call) -> bool:
    return any(program.is_a(each, Is.MODEL) for each in flattened(call.given))


def _is_out_of_sight(call: Call) -> bool:
    is_known = is_standard_library(call) or names_framework_member(call.callee) or is_text(call)
    return call.is_opaque and not (is_known or call.keeps_nothing)


def _may_back_propagate(program: Program, call: Call, is_late: bool = False) -> bool:
    """Whether unknown code gets a graph, other than to log it or to work out the loss."""
    spent = back_propagated(program)
    if not _is_out_of_sight(call) or call in spent or last_name(call) in RECORDING_NAMES:
        return False
    if call.receiver and program.is_a(call.receiver, Is.TENSOR):
        return False
    return any(
        (isinstance(each, Function) and not is_late) or _may_hold_graph(program, each, is_late)
        for each in flattened(call.given)
    )


def _may_hold_graph(program: Program, value: Value, is_late: bool) -> bool:
    """After the step, the graph that `backward` went through is gone."""
    spent = back_propagated(program)
    if not is_late and value.loops and (value in spent or attached_source(program, value)):
        return True
    return any(
        Training.FORWARD in each.roles and not (is_late and each in spent)
        for each in origins([value], lambda each: passes_gradient(program, each))
    )
