"""What a program does to an optimizer or its weights that only a new optimizer can follow."""

from collections.abc import Iterable, Sequence

from trainlint import syntax
from trainlint.facts.api_names import (
    FREEZING_SWITCH,
    GRADIENT_ATTRIBUTES,
    GRADIENT_FLAG,
    LAZY_LAYERS,
    STORAGE_ATTRIBUTE,
)
from trainlint.facts.blocks import runs_of
from trainlint.facts.flow.dataflow import changes_with, direct_uses, origins, uses
from trainlint.facts.frames import self_of
from trainlint.facts.objects.aliases import calls_on, is_or_holds, objects, objects_in
from trainlint.facts.order.guards import guards
from trainlint.facts.order.positions import latest_before
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.optimizers import owners_of, steps_of, trained_by
from trainlint.frameworks.roles import Is, Parameter, Training
from trainlint.interpreter.alternatives import options, stands_for
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Element,
    Item,
    Operation,
    Value,
)
from trainlint.rules.rebuilding.shared.changes import is_changed_from, is_list

_WEIGHT_METHOD = "add_weight"  # of a layer
# Methods of a module. They leave the state of an optimizer with the old type, or on the old device.
_CONVERSIONS = frozenset({"bfloat16", "cpu", "cuda", "double", "float", "half", "to", "type"})
# The beginnings of the names of functions that swap a layer's weights for others.
_REPARAMETRISING = tuple(
    f"torch.nn.utils.{name}" for name in ("parametriz", "remove_", "spectral_norm", "weight_norm")
)
_CLAMPS = frozenset({"clamp", "clamp_", "clip", "clip_"})  # methods of a tensor, which keep its shape
_FIRST_SETTINGS = "defaults"  # the attribute of an optimizer that keeps the arguments it was made with

_FREEZING = (GRADIENT_FLAG, FREEZING_SWITCH)


def freezes(program: Program, loop: Loop) -> bool:
    """Whether the loop changes which weights train. A new optimizer follows that."""
    switches = (each.target in _FREEZING for each in program.events(Write, loop))
    return bool(program.calls(Training.FREEZES, inside=loop)) or any(switches)


def adds_weights(program: Program, loop: Loop) -> bool:
    """Whether the loop gives new weights to a model or a list that it already has."""
    return any(
        _is_older_than(user.owner if isinstance(user, Write) else user.receiver, loop.index)
        for call in program.calls(Training.MAKES_WEIGHTS, inside=loop)
        for user in uses(program, call, lambda each: is_or_holds(each) or _is_model(program, each))
        if isinstance(user, (Call, Write))
    )


def _is_model(program: Program, node: Node) -> bool:
    return isinstance(node, Value) and program.is_a(node, Is.MODEL)


def _is_older_than(holder: Value | None, position: int) -> bool:
    wholes = origins([holder] if holder else [], lambda each: isinstance(each, (Attribute, Item, Carried)))
    return any(each.index < position and not isinstance(each, Constant) for each in wholes)


def conversions(program: Program, trained: Sequence[Value], loop: Loop) -> list[Call]:
    """The calls that may give the weights another type or device than old state has."""
    models = set(objects_in(trained))
    return [
        call
        for call in program.events(Call, loop)
        if call.method in _CONVERSIONS and call.receiver and not models.isdisjoint(objects(call.receiver))
    ]


def replaces_weights(program: Program, loop: Loop) -> bool:
    """Whether the loop gives weights another shape or puts others in their place."""
    calls = program.events(Call, loop)
    stored = (each.value for each in program.events(Write, loop) if each.target == STORAGE_ATTRIBUTE)
    return any((each.api or "").startswith(_REPARAMETRISING) for each in calls) or not all(
        isinstance(each, Operation) or (isinstance(each, Call) and each.method in _CLAMPS) for each in stored
    )


def outlives_its_weights(program: Program, optimizer: Call, trained: Sequence[Value]) -> bool:
    """Whether weights are made, frozen, swapped or converted between two runs of the code that makes it."""
    twins = [each for each in runs_of(program, optimizer) if Training.MAKES_OPTIMIZER in each.roles]
    if len(twins) < 2:
        return False
    changes = _weight_changes(program)
    latest = (
        next(latest_before(changes.get(each, []), twins[-1]), None) for each in (None, *objects_in(trained))
    )
    return any(each and each.index > twins[0].index for each in latest)


@remembered
def _weight_changes(program: Program) -> dict[Value | None, list[Node]]:
    """For each model, the events that change its weights. Those under `None` may change any model's."""
    return grouped((model, event) for event in program.trace.events for model in _changed_by(program, event))


def _changed_by(program: Program, event: Node) -> Iterable[Value | None]:
    if isinstance(event, Write):
        if event.target in (*_FREEZING, STORAGE_ATTRIBUTE):
            return [None]
        return objects(event.owner) if event.owner and _is_model(program, event.value) else ()
    if not isinstance(event, Call):
        return ()
    if event.roles & {Training.MAKES_WEIGHTS, Training.FREEZES} or (event.api or "").startswith(
        _REPARAMETRISING
    ):
        return [None]
    return objects(event.receiver) if event.receiver and event.method in _CONVERSIONS else ()


def picks_by_gradient(program: Program, optimizer: Call, loop: Loop) -> bool:
    """Whether its weights are picked by what the pass has done, as with `if p.grad is not None`."""
    tests = (each.test for each in program.events(Guard, loop) if each.index < optimizer.index)
    read = origins(tests, lambda each: each.index > loop.index)
    return any(isinstance(each, Attribute) and each.attribute in GRADIENT_ATTRIBUTES for each in read)


@remembered
def has_lazy_layers(program: Program) -> bool:
    """Whether some weights come to be only when their layer is first run."""
    return any((call.api or "").startswith(LAZY_LAYERS) for call in program.events(Call))


def is_handed_on(program: Program, optimizer: Call) -> bool:
    """Whether something, such as a scheduler or a wrapper, may count on getting a new one."""
    if Training.STARTS_STATE in optimizer.roles:
        return False
    known = {Training.UPDATE, Training.USES_OPTIMIZER}
    for user in direct_uses(program, optimizer):
        if isinstance(user, Call):
            takes_it = user.row.returns and any(
                Training.FITS in each.roles for each in calls_on(program, user)
            )
            if user.row.gives or (user.roles.isdisjoint(known) and not (user.keeps_nothing or takes_it)):
                return True
    return False


def is_adjusted(program: Program, optimizer: Call) -> bool:
    """Whether its settings are changed in a way that starts from those of a new one, as by `lr *= 0.5`."""
    parts = {each for part in _parts_of(program, optimizer) for each in objects(part)}
    if any(call.is_discarded for part in parts for call in calls_on(program, part)):
        return True
    parts.add(optimizer)
    return any(
        write.context.straight_from is not _pass_of(write, optimizer) or optimizer in origins([write.value])
        for write in program.events(Write, optimizer.loops[-1])
        if write.owner and not parts.isdisjoint(objects(write.owner))
    )


def reads_first_rate(program: Program, optimizer: Call) -> bool:
    """Whether the program looks at the settings that it was made with."""
    parts = _parts_of(program, optimizer)
    return any(isinstance(each, Attribute) and each.attribute == _FIRST_SETTINGS for each in parts)


def _parts_of(program: Program, optimizer: Call) -> list[Value]:
    """Its attributes, and their items."""
    reached = uses(program, optimizer, lambda each: not isinstance(each, (Call, Operation, Write)))
    return [each for each in reached if isinstance(each, (Attribute, Item, Element)) and not stands_for(each)]


def _pass_of(write: Write, optimizer: Call) -> object:
    """Where `write` has to stand to run for each new optimizer: beside it, or in a loop over its groups."""
    around = write.context.straight_from
    is_over_groups = isinstance(around, Loop) and around.source and optimizer in origins([around.source])
    is_beside = is_over_groups and around.context.straight_from is optimizer.context.straight_from
    return around if is_beside else optimizer.context.straight_from


def _weights_of_steps(program: Program, optimizer: Call) -> list[Value]:
    """The weights that each step names, for an optimizer that learns of them only then, as in Keras."""
    if Parameter.WEIGHTS in optimizer.row.parameters:
        return []
    found = []
    for step in steps_of(program, optimizer):
        pairs = step.argument("grads_and_vars")
        zipped = pairs.arguments[-1] if isinstance(pairs, Call) and pairs.arguments else pairs
        found.append(zipped or step.argument("var_list") or step.receiver or step)
    return found


def meets_other_weights(program: Program, optimizer: Call, loops: Sequence[Loop]) -> bool:
    """Whether a later step may name other weights than the first, which Keras refuses."""
    weights, start = _weights_of_steps(program, optimizer), loops[0].index
    if len({frozenset(objects_in(owners_of(program, each))) for each in weights}) > 1:
        return True
    if weights and _may_build_layers_later(program, optimizer, loops):
        return True
    return any(
        (isinstance(part, (Choice, Item)) and part.index > start and not _is_fixed_item(part))
        or (is_list(part) and part.index < start and is_changed_from(program, part, loops[0]))
        or any(changes_with(part, each) for each in loops)
        for part in origins(weights, lambda each: each.index > start)
    )


def _may_build_layers_later(program: Program, optimizer: Call, loops: Sequence[Loop]) -> bool:
    """A Keras layer makes its weights when it is first called, so each must be called for every step."""
    loop = loops[0]
    shared = {guard for step in steps_of(program, optimizer) for guard in guards(step, loop)}

    def is_picked(value: Value | None) -> bool:
        return value is not None and any(changes_with(value, each) for each in loops)

    if any(is_in_model(program, each) and is_picked(each.source) for each in program.events(Loop, loop)):
        return True
    always: set[Value] = set()
    at_times: set[Value] = set()
    for call in program.events(Call, loop):
        layer, is_inner = call.receiver or call.callee, is_in_model(program, call)
        is_unknown = is_inner and call.is_opaque and not call.api
        if call.method in ("__call__", None) and (program.is_a(layer, Is.MODEL) or is_unknown):
            is_certain = not is_picked(layer) and shared.issuperset(guards(call, loop))
            (always if is_certain else at_times).update(objects(layer))
        elif is_inner and (Training.MAKES_WEIGHTS in call.roles or call.method == _WEIGHT_METHOD):
            at_times.update([] if shared.issuperset(guards(call, loop)) else [call])
    return not at_times <= always


def is_in_model(program: Program, node: Node) -> bool:
    """Whether it happens in a method of a model."""
    return node.frame is not None and program.is_a(self_of(node.frame), Is.MODEL)


def _is_fixed_item(part: Value) -> bool:
    return isinstance(part.syntax, syntax.Subscript) and isinstance(part.syntax.index, syntax.Constant)


def serves_several_models(program: Program, optimizer: Call, loop: Loop) -> bool:
    """Whether one pass of `loop` runs the same code to make optimizers for different weights."""
    made = program.calls(Training.MAKES_OPTIMIZER, inside=loop)
    twins = (each for each in made if each.syntax is optimizer.syntax)
    return len({frozenset(objects_in(trained_by(program, each))) for each in twins}) > 1


def loses_changed_weights(state: Call, carried: Sequence[Carried]) -> bool:
    """Whether a training state holds the weights itself, and the loop changes them outside it."""
    return state.argument(Parameter.OPTIMIZER) is not None and not all(
        isinstance(each, Attribute)
        for weights in carried
        if weights.following
        for each in options(weights.following)
        if each is not weights.initial
    )
