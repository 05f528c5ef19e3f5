"""Compile a training step, where it works the same when it is traced."""

from trainlint import syntax
from trainlint.autofix.codemods import AddDecorator
from trainlint.autofix.planning import Codemod
from trainlint.facts.frames import frames_between
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import walk
from trainlint.frameworks.roles import Compiles, Gradient, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Attempt, Frame
from trainlint.interpreter.values import Call
from trainlint.rules.throughput.uncompiled_train_step.array_trees import gives_arrays, passed_to, takes_arrays
from trainlint.rules.throughput.uncompiled_train_step.eager_steps import EagerStep
from trainlint.rules.throughput.uncompiled_train_step.step_names import (
    decides_by_literal,
    reads_what_is_set_later,
)
from trainlint.rules.throughput.uncompiled_train_step.traceability import TracedRun

_HAS_JIT = ("mindspore", ">=2")  # before that it was `ms_function`


def compile_step(program: Program, step: EagerStep) -> Codemod | None:
    """Decorate the outermost function around the gradient that works the same when it is traced."""
    compiler = step.wrapper.row.note
    # A compiled function may not change a model that it reads from around itself.
    if Gradient.BY_WEIGHTS in step.wrapper.roles or _lacks_compiler(program, step.wrapper):
        return None
    for frame in frames_between(step.loop, step.gradient):
        function = frame.function
        is_plain = function.name and not function.definition.decorators and function.owner is None
        runs = _runs_by_function(program)[function.definition]
        if (
            is_plain
            and function.definition.name.isidentifier()
            and all(_can_trace(program, each, step.wrapper) for each in runs)
            and not reads_what_is_set_later(program, runs)
        ):
            return AddDecorator(
                safe=False,
                message=f"Decorate `{function.definition.name}` with `{compiler}`",
                place=function.place,
                template=f"{{{compiler}}}",
                suits_every_run=True,
            )
    return None


@remembered
def _runs_by_function(program: Program) -> dict[syntax.Function, list[Frame]]:
    return grouped((frame.function.definition, frame) for frame in program.events(Frame))


def _lacks_compiler(program: Program, wrapper: Call) -> bool:
    distribution, versions = _HAS_JIT
    declared = program.declarations.declared(distribution, program.path)
    is_its_own = Compiles.IN_GRAPH_MODE in wrapper.roles
    return is_its_own and declared is not None and not declared.versions.overlaps(versions)


def _can_trace(program: Program, frame: Frame, wrapper: Call) -> bool:
    call = frame.call
    is_defined_each_time = bool(frame.loops) and frame.loops[-1] in frame.function.loops
    if is_defined_each_time or call.spread or frame.function.definition.is_generator:
        return False
    if program.events(Attempt, frame) or not (takes_arrays(program, frame) and gives_arrays(program, frame)):
        return False
    if Compiles.IN_GRAPH_MODE in wrapper.roles and not _fits_graph_syntax(program, frame):
        return False
    given = passed_to(frame)
    return not decides_by_literal(program, frame, given) and TracedRun(program, frame, given, wrapper).works()


def _fits_graph_syntax(program: Program, frame: Frame) -> bool:
    """MindSpore compiles the source, and knows no `del` or `import`. Its optimizers then refuse a list."""
    definitions = {each.function.definition for each in (frame, *program.events(Frame, frame))}
    if any(isinstance(part, (syntax.Delete, syntax.Import)) for each in definitions for part in walk(each)):
        return False
    return not any(
        isinstance(code := each.syntax, (syntax.Comprehension, syntax.Display)) and code.collection == "list"
        for call in program.events(Call, frame)
        if Training.UPDATE in call.roles or call.is_discarded
        for given in call.given
        for each in options(given)
    )
