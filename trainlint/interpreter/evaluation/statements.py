"""Statements other than imports, definitions and loops."""

from trainlint import syntax
from trainlint.frameworks.roles import Is, Python
from trainlint.interpreter.contexts import Context, TryBody
from trainlint.interpreter.evaluation.attributes import call_special, get_attribute, set_attribute
from trainlint.interpreter.evaluation.branches import branch, guards_rest, record_jump
from trainlint.interpreter.evaluation.containers import containers_in, extend, remove
from trainlint.interpreter.evaluation.expressions import apply, get_item
from trainlint.interpreter.evaluation.machine import Machine, executes
from trainlint.interpreter.evaluation.managers import entered_value, scopes_of
from trainlint.interpreter.evaluation.names import assign, store_item
from trainlint.interpreter.evaluation.unset_attributes import carry_default
from trainlint.interpreter.events import Assertion, Write
from trainlint.interpreter.values import Call, Container, Slice, Value

_EXTENDING = {("+", "list"), ("|", "dict")}


@executes(syntax.Assign)
def _assign(machine: Machine, node: syntax.Assign) -> bool:
    value = machine.evaluate(node.value)
    for target in node.targets:
        assign(machine, target, value)
    return True


@executes(syntax.Augment)
def _augment(machine: Machine, node: syntax.Augment) -> bool:
    target = node.target
    write: Write | None = None
    match target:
        case syntax.Attribute():
            base = machine.evaluate(target.base)
            before = get_attribute(machine, base, target.name, target)
            before = carry_default(machine, base, target.name, before)
            if value := _combined(machine, node, before):
                write = set_attribute(machine, base, target.name, value, target)
        case syntax.Subscript():
            base, key = machine.evaluate(target.base), machine.evaluate(target.key)
            before = get_item(machine, base, key, target)
            if value := _combined(machine, node, before):
                write = store_item(machine, base, key, value, target)
        case _:
            before = machine.evaluate(target)
            if value := _combined(machine, node, before):
                write = assign(machine, target, value)
    if write:
        write.is_augmented, write.previous = True, before
    return True


def _combined(machine: Machine, node: syntax.Augment, before: Value) -> Value | None:
    """The result of the augmented assignment `node`, or None where it extends a list or a dict in place."""
    operand = machine.evaluate(node.value)
    if any((node.symbol, container.collection) in _EXTENDING for container in containers_in(before)):
        extend(machine, before, operand, node)
        return None
    kind = machine.kinds.of(before) if node.symbol == "+" and isinstance(operand, Container) else None
    if kind and Is.MODEL in kind.traits:  # a framework's own list of layers
        machine.call(get_attribute(machine, before, "extend", node), [operand], {}, node)
        return None
    return apply(machine, node.symbol, [before, operand], node)


@executes(syntax.Evaluate)
def _evaluate(machine: Machine, node: syntax.Evaluate) -> bool:
    first = len(machine.events)
    value = machine.evaluate(node.value)
    if type(node.value) is not syntax.Call:
        return True
    call = value if isinstance(value, Call) and value.syntax is node.value else None
    if call is None and len(machine.events) > first:
        last = machine.events[-1]
        call = last if isinstance(last, Call) and last.syntax is node.value else None
    if call:
        call.is_discarded = True
        if Python.EXITS in call.roles:
            record_jump(machine, "raise", None, node)
            return False
    return True


@executes(syntax.Delete)
def _delete(machine: Machine, node: syntax.Delete) -> bool:
    for target in node.targets:
        if isinstance(target, syntax.Subscript):
            base, key = machine.evaluate(target.base), machine.evaluate(target.key)
            remove(machine, base, isinstance(key, Slice) and not (key.start or key.stop), target)
    return True


@executes(syntax.Assert)
def _assert(machine: Machine, node: syntax.Assert) -> bool:
    machine.emit(Assertion(machine.evaluate(node.test)), node)
    return True


@executes(syntax.Leave)
def _leave(machine: Machine, node: syntax.Leave) -> bool:
    record_jump(machine, node.keyword, machine.evaluate(node.value) if node.value else None, node)
    return False


@executes(syntax.If)
@guards_rest
def _if(machine: Machine, node: syntax.If) -> bool:
    test = machine.evaluate(node.test)
    otherwise = (lambda: machine.run(node.otherwise)) if node.otherwise else None
    return branch(machine, test, lambda: machine.run(node.body), otherwise, node)


@executes(syntax.With)
@guards_rest
def _with(machine: Machine, node: syntax.With) -> bool:
    opened: list[Context] = []
    managers = []
    for expression, target in node.items:
        manager = machine.evaluate(expression)
        managers.append(manager)
        entered = entered_value(machine, manager, expression)
        opened += [machine.enter(scope, expression) for scope in scopes_of(manager)]
        if target:
            assign(machine, target, entered)
    is_reached = machine.run(node.body)
    for scope in reversed(opened):
        machine.leave(scope)
    for manager in reversed(managers):
        call_special(machine, manager, "__exit__", [], node)
    return is_reached


@executes(syntax.Try)
@guards_rest
def _try(machine: Machine, node: syntax.Try) -> bool:
    around = machine.context
    if node.handlers:
        with machine.inside(TryBody(), node):
            is_reached = machine.run(node.body)
    else:
        is_reached = machine.run(node.body)
    machine.context = around
    is_reached = is_reached and machine.run(node.otherwise)
    for handler in node.handlers:
        machine.context = around
        is_reached = _handle(machine, handler, is_reached)
    machine.context = around
    return machine.run(node.final) and is_reached


def _handle(machine: Machine, handler: syntax.Handler, is_reached: bool) -> bool:
    """Follow an `except` block, from the state in which the whole `try` body has run."""
    raised = machine.unknown(handler)
    unraised = None if is_reached else lambda: False
    return branch(machine, raised, lambda: machine.run(handler.body), unraised, handler, "handler")
