"""The names that a function can read, and which of them may be set again."""

from collections.abc import Iterator

from trainlint.facts.call_stack import is_in_constructor, running_function
from trainlint.facts.order.positions import in_order, is_later, those_between
from trainlint.facts.program import N, Program
from trainlint.facts.written_code.statements import events_of_same_code
from trainlint.interpreter.contexts import Context, Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Cells, Value


def first_run(program: Program, event: N) -> N:
    """The earliest event that comes from the same code as `event`."""
    return next((twin for twin in events_of_same_code(program, event) if twin.site == event.site), event)


def rebound_after(program: Program, event: Node) -> frozenset[str]:
    """The `written_name` of each attribute and outer variable that may be set once `event` has first run."""
    first = first_run(program, event)
    start = in_order([first, *first.loops[:1], *event.loops[:1]])[0]
    outer = outer_variables(running_function(event))
    return frozenset(
        written_name(write)
        for write in those_between(program.events(Write), start, None)
        if write.entry.kind != "import"  # other modules are followed only when a name in them is needed
        and (write.cells in outer if write.kind == "variable" else write.kind == "attribute")
        # A constructor fills a new object, unless `reset` calls `__init__` again on an older one.
        and not (write.owner and is_later(write.owner, start) and is_in_constructor(write))
    )


def written_name(write: Write) -> str:
    """`rate` for a variable, and `.rate` for an attribute."""
    return f".{write.target}" if write.kind == "attribute" else str(write.target)


def outer_variables(function: Context) -> list[Cells]:
    """The variables of the functions around a followed `function`, and of its module."""
    outer = []
    namespace = function.function.namespace if isinstance(function, Frame) else None
    while namespace:
        outer.append(namespace.variables)
        namespace = namespace.parent
    return outer


def locals_of(program: Program, frame: Frame) -> Iterator[tuple[str, Value]]:
    """Each value that a parameter or a variable of `frame` gets, starting with the first parameter."""
    call, function = frame.call, frame.function
    positional = iter(call.arguments)
    for parameter in function.definition.parameters:
        value = next(positional, None) if parameter.passing == "position" else None
        default = None if call.spread else function.defaults.get(parameter.name)
        yield parameter.name, value or call.keywords.get(parameter.name) or default or call
    yield from variables_set(program, frame, frame)


def variables_set(program: Program, function: Context, inside: Context) -> Iterator[tuple[str, Value]]:
    """Each value that the code of `function` itself assigns to a variable, `inside` a part of it."""
    for write in program.events(Write, inside):
        if write.kind == "variable" and running_function(write) is function:
            yield str(write.target), write.value
