"""Entering context managers, in a `with` statement or through an `ExitStack`."""

from trainlint import syntax
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.evaluation.attributes import call_special
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Call, Generator, Value


def entered_value(machine: Machine, manager: Value, at: syntax.Syntax) -> Value:
    """The `target` of `with manager as target`."""
    if isinstance(manager, Generator) and manager.yielded:
        return manager.yielded[0]
    return call_special(machine, manager, "__enter__", [], at) or manager


def scopes_of(manager: Value) -> list[Scope]:
    """The scopes that entering `manager` opens, outermost first."""
    if isinstance(manager, Generator):
        return [Scope(scope.value, scope.roles, scope.managers) for scope in manager.scopes]
    found = options(manager)
    shared = frozenset.intersection(*(option.roles for option in found))
    return [Scope(found[0], shared) if len(found) == 1 else Scope(manager, shared, found)]


def enter_on_stack(machine: Machine, call: Call) -> Value | None:
    """The result of `stack.enter_context(manager)`. Its scopes last to the end of the stack's own block."""
    if not (call.method == "enter_context" and len(call.arguments) == 1):
        return None
    manager, context = call.arguments[0], machine.context
    while type(context) is Scope and context.value is not call.receiver:
        context = context.context
    scopes = scopes_of(manager)
    if type(context) is not Scope:  # under a test or in a callee, where a scope would end too early
        return None if any(scope.roles for scope in scopes) else entered_value(machine, manager, call.syntax)
    entered = entered_value(machine, manager, call.syntax)
    for scope in scopes:
        machine.enter(scope, call.syntax)
    return entered
