"""Where and how to detach recurrent state."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.backprop.autograd import freezes_weights, passes_gradient
from trainlint.facts.backprop.recurrence import is_pair
from trainlint.facts.backprop.steps import may_act_as
from trainlint.facts.blocks import runs_of, runs_with_its_statement
from trainlint.facts.dataflow import origins, uses
from trainlint.facts.guards import always_precedes
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects import is_or_holds, unpacked
from trainlint.frameworks.pytorch.core import TENSOR
from trainlint.frameworks.pytorch.gradients import GRAPH_ATTRIBUTES, TRACKING_SWITCH
from trainlint.frameworks.roles.core import Training
from trainlint.frameworks.roles.gradients import Gradients
from trainlint.link.contexts import Loop, Node
from trainlint.link.events import Write
from trainlint.link.flow import options
from trainlint.link.values import Attribute, Call, Carried, Item, Value
from trainlint.remedies import Remedy
from trainlint.remedies.general import Combined, InsertStatement
from trainlint.repairs.expressions import is_plain_reference, means_the_same

_MESSAGE = "Detach the state for the next step"
_MAKE_LEAVES = frozenset({Training.MAKES_WEIGHTS, Training.FREEZES})
_TEMPLATES = {False: "{0} = {0}.detach()", True: "{0} = {builtins.tuple}(part.detach() for part in {0})"}


def detach_state(program: Program, writes: list[Write], backward: Call) -> Remedy | None:
    """Detach what these writes store, at a point where this step's loss no longer needs its graph."""
    loop, inserted, suits_every_run = backward.loops[-1], [], True
    for write in writes:
        form, anchor = is_pair(program, write.value), _anchor(program, write, backward)
        if form is None or anchor is None or not _may_detach(program, write, anchor, loop):
            return None
        others = [each for each in runs_of(program, anchor) if each is not anchor]
        if not all(_is_alike(program, each, form) for each in others):
            if anchor is write:
                return None
            suits_every_run = False
        inserted.append(
            InsertStatement(
                place=anchor.statement_place,
                template=_TEMPLATES[form],
                parts=(write.place,),
                after=True,
                safe=False,
                message=_MESSAGE,
            )
        )
    top_level = (each for each in writes if each.frame is None and each.sort == "variable")
    return Combined(
        remedies=tuple(inserted),
        safe=False,
        message=_MESSAGE,
        suits_every_run=suits_every_run,
        alters=frozenset(each.target for each in top_level if each.target),
    )


def _anchor(program: Program, write: Write, backward: Call) -> Node | None:
    """The loop's last `backward` where the state can be named there, or else the write itself."""
    loop = backward.loops[-1]
    last = program.calls(Training.BACKWARD, inside=loop)[-1]
    if write.frame is last.frame and last.context.straight_from is loop:
        if write.index > last.index:
            return write
        return last if isinstance(last.statement, syntax.Evaluate) else None
    return write if last is backward and write.loops == backward.loops else None


def _may_detach(program: Program, write: Write, anchor: Node, loop: Loop) -> bool:
    target = write.syntax
    if not (isinstance(target, (syntax.Name, syntax.Attribute)) and is_plain_reference(target)):
        return False
    if not (isinstance(write.statement, (syntax.Assign, syntax.Augment)) and runs_with_its_statement(write)):
        return False
    if isinstance(target, syntax.Attribute) and not means_the_same(program, target.base, write, anchor):
        return False
    form = is_pair(program, write.value)
    if_skipped = [] if always_precedes(write, anchor) else options(write.previous or write.value)
    return (
        all(is_pair(program, each) is form for each in if_skipped)
        and not _needs_graph_after(program, write.value, anchor, loop)
        and not _next_step_needs_graph(program, write.value, loop)
        and not _trains_only_the_start(program, write)
    )


def _is_alike(program: Program, run: Node, form: bool) -> bool:
    """Whether another run of the write stores state of this form, whose graph nothing needs."""
    return (
        isinstance(run, Write)
        and is_pair(program, run.value) is form
        and not _needs_graph_after(program, run.value, run, innermost_loop(run))
    )


def _needs_graph_after(program: Program, state: Value, anchor: Node, steps: Loop | None) -> bool:
    """Whether something after `anchor`, other than the next step, back-propagates or inspects the state."""

    def is_this_step(node: Node) -> bool:
        return not (isinstance(node, Carried) and node.loop is steps) and passes_gradient(program, node)

    for part in {state, *unpacked(state)}:
        reached = uses(program, part, is_this_step)
        if any(Training.BACKWARD in each.roles and each.index > anchor.index for each in reached):
            return True
        if any(_inspects_graph(each, anchor) for each in uses(program, part, _is_part)):
            return True
    return False


def _next_step_needs_graph(program: Program, state: Value, steps: Loop) -> bool:
    """Whether the next step hooks or differentiates the state that it gets, as it is and not by a model."""

    def is_before_model(node: Node) -> bool:
        return Training.FORWARD not in node.roles and passes_gradient(program, node)

    cells = (
        each for each in uses(program, state, _is_part) if isinstance(each, Carried) and each.loop is steps
    )
    last = program.calls(Training.BACKWARD, inside=steps)[-1]
    for cell in cells:
        if any(_inspects_graph(each, steps) for each in uses(program, cell, _is_part)):
            return True
        reached = (each for each in uses(program, cell, is_before_model) if each is not last)
        if any(Training.BACKWARD in each.roles for each in reached):
            return True
    return False


def _is_part(node: Node) -> bool:
    return isinstance(node, Item) or is_or_holds(node)


def _inspects_graph(use: Node, after: Node) -> bool:
    if isinstance(use, Call):
        return use.index > after.index and may_act_as(use, TENSOR, Gradients.WATCHES)
    return isinstance(use, Attribute) and use.attribute in GRAPH_ATTRIBUTES


def _trains_only_the_start(program: Program, write: Write) -> bool:
    """With frozen weights, a first state that is learnt may be all that keeps the loss attached."""
    if not (write.previous and freezes_weights(program)):
        return False
    starts = origins([write.previous], lambda each: each.index < write.loops[0].index or is_or_holds(each))
    return any(
        isinstance(each, Call)
        and (TRACKING_SWITCH in each.keywords or not each.roles.isdisjoint(_MAKE_LEAVES))
        for each in starts
    )
