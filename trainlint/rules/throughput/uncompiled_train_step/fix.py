"""Decorate a training step with `jit`, where it works the same when it is traced."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import parts_of, syntax
from trainlint.api.fixes import AddDecorator, Codemod
from trainlint.api.flow import options
from trainlint.api.order import frames_between
from trainlint.api.roles import Compiles, Gradient, Training
from trainlint.api.trace import Call, Frame, Loop, TryBody
from trainlint.rules.throughput.uncompiled_train_step.arguments import (
    returns_arrays,
    takes_arrays,
    traced_arguments,
)
from trainlint.rules.throughput.uncompiled_train_step.traced_body import TracedBody
from trainlint.rules.throughput.uncompiled_train_step.variables import (
    reads_what_is_set_later,
    tests_literal_argument,
)


def compile_step(program: Program, wrapper: Call, gradient: Call, loop: Loop) -> Codemod | None:
    """Decorate the outermost function between `loop` and `gradient` whose calls can all be traced."""
    # A compiled function may not change a model that it reads from an outer scope.
    if Gradient.BY_WEIGHTS in wrapper.roles or _predates_jit(program, wrapper):
        return None
    for frame in frames_between(loop, gradient):
        function, definition = frame.function, frame.function.definition
        if not (function.name and definition.name.isidentifier()) or definition.decorators or function.owner:
            continue
        runs = _runs_by_function(program)[definition]
        if all(_can_trace(program, run, wrapper) for run in runs) and not reads_what_is_set_later(
            program, runs
        ):
            return AddDecorator(
                safe=False,
                message=f"Decorate `{definition.name}` with `{wrapper.row.note}`",
                place=function.place,
                template=f"{{{wrapper.row.note}}}",
                suits_every_run=True,
            )
    return None


@remembered
def _runs_by_function(program: Program) -> dict[syntax.Function, list[Frame]]:
    return grouped((frame.function.definition, frame) for frame in program.events(Frame))


def _predates_jit(program: Program, wrapper: Call) -> bool:
    """Before MindSpore 2, `jit` was called `ms_function`."""
    declared = program.declarations.declared("mindspore", program.path)
    is_mindspore = Compiles.IN_GRAPH_MODE in wrapper.roles
    return is_mindspore and declared is not None and not declared.versions.overlaps(">=2")


def _can_trace(program: Program, run: Frame, wrapper: Call) -> bool:
    is_defined_in_loop = run.loops and run.function.is_inside(run.loops[-1])  # so it would compile each time
    if is_defined_in_loop or run.call.spread or run.function.definition.is_generator:
        return False
    if program.events(TryBody, run) or not (takes_arrays(program, run) and returns_arrays(program, run)):
        return False
    if Compiles.IN_GRAPH_MODE in wrapper.roles and not _fits_graph_syntax(program, run):
        return False
    tracers = traced_arguments(program, run)
    return (
        not tests_literal_argument(program, run, tracers)
        and TracedBody(program, run, tracers, wrapper).works()
    )


def _fits_graph_syntax(program: Program, run: Frame) -> bool:
    """MindSpore compiles the source, and knows no `del` or `import`. Its optimizers then refuse a list."""
    definitions = {frame.function.definition for frame in (run, *program.events(Frame, run))}
    if any(parts_of(code, syntax.Delete) or parts_of(code, syntax.Import) for code in definitions):
        return False
    steps = (call for call in program.events(Call, run) if Training.UPDATE in call.roles or call.is_discarded)
    written = (option.syntax for call in steps for argument in call.given for option in options(argument))
    return not any(
        isinstance(code, (syntax.Comprehension, syntax.Display)) and code.collection == "list"
        for code in written
    )
