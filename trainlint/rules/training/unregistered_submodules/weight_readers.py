"""Whether the code that lists, visits, loads or casts a model's weights would run if there were more."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import attributes_read_in
from trainlint.api.flow import (
    ANYTHING,
    direct_uses,
    formats_or_prints,
    is_alias,
    reached_by,
    sources_of,
    truth,
    uses_of,
)
from trainlint.api.libraries import WEIGHT_ATTRIBUTES, last_name, words
from trainlint.api.networks import attribute_reads, other_gradient_readers, weight_gradient_readers
from trainlint.api.objects import all_layers, calls_on, layers_of, objects
from trainlint.api.order import guards, is_earlier, is_type_test
from trainlint.api.roles import Is, Python, Training, Weights
from trainlint.api.trace import (
    Assertion,
    Attribute,
    Call,
    Class,
    Constant,
    Element,
    Instance,
    Item,
    Node,
    Operation,
    Unknown,
    Value,
    Write,
)
from trainlint.rules.training.unregistered_submodules.containers import PlainContainer
from trainlint.rules.training.unregistered_submodules.layer_kinds import is_cast

# What these methods give, or visit, grows once a model has more children.
_WEIGHT_LISTINGS = words("buffers named_buffers named_parameters parameters state_dict")
_LAYER_VISITS = words("apply modules named_modules")
# They refuse a layer that a step leaves unused, or some ways of indexing layers.
_STRICT_WRAPPERS = words("DistributedDataParallel FullyShardedDataParallel script")
_PASSES_WEIGHTS_ON = words("""abs chain clone cpu data deepcopy detach dict enumerate filter items iter
    keys list next norm pow square values""")
_TAKES_ANY_WEIGHTS = words("""add_param_group append clip_grad_norm_ clip_grad_value_ device dim dtype
    element_size endswith extend len load_state_dict ndim nelement numel print requires_grad save shape
    size startswith sum""")
# They have a weight of two or more axes and a bias, which is all that an initializer may take for granted.
_PLAIN_LAYERS = words("Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d Linear")
_TESTS = frozenset({"in", "not in", "is", "is not", "not", "==", "!="})


def copes_with_more_weights(program: Program, found: PlainContainer) -> bool:
    model = found.model
    layers = layers_of(program, found.contents)
    if other_gradient_readers(program) or model.of in _strictly_wrapped(program):
        return False
    # An unused layer has no gradient, which `for weight in model.parameters(): weight.grad...` trips over.
    iterated = [weight for _, weight in weight_gradient_readers(program) if weight.loops]
    if model in sources_of(program, iterated, ANYTHING) or _may_visit_missing_bias(program, model, layers):
        return False
    readers = _readers(program)
    return all(
        _copes(program, call, model, layers) for call in (*readers.get(model.of, ()), *readers.get(None, ()))
    )


def _may_visit_missing_bias(program: Program, model: Instance, layers: set[Value]) -> bool:
    """Whether `model.apply(initialize)` may read the missing `bias` of a `Linear(..., bias=False)`."""
    switches = (
        layer.keywords["bias"] for layer in layers if isinstance(layer, Call) and "bias" in layer.keywords
    )
    visits = (call for call in calls_on(program, model) if Weights.VISITS_PARTS in call.roles)
    return (
        not all(truth(program, switch) for switch in switches)
        and any(Training.WEIGHTS_OF not in visit.roles for visit in visits)
        and "bias" in attributes_read_in(program, program.path)
    )


@remembered
def _strictly_wrapped(program: Program) -> set[Class]:
    wrappers = (call for call in program.events(Call) if last_name(call) in _STRICT_WRAPPERS)
    return {wrapped for call in wrappers for model in call.given for wrapped in _classes_in(program, model)}


@remembered
def _readers(program: Program) -> dict[Class | None, list[Call]]:
    """The calls that handle all weights of each class. Under `None` are those that restore an optimizer."""
    return grouped(
        (model_class, call)
        for call in program.events(Call)
        if call.receiver and call.function is None
        if call.method in _WEIGHT_LISTINGS | _LAYER_VISITS
        or is_cast(call)
        or call.roles & {Weights.RESTORES, Training.FREEZES}
        for model_class in (
            [None]
            if Weights.RESTORES in call.roles and program.is_a(call.receiver, Is.OPTIMIZER)
            else _classes_in(program, call.receiver)
        )
    )


def _classes_in(program: Program, model: Value) -> set[Class]:
    instances = (layer for layer in all_layers(program, model) if isinstance(layer, Instance))
    return {ancestor for instance in instances for ancestor in instance.of.mro}


def _copes(program: Program, reader: Call, model: Instance, new_layers: set[Value]) -> bool:
    if Weights.RESTORES in reader.roles:
        # The save may be conditional, as for the best epoch.
        loads_own_save = any(is_earlier(save, reader) for save in program.calls(Weights.COPYABLE_VIEW))
        is_lenient = truth(program, reader.argument("strict")) is False
        return (loads_own_save or is_lenient) and _is_always_made_alike(program, model.of)
    if reader.method in _LAYER_VISITS:
        names = {last_name(layer) for layer in new_layers if Training.MAKES_WEIGHTS in layer.roles}
        return names <= _PLAIN_LAYERS and _picks_layers_by_type(program)
    return reader.method in _WEIGHT_LISTINGS and _treats_weights_alike(program, reader)


@remembered
def _picks_layers_by_type(program: Program) -> bool:
    """Whether a visited layer's weights are read only after a test of its type. A container has none."""
    return all(
        any(is_type_test(guard.test) for guard in guards(read))
        for read in attribute_reads(program, *WEIGHT_ATTRIBUTES)
        if isinstance(read.base, (Unknown, Element))
    )


@remembered
def _is_always_made_alike(program: Program, model_class: Class) -> bool:
    """Other arguments may give other layers, whose weights then do not fit."""
    recipes = {
        (
            call.callee,
            *call.keywords,
            *(given.value if isinstance(given, Constant) else given for given in call.given),
        )
        for call in program.events(Call)
        if isinstance(call.callee, Class) and model_class in call.callee.mro
    }
    return len(recipes) <= 1


@remembered
def _treats_weights_alike(program: Program, listing: Call) -> bool:
    """Whether nothing indexes `listing`, zips it with another, asserts its size or edits its weights."""
    way = ANYTHING.stopping_at(_ends_weights)
    uses = uses_of(program, [listing], way)
    reached = {*uses, *reached_by(program, [listing], way)[1:]}
    measures = set(
        reached_by(program, [listing], ANYTHING.stopping_at(lambda value: isinstance(value, Attribute)))
    )
    return not (
        any(assertion.test in measures for assertion in program.events(Assertion))
        or any(write.kind == "attribute" and write.owner in reached for write in program.events(Write))
        or any(item.key in reached for item in program.events(Item))
        or any(_picks_an_axis(program, use) or not _suits_any_weights(use) for use in uses)
    )


def _ends_weights(value: Value) -> bool:
    if isinstance(value, (Call, Attribute)) and not is_alias(value):
        return last_name(value) not in _PASSES_WEIGHTS_ON
    return isinstance(value, Operation) and (value.symbol in _TESTS or formats_or_prints(value))


def _picks_an_axis(program: Program, use: Node) -> bool:
    """Whether `use` is like `weight.size(1)` or `weight.shape[1]`. The new weights may lack that axis."""
    if not isinstance(use, Value) or last_name(use) not in ("shape", "size"):
        return False
    readers = direct_uses(program, use)
    copies = [reader for reader in readers if isinstance(reader, Call) and Python.SAME_ITEMS in reader.roles]
    readers += [reader for copy in copies for reader in direct_uses(program, copy)]
    return (isinstance(use, Call) and bool(use.given)) or any(isinstance(reader, Item) for reader in readers)


def _suits_any_weights(use: Node) -> bool:
    if formats_or_prints(use) or Training.MAKES_OPTIMIZER in use.roles:
        return True
    match use:
        case Call() | Attribute():
            return last_name(use) in _PASSES_WEIGHTS_ON | _TAKES_ANY_WEIGHTS
        case Item():  # only the halves of `for name, weight in ...`
            return all(
                isinstance(pair, Element) and last_name(pair.source) not in ("parameters", "values")
                for pair in objects(use.base)
            )
        case Operation():
            return use.symbol in _TESTS or use.symbol in ("+", "**")
    return True
