"""State that a model hands from one step to the next."""

from trainlint import syntax
from trainlint.facts.api_names import RETAINING_KEYWORD
from trainlint.facts.backprop.autograd import attached_source
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.flow.dataflow import inputs, origins
from trainlint.facts.flow.gradient_way import ARITHMETIC, passes_gradient, records_gradients
from trainlint.facts.objects.aliases import objects, writes_to
from trainlint.facts.objects.unknown_code import unknown_calls
from trainlint.facts.order.guards import is_type_test
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Gradients, Is, Recurrent, Training
from trainlint.interpreter.alternatives import stands_for
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)
from trainlint.rules.retention.shared.result_settings import may_give_other_form

_GIVE_TUPLES = frozenset({Gradients.SEVERAL_TENSORS, Autograd.ALSO_INDICES})


@remembered
def graph_of_pass(program: Program, backward: Call) -> set[Value]:
    """What a call back-propagates through, up to the values that its loop's pass began with."""
    loss, loop = loss_of(backward), backward.loops[-1]

    def is_inside(value: Value) -> bool:
        return passes_gradient(program, value) and not (isinstance(value, Carried) and value.loop is loop)

    return set(origins([loss] if loss else [], is_inside))


def attached_states(program: Program, backward: Call) -> dict[Write, Call]:
    """The writes that leave attached state for the next step, each with the run that it went through."""
    loop = backward.loops[-1]
    found = {
        writes[-1]: run
        for state in loop.carried
        if (run := _recurrent_run(program, state, backward))
        and (writes := writes_to(program, state, loop))
        and _is_in_sight(program, run, writes[-1], backward)
    }
    return found if found and not program.calls(Gradients.DETACHES_IN_PLACE, inside=loop) else {}


def _is_in_sight(program: Program, run: Call, write: Write, backward: Call) -> bool:
    """Whether no unseen code can detach the state. A model from a file that is absent may do it itself."""
    models = objects(run.receiver) if run.receiver else set()
    is_seen = all(
        isinstance(each, Unknown) or (isinstance(each, Call) and not each.is_opaque) for each in models
    )
    holders = {each for value in (write.value, write.owner) if value for each in objects(value)}
    return (
        (is_seen or RETAINING_KEYWORD in backward.keywords)
        and attached_source(program, run) is not None
        and not any(call.is_discarded for call in unknown_calls(program, backward.loops[-1], on=holders))
    )


def _recurrent_run(program: Program, state: Carried, backward: Call) -> Call | None:
    """The run of a model by which the next pass's state hangs on this one's, whichever branches are taken."""
    answers: dict[Value, bool] = {state: True}

    def hangs_on_state(value: Value) -> bool:
        if value not in answers:
            answers[value] = False
            links = _links(program, value, state.loop)
            combine = all if isinstance(value, Choice) else any
            answers[value] = bool(links) and combine([hangs_on_state(each) for each in links])
        return answers[value]

    if state.following is None or not hangs_on_state(state.following):
        return None
    graph = graph_of_pass(program, backward)
    runs = [each for each, hangs in answers.items() if hangs and Training.FORWARD in each.roles]
    return next((each for each in runs if isinstance(each, Call) and each in graph), None)


def _links(program: Program, value: Value, loop: Loop) -> list[Value]:
    """The inputs whose autograd graphs it certainly extends."""
    if loop not in value.loops or not passes_gradient(program, value):
        return []
    match value:
        case Call():
            if Autograd.KEEPS_GRAPH not in value.roles or records_gradients(program, value) is False:
                return []
            return value.given if Training.FORWARD in value.roles else inputs(value)
        case Choice(test=Value() as test) if is_type_test(test):
            return []
        case Choice(
            test=Operation(symbol="is" | "is not" as symbol, operands=[Carried(), Constant(value=None)])
        ):
            return [value.otherwise if symbol == "is" else value.then]  # the other way gives the first state
        case Carried():
            return [] if value.loop is loop else [value.initial]
        case Item() if stands_for(value) is None:
            return [value.base]
        case Choice() | Operation() | Tuple() | Container() | Item():
            return inputs(value)
    return []


@remembered
def is_pair(program: Program, state: Value) -> bool | None:
    """Whether a state is a tuple of tensors and not one tensor; none if that is unknown."""
    if isinstance(state, Tuple):
        is_plain = isinstance(state.syntax, syntax.Display)  # a named tuple would lose its names
        return True if is_plain and all(is_pair(program, each) is False for each in state.items) else None
    if isinstance(state, Item) and isinstance(state.key, Constant):
        layers = _layers(state.base)
        if layers and all(Recurrent.GIVES_OUTPUT_AND_STATE in each.roles for each in layers):
            return _have_pairs(layers) if state.key.value == 1 else None
        return False if is_pair(program, state.base) else None
    if layers := _layers(state):
        if all(Recurrent.GIVES_ONE_TENSOR in each.roles for each in layers):
            return False
        return _have_pairs(layers) if all(Recurrent.GIVES_STATE in each.roles for each in layers) else None
    return False if _is_one_tensor(program, state) else None


def _is_one_tensor(program: Program, state: Value) -> bool:
    if isinstance(state, Operation):  # tuples, too, can be added and repeated
        return state.symbol in ARITHMETIC and (
            state.symbol not in ("+", "*") or any(is_pair(program, each) is False for each in state.operands)
        )
    if not isinstance(state, Call) or not state.roles.isdisjoint(_GIVE_TUPLES) or may_give_other_form(state):
        return False
    if state.api:
        return program.is_a(state, Is.AUTOGRAD_TENSOR)
    keeps_form = Autograd.KEEPS_GRAPH in state.roles and Training.FORWARD not in state.roles
    return keeps_form and state.receiver is not None and is_pair(program, state.receiver) is False


def _layers(run: Value) -> set[Value]:
    model = run.receiver if isinstance(run, Call) and Training.FORWARD in run.roles else None
    return objects(model) if model else set()


def _have_pairs(layers: set[Value]) -> bool | None:
    answers = {Recurrent.PAIR in each.roles for each in layers}
    return answers.pop() if len(answers) == 1 else None
