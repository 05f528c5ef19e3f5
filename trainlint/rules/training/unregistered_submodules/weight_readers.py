"""Whether the code that lists, loads or casts a model's weights would run if it had more of them."""

from trainlint.facts.api_names import TAKES_ANY_NUMBERS, WEIGHT_ATTRIBUTES, words
from trainlint.facts.constants import truth
from trainlint.facts.effects.freezing import other_gradient_readers
from trainlint.facts.flow.dataflow import direct_uses, is_stand_in, is_text, uses
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import is_holder_or_item, objects
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.order.guards import guards, is_type_test
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Is, Python, Training, Weights
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Assertion, Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Class,
    Constant,
    Element,
    Instance,
    Item,
    Operation,
    Unknown,
    Value,
)
from trainlint.rules.training.unregistered_submodules.registration import Unregistered

# What these give grows once a model has more children.
_WEIGHT_LISTINGS = words("buffers named_buffers named_parameters parameters state_dict")
_LAYER_VISITS = words("apply modules named_modules")
# They refuse a layer that a step leaves out, or a way of indexing layers.
_STRICT_WRAPPERS = words("DistributedDataParallel FullyShardedDataParallel script")
_CASTS = words("bfloat16 double float half type")
_MOVE_METHOD = "to"  # it also casts, if it is given a number type
_NUMBER_TYPES = words("bfloat16 double dtype float float16 float32 float64 half")
_LAYER_FORMATS = words("dtype sparse")  # keywords that give weights or gradients which not all code takes
_SHAPE_READS = words("shape size")
_PASSES_WEIGHTS_ON = words("""abs chain clone cpu data deepcopy detach dict enumerate filter items iter
    keys list next norm pow square values""")
_TAKES_ANY_WEIGHTS = words("""add_param_group append clip_grad_norm_ clip_grad_value_ device dim dtype
    element_size endswith extend len load_state_dict ndim nelement numel print requires_grad save shape
    size startswith sum""")
# A weight of two or more axes and a bias, which is all that an initializer may take for granted.
_PLAIN_LAYERS = words("Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d Linear")

_TESTS = frozenset({"in", "not in", "is", "is not", "not", "==", "!="})


def takes_more_weights(program: Program, found: Unregistered) -> bool:
    """Whether each reader of the model's weights is of a form that suits any number of them."""
    if other_gradient_readers(program) or not _are_plain(program, found.contents):
        return False
    if found.model.of in _strictly_wrapped(program):
        return False
    readers = _readers(program)
    return all(
        _is_harmless(program, call, found) for of in (found.model.of, None) for call in readers.get(of, ())
    )


def _are_plain(program: Program, contents: list[Value]) -> bool:
    """Whether the layers are dense and of the default number type, and bare weights may take any value."""
    parts = {each for held in contents for each in all_layers(program, held)}
    return (
        parts.isdisjoint(_cast_layers(program))
        and not any(isinstance(each, Call) and _LAYER_FORMATS & each.keywords.keys() for each in parts)
        and all(_only_feeds_arithmetic(program, each) for each in contents if program.is_a(each, Is.TENSOR))
    )


@remembered
def _cast_layers(program: Program) -> set[Value]:
    cast = (call.receiver for call in program.events(Call) if _casts(call))
    return {layer for each in cast if each for layer in all_layers(program, each)}


def _casts(call: Call) -> bool:
    if call.method != _MOVE_METHOD:
        return call.method in _CASTS
    names = {*call.keywords, *(getattr(each, "qualified", "").rpartition(".")[2] for each in call.given)}
    return not _NUMBER_TYPES.isdisjoint(names)


def _only_feeds_arithmetic(program: Program, weight: Value) -> bool:
    def passes_on(node: Node) -> bool:
        if isinstance(node, Call) and (node.api or "").startswith("builtins."):
            return Python.LENGTH not in node.roles
        return is_holder_or_item(node) or isinstance(node, (Element, Operation))

    return all(
        use.function or passes_on(use) or Python.LENGTH in use.roles or last_name(use) in TAKES_ANY_NUMBERS
        for use in uses(program, weight, passes_on)
        if isinstance(use, Call)
    )


@remembered
def _strictly_wrapped(program: Program) -> set[Class]:
    wrappers = (call for call in program.events(Call) if last_name(call) in _STRICT_WRAPPERS)
    return {of for call in wrappers for each in call.given for of in _classes_in(program, each)}


@remembered
def _readers(program: Program) -> dict[Class | None, list[Call]]:
    """The calls that go over the weights of each class. Under `None` are those that restore an optimizer."""
    return grouped(
        (of, call)
        for call in program.events(Call)
        if call.receiver and call.function is None
        if call.method in _WEIGHT_LISTINGS | _LAYER_VISITS
        or _casts(call)
        or call.roles & {Weights.RESTORES, Training.FREEZES}
        for of in (
            [None]
            if Weights.RESTORES in call.roles and program.is_a(call.receiver, Is.OPTIMIZER)
            else _classes_in(program, call.receiver)
        )
    )


def _classes_in(program: Program, model: Value) -> set[Class]:
    return {of for each in all_layers(program, model) if isinstance(each, Instance) for of in each.of.lineage}


def _is_harmless(program: Program, call: Call, found: Unregistered) -> bool:
    if Weights.RESTORES in call.roles:
        is_own = any(each.index < call.index for each in program.calls(Weights.COPYABLE_VIEW))
        is_lenient = truth(program, call.argument("strict")) is False
        return _is_always_made_alike(program, found.model.of) and (is_own or is_lenient)
    if call.method in _LAYER_VISITS:
        layers = (each for held in found.contents for each in all_layers(program, held))
        weighted = (each for each in layers if Training.MAKES_WEIGHTS in each.roles)
        return _picks_layers_by_type(program) and all(last_name(each) in _PLAIN_LAYERS for each in weighted)
    return call.method in _WEIGHT_LISTINGS and _is_read_whole(program, call)


@remembered
def _picks_layers_by_type(program: Program) -> bool:
    """Whether a visited layer's weights are read only after a test of its type. A container has none."""
    return all(
        any(is_type_test(guard.test) for guard in guards(read))
        for read in program.trace.derived_by_class.get(Attribute, ())
        if read.attribute in WEIGHT_ATTRIBUTES and isinstance(read.base, (Unknown, Element))
    )


@remembered
def _is_always_made_alike(program: Program, of: Class) -> bool:
    """Other arguments may give other layers, whose weights then do not fit."""
    recipes = {
        (
            call.callee,
            *call.keywords,
            *(each.value if isinstance(each, Constant) else each for each in call.given),
        )
        for call in program.events(Call)
        if isinstance(call.callee, Class) and of in call.callee.lineage
    }
    return len(recipes) <= 1


@remembered
def _is_read_whole(program: Program, listing: Call) -> bool:
    """Whether nothing picks weights by place or name, pairs them with others, or changes them."""

    def passes_on(node: Node) -> bool:
        if isinstance(node, (Call, Attribute)) and not is_stand_in(node):
            return last_name(node) in _PASSES_WEIGHTS_ON
        return not (isinstance(node, Operation) and (node.symbol in _TESTS or is_text(node)))

    reached = set(uses(program, listing, passes_on))
    measured = set(uses(program, listing, lambda each: not isinstance(each, Attribute)))
    if any(each.test in measured for each in program.events(Assertion)):
        return False
    if any(each.sort == "attribute" and each.owner in reached for each in program.events(Write)):
        return False
    if any(each.key in reached for each in program.events(Item)):
        return False
    if not all(_is_shape_kept_whole(program, each) for each in reached if isinstance(each, Value)):
        return False
    return all(_suits_any_weights(use) for use in reached)


def _is_shape_kept_whole(program: Program, read: Value) -> bool:
    """The new weights may lack the axis that is picked from a shape."""
    if last_name(read) not in _SHAPE_READS:
        return True
    if isinstance(read, Call) and read.given:
        return False
    shapes = [read, *(each for each in direct_uses(program, read) if Python.SAME_ITEMS in each.roles)]
    return not any(
        isinstance(use, Item)
        for each in shapes
        if isinstance(each, Value)
        for use in direct_uses(program, each)
    )


def _suits_any_weights(use: Node) -> bool:
    if is_stand_in(use) or is_text(use) or Training.MAKES_OPTIMIZER in use.roles:
        return True
    match use:
        case Call(function=None) | Attribute():
            return last_name(use) in _PASSES_WEIGHTS_ON | _TAKES_ANY_WEIGHTS
        case Item():  # only the halves of `for name, weight in ...`
            return all(
                isinstance(each, Element) and last_name(each.source) not in ("parameters", "values")
                for each in objects(use.base)
            )
        case Operation():
            return use.symbol in _TESTS or use.symbol in ("+", "**")
    return True
