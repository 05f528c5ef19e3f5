"""What a switch such as `requires_grad` would freeze, once it is spelt rightly."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import (
    ASKS_FOR_GRADIENT,
    FREEZING_SWITCH,
    GRADIENT_ATTRIBUTE,
    GRADIENT_FLAG,
    STORAGE_ATTRIBUTE,
    WEIGHT_ATTRIBUTES,
)
from trainlint.facts.constants import truth
from trainlint.facts.effects.misspellings import Misspelling, Setting, misspellings
from trainlint.facts.flow.dataflow import carries_numbers, direct_uses, formula_parts, origins
from trainlint.facts.flow.gradient_way import records_gradients
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import objects, whole_of
from trainlint.facts.objects.escapes import is_shared_with_library
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.optimizers import owners_of
from trainlint.frameworks.roles import Autograd, Is, Layer, Parameter, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Slice,
    Value,
)

_LAYER_LIST = "layers"  # an attribute of a model
_NAMED_WEIGHT_LIST = "named_parameters"
_WEIGHT_LISTS = frozenset({"parameters", _NAMED_WEIGHT_LIST})
_PART_LISTS = _WEIGHT_LISTS | {"children", "modules", "named_children", "named_modules"}
_HOOK_METHOD = "register_hook"  # a frozen weight refuses it
_GRADIENT_FUNCTION = "torch.autograd.grad"  # so does this
_OPTIMIZER_STATE = "state"  # it has entries only for the weights that have had a gradient
_BACKWARD_METHOD = "backward"  # it fails on a loss that has no gradient
_GRADIENT_TARGETS = "inputs"  # the keyword of `backward` that names the tensors to differentiate for

_SWITCHES = (GRADIENT_FLAG, FREEZING_SWITCH)


def is_weight(tensor: Value) -> bool:
    """Whether it is a model's parameter. PyTorch refuses the switch on computed and on integer tensors."""
    return all(
        Training.MAKES_WEIGHTS in each.roles
        or (isinstance(each, Attribute) and each.attribute in WEIGHT_ATTRIBUTES)
        or any(_lists_weights(part) for part in origins([each], lambda one: not _computes(one)))
        for each in options(tensor)
    )


def _lists_weights(value: Value) -> bool:
    return getattr(value, "method", None) in _WEIGHT_LISTS


def _computes(value: Value) -> bool:
    if isinstance(value, Call):
        return not (value.api or "").startswith("builtins.")
    return isinstance(value, (Attribute, Operation))


@dataclass(frozen=True)
class _Switch:
    at: Node
    layers: frozenset[Value]  # all that it may set
    thaws: bool
    is_certain: bool  # it is spelt rightly, and picks nothing by a test or by place


def may_miss_gradients(program: Program, found: Misspelling) -> bool:
    """Whether later code may fail for want of a weight to train, or of a frozen weight's gradient."""
    own = _switches(program).get(found.write)
    if own is None or own.thaws:
        return False
    if is_shared_with_library(program, own.layers).possibly or _relies_on_trainable_ones(program):
        return True
    readers = [(each, own.layers & _layers_of(program, weight)) for each, weight in gradient_readers(program)]
    readers += [(each, own.layers) for each in (*other_gradient_readers(program), *_state_readers(program))]
    if any(layers & _frozen_by(program, own, reader) for reader, layers in readers if layers):
        return True
    if any(
        layers & _frozen_by(program, own, taker) and layers <= _all_frozen(program, taker)
        for taker, layers in _weight_takers(program)
    ):
        return True
    users = {each for layer in own.layers for each in _users_by_layer(program).get(layer, ())}
    return not all(_keeps_a_weight(program, own, each) for each in users)


@remembered
def _relies_on_trainable_ones(program: Program) -> bool:
    """Whether it divides by, or picks from, what it has gathered from the weights that are trainable."""
    tests = (
        each for each in program.events(Guard) if GRADIENT_FLAG in map(last_name, formula_parts([each.test]))
    )
    filters = {loop.syntax for each in tests for loop in each.loops}
    needed = [each.operands[-1] for each in program.events(Operation) if each.symbol in ("/", "//", "%")]
    needed += [each.base for each in program.events(Item)]
    return bool(filters) and any(
        isinstance(each, Container) and each.syntax in filters
        for each in origins(needed, lambda part: not _computes(part) or isinstance(part, Operation))
    )


@remembered
def _weight_takers(program: Program) -> list[tuple[Call, set[Value]]]:
    """The library calls, other than optimizers, that are given a model's weights, each with their layers."""

    def listed(call: Call) -> set[Value]:
        behind = origins(call.given, lambda each: _selects(each) or not _computes(each))
        lists = (each for each in behind if isinstance(each, Call) and _lists_weights(each))
        return _weighted_layers(program, (each.receiver for each in lists if each.receiver))

    return [
        (call, layers)
        for call in program.events(Call)
        if not (call.function or _selects(call) or Training.MAKES_OPTIMIZER in call.roles)
        if (layers := listed(call))
    ]


@remembered
def _users_by_layer(program: Program) -> dict[Value, list[Call]]:
    users = program.calls(Training.BACKWARD, Layer.GRADIENT_OF, Training.MAKES_OPTIMIZER)
    return grouped((layer, user) for user in users for layer in _layers_needed(program, user))


@remembered
def _layers_needed(program: Program, user: Call) -> set[Value]:
    """Those of which a loss, a gradient or an optimizer needs one to be trainable."""
    if (loss := user.subject) and last_name(user) == _BACKWARD_METHOD:
        return _attached_layers(program, list(_attached_parts(program, loss, True)))
    weights = user.argument(Parameter.WEIGHTS)
    if weights and Training.WEIGHTS_OF in weights.roles:
        return set()  # an optimizer fails only if the frozen weights are filtered out
    listed = _weighted_layers(program, (each.receiver for each in _listings(user) if each.receiver))
    return listed or _trained_by(program, user)


def _listings(user: Call) -> list[Call]:
    behind = origins(filter(None, [user.argument(Parameter.WEIGHTS)]))
    return [each for each in behind if isinstance(each, Call) and _lists_weights(each)]


def _keeps_a_weight(program: Program, own: _Switch, user: Call) -> bool:
    """Whether a loss, a gradient or an optimizer is untouched, or has a layer that nothing may freeze."""
    trained = _layers_needed(program, user)
    if trained.isdisjoint(_frozen_by(program, own, user)):
        return True
    frozen = _all_frozen(program, user)
    if (loss := user.subject) and last_name(user) == _BACKWARD_METHOD:
        return _has_live_weight(program, loss, frozen, {})
    if _reads_flag(program) and any(each.method == _NAMED_WEIGHT_LIST for each in _listings(user)):
        return False  # a test of the names may keep only frozen ones
    return not trained <= frozen


@remembered
def _all_frozen(program: Program, user: Call) -> set[Value]:
    return {layer for each in _switches(program).values() for layer in _frozen_by(program, each, user)}


@remembered
def _certain_thaws(program: Program) -> list[_Switch]:
    return [each for each in _switches(program).values() if each.thaws and each.is_certain]


@remembered
def _reads_flag(program: Program) -> bool:
    return any(each.attribute == GRADIENT_FLAG for each in program.trace.derived_by_class.get(Attribute, ()))


@remembered
def other_gradient_readers(program: Program) -> list[Node]:
    """The code that asks for the gradient of anything but a weight, such as a layer's output."""
    of_weights = {reader for reader, _ in gradient_readers(program)}
    reads = [
        read
        for read in program.trace.derived_by_class.get(Attribute, ())
        if read.attribute == GRADIENT_ATTRIBUTE and not all(map(_is_tested, direct_uses(program, read)))
    ]
    calls = [
        call
        for call in program.events(Call)
        if last_name(call) in ASKS_FOR_GRADIENT
        or (Training.BACKWARD in call.roles and _GRADIENT_TARGETS in call.keywords)
    ]
    return [each for each in (*reads, *calls) if each not in of_weights]


@remembered
def _state_readers(program: Program) -> list[Value]:
    """The code that looks into an optimizer's state, other than to go over the entries that are there."""
    reads: list[Value] = [
        each
        for each in program.trace.derived_by_class.get(Attribute, ())
        if each.attribute == _OPTIMIZER_STATE and _may_be_optimizer(program, each.base)
    ]
    reads += [
        each
        for each in program.events(Item)
        if isinstance(each.key, Constant) and each.key.value == _OPTIMIZER_STATE
        if isinstance(each.base, Call)
        and each.base.receiver
        and _may_be_optimizer(program, each.base.receiver)
    ]
    return [
        read
        for read in reads
        if not all(last_name(use) in ("values", "items", "clear") for use in direct_uses(program, read))
    ]


def _may_be_optimizer(program: Program, value: Value) -> bool:
    return program.is_a(value, Is.OPTIMIZER) or not (program.kind(value) or isinstance(value, Instance))


def _has_live_weight(program: Program, value: Value, frozen: set[Value], known: dict[Value, bool]) -> bool:
    """Whether, on every branch, its gradient reaches a layer that is not frozen."""
    if value not in known:
        known[value] = False
        parts = list(_attached_parts(program, value, False))
        known[value] = bool(_attached_layers(program, parts) - frozen) or any(
            all(_has_live_weight(program, side, frozen, known) for side in (each.then, each.otherwise))
            for each in parts
            if isinstance(each, Choice)
        )
    return known[value]


def _attached_parts(program: Program, value: Value, into_branches: bool) -> Iterator[Value]:
    def is_attached(part: Value) -> bool:
        if isinstance(part, Call) and records_gradients(program, part) is False:
            return False
        is_cut = Autograd.DETACHES in part.roles or last_name(part) == STORAGE_ATTRIBUTE
        return not is_cut and carries_numbers(program, part)

    def is_followed(part: Value) -> bool:
        return is_attached(part) and (into_branches or not isinstance(part, Choice))

    return filter(is_attached, origins([value], is_followed))


def _attached_layers(program: Program, parts: list[Value]) -> set[Value]:
    calls = (each for each in parts if isinstance(each, Call) and Training.FORWARD in each.roles)
    models = [each.receiver for each in calls if each.receiver]
    weights = (each for each in parts if last_name(each) in WEIGHT_ATTRIBUTES | _WEIGHT_LISTS)
    return _weighted_layers(program, models + [model for each in weights for model in _wholes(each)])


@remembered
def gradient_readers(program: Program) -> list[tuple[Node, Value]]:
    """The code that takes for granted that a weight has a gradient, each with its weight or weights."""
    readers: list[tuple[Node, Value]] = [
        (read, read.base)
        for read in program.trace.derived_by_class.get(Attribute, ())
        if read.attribute == GRADIENT_ATTRIBUTE and is_weight(read.base)
        if any(not _is_tested(use) for use in direct_uses(program, read))
    ]
    for call in program.events(Call):
        if call.method == _HOOK_METHOD and call.receiver and is_weight(call.receiver):
            readers.append((call, call.receiver))
        elif call.api == _GRADIENT_FUNCTION:
            readers += [(call, each) for each in call.given[1:2] if is_weight(each)]
    return readers


def _is_tested(use: Node) -> bool:
    """Whether it asks if there is a gradient, or runs only if there is."""
    if isinstance(use, Operation) and use.symbol in ("is", "is not"):
        return True
    return any(
        isinstance(each, Attribute) and each.attribute in (GRADIENT_ATTRIBUTE, GRADIENT_FLAG)
        for guard in guards(use)
        for each in formula_parts([guard.test])
    )


@remembered
def _switches(program: Program) -> dict[Node, _Switch]:
    """The misspelt ones count as well, since they are fixed together."""
    writes = [each for each in program.events(Write) if each.sort == "attribute" and each.target in _SWITCHES]
    misspelt = [
        each.write
        for each in misspellings(program)
        if not isinstance(each.meant, Setting) or each.meant.name in _SWITCHES
    ]
    writes += misspelt
    idle: set[Node] = set(misspelt)  # their fixes may be withheld
    # On a module, the flag is a new attribute that nothing reads.
    idle.update(
        each for each in writes if each.target == GRADIENT_FLAG and not (each.owner and is_weight(each.owner))
    )
    settings: list[tuple[Node, Value | None, Value]] = [(each, each.owner, each.value) for each in writes]
    settings += [
        (call, call.receiver, next(iter(call.given), Constant(True)))
        for call in program.calls(Training.FREEZES)
    ]
    return {
        at: _Switch(
            at,
            _layers_set(program, at, owner),
            thaws=truth(program, value) is True,
            is_certain=at not in idle and not _is_picked(owner),
        )
        for at, owner, value in settings
        if owner
    }


def _frozen_by(program: Program, switch: _Switch, user: Node) -> frozenset[Value]:
    """The layers that it may freeze before `user`, less those that are certainly thawed in between."""
    at = switch.at
    is_earlier = at.index < user.index
    shares_loop = bool(at.loops) and at.loops[:1] == user.loops[:1]
    if switch.thaws or not (is_earlier or shares_loop or at.entry is not user.entry):
        return frozenset()
    low, high = sorted((at.index, user.index))
    return switch.layers.difference(
        *(
            each.layers
            for each in _certain_thaws(program)
            if (low < each.at.index < high) == is_earlier
            if is_earlier or each.at.loops[:1] == at.loops[:1]
            if _runs_with(each.at, at, user)
        )
    )


def _runs_with(node: Node, *others: Node) -> bool:
    """Whether it depends on no test that they do not depend on."""
    return {guard for each in others for guard in guards(each)}.issuperset(guards(node))


def _is_picked(owner: Value) -> bool:
    """Whether it comes from a slice or a filter, or may be one of several things."""
    return any(
        isinstance(each, (Slice, Choice)) or _selects(each)
        for each in origins([owner], lambda part: not isinstance(part, Call) or part.method in _PART_LISTS)
    )


def _selects(value: Value) -> bool:
    return isinstance(value, Call) and (value.api or "").startswith(("builtins.", "itertools."))


def _layers_of(program: Program, weights: Value) -> set[Value]:
    return {
        layer for part in options(weights) for model in _wholes(part) for layer in all_layers(program, model)
    }


def _layers_set(program: Program, at: Node, owner: Value) -> frozenset[Value]:
    return frozenset(
        layer
        for part in options(owner)
        for model in _wholes(part)
        for layer in all_layers(program, model)
        if layer.index < at.index or layer is model or not _runs_with(layer, at)
        if isinstance(layer, Instance) or not _gets_new_part(program, layer, at)
    )


def _wholes(part: Value) -> list[Value]:
    """The models that a weight, or each weight or layer of a loop, belongs to."""
    if isinstance(part, Item) and isinstance(part.key, Slice):
        return _wholes(part.base)
    if isinstance(part, Attribute) and part.attribute in (*WEIGHT_ATTRIBUTES, _LAYER_LIST):
        return _wholes(part.base)
    if isinstance(part, Call) and part.subject and part.method in _PART_LISTS:
        return _wholes(part.subject)
    if isinstance(part, Call) and _selects(part):
        return [model for each in part.given for model in _wholes(each)]
    whole = whole_of(part)
    if isinstance(part, Item) and isinstance(whole, Call) and Layer.CHAINS in whole.roles:
        position = part.key.value if isinstance(part.key, Constant) else None
        return whole.arguments[position:][:1] if isinstance(position, int) else [whole]
    is_one_layer = isinstance(part, Item) and not (isinstance(whole, Element) or _selects(part.base))
    return _wholes(whole) if whole and not is_one_layer else [part]


def _gets_new_part(program: Program, model: Value, after: Node) -> bool:
    """Whether it is given a new head once it is frozen."""
    return any(
        each.index > after.index and _runs_with(each, after) for each in _new_parts(program).get(model, ())
    )


@remembered
def _new_parts(program: Program) -> dict[Value, list[Write]]:
    """For each model, the writes that put a layer into it, at any depth."""
    return grouped(
        (model, each)
        for each in program.events(Write)
        if each.owner and program.is_a(each.value, Is.MODEL)
        for model in origins(objects(each.owner), lambda part: isinstance(part, (Attribute, Item)))
    )


def _trained_by(program: Program, gradient: Call) -> set[Value]:
    """The layers, with weights or of unknown make, that a gradient is taken or an optimizer made for."""
    if sources := gradient.argument("sources", Parameter.WEIGHTS):
        models = owners_of(program, sources)
    else:
        behind = origins([gradient.receiver or gradient, *gradient.arguments[:1]])
        models = [
            model
            for each in behind
            if isinstance(each, Call) and Training.FORWARD in each.roles and (model := each.receiver)
        ]
    return _weighted_layers(program, models)


def _is_link_of_chain(model: Value) -> bool:
    return isinstance(model, Item) and isinstance(model.key, Constant) and Layer.CHAINS in model.base.roles


def _weighted_layers(program: Program, models: Iterable[Value]) -> set[Value]:
    return {
        layer
        for model in models
        for whole in (_wholes(model) if _is_link_of_chain(model) else [model])
        for layer in all_layers(program, whole)
        if Training.MAKES_WEIGHTS in layer.roles
        or not (isinstance(layer, Instance) or getattr(layer, "api", None))
    }
