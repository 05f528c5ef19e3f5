"""Where and how to detach recurrent state."""

from trainlint.api import Program, remembered
from trainlint.api.autograd import freezes_weights
from trainlint.api.code import (
    events_of_same_code,
    has_same_value_at,
    is_plain_reference,
    mentioned_names,
    runs_with_its_statement,
    syntax,
)
from trainlint.api.fixes import Codemod, Combined, InsertStatement
from trainlint.api.flow import (
    ARITHMETIC,
    CONTENTS_OR_ITEMS,
    POSSIBLE_GRADIENT,
    formula_parts,
    options,
    reached_by,
    records_gradients,
    sources_of,
    uses_of,
)
from trainlint.api.libraries import GRADIENT_ATTRIBUTE, GRADIENT_ATTRIBUTES, GRADIENT_FLAG, IN_PLACE_SUFFIX
from trainlint.api.objects import unpacked, writes_to
from trainlint.api.order import innermost_loop, is_later, runs_with
from trainlint.api.roles import Autograd, Gradients, Is, Python, Recurrent, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Item,
    Loop,
    Node,
    Operation,
    Tuple,
    Value,
    Write,
)
from trainlint.rules.retention.shared.graph_readers import top_level_names
from trainlint.rules.retention.shared.result_forms import (
    all_layers_have,
    layers_run_by,
    may_return_other_form,
)

# The form of a state is named by the statement that detaches it.
_TENSOR = "{0} = {0}.detach()"
_TUPLE = "{0} = {builtins.tuple}(part.detach() for part in {0})"

_GRAPH_ATTRIBUTES = GRADIENT_ATTRIBUTES | {"grad_fn"}  # a detached tensor has `None` there


def detach_state(program: Program, writes: list[Write], backward: Call, graph: set[Value]) -> Codemod | None:
    """Detach what `writes` store, once `backward` has gone through the step's `graph`."""
    loop, inserted, suits_every_run = backward.loops[-1], [], True
    if _may_take_a_gradient_away(program, backward, graph) or _swaps_layers(program):
        return None
    for write in writes:
        form, anchor = _form_of(program, write.value), _insert_after(program, write, backward)
        if form is None or anchor is None or _has_learnt_start(program, write, loop, graph):
            return None
        if not _can_detach(program, write, anchor, loop):
            return None
        if not all(
            run is anchor or _is_alike(program, run, form) for run in events_of_same_code(program, anchor)
        ):
            if anchor is write:
                return None
            suits_every_run = False
        inserted.append(
            InsertStatement(place=anchor.statement_place, template=form, parts=(write.place,), after=True)
        )
    return Combined(
        codemods=tuple(inserted),
        safe=False,
        message="Detach the state for the next step",
        suits_every_run=suits_every_run,
        alters=top_level_names(writes),
    )


def _insert_after(program: Program, write: Write, backward: Call) -> Node | None:
    """The loop's last `backward` if the state can be named there, or else `write` itself."""
    loop = backward.loops[-1]
    *others, last = program.calls(Training.BACKWARD, inside=loop)
    can_follow_last = (
        write.frame is last.frame and is_later(last, write) and isinstance(last.statement, syntax.Evaluate)
    )
    if write.frame is last.frame and last.context.straight_from is loop:
        return last if can_follow_last else write if is_later(write, last) else None
    if last is backward and write.loops == backward.loops and _has_backward_each_time(program, write):
        return write
    # Under `if step % 10 == 9:`, the state has to stay attached in the other nine steps.
    return last if can_follow_last and not others else None


def _has_backward_each_time(program: Program, write: Write) -> bool:
    """Whether every iteration that runs `write` also back-propagates, so that no graph spans several."""
    loop = innermost_loop(write)
    return bool(loop) and runs_with(program, program.calls(Training.BACKWARD, inside=loop), write).always


def _can_detach(program: Program, write: Write, anchor: Node, loop: Loop) -> bool:
    target = write.syntax
    if not (isinstance(target, (syntax.Name, syntax.Attribute)) and is_plain_reference(target)):
        return False
    if not (isinstance(write.statement, (syntax.Assign, syntax.Augment)) and runs_with_its_statement(write)):
        return False
    if isinstance(target, syntax.Attribute) and not has_same_value_at(program, target.base, write, anchor):
        return False
    if_skipped = [] if runs_with(program, write, anchor).always else options(write.previous or write.value)
    return (
        all(_form_of(program, state) == _form_of(program, write.value) for state in if_skipped)
        and not _needs_graph_after(program, write.value, anchor, loop)
        and not _next_step_needs_graph(program, write.value, loop)
    )


def _is_alike(program: Program, run: Node, form: str) -> bool:
    """Whether `run`, another run of the write, stores state of this `form` whose graph nothing needs."""
    if not isinstance(run, Write) or _form_of(program, run.value) != form:
        return False
    steps = innermost_loop(run) if _has_backward_each_time(program, run) else None
    return not _needs_graph_after(program, run.value, run, steps)


def _needs_graph_after(program: Program, state: Value, anchor: Node, loop: Loop | None) -> bool:
    """Whether something after `anchor`, other than the next step, back-propagates or inspects `state`."""
    parts = [state, *unpacked(state)]
    way = POSSIBLE_GRADIENT.in_one_iteration(loop) if loop else POSSIBLE_GRADIENT
    return _is_inspected(program, parts, anchor) or any(
        Training.BACKWARD in use.roles and is_later(use, anchor) for use in uses_of(program, parts, way)
    )


def _next_step_needs_graph(program: Program, state: Value, loop: Loop) -> bool:
    """Whether the next step hooks or differentiates `state` itself, and not by way of the model."""
    holders = reached_by(program, [state], CONTENTS_OR_ITEMS)
    carried: list[Value] = [held for held in holders if isinstance(held, Carried) and held.loop is loop]
    last = program.calls(Training.BACKWARD, inside=loop)[-1]
    before_model = POSSIBLE_GRADIENT.stopping_at(lambda value: Training.FORWARD in value.roles)
    return _is_inspected(program, carried, loop) or any(
        Training.BACKWARD in use.roles and use is not last for use in uses_of(program, carried, before_model)
    )


def _is_inspected(program: Program, tensors: list[Value], after: Node) -> bool:
    """Whether one of `tensors` has its `grad` read, or is given a hook later than `after`."""
    return any(
        (isinstance(use, Call) and is_later(use, after) and use.may_act_as(Gradients.WATCHES))
        or (isinstance(use, Attribute) and use.attribute in _GRAPH_ATTRIBUTES)
        for use in uses_of(program, tensors, CONTENTS_OR_ITEMS)
    )


def _has_learnt_start(program: Program, write: Write, loop: Loop, graph: set[Value]) -> bool:
    """Whether the first state comes from weights, which after the fix only the first step would train."""
    states = {state for state in loop.carried if write in writes_to(program, state, loop)}
    starts = [state.initial for state in states]
    for choice in graph:
        if isinstance(choice, Choice) and choice.test and not states.isdisjoint(formula_parts([choice.test])):
            starts += [choice.then, choice.otherwise]  # as under `if state is None:`
    # From the second epoch on, the start may be what the steps themselves have left.
    own = {*states, *(state.following for state in states)}

    def ends_search(value: Value) -> bool:
        keeps_graph = not value.roles.isdisjoint({Autograd.KEEPS_GRAPH, Python.SAME_OBJECT})
        return value in own or (isinstance(value, Call) and not keeps_graph)

    sources = sources_of(program, starts, POSSIBLE_GRADIENT.stopping_at(ends_search))
    return any(isinstance(call, Call) and call not in own and _is_learnt(program, call) for call in sources)


def _is_learnt(program: Program, call: Call) -> bool:
    if GRADIENT_FLAG in call.keywords or Training.FREEZES in call.roles:
        return freezes_weights(program)  # then it may be all that keeps the loss attached
    if Training.FORWARD in call.roles:
        return call.result is None and records_gradients(program, call) is not False
    return Training.MAKES_WEIGHTS in call.roles


def _may_take_a_gradient_away(program: Program, backward: Call, graph: set[Value]) -> bool:
    """Whether code reads `.grad`, and a tracked input or a layer may get one only from earlier steps."""
    names = mentioned_names(program)
    if GRADIENT_ATTRIBUTE not in names:
        return False
    forwards = (value for value in graph if Training.FORWARD in value.roles)
    return not names.isdisjoint({GRADIENT_FLAG, GRADIENT_FLAG + IN_PLACE_SUFFIX}) or not all(
        runs_with(program, forward, backward).always for forward in forwards
    )


@remembered
def _swaps_layers(program: Program) -> bool:
    """Whether `setattr` puts a layer into a model. An LSTM in place of a GRU changes the state's form."""
    setters = (call for call in program.events(Call) if call.api == "builtins.setattr")
    return any(program.is_a(call.given[-1], Is.MODEL) for call in setters if call.given)


@remembered
def _form_of(program: Program, state: Value) -> str | None:
    """`_TENSOR`, `_TUPLE`, or `None` if the form of `state` is unknown."""
    match state:
        case Tuple():
            is_plain = isinstance(state.syntax, syntax.Display)  # a named tuple would lose its names
            is_flat = all(_form_of(program, item) == _TENSOR for item in state.items)
            return _TUPLE if is_plain and is_flat else None
        case Item(base=base, key=Constant(value=position)):
            if all_layers_have(base, Recurrent.GIVES_OUTPUT_AND_STATE):
                return _form_of_layers_state(base) if position == 1 else None
            return _TENSOR if _form_of(program, base) == _TUPLE else None
        case Call() if Training.FORWARD in state.roles:
            if all_layers_have(state, Recurrent.GIVES_ONE_TENSOR):
                return _TENSOR
            return _form_of_layers_state(state) if all_layers_have(state, Recurrent.GIVES_STATE) else None
    return _TENSOR if _computes_one_tensor(program, state) else None


def _form_of_layers_state(forward: Value) -> str | None:
    forms = {_TUPLE if Recurrent.PAIR in layer.roles else _TENSOR for layer in layers_run_by(forward)}
    return forms.pop() if len(forms) == 1 else None


def _computes_one_tensor(program: Program, state: Value) -> bool:
    match state:
        case Operation(symbol="+" | "*"):  # tuples, too, can be added and repeated
            return any(_form_of(program, operand) == _TENSOR for operand in state.operands)
        case Operation():
            return state.symbol in ARITHMETIC
        case Call() if state.roles & {Gradients.SEVERAL_TENSORS, Autograd.ALSO_INDICES}:
            return False
        case Call() if may_return_other_form(state):
            return False
        case Call() if state.api:
            return program.is_a(state, Is.AUTOGRAD_TENSOR)
        case Call(receiver=Value() as receiver):
            return Autograd.KEEPS_GRAPH in state.roles and _form_of(program, receiver) == _TENSOR
    return False
