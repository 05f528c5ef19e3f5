"""Call the methods that a framework would, inside the loops that it would run."""

from dataclasses import replace
from itertools import groupby

from trainlint import syntax
from trainlint.frameworks.roles import Parameter, Tracing
from trainlint.frameworks.rows import Hook, Row
from trainlint.interpreter.contexts import Entry, Loop, Scope
from trainlint.interpreter.entries.placeholders import entering, instance_of
from trainlint.interpreter.evaluation.attributes import call_special, class_member, get_attribute
from trainlint.interpreter.evaluation.calls import call_value
from trainlint.interpreter.evaluation.loops import repeating
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import (
    Api,
    Call,
    Class,
    Element,
    Function,
    Instance,
    Position,
    Unknown,
    Value,
)

# The call in which a framework does something with the result of a hook.
_GETS_RESULT = Row(keeps="arguments", signature=("result",), parameters={Parameter.LOSS: ("result",)})


def follow_hooks_of_imported(machine: Machine, assumed: dict[Class, Instance]) -> None:
    """Follow the hooks of other files' classes on the instances that the script has made."""
    made = (event.callee for event in machine.events if type(event) is Call and event.entry.kind == "script")
    for of in dict.fromkeys([callee for callee in made if type(callee) is Class]):
        if of.context.path != machine.trace.path and of.kind and of.kind.hooks:
            follow_hooks(machine, of, assumed)


def follow_hooks(machine: Machine, of: Class, assumed: dict[Class, Instance]) -> None:
    """Call the hooks of the class `of` as its framework would: once, each epoch or each step."""
    hooks = [hook for hook in (of.kind.hooks if of.kind else ()) if _defined(machine, of, hook)]
    is_own = any(name in of.members.values for hook in hooks for name in hook.names)
    if not is_own and not (hooks and of.instances):
        return
    instance = instance_of(machine, of, assumed)
    entry = Entry("hooks", of.context.path)
    entry.result = instance
    with entering(machine, entry, of):
        for is_once, group in groupby(hooks, key=lambda hook: hook.every == "run"):
            if is_once:
                _call_hooks(machine, instance, list(group), None)
                continue
            with repeating(machine, Loop("epoch"), frozenset(), of.syntax) as epochs:
                _follow_epoch(machine, instance, list(group), epochs)
                machine.memory.end_iteration()


def _follow_epoch(machine: Machine, instance: Instance, hooks: list[Hook], epochs: Loop) -> None:
    at = instance.of.syntax
    for every, group in groupby(hooks, key=lambda hook: hook.every):
        if every == "epoch":
            _call_hooks(machine, instance, list(group), epochs)
            continue
        loop = Loop(every)
        if every == "index":
            loop.length = call_special(machine, instance, "__len__", [], at)
        with repeating(machine, loop, frozenset(), at):
            _call_hooks(machine, instance, list(group), loop)
            machine.memory.end_iteration()


def _defined(machine: Machine, of: Class, hook: Hook) -> list[str]:
    return [name for name in hook.names if class_member(machine, of.mro, name)]


def _call_hooks(machine: Machine, instance: Instance, hooks: list[Hook], loop: Loop | None) -> None:
    for hook in hooks:
        for name in _defined(machine, instance.of, hook):
            member = class_member(machine, instance.of.mro, name)
            is_local = isinstance(member, Function) and member.context.path == machine.context.path
            at = member.syntax if member and is_local else instance.of.syntax
            count = len(member.definition.parameters) - 1 if isinstance(member, Function) else 1
            arguments = [_hook_argument(machine, loop, at) for _ in range(count)]
            with machine.inside(Scope(instance, hook.inside | {Tracing.RUNS_HOOK}), at):
                result = call_value(
                    machine, get_attribute(machine, instance, name, at), arguments, {}, at, True
                )
            if hook.then:
                handed = machine.emit(Call(Api(name, name, machine.catalogue), [result], {}), at)
                handed.row, handed.roles = replace(_GETS_RESULT, roles=hook.then), hook.then


def _hook_argument(machine: Machine, loop: Loop | None, at: syntax.Syntax) -> Value:
    if loop is None:
        return machine.unknown(at)
    if loop.kind == "index":
        return machine.stamp(Position(loop), at)
    return machine.derive(Element(Unknown(), loop), at)
