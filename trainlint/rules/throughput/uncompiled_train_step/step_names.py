"""What a step does with its variables that only its code shows, since the trace folds constants."""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.facts.flow.dataflow import is_text
from trainlint.facts.frames import frames_around
from trainlint.facts.objects.aliases import flattened
from trainlint.facts.order.positions import events_between
from trainlint.facts.program import Program
from trainlint.facts.source_code import names_in, walk
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Call,
    Cells,
    Constant,
    Function,
    Namespace,
    Value,
)


def decides_by_literal(program: Program, run: Frame, given: set[Value]) -> bool:
    """Whether a number that the caller spells out, and that becomes a stand-in, is tested or converted."""
    if not any(isinstance(each, Constant) for each in given):
        return False

    def is_passed(value: Value) -> bool:
        return any(
            isinstance(each, Constant) and (each in given or any(map(is_passed, each.folded_from or ())))
            for each in flattened([value])
        )

    for frame in (run, *program.events(Frame, run)):
        call, definition = frame.call, frame.function.definition
        bound = [
            *zip((each.name for each in definition.parameters), call.arguments, strict=False),
            *call.keywords.items(),
        ]
        bound += [
            (each.target or "", each.value) for each in program.events(Write, frame) if each.frame is frame
        ]
        names = {name for name, value in bound if is_passed(value)}
        if any(names & names_in(each) for part in walk(definition) for each in _needing_numbers(part)):
            return True
    return False


def _needing_numbers(code: syntax.Syntax) -> list[syntax.Expression]:
    match code:
        case syntax.If(test=test) | syntax.Conditional(test=test) | syntax.Assert(test=test):
            return [test]
        case syntax.Operator(symbol="and" | "or" | "not"):
            return code.operands
        case syntax.Call(callee=syntax.Name(name="bool" | "float" | "int")):
            return code.arguments
    return []


def reads_what_is_set_later(program: Program, runs: list[Frame]) -> bool:
    """Whether a variable or attribute that the function names is set again, once it has been compiled."""
    first = runs[0]
    frames = [first, *(each for each in program.events(Frame, first) if not each.function.is_inside(first))]
    names = {name for each in {frame.function.definition for frame in frames} for name in free_names(each)}
    repeating = set(first.loops).difference(first.function.loops)
    around = {cells for frame in frames for cells in _variables_around(frame.function)}
    between = [each for each in events_between(program, first, runs[-1]) if isinstance(each, Write)]
    for write in {*between, *(each for loop in repeating for each in program.events(Write, loop))}:
        if any(each.function is first.function for each in frames_around(write)):
            continue
        if write.sort == "variable":
            if write.target in names and write.cells in around:
                return True
        elif write.owner and write.owner.name in names:
            return True
    procedures = (each for loop in repeating for each in program.events(Call, loop) if each.is_discarded)
    return any(  # as `np.put(mask, 0, 0)` and `mask.fill(0)` do
        changed.name in names and not any(program.is_a(changed, each) for each in (Is.MODEL, Is.OPTIMIZER))
        for call in procedures
        if not (call.function or is_text(call) or call.is_inside(first))
        if (changed := call.receiver or next(iter(call.arguments), None))
    )


def _variables_around(function: Function) -> Iterator[Cells]:
    namespace: Namespace | None = function.namespace
    while namespace:
        yield namespace.variables
        namespace = namespace.parent


def free_names(function: syntax.Function) -> set[str]:
    """The variables that it reads from around itself."""
    parts = list(walk(function))
    targets = [target for each in parts if isinstance(each, syntax.Assign) for target in each.targets]
    targets += [
        each.target for each in parts if isinstance(each, (syntax.Clause, syntax.Repeat)) and each.target
    ]
    bound = {each.name for each in parts if isinstance(each, syntax.Parameter)}
    bound.update(
        name for each in targets if isinstance(each, (syntax.Name, syntax.Display)) for name in names_in(each)
    )
    return {each.name for each in parts if isinstance(each, syntax.Name)} - bound
