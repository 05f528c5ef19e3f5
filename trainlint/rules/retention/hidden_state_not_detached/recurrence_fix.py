"""Where and how to detach recurrent state."""

from trainlint import syntax
from trainlint.autofix.codemods import Combined, InsertStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program, remembered
from trainlint.facts.api_names import GRADIENT_ATTRIBUTE, GRADIENT_ATTRIBUTES, GRADIENT_FLAG, IN_PLACE_SUFFIX
from trainlint.facts.backprop.autograd import freezes_weights
from trainlint.facts.backprop.gradient_code import mentioned_names
from trainlint.facts.blocks import runs_of, runs_with_its_statement
from trainlint.facts.expressions import is_plain_reference, means_the_same
from trainlint.facts.flow.dataflow import formula_parts, origins, uses
from trainlint.facts.flow.gradient_way import passes_gradient, records_gradients
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import is_holder_or_item, is_or_holds, unpacked, writes_to
from trainlint.facts.order.guards import guards
from trainlint.facts.order.paths import runs_with
from trainlint.frameworks.roles import Autograd, Gradients, Is, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Carried, Choice, Value
from trainlint.rules.retention.hidden_state_not_detached.recurrence import graph_of_pass, is_pair

_GRAPH_ATTRIBUTES = GRADIENT_ATTRIBUTES | {"grad_fn"}  # a detached tensor has `None` there

_MESSAGE = "Detach the state for the next step"
_TEMPLATES = {False: "{0} = {0}.detach()", True: "{0} = {builtins.tuple}(part.detach() for part in {0})"}


def detach_state(program: Program, writes: list[Write], backward: Call) -> Codemod | None:
    """Detach what these writes store, at a point where this step's loss no longer needs its graph."""
    loop, inserted, suits_every_run = backward.loops[-1], [], True
    if _may_take_a_gradient_away(program, backward) or _swaps_layers(program):
        return None
    for write in writes:
        if _has_learnt_start(program, write, backward):
            return None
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
        codemods=tuple(inserted),
        safe=False,
        message=_MESSAGE,
        suits_every_run=suits_every_run,
        alters=frozenset(each.target for each in top_level if each.target),
    )


@remembered
def _swaps_layers(program: Program) -> bool:
    """Whether `setattr` puts a layer into a model. An LSTM in place of a GRU changes the state's form."""
    setters = (call for call in program.events(Call) if call.api == "builtins.setattr")
    return any(program.is_a(call.given[-1], Is.MODEL) for call in setters if call.given)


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
    if_skipped = [] if runs_with(program, write, anchor).always else options(write.previous or write.value)
    return (
        all(is_pair(program, each) is form for each in if_skipped)
        and not _needs_graph_after(program, write.value, anchor, loop)
        and not _next_step_needs_graph(program, write.value, loop)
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
        if any(_inspects_graph(each, anchor) for each in uses(program, part, is_holder_or_item)):
            return True
    return False


def _next_step_needs_graph(program: Program, state: Value, steps: Loop) -> bool:
    """Whether the next step hooks or differentiates the state that it gets, as it is and not by a model."""

    def is_before_model(node: Node) -> bool:
        return Training.FORWARD not in node.roles and passes_gradient(program, node)

    cells = (
        each
        for each in uses(program, state, is_holder_or_item)
        if isinstance(each, Carried) and each.loop is steps
    )
    last = program.calls(Training.BACKWARD, inside=steps)[-1]
    for cell in cells:
        if any(_inspects_graph(each, steps) for each in uses(program, cell, is_holder_or_item)):
            return True
        reached = (each for each in uses(program, cell, is_before_model) if each is not last)
        if any(Training.BACKWARD in each.roles for each in reached):
            return True
    return False


def _inspects_graph(use: Node, after: Node) -> bool:
    if isinstance(use, Call):
        return use.index > after.index and use.may_act_as(Gradients.WATCHES)
    return isinstance(use, Attribute) and use.attribute in _GRAPH_ATTRIBUTES


def _has_learnt_start(program: Program, write: Write, backward: Call) -> bool:
    """Whether the first state comes from weights, which only the first step would then train."""
    loop = backward.loops[-1]
    cells = [each for each in loop.carried if write in writes_to(program, each, loop)]
    starts = [each.initial for each in cells]
    for each in graph_of_pass(program, backward):
        if isinstance(each, Choice) and not set(cells).isdisjoint(formula_parts(filter(None, [each.test]))):
            starts += [each.then, each.otherwise]  # as under `if state is None:`

    def hands_graph_on(value: Value) -> bool:
        is_derived = not isinstance(value, Call) or Autograd.KEEPS_GRAPH in value.roles or is_or_holds(value)
        return is_derived and value not in cells and passes_gradient(program, value)

    # From the second epoch on, the start may be what the steps themselves have left.
    own = {each.following for each in cells}
    behind = origins(starts, lambda each: each not in own and hands_graph_on(each))
    return any(isinstance(each, Call) and each not in own and _is_learnt(program, each) for each in behind)


def _is_learnt(program: Program, call: Call) -> bool:
    if GRADIENT_FLAG in call.keywords or Training.FREEZES in call.roles:
        return freezes_weights(program)  # then it may be all that keeps the loss attached
    if Training.FORWARD in call.roles:
        return call.result is None and records_gradients(program, call) is not False
    return Training.MAKES_WEIGHTS in call.roles


def _may_take_a_gradient_away(program: Program, backward: Call) -> bool:
    """Whether code reads gradients, and a tracked input or a layer may get one only from earlier steps."""
    names = mentioned_names(program)
    if GRADIENT_ATTRIBUTE not in names:
        return False
    runs = (each for each in graph_of_pass(program, backward) if Training.FORWARD in each.roles)
    return not names.isdisjoint({GRADIENT_FLAG, GRADIENT_FLAG + IN_PLACE_SUFFIX}) or not all(
        set(guards(each)) <= set(guards(backward)) for each in runs
    )
