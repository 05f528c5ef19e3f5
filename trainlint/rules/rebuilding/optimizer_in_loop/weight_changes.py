"""What a program does to its weights that only a new optimizer can follow."""

from collections.abc import Iterable, Sequence

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import events_of_same_code, syntax
from trainlint.api.flow import ANYTHING, PART_OF, STACKED_LAYERS, options, sources_of, uses_of, varies_with
from trainlint.api.libraries import GRADIENT_ATTRIBUTES, LAZY_LAYERS, STORAGE_ATTRIBUTE, words
from trainlint.api.objects import Maker, maker_of, objects, objects_in
from trainlint.api.order import (
    events_between,
    guards,
    is_earlier,
    is_later,
    made_before,
    self_of,
    those_between,
)
from trainlint.api.roles import Is, Parameter, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Guard,
    Item,
    Loop,
    Node,
    Operation,
    Value,
    Write,
)
from trainlint.api.training import owners_of, steps_of, trained_by
from trainlint.rules.rebuilding.shared.hoisting import FREEZING_ATTRIBUTES, freezes, is_changed_from, is_list

# Methods of a module. They leave the state of an optimizer with the old type, or on the old device.
_CONVERSIONS = words("bfloat16 cpu cuda double float half to type")
# The beginnings of the names of functions that swap a layer's weights for others.
_REPARAMETRISING = tuple(words("parametriz remove_ spectral_norm weight_norm", "torch.nn.utils"))
_CLAMPS = words("clamp clamp_ clip clip_")  # methods of a tensor, which keep its shape


def changes_weights(program: Program, loop: Loop) -> bool:
    """Whether `loop` freezes weights, or gives new ones to a model or a list that was there before."""
    users = uses_of(program, program.calls(Training.MAKES_WEIGHTS, inside=loop), STACKED_LAYERS)
    holders = (
        user.owner if isinstance(user, Write) else user.receiver
        for user in users
        if isinstance(user, (Call, Write))
    )
    wholes = sources_of(program, filter(None, holders), PART_OF)
    return freezes(program, loop) or any(
        is_earlier(whole, loop) and not isinstance(whole, Constant) for whole in wholes
    )


def replaces_weights(program: Program, loop: Loop) -> bool:
    """Whether `loop` may give weights another shape, or puts others in their place."""
    stored = (write.value for write in program.events(Write, loop) if write.target == STORAGE_ATTRIBUTE)
    return any(map(_reparametrises, program.events(Call, loop))) or not all(
        isinstance(value, Operation) or (isinstance(value, Call) and value.method in _CLAMPS)
        for value in stored
    )


def _reparametrises(call: Call) -> bool:
    return (call.api or "").startswith(_REPARAMETRISING)


def conversions(program: Program, optimizer: Call, loop: Loop) -> list[Call]:
    """The calls such as `model.half()` in `loop`, on a model that `optimizer` trains."""
    models = set(objects_in(trained_by(program, optimizer)))
    converting = (call for call in program.events(Call, loop) if call.method in _CONVERSIONS)
    return [call for call in converting if call.receiver and models & objects(call.receiver)]


def outlives_its_weights(program: Program, optimizer: Call) -> bool:
    """Whether weights are made, frozen, swapped or converted between two runs of the code of `optimizer`."""
    twins = [
        call for call in events_of_same_code(program, optimizer) if Training.MAKES_OPTIMIZER in call.roles
    ]
    return len(twins) > 1 and any(
        those_between(_changes_by_model(program).get(model, []), twins[0], twins[-1])
        for model in (None, *objects_in(trained_by(program, optimizer)))
    )


@remembered
def _changes_by_model(program: Program) -> dict[Value | None, list[Node]]:
    """For each model, the events that change its weights. Those under `None` may change any model's."""
    events = events_between(program, None, None)
    return grouped((model, event) for event in events for model in _models_changed_by(program, event))


def _models_changed_by(program: Program, event: Node) -> Iterable[Value | None]:
    match event:
        case Write() if event.target in (*FREEZING_ATTRIBUTES, STORAGE_ATTRIBUTE):
            return [None]
        case Write(owner=Value() as owner) if program.is_a(event.value, Is.MODEL):
            return objects(owner)
        case Call() if event.roles & {Training.MAKES_WEIGHTS, Training.FREEZES} or _reparametrises(event):
            return [None]
        case Call(receiver=Value() as model) if event.method in _CONVERSIONS:
            return objects(model)
    return ()


def picks_by_gradient(program: Program, optimizer: Call, loop: Loop) -> bool:
    """Whether a test such as `if p.grad is not None` may pick the weights that `optimizer` gets."""
    tests = (guard.test for guard in those_between(program.events(Guard, loop), None, optimizer))
    read = sources_of(program, tests, ANYTHING.since(loop))
    return any(isinstance(value, Attribute) and value.attribute in GRADIENT_ATTRIBUTES for value in read)


@remembered
def has_lazy_layers(program: Program) -> bool:
    """Whether some weights are made only when their layer is first run."""
    return any((call.api or "").startswith(LAZY_LAYERS) for call in program.events(Call))


def meets_other_weights(program: Program, optimizer: Call, loops: Sequence[Loop]) -> bool:
    """Whether a later step may name other weights than the first, which a Keras optimizer refuses."""
    if Parameter.WEIGHTS in optimizer.row.parameters:
        return False  # it gets its weights when it is made
    outer, named = loops[0], list(map(_weights_named_by, steps_of(program, optimizer)))
    if len({frozenset(objects_in(owners_of(program, weights))) for weights in named}) > 1:
        return True
    if named and _may_build_layers_later(program, optimizer, loops):
        return True
    return any(
        (isinstance(part, (Choice, Item)) and is_later(part, outer) and not _is_fixed_item(part))
        or (is_list(part) and is_earlier(part, outer) and is_changed_from(program, part, outer))
        or any(varies_with(program, part, loop).always for loop in loops)
        for part in sources_of(program, named, ANYTHING.stopping_at(lambda part: made_before(part, outer)))
    )


def _weights_named_by(step: Call) -> Value:
    pairs = step.argument("grads_and_vars")
    zipped = pairs.arguments[-1] if isinstance(pairs, Call) and pairs.arguments else pairs
    return zipped or step.argument("var_list") or step.receiver or step


def _is_fixed_item(part: Value) -> bool:
    return isinstance(part.syntax, syntax.Subscript) and isinstance(part.syntax.key, syntax.Constant)


def _may_build_layers_later(program: Program, optimizer: Call, loops: Sequence[Loop]) -> bool:
    """A Keras layer makes its weights when it is first called, so each must be called for every step."""
    outer = loops[0]
    step_guards = {guard for step in steps_of(program, optimizer) for guard in guards(step, outer)}

    def varies(value: Value | None) -> bool:
        return value is not None and any(varies_with(program, value, loop).always for loop in loops)

    if any(is_in_model(program, inner) and varies(inner.source) for inner in program.events(Loop, outer)):
        return True
    always: set[Value] = set()
    at_times: set[Value] = set()
    for call in program.events(Call, outer):
        layer, is_inner = call.receiver or call.callee, is_in_model(program, call)
        may_be_layer = is_inner and maker_of(call) in Maker.CALLABLE | Maker.METHOD | Maker.UNFOLLOWED
        if call.method in ("__call__", None) and (program.is_a(layer, Is.MODEL) or may_be_layer):
            is_certain = not varies(layer) and step_guards.issuperset(guards(call, outer))
            (always if is_certain else at_times).update(objects(layer))
        elif is_inner and (Training.MAKES_WEIGHTS in call.roles or call.method == "add_weight"):
            at_times.update([] if step_guards.issuperset(guards(call, outer)) else [call])
    return not at_times <= always


def is_in_model(program: Program, node: Node) -> bool:
    """Whether `node` is written in a method of a model."""
    return node.frame is not None and program.is_a(self_of(node.frame), Is.MODEL)


def serves_several_models(program: Program, optimizer: Call, loop: Loop) -> bool:
    """Whether one iteration of `loop` runs the code of `optimizer` for different weights."""
    made = program.calls(Training.MAKES_OPTIMIZER, inside=loop)
    twins = (call for call in made if call.syntax is optimizer.syntax)
    return len({frozenset(objects_in(trained_by(program, twin))) for twin in twins}) > 1


def loses_changed_weights(state: Call, carried: Sequence[Carried]) -> bool:
    """Whether the training `state` holds the weights itself, and the loop changes them outside it."""
    return state.argument(Parameter.OPTIMIZER) is not None and not all(
        isinstance(following, Attribute)
        for weights in carried
        if weights.following
        for following in options(weights.following)
        if following is not weights.initial
    )
