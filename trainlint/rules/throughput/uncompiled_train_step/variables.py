"""What a step does with its variables. Only the source shows that, since the trace folds constants."""

from trainlint.api import Program
from trainlint.api.code import names_in, parts_of, syntax, walk
from trainlint.api.flow import formats_or_prints
from trainlint.api.hoisting import outer_variables
from trainlint.api.objects import flattened
from trainlint.api.order import frames_around, those_between
from trainlint.api.roles import Is
from trainlint.api.trace import Call, Constant, Frame, Value, Write


def tests_literal_argument(program: Program, run: Frame, tracers: set[Value]) -> bool:
    """Whether `step(weights, 0.1)` reaches code like `if rate > 0`, which fails once `rate` is a tracer."""
    if not any(isinstance(tracer, Constant) for tracer in tracers):
        return False

    def is_from_literal(value: Value) -> bool:
        constants = (item for item in flattened([value]) if isinstance(item, Constant))
        return any(item in tracers or any(map(is_from_literal, item.folded_from or ())) for item in constants)

    for frame in (run, *program.events(Frame, run)):
        call, definition = frame.call, frame.function.definition
        parameters = (parameter.name for parameter in definition.parameters)
        bound = [*zip(parameters, call.arguments, strict=False), *call.keywords.items()]
        bound += [
            (write.target or "", write.value)
            for write in program.events(Write, frame)
            if write.frame is frame
        ]
        names = {name for name, value in bound if is_from_literal(value)}
        if any(
            names & names_in(operand) for code in walk(definition) for operand in _concrete_operands(code)
        ):
            return True
    return False


def _concrete_operands(code: syntax.Syntax) -> list[syntax.Expression]:
    """The parts of `code` that cannot be tracers."""
    match code:
        case syntax.If(test=test) | syntax.Conditional(test=test) | syntax.Assert(test=test):
            return [test]
        case syntax.Operator(symbol="and" | "or" | "not"):
            return code.operands
        case syntax.Call(callee=syntax.Name(name="bool" | "float" | "int")):
            return code.arguments
    return []


def reads_what_is_set_later(program: Program, runs: list[Frame]) -> bool:
    """Whether an outer variable that the function reads may change between its `runs`, on any branch."""
    first = runs[0]
    called = program.events(Frame, first)
    frames = [first, *(frame for frame in called if not frame.function.is_inside(first))]
    names = {name for code in {frame.function.definition for frame in frames} for name in free_names(code)}
    outer_scopes = {cells for frame in frames for cells in outer_variables(frame)}
    loops = set(first.loops).difference(first.function.loops)
    writes = set(those_between(program.events(Write), first, runs[-1]))
    for write in writes.union(*(program.events(Write, loop) for loop in loops)):
        if any(frame.function is first.function for frame in frames_around(write)):
            continue
        if write.kind == "variable" and write.target in names and write.cells in outer_scopes:
            return True
        if write.owner and write.owner.name in names:
            return True
    procedures = (call for loop in loops for call in program.events(Call, loop) if call.is_discarded)
    return any(  # as `np.put(mask, 0, 0)` and `mask.fill(0)` do
        changed.name in names and not program.is_a(changed, Is.MODEL, Is.OPTIMIZER)
        for call in procedures
        if not (call.function or formats_or_prints(call) or call.is_inside(first))
        if (changed := call.receiver or next(iter(call.arguments), None))
    )


def free_names(function: syntax.Function) -> set[str]:
    """The variables that `function` reads from outer scopes."""
    targets = [target for assignment in parts_of(function, syntax.Assign) for target in assignment.targets]
    loops = (loop for loop in walk(function) if isinstance(loop, (syntax.Clause, syntax.Repeat)))
    targets += [loop.target for loop in loops if loop.target]
    bound = {parameter.name for parameter in parts_of(function, syntax.Parameter)}
    bound.update(
        *(names_in(target) for target in targets if isinstance(target, (syntax.Name, syntax.Display)))
    )
    return {variable.name for variable in parts_of(function, syntax.Name)} - bound
