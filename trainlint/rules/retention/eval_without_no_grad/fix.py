"""Put an evaluation loop under `no_grad`, if neither its code nor a reader of its results needs a graph."""

from itertools import chain, takewhile

from trainlint.api import Program, remembered
from trainlint.api.autograd import attached_source, back_propagated, may_need_gradients, uses_gradients
from trainlint.api.code import SIMPLE_STATEMENTS, events_at, last_row, skipped_calls, syntax
from trainlint.api.fixes import Codemod, WrapInScope
from trainlint.api.flow import (
    ANYTHING,
    POSSIBLE_GRADIENT,
    UP_TO_COMPUTED,
    inputs,
    passes_gradient,
    readers_of,
    sources_of,
)
from trainlint.api.libraries import OUTPUT_PREFIXES
from trainlint.api.networks import is_model_method, is_trained_through
from trainlint.api.objects import flattened
from trainlint.api.order import (
    called_context,
    events_after,
    events_before,
    events_in,
    happens_after,
    made_since,
    sets_local,
)
from trainlint.api.roles import Autograd, Data, Is, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Container,
    Element,
    Exit,
    Frame,
    Generator,
    Item,
    Loop,
    Node,
    Operation,
    Reference,
    Site,
    Unrolled,
    Value,
    Write,
)
from trainlint.api.training import trains
from trainlint.rules.retention.eval_without_no_grad.caches import may_fill_cache, may_share_cast_weights
from trainlint.rules.retention.eval_without_no_grad.implicit_code import (
    gradients_through_hooks,
    implicit_code_needs_gradients,
    is_named_weight,
    may_be_hooked_by_library,
    may_differ_when_fused,
)
from trainlint.rules.retention.eval_without_no_grad.training_phase import TrainingPhase, training_phase
from trainlint.rules.retention.shared.graph_readers import (
    is_code_for_gradients,
    may_need_graph,
    top_level_names,
)

# Indenting more than a screen of code is no small edit, and less so where it mostly draws or saves.
_MOST_LINES = 40
_MOST_LINES_WITH_OUTPUT = 12


@remembered
def stop_recording(program: Program, site: Site) -> Codemod | None:
    """One fix for all runs of the loop at `site`, also those that have no finding."""
    loops = events_at(program, Loop, site)
    if events_at(program, Unrolled, site) or implicit_code_needs_gradients(program):
        return None
    phase = training_phase(program, loops)
    evaluations = [loop for loop in loops if not (phase and loop in phase.runs)]
    altered: set[Node] = set()
    for loop in evaluations:
        if trains(program, loop).always or _may_train_for_other_callers(program, loop, phase):
            return None
        events = _covered_events(program, loop)
        if not _can_be_wrapped(loop, events) or _may_need_recording(program, loop, events, phase):
            return None
        readers = _readers_of_results(program, loop, events)
        if readers is None or any(may_need_graph(program, reader) for reader in readers):
            return None
        altered |= readers
    return WrapInScope(
        place=loops[0].place,
        template=f"{{torch.set_grad_enabled}}({phase.test})" if phase else "{torch.no_grad}()",
        safe=not any(
            isinstance(loop.source, Generator) or loop.kind == "comprehension" for loop in evaluations
        ),
        message="Record gradients only in training" if phase else "Run the loop under `no_grad`",
        suits_every_run=True,
        alters=top_level_names(altered),
    )


def _can_be_wrapped(loop: Loop, events: list[Node]) -> bool:
    """Whether a `with` around the statement of `loop` would cover the loop, and be a small edit."""
    calls = (event for event in events if isinstance(event, Call) and event.frame is loop.frame)
    has_output = any((call.api or "").startswith(OUTPUT_PREFIXES) for call in calls)
    lines = last_row(loop.statement) - loop.statement.span[0] + 1
    if lines > (_MOST_LINES_WITH_OUTPUT if has_output else _MOST_LINES):
        return False
    if isinstance(loop.syntax, syntax.Repeat):
        return not loop.syntax.otherwise
    is_lazy = isinstance(loop.syntax, syntax.Comprehension) and loop.syntax.collection == "generator"
    is_in_lambda = loop.frame is not None and loop.frame.function.definition.name == "<lambda>"
    return isinstance(loop.statement, SIMPLE_STATEMENTS) and not (is_lazy or is_in_lambda)


def _covered_events(program: Program, loop: Loop) -> list[Node]:
    """All that the statement of `loop` runs: also its header, and the generators that it draws from."""

    def is_own(event: Node) -> bool:
        """An import or a definition is followed when its name is first read, which may be in the loop."""
        return event.entry is loop.entry and not isinstance(event, Reference)

    def is_covered(event: Node) -> bool:
        return any(node.statement is loop.statement for node in (event, *event.chain(loop.context)))

    before = takewhile(made_since(loop.context), events_before(program, loop))
    after = chain([loop], events_after(program, loop))
    events = [event for side in (before, after) for event in takewhile(is_covered, filter(is_own, side))]
    for source in _iterated_sources(program, events):
        if isinstance(source, Generator):
            events += events_in(program, called_context(program, source.call))
        elif isinstance(source, Container) and source.collection == "generator":
            for call in program.events(Call, source.context):
                if call.statement is source.statement:
                    events += (
                        [call, *events_in(program, called_context(program, call))]
                        if call.function
                        else [call]
                    )
    return events


def _iterated_sources(program: Program, events: list[Node]) -> list[Value]:
    """All that the iterables in `events` are made from. Generators and callbacks there run lazily."""
    iterables = [loop.source for loop in events if isinstance(loop, Loop)]
    iterables += [call.subject for call in events if isinstance(call, Call) and Data.NEXT_ITEM in call.roles]
    return sources_of(program, filter(None, iterables), ANYTHING)


def _may_need_recording(
    program: Program, loop: Loop, events: list[Node], phase: TrainingPhase | None
) -> bool:
    """Whether the code that runs `events` may need gradients on any branch, or keep results for training."""
    functions = {frame.function.definition for frame in events if isinstance(frame, Frame)}
    code = [*(phase.other_code if phase else [loop.statement]), *functions]
    calls = [call for call in events if isinstance(call, Call)]
    forwards = [call for call in calls if Training.FORWARD in call.roles]
    stages = (source for source in _iterated_sources(program, events) if isinstance(source, Call))
    return (
        any(map(uses_gradients, code))
        or any(may_need_graph(program, call) for call in calls)
        or any(is_code_for_gradients(program, callback) for stage in stages for callback in stage.given)
        or any(is_trained_through(program, forward) for forward in forwards)
        or any(may_be_hooked_by_library(program, forward) for forward in forwards)
        or happens_after(program, gradients_through_hooks(program), loop).possibly
        or may_differ_when_fused(program, calls)
        or may_share_cast_weights(program, loop)
        or may_fill_cache(program, code)
    )


def _may_train_for_other_callers(program: Program, loop: Loop, phase: TrainingPhase | None) -> bool:
    """Whether another caller of the function around `loop` could need gradients, by a flag or a result."""
    function = loop.frame
    if function is None:
        return False
    helpers = [frame for frame in program.events(Frame, loop) if not is_model_method(frame)]
    contexts: list[Loop | Frame] = [loop, *helpers]
    skipped = {call for context in contexts for _, call in skipped_calls(program, context)}
    results = (event.value for event in program.events(Exit, function) if event.leaves is function)
    return any(
        may_need_gradients(program, call) for call in skipped.difference(phase.code if phase else ())
    ) or any(attached_source(program, result) for result in results if result)


def _readers_of_results(program: Program, loop: Loop, events: list[Node]) -> set[Node] | None:
    """All that would get tensors without a graph, or `None` if a loss is computed from one of those."""
    computed = [event for event in events if isinstance(event, (Call, Operation))]
    results = [value for value in computed if passes_gradient(program, value)]
    from_weights = [
        value
        for value in computed
        if Autograd.DETACHES not in value.roles and any(map(is_named_weight, flattened(inputs(value))))
    ]
    views = _kept_views(program, loop, events)
    if not back_propagated(program).isdisjoint([*results, *from_weights, *views]):
        return None
    tensors = [value for value in results if _may_have_graph(program, value)]
    weight_views = [view for view in views if _is_part_of_weights(program, view)]
    return readers_of(program, [*tensors, *from_weights, *weight_views], POSSIBLE_GRADIENT)


def _may_have_graph(program: Program, value: Value) -> bool:
    is_tensor = program.is_a(value, Is.AUTOGRAD_TENSOR) or Autograd.KEEPS_GRAPH in value.roles
    return is_tensor and not program.is_a(value, Is.MODEL)


def _kept_views(program: Program, loop: Loop, events: list[Node]) -> list[Value]:
    """The parts like `weight[0]` and `weight.T` that outlive `loop`. They too would have no graph."""
    kept = (
        write.value
        for write in events
        if isinstance(write, Write) and (write.frame is loop.frame or not sets_local(write))
    )
    return [
        view
        for view in flattened(kept)
        if isinstance(view, (Attribute, Item, Element))
        and passes_gradient(program, view)
        and not program.is_a(view, Is.MODEL)
    ]


def _is_part_of_weights(program: Program, view: Value) -> bool:
    wholes = sources_of(program, [view], UP_TO_COMPUTED)
    return any(program.is_a(whole, Is.MODEL, Is.AUTOGRAD_TENSOR) for whole in wholes)
