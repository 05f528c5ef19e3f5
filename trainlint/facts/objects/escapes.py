"""Where objects leave the code that was followed."""

from collections import ChainMap
from collections.abc import Iterable, Iterator

from trainlint import syntax
from trainlint.facts.answers import NEVER, Answer, Reason, maybe
from trainlint.facts.flow.dataflow import inputs_if, reachable
from trainlint.facts.libraries import is_from_absent_module
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import all_layers, held_by
from trainlint.facts.order.positions import first_of, in_order, is_earlier
from trainlint.facts.program import Program, grouped, remembered, those_inside
from trainlint.frameworks.roles import Is, Role, State, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Container, Function, Instance, Item, Value
from trainlint.syntax.traversal import walk

_NAMESPACES = ("builtins.locals", "builtins.vars")


def _escapes(program: Program, value: Value) -> list[Node]:
    """The events that let unknown code have `value`, alone or inside something else.

    They are unknown calls (`save({"opt": value})`), writes into unknown objects (`trainer.opt = value`)
    and the entries that return `value` to an unknown caller.
    """
    escaped = _escaped(program)
    return [event for candidate in objects(value) for event in escaped.get(candidate, ())]


def is_shared(program: Program, value: Value) -> Answer:
    """Whether unknown code has `value`, and so may use it at any time: never, or maybe."""
    return _shared_by(first_of(_escapes(program, value)))


def is_left_to_others(program: Program, value: Value) -> Answer:
    """Whether `value` is stored in an unknown object or returned to an unknown caller: never, or maybe."""
    return _shared_by(first_of(event for event in _escapes(program, value) if not isinstance(event, Call)))


def is_stored_in_unknown_object(program: Program, value: Value) -> Answer:
    """Maybe after `trainer.scheduler = value`, where `trainer` is not of one of the project's classes."""
    return _shared_by(first_of(event for event in _escapes(program, value) if isinstance(event, Write)))


def unknown_owners(program: Program, value: Value) -> list[Value]:
    """The unknown objects that `value` is stored in, as `runner` is after `runner.optimizer = value`."""
    return [event.owner for event in _escapes(program, value) if isinstance(event, Write) and event.owner]


def _shared_by(event: Node | None) -> Answer:
    if event is None:
        return NEVER
    reason: Reason = "unknown caller" if isinstance(event, Entry) else "unknown code"
    return maybe(reason, event)


def is_method_shared(program: Program, value: Value, role: Role) -> Answer:
    """Whether unknown code has a method of `value` with `role`, as after `stack.callback(model.train)`.

    Such code may call the method at any time, so the answer is never, or maybe.
    """
    by_owner, catalogue = _escaped_methods(program), program.catalogue
    event = first_of(
        event
        for owner in objects(value)
        for name, event in by_owner.get(owner, ())
        if role in (catalogue.method(program.kind(owner), name).roles or catalogue.guessed_roles(name))
    )
    return maybe("unknown code", event) if event else NEVER


def is_returned_to_unknown_caller(program: Program, value: Value) -> Answer:
    """Whether a function that the project never calls returns `value`, alone or inside something else."""
    entry = next((event for event in _escapes(program, value) if isinstance(event, Entry)), None)
    return maybe("unknown caller", entry) if entry else NEVER


def unknown_calls_given(program: Program, value: Value, inside: Context | None = None) -> list[Call]:
    """The unknown calls that get `value` or something that holds it, in order."""
    calls = {event for event in _escapes(program, value) if isinstance(event, Call)}
    return those_inside(in_order(calls), inside)


def is_shared_with_library(program: Program, layers: Iterable[Value]) -> Answer:
    """Whether an unknown library gets one of `layers` or a model around it, and so may hook it."""
    given = _layers_given_to_libraries(program)
    wholes = reachable(layers, inputs_if(lambda value: isinstance(value, (Attribute, Item))))
    call = next((given[whole] for whole in wholes if whole in given), None)
    return maybe("unknown code", call) if call else NEVER


@remembered
def _layers_given_to_libraries(program: Program) -> dict[Value, Call]:
    calls = (call for call in program.events(Call) if _may_run_other_library(program, call))
    given = {argument: call for call in calls for argument in call.given}
    held = {part: call for argument, call in given.items() for part in held_by(argument)}
    held |= {
        weights.receiver: call
        for weights, call in held.items()
        if isinstance(weights, Call) and weights.receiver and Training.WEIGHTS_OF in weights.roles
    }
    return {layer: call for model, call in held.items() for layer in all_layers(program, model)}


def _may_run_other_library(program: Program, call: Call) -> bool:
    receivers = objects(call.receiver) if call.receiver else ()
    if any(isinstance(receiver, Call) and is_from_absent_module(receiver) for receiver in receivers):
        return True
    if call.method == "__init__" or isinstance(call.callee, Function) or program.is_a(call, Is.MODEL):
        return False
    return maker_of(call) in Maker.UNFAMILIAR


def _may_keep_arguments(program: Program, call: Call) -> bool:
    """`nnx.split(model)` only reads, unless the program merges the parts into a stand-in for `model`."""
    return call.is_opaque and (State.EXTRACTS not in call.roles or bool(program.calls(State.REBUILDS)))


def _is_known_holder(owner: Value) -> bool:
    return isinstance(owner, (Instance, Container)) or (isinstance(owner, Call) and owner.result is owner)


@remembered
def _escaped(program: Program) -> dict[Value, list[Node]]:
    handed: list[tuple[Value, Node]] = [
        (value, call)
        for call in program.events(Call)
        if _may_keep_arguments(program, call)
        for value in (*_handed_to(call), *_handed_indirectly(program, call))
    ]
    handed += [
        (write.value, write)
        for write in program.events(Write)
        if write.owner and not any(map(_is_known_holder, options(write.owner)))
    ]
    handed += [(entry.result, entry) for entry in program.trace.entries if entry.result]
    return grouped(
        (held, event)
        for value, events in grouped(handed).items()
        for held in held_by(value)
        for event in events
    )


@remembered
def _escaped_methods(program: Program) -> dict[Value, list[tuple[str, Node]]]:
    """For each object, the names of the methods that unknown code has, each with an event that gives it."""
    return grouped(
        (owner, (name, events[0]))
        for value, events in _escaped(program).items()
        for base, name in _methods_in(value)
        for owner in objects(base)
    )


def _methods_in(value: Value) -> Iterator[tuple[Value, str]]:
    """`model` and "train", for `model.train` and for `lambda: model.train()`."""
    if isinstance(value, Attribute):
        yield value.base, value.attribute
    elif isinstance(value, Function) and value.definition.name == "<lambda>":
        around = ChainMap(value.namespace.variables.values, value.namespace.module.variables.values)
        for code in walk(value.definition.body[0]):
            match code:
                case syntax.Attribute(base=syntax.Name(name=variable)) if variable in around:
                    yield around[variable], code.name


def _handed_indirectly(program: Program, call: Call) -> Iterator[Value]:
    """The variables in `fire(**locals())`, and the owner of a stored `optimizer.step` that is called."""
    if call.receiver is None and call.api is None:
        for method in options(call.callee):
            if isinstance(method, Attribute) and program.catalogue.guessed_roles(method.attribute):
                yield method.base
    if call.method == "format":
        return
    for table in call.given:
        if isinstance(table, Call) and table.api in _NAMESPACES and not table.given:
            writes = _variable_writes(program).get(table.frame or table.entry, ())
            yield from (write.value for write in writes if is_earlier(write, table))
            yield from table.frame.call.given if table.frame else ()


@remembered
def _variable_writes(program: Program) -> dict[Context, list[Write]]:
    writes = (write for write in program.events(Write) if write.kind == "variable")
    return grouped((write.frame or write.entry, write) for write in writes)


def _handed_to(call: Call) -> list[Value]:
    """An unknown method of one of the project's objects gets that object, and a function its closure."""
    handed = call.given
    if isinstance(call.receiver, Instance):
        handed.append(call.receiver)
    if isinstance(call.callee, Function):
        handed.append(call.callee)
    return handed
