"""Follow a file from each place where its code may start: the top level, then whatever that leaves out."""

from trainlint import syntax
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Entry, Loop, Site
from trainlint.interpreter.entries.assuming import assumed_arguments, entering, instance_of
from trainlint.interpreter.entries.hooks import follow_hooks
from trainlint.interpreter.entries.settling import settle
from trainlint.interpreter.evaluation.attributes import class_member
from trainlint.interpreter.evaluation.branches import merge
from trainlint.interpreter.evaluation.calls import call_value
from trainlint.interpreter.evaluation.imports import module_at, run_module
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.events import Trace
from trainlint.interpreter.kinds import Kinds
from trainlint.interpreter.layout import is_test_file
from trainlint.interpreter.project import Project
from trainlint.interpreter.values import Api, Call, Class, Function, Instance, Partial, Value


def follow(project: Project, path: str, opened: frozenset[Site] = frozenset()) -> tuple[Trace, Kinds]:
    """The literals at `opened` are taken to be unknown, so that both sides of their branches are followed."""
    machine = Machine(project, path, call_value, opened)
    run_module(machine, module_at(machine, path), as_script=True)
    if _holds_unit_tests(machine):
        defined = (each.definition for each in machine.functions)
        machine.trace.never_entered = [each for each in defined if each not in machine.budget.entered]
        return machine.trace, settle(machine.trace, machine.catalogue)
    mentioned = project.summary(path).mentioned
    tried: set[syntax.Function] = set()
    assumed: dict[Class, Instance] = {}

    # Heirs come first, and functions that nothing names before the others, so that callees get a caller.
    for each in reversed(list(machine.trace.classes)):
        if each.kind and each.kind.hooks:
            follow_hooks(machine, each, assumed)
    for each in reversed(list(machine.trace.classes)):
        _follow_inherited_forward(machine, each, assumed)
    for start in machine.started:
        machine.functions += _targets_of(start)
    while pending := [f for f in machine.functions if f.definition not in tried]:
        machine.functions = []
        for function in sorted(pending, key=lambda each: each.definition.name in mentioned):
            if function.definition not in tried and function.definition not in machine.budget.entered:
                _follow_function(machine, function, assumed)
            tried.add(function.definition)
    return machine.trace, settle(machine.trace, machine.catalogue)


def _holds_unit_tests(machine: Machine) -> bool:
    """Tests misuse frameworks on purpose, and train nothing that anyone keeps."""
    bases = [base for each in machine.trace.classes for base in each.foreign_bases]
    if any(isinstance(base, Api) and base.qualified.endswith("TestCase") for base in bases):
        return True
    named = [each for each in machine.functions if each.definition.name.startswith("test")]
    return is_test_file(machine.trace.path) and any(
        each.definition not in machine.budget.entered for each in named
    )


def _targets_of(start: Call) -> list[Function]:
    """The functions that a new process or thread runs. They are entries, in whichever file they are."""
    target = start.argument("target")
    found = [each.callee if isinstance(each, Partial) else each for each in options(target)] if target else []
    return [each for each in found if isinstance(each, Function)]


def _follow_inherited_forward(machine: Machine, of: Class, assumed: dict[Class, Instance]) -> None:
    """A model that inherits its forward pass may override parts of it."""
    name = machine.catalogue.method(of.kind, "__call__").forwards
    if not name or name in of.members.values:
        return
    forward = class_member(machine, of.lineage, name)
    own = [
        each for key, each in of.members.values.items() if isinstance(each, Function) and key != "__init__"
    ]
    if isinstance(forward, Function) and any(each.definition not in machine.budget.entered for each in own):
        _follow_function(machine, forward, assumed, of)


def _follow_function(
    machine: Machine, function: Function, assumed: dict[Class, Instance], heir: Class | None = None
) -> None:
    at, owner = function.definition, heir or function.owner
    receiver: list[Value] = []
    if owner and function.binding != "static" and at.parameters:
        receiver = [owner if function.binding == "class" else instance_of(machine, owner, assumed)]
        if at in machine.budget.entered and not heir:  # the constructor has called it
            return
    entry = Entry("function", function.context.path)
    with entering(machine, entry, function):
        machine.memory.begin_loop(machine.stamp(Loop("callers"), at), None, frozenset())
        mark = machine.memory.mark()
        keywords = assumed_arguments(machine, function, len(receiver))
        entry.result = call_value(
            machine, function.decorated or function, receiver, keywords, at, spread=True
        )
        if at not in machine.budget.entered:  # a decorator has put something else in its place
            entry.result = call_value(machine, function, receiver, keywords, at, spread=True)
        machine.memory.end_pass()
        machine.memory.end_loop()
        changes = machine.memory.undo(mark)
        merge(machine, [(None, changes), (None, {})])  # other entries may run before it, or after
