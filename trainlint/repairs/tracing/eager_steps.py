"""Compile a training step, where it works the same when it is traced."""

from trainlint.facts.dataflow import direct_uses, inputs, origins
from trainlint.facts.frames import events_in, frames_between, sets_outer_variable
from trainlint.facts.objects import objects, with_contents
from trainlint.facts.program import Program
from trainlint.facts.tracing.compilation import function_in
from trainlint.facts.tracing.eager_steps import EagerStep
from trainlint.frameworks.roles.compilation import Host
from trainlint.frameworks.roles.core import Is, Python
from trainlint.frameworks.roles.seeding import HOST_SEEDS
from trainlint.link.contexts import Frame, Guard, Loop, Node
from trainlint.link.events import Assertion, Removal, Write, Yield
from trainlint.link.flow import options, stands_for
from trainlint.link.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Class,
    Constant,
    Element,
    Instance,
    Item,
    Operation,
    Partial,
    Position,
    Value,
)
from trainlint.remedies import Remedy
from trainlint.remedies.general import InsertStatement

_ON_HOST = frozenset({Host.ARRAY_FUNCTION, Host.DRAWS, Host.READS_CLOCK, Host.SHOWS, Host.WAITS, *HOST_SEEDS})


def compile_step(program: Program, step: EagerStep) -> Remedy | None:
    """Decorate the outermost function around the gradient that works the same when it is traced."""
    for frame in frames_between(step.loop, step.gradient):
        function = frame.function
        is_plain = function.name and not function.definition.decorators and function.owner is None
        runs = [each for each in program.events(Frame) if each.function.definition is function.definition]
        if (
            is_plain
            and function.definition.name.isidentifier()
            and all(_can_trace(program, each) for each in runs)
        ):
            compiler = step.wrapper.row.note
            return InsertStatement(
                safe=False,
                message=f"Decorate `{function.definition.name}` with `{compiler}`",
                place=function.place,
                template=f"@{{{compiler}}}",
            )
    return None


def _can_trace(program: Program, frame: Frame) -> bool:
    call = frame.call
    is_defined_each_time = bool(frame.loops) and frame.loops[-1] in frame.function.loops
    if is_defined_each_time or call.spread or frame.function.definition.is_generator:
        return False
    given = set(with_contents(call.given))
    if not all(_is_traceable_argument(program, each, frame) for each in given):
        return False
    return not any(_breaks_trace(program, event, frame, given) for event in events_in(program, frame))


def _is_traceable_argument(program: Program, value: Value, frame: Frame) -> bool:
    """Arrays are. Python integers are not, since they may be shapes, or compile the step again."""
    for each in origins([value], lambda part: isinstance(part, Operation) or stands_for(part) is not None):
        is_count = isinstance(each, Position) or (
            isinstance(each, Element) and Python.COUNTS in each.source.roles
        )
        if is_count and not program.is_a(value, Is.TENSOR):
            return False
    for each in options(value):
        is_code = isinstance(each, (Api, Class, Instance, Partial)) or function_in(each)
        if is_code or any(program.is_a(each, trait) for trait in (Is.MODEL, Is.OPTIMIZER, Is.OPTIONS)):
            return False
        if isinstance(each, Constant) and (each is not value or not isinstance(each.value, float)):
            return False
    return not any(
        isinstance(user, Call)
        and user.is_inside(frame)
        and (user.callee is value or (user.receiver is value and user.is_opaque and not program.kind(value)))
        for user in direct_uses(program, value)
    )


def _breaks_trace(program: Program, event: Node, frame: Frame, given: set[Value]) -> bool:
    match event:
        case Guard(test=test) | Assertion(test=test):
            return any(each in given or program.is_a(each, Is.TENSOR) for each in _deciding(program, test))
        case Loop():
            return event.sort == "while"
        case Write() if event.sort == "variable":
            return sets_outer_variable(event)
        case Write(owner=Value() as owner) | Removal(owner=owner):
            return not all(each.is_inside(frame) for each in objects(owner))
        case Yield():
            return True
        case Call() if event.roles & _ON_HOST:
            return True
    return any(_is_changed_outside(each, frame, given) for each in inputs(event))


def _is_changed_outside(value: Value, frame: Frame, given: set[Value]) -> bool:
    """Whether the step reads it from around itself while a loop changes it. A trace keeps the first value."""
    while value not in given and isinstance(value, (Attribute, Item)) and value.is_inside(frame):
        value = value.base
    if value in given or isinstance(value, (Constant, Api)):
        return False
    changing = set(frame.loops).difference(frame.function.loops)
    if isinstance(value, Carried):
        return value.loop in changing
    return not changing.isdisjoint(value.loops) and not value.is_inside(frame)


def _deciding(program: Program, test: Value) -> list[Value]:
    """What a test is made from, short of shapes, which a trace knows."""

    def is_numbers(value: Value) -> bool:
        return not program.is_a(value, Is.METADATA) and Python.LENGTH not in value.roles

    return [
        each
        for each in origins([test], is_numbers)
        if is_numbers(each) and not isinstance(each, (Constant, Api))
    ]
