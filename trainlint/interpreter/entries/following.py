"""Follow a file from each entry point: the top level, then the functions that it never calls."""

from trainlint import syntax
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Entry, Loop, Site
from trainlint.interpreter.entries.finishing import finish_trace
from trainlint.interpreter.entries.hooks import follow_hooks
from trainlint.interpreter.entries.placeholders import assumed_arguments, entering, instance_of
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
    """Build the trace of the file at `path`.

    The literals at `opened` count as unknown, so that both sides of the branches that test them are followed.
    """
    machine = Machine(project, path, call_value, opened)
    run_module(machine, module_at(machine, path), as_script=True)
    if _holds_unit_tests(machine):
        defined = (function.definition for function in machine.functions)
        machine.trace.never_entered = [
            definition for definition in defined if definition not in machine.budget.entered
        ]
        return machine.trace, finish_trace(machine.trace, machine.catalogue)
    mentioned = project.summary(path).mentioned
    tried: set[syntax.Function] = set()
    assumed: dict[Class, Instance] = {}

    # Subclasses come first, and functions that nothing names before the others, so that callees get a caller.
    for subclass in reversed(list(machine.trace.classes)):
        if subclass.kind and subclass.kind.hooks:
            follow_hooks(machine, subclass, assumed)
    for subclass in reversed(list(machine.trace.classes)):
        _follow_inherited_forward(machine, subclass, assumed)
    for start in machine.started:
        machine.functions += _targets_of(start)
    while pending := [f for f in machine.functions if f.definition not in tried]:
        machine.functions = []
        for function in sorted(pending, key=lambda candidate: candidate.definition.name in mentioned):
            if function.definition not in tried and function.definition not in machine.budget.entered:
                _follow_function(machine, function, assumed)
            tried.add(function.definition)
    return machine.trace, finish_trace(machine.trace, machine.catalogue)


def _holds_unit_tests(machine: Machine) -> bool:
    """Whether the file is a test module. Tests misuse frameworks on purpose, so they are no entries."""
    bases = [base for subclass in machine.trace.classes for base in subclass.foreign_bases]
    if any(isinstance(base, Api) and base.qualified.endswith("TestCase") for base in bases):
        return True
    named = [function for function in machine.functions if function.definition.name.startswith("test")]
    return is_test_file(machine.trace.path) and any(
        function.definition not in machine.budget.entered for function in named
    )


def _targets_of(start: Call) -> list[Function]:
    """The functions that the process or thread made by `start` runs, in whichever file they are."""
    target = start.argument("target")
    found = (
        [option.callee if isinstance(option, Partial) else option for option in options(target)]
        if target
        else []
    )
    return [callee for callee in found if isinstance(callee, Function)]


def _follow_inherited_forward(machine: Machine, of: Class, assumed: dict[Class, Instance]) -> None:
    """Follow the forward pass that `of` inherits, as it may call methods that `of` overrides."""
    name = machine.catalogue.method(of.kind, "__call__").forwards
    if not name or name in of.members.values:
        return
    forward = class_member(machine, of.mro, name)
    own = [
        member
        for key, member in of.members.values.items()
        if isinstance(member, Function) and key != "__init__"
    ]
    if isinstance(forward, Function) and any(
        method.definition not in machine.budget.entered for method in own
    ):
        _follow_function(machine, forward, assumed, of)


def _follow_function(
    machine: Machine, function: Function, assumed: dict[Class, Instance], subclass: Class | None = None
) -> None:
    """Follow `function` as an entry, with unknown arguments, on an instance of `subclass` if given."""
    at, owner = function.definition, subclass or function.owner
    receiver: list[Value] = []
    if owner and function.binding != "static" and at.parameters:
        receiver = [owner if function.binding == "class" else instance_of(machine, owner, assumed)]
        if at in machine.budget.entered and not subclass:  # the constructor has called it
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
        machine.memory.end_iteration()
        machine.memory.end_loop()
        changes = machine.memory.undo(mark)
        merge(machine, [(None, changes), (None, {})])  # other entries may run before it, or after
