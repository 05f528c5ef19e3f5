"""Run an evaluation loop without gradients, where nothing in it needs them."""

from collections.abc import Iterator
from itertools import takewhile

from trainlint import syntax
from trainlint.autofix.codemods import WrapInScope
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program, remembered
from trainlint.facts.api_names import GRAPH_NAMES, OUTPUT_PREFIXES, PADDING_MASK_KEYWORD, WEIGHT_ATTRIBUTES
from trainlint.facts.backprop.autograd import attached_source, back_propagated
from trainlint.facts.backprop.gradient_code import (
    data_set_calls,
    has_fused_layers,
    has_storing_hook,
    may_adapt_fused_layers,
    may_need_gradients,
    mentioned_names,
    needs_gradients_unasked,
    uses_gradients,
)
from trainlint.facts.flow.dataflow import inputs, origins
from trainlint.facts.flow.gradient_way import passes_gradient
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.models.modes import is_model_method, is_trained_through
from trainlint.facts.objects.aliases import flattened, objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.order.positions import events_in, inside_of
from trainlint.facts.program import grouped
from trainlint.facts.source_code import last_row, skipped_calls
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Autograd, Data, Is, Training
from trainlint.interpreter.contexts import Frame, Loop, Node, Site, Unrolled
from trainlint.interpreter.events import Exit, Reference, Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Container,
    Element,
    Function,
    Generator,
    Item,
    Operation,
    Partial,
    Value,
)
from trainlint.rules.retention.eval_without_no_grad.kept_results import (
    may_keep_results,
    may_share_cast_weights,
)
from trainlint.rules.retention.eval_without_no_grad.training_phase import TrainingPhase, training_phase
from trainlint.rules.retention.shared.graph_readers import (
    graph_readers,
    is_code_for_gradients,
    is_from_gradient_free_library,
    is_gradient_free,
    top_level_names,
    uses_graph,
)

# These add such a hook, which computes the layer's weight anew in each run.
_WEIGHT_HOOK_SETTERS = frozenset({"prune", "spectral_norm", "weight_norm"})

# Indenting more than a screen of code is no small edit, and less so where it mostly draws or saves.
_MOST_LINES = 40
_MOST_LINES_WITH_OUTPUT = 12
_SIMPLE_STATEMENTS = (syntax.Assign, syntax.Augment, syntax.Evaluate, syntax.Leave)


def stop_recording(program: Program, loop: Loop) -> Codemod | None:
    """Put the statement of `loop` under `no_grad`, if all that it runs is known to do without gradients."""
    return _stop_recording_at(program, loop.site)


@remembered
def _stop_recording_at(program: Program, site: Site) -> Codemod | None:
    """One fix for every run of the loop, also those that have no finding."""
    loops = _loops_by_site(program)[site]
    if site in _unrolled_sites(program):
        return None
    is_safe, altered = True, set[Node]()
    phase = training_phase(program, loops)
    for loop in loops:
        if phase and loop in phase.runs:
            continue
        if not _can_be_wrapped(loop) or updates(program, loop) or _may_train_for_others(program, loop, phase):
            return None
        if _may_leave_graph_in_hooks(program, loop) or may_share_cast_weights(program, loop):
            return None
        events = _covered_events(program, loop)
        code = phase.other_code if phase else [loop.statement]
        called = {each.function.definition for each in events if isinstance(each, Frame)}
        if any(map(uses_gradients, code)) or may_keep_results(program, [*code, *called]):
            return None
        reached = _readers_of_results(program, loop, events)
        if reached is None:
            return None
        altered |= reached
        is_safe &= not isinstance(loop.source, Generator) and loop.sort != "comprehension"
    return WrapInScope(
        place=loops[0].place,
        template=f"{{torch.set_grad_enabled}}({phase.test})" if phase else "{torch.no_grad}()",
        safe=is_safe,
        message="Record gradients only in training" if phase else "Run the loop under `no_grad`",
        suits_every_run=True,
        alters=top_level_names(altered),
    )


@remembered
def _loops_by_site(program: Program) -> dict[Site, list[Loop]]:
    return grouped((each.site, each) for each in program.events(Loop))


@remembered
def _unrolled_sites(program: Program) -> set[Site]:
    return {each.site for each in program.events(Unrolled)}


def _readers_of_results(program: Program, loop: Loop, events: list[Node]) -> set[Node] | None:
    """All that would get tensors without a graph, unless any of it or of `events` may need one."""
    calls = [each for each in events if isinstance(each, Call)]
    if _is_too_long(loop, calls) or _runs_code_for_gradients(program, events):
        return None
    for run in (each for each in calls if Training.FORWARD in each.roles):
        if (
            _is_watched(program, run)
            or is_trained_through(program, run)
            or PADDING_MASK_KEYWORD in run.keywords
        ):
            return None
    if _may_differ_when_fused(program, calls):
        return None
    made = [each for each in events if isinstance(each, (Call, Operation)) and passes_gradient(program, each)]
    views = _kept_views(program, loop, events)
    from_weights = [
        each for each in events if isinstance(each, (Call, Operation)) and _reads_weights(program, each)
    ]
    if not back_propagated(program).isdisjoint([*made, *views, *from_weights]):
        return None
    recorded: list[Value] = [each for each in made if _may_record(program, each)]
    recorded += [each for each in views if _is_part_of_weights(program, each)]
    reached = graph_readers(program, [*recorded, *from_weights])
    return None if any(_needs_graph(program, each) for each in reached) else reached


def _kept_views(program: Program, loop: Loop, events: list[Node]) -> list[Value]:
    """The parts like `weight[0]` and `weight.T` that outlive the loop. They too would have no graph."""
    kept = (
        each.value
        for each in events
        if isinstance(each, Write)
        and (each.sort != "variable" or each.frame is loop.frame or sets_outer_variable(each))
    )
    return [
        each
        for each in flattened(kept)
        if isinstance(each, (Attribute, Item, Element))
        and passes_gradient(program, each)
        and not program.is_a(each, Is.MODEL)
    ]


def _reads_weights(program: Program, event: Call | Operation) -> bool:
    """Whether it computes with a weight that is reached by name, as `model[0].weight.norm()` does."""
    return Autograd.DETACHES not in event.roles and any(
        isinstance(each, Attribute) and each.attribute in WEIGHT_ATTRIBUTES
        for each in flattened(inputs(event))
    )


def _is_part_of_weights(program: Program, view: Value) -> bool:
    wholes = origins([view], lambda each: not isinstance(each, (Call, Operation)))
    return any(program.is_a(each, Is.MODEL) or program.is_a(each, Is.AUTOGRAD_TENSOR) for each in wholes)


def _may_differ_when_fused(program: Program, calls: list[Call]) -> bool:
    """A transformer's fused kernel gives the same numbers only for a stock layer that gets just its input."""
    if not has_fused_layers(program):
        return False
    runs = (
        each
        for each in calls
        if each.result is None
        and (Training.FORWARD in each.roles or (each.is_opaque and each.receiver is None and not each.api))
    )
    return may_adapt_fused_layers(program) or any(len(each.given) > 1 or each.spread for each in runs)


def _can_be_wrapped(loop: Loop) -> bool:
    if isinstance(loop.syntax, syntax.Repeat):
        return not loop.syntax.otherwise
    is_lazy = isinstance(loop.syntax, syntax.Comprehension) and loop.syntax.collection == "generator"
    is_in_lambda = loop.frame is not None and loop.frame.function.definition.name == "<lambda>"
    return isinstance(loop.statement, _SIMPLE_STATEMENTS) and not (is_lazy or is_in_lambda)


def _covered_events(program: Program, loop: Loop) -> list[Node]:
    """What the statement of the loop runs: also its header, and the generators that it draws from."""

    def is_covered(event: Node) -> bool:
        return any(each.statement is loop.statement for each in (event, *event.chain(loop.context)))

    def own(positions: range) -> Iterator[Node]:
        """An import or a definition is followed when its name is first read, which may be in the loop."""
        events = (program.trace.events[at] for at in positions)
        return (each for each in events if each.entry is loop.entry and not isinstance(each, Reference))

    before = takewhile(is_covered, own(range(loop.index - 1, loop.context.index, -1)))
    after = takewhile(is_covered, own(range(loop.index, len(program.trace.events))))
    events = [*before, *after]
    for each in _lazy_parts(events):
        if isinstance(each, Generator):
            events += events_in(program, inside_of(program, each.call))
        elif isinstance(each, Container) and each.collection == "generator":
            made = (one for one in program.events(Call, each.context) if one.statement is each.statement)
            events += [event for call in made for event in _with_body(program, call)]
    return events


def _with_body(program: Program, call: Call) -> list[Node]:
    return [call, *events_in(program, inside_of(program, call))] if call.function else [call]


def _lazy_parts(events: list[Node]) -> list[Value]:
    """All that the iterated things are made from. Its generators and callbacks run on each pass."""
    sources = [each.source for each in events if isinstance(each, Loop)]
    sources += [each.subject for each in events if isinstance(each, Call) and Data.NEXT_ITEM in each.roles]
    return list(origins(filter(None, sources)))


def _is_too_long(loop: Loop, calls: list[Call]) -> bool:
    has_output = any(
        each.frame is loop.frame and (each.api or "").startswith(OUTPUT_PREFIXES) for each in calls
    )
    lines = last_row(loop.statement) - loop.statement.span[0] + 1
    return lines > (_MOST_LINES_WITH_OUTPUT if has_output else _MOST_LINES)


def _runs_code_for_gradients(program: Program, events: list[Node]) -> bool:
    """Whether any code under the scope may need them, on a branch that is off today or out of sight."""
    written = {each.function.definition for each in events if isinstance(each, Frame)}
    stages = [each for each in _lazy_parts(events) if isinstance(each, Call)]
    callbacks = [given for each in stages for given in each.given]
    return (
        needs_gradients_unasked(program)
        or _plugs_in_gradient_code(program)
        or data_set_calls(program, _unknown_libraries(program))
        or any(map(uses_gradients, written))
        or any(is_code_for_gradients(program, each) for each in callbacks)
        or any(_needs_graph(program, each) for each in events if isinstance(each, Call))
    )


@remembered
def _unknown_libraries(program: Program) -> frozenset[str]:
    imported = (each.api for each in program.events(Reference) if each.is_import)
    return frozenset(
        each.written.partition(".")[0] for each in imported if not is_from_gradient_free_library(each)
    )


def _may_leave_graph_in_hooks(program: Program, loop: Loop) -> bool:
    """Whether later code may differentiate what a hook stored or computed while the loop ran."""
    return any(
        each.index > loop.index or not set(each.loops).isdisjoint(loop.loops)
        for each in _gradients_through_hooks(program)
    )


@remembered
def _gradients_through_hooks(program: Program) -> list[Call]:
    """Hooks are not followed, so any gradient may go through what one stores."""
    gradients = [
        each
        for each in program.events(Call)
        if uses_graph(each) or (each.api or "").rpartition(".")[2] in GRAPH_NAMES
    ]
    if has_storing_hook(program):
        return gradients
    if _WEIGHT_HOOK_SETTERS.isdisjoint(mentioned_names(program)):
        return []
    return [
        each
        for each in gradients
        if any(
            isinstance(part, Attribute) and part.attribute in WEIGHT_ATTRIBUTES for part in origins([each])
        )
    ]


@remembered
def _plugs_in_gradient_code(program: Program) -> bool:
    """Whether an object is given such a function after it is made, as in `loader.collate_fn = attack`."""
    stored = (each for write in program.events(Write) if write.owner for each in flattened([write.value]))
    return any(
        isinstance(each, (Function, Partial)) and is_code_for_gradients(program, each) for each in stored
    )


def _is_watched(program: Program, forward: Call) -> bool:
    """Whether an unknown library has the model, and may have hooked it to get at gradients."""
    parts = held_by(forward.receiver) if forward.receiver else ()
    return any(each in _in_unknown_hands(program) and program.is_a(each, Is.MODEL) for each in parts)


@remembered
def _in_unknown_hands(program: Program) -> set[Value]:
    """What unknown libraries are given, with all that it holds and all that it is a part of."""
    given = [
        each
        for call in program.events(Call)
        if call.is_opaque and isinstance(call.callee, Api) and not is_from_gradient_free_library(call.callee)
        for each in call.given
    ]
    wholes = origins(given, lambda each: not isinstance(each, (Call, Operation)))
    return {
        *(held for each in given for held in held_by(each)),
        *(one for each in wholes for one in objects(each)),
    }


def _may_record(program: Program, made: Call | Operation) -> bool:
    if program.is_a(made, Is.MODEL):
        return False
    return program.is_a(made, Is.AUTOGRAD_TENSOR) or Autograd.KEEPS_GRAPH in made.roles


def _needs_graph(program: Program, node: Node) -> bool:
    return not is_gradient_free(program, node) if isinstance(node, Call) else uses_graph(node)


def _may_train_for_others(program: Program, loop: Loop, phase: TrainingPhase | None) -> bool:
    """Whether another caller of its function could need gradients, through a flag or through the result."""
    function = loop.frame
    if function is None:
        return False
    helpers = [each for each in program.events(Frame, loop) if not is_model_method(each)]
    contexts: list[Loop | Frame] = [loop, *helpers]
    returned = [
        each.value for each in program.events(Exit, function) if each.leaves is function and each.value
    ]
    skipped = {call for each in contexts for _, call in skipped_calls(program, each)}
    return any(
        may_need_gradients(program, call) for call in skipped.difference(phase.code if phase else ())
    ) or any(attached_source(program, each) for each in returned)
