"""Whether a program may fail once a misspelt freeze takes effect."""

from collections.abc import Iterable

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import loss_of
from trainlint.api.flow import (
    ANYTHING,
    GRADIENT,
    NUMBERS,
    Way,
    carries_numbers,
    direct_uses,
    formula_parts,
    records_gradients,
    sources_of,
)
from trainlint.api.libraries import GRADIENT_FLAG, STORAGE_ATTRIBUTE, WEIGHT_ATTRIBUTES, last_name
from trainlint.api.networks import (
    WEIGHT_LISTINGS,
    attribute_reads,
    is_computed,
    models_run_in,
    other_gradient_readers,
    weight_gradient_readers,
    weight_listings_in,
)
from trainlint.api.objects import is_shared_with_library, layers_of
from trainlint.api.roles import Autograd, Is, Layer, Parameter, Training
from trainlint.api.trace import (
    Call,
    Choice,
    Constant,
    Container,
    Guard,
    Instance,
    Item,
    Node,
    Operation,
    Value,
    Write,
)
from trainlint.api.training import owners_of
from trainlint.rules.training.misspelt_attribute.switches import (
    Switch,
    frozen_at,
    frozen_by,
    is_item_of_sequential,
    is_selecting_call,
    models_around,
    switches,
)

_STATE = "state"  # of a PyTorch optimizer and its `state_dict()`; only weights with a gradient get an entry

_SELECTED_FROM = ANYTHING.stopping_at(lambda value: is_computed(value) and not is_selecting_call(value))
_WORKED_OUT_FROM = ANYTHING.stopping_at(lambda value: is_computed(value) and not isinstance(value, Operation))
_GRADIENT_UP_TO_BRANCHES = GRADIENT.stopping_at(lambda value: isinstance(value, Choice))


def may_fail_once_frozen(program: Program, write: Write) -> bool:
    """Whether later code may lack a weight to train, or the gradient of a weight that `write` freezes."""
    switch = switches(program).get(write)
    if switch is None or switch.unfreezes:
        return False
    trainers = {call for layer in switch.layers for call in _trainers_by_layer(program).get(layer, ())}
    return (
        is_shared_with_library(program, switch.layers).possibly
        or _needs_some_trainable_weights(program)
        or _reads_missing_gradient(program, switch)
        or any(
            layers & switch.layers
            and layers & frozen_by(program, switch, call)
            and layers <= frozen_at(program, call)
            for call, layers in _library_calls_given_weights(program)
        )
        or not all(_keeps_a_trainable_weight(program, switch, trainer) for trainer in trainers)
    )


def attached_sources(program: Program, tensors: list[Value], way: Way) -> list[Value]:
    """What `tensors` come from by `way`, short of a `detach()`, a `.data` or a call under `no_grad`."""

    def is_detached(value: Value) -> bool:
        if isinstance(value, Call) and records_gradients(program, value) is False:
            return True
        is_cut = Autograd.DETACHES in value.roles or last_name(value) == STORAGE_ATTRIBUTE
        return is_cut or not carries_numbers(program, value)

    return [
        source
        for source in sources_of(program, tensors, way.stopping_at(is_detached))
        if not is_detached(source)
    ]


@remembered
def _needs_some_trainable_weights(program: Program) -> bool:
    """Whether the program divides by, or indexes, something like `[... for w in ws if w.requires_grad]`."""
    filters = {
        loop.syntax
        for guard in program.events(Guard)
        if GRADIENT_FLAG in map(last_name, formula_parts([guard.test]))
        for loop in guard.loops
    }
    needed = [
        division.operands[-1] for division in program.events(Operation) if division.symbol in ("/", "//", "%")
    ]
    needed += [item.base for item in program.events(Item)]
    sources = sources_of(program, needed, _WORKED_OUT_FROM) if filters else []
    return any(isinstance(source, Container) and source.syntax in filters for source in sources)


def _reads_missing_gradient(program: Program, switch: Switch) -> bool:
    for reader, weight in weight_gradient_readers(program):
        layers = layers_of(program, models_around(program, weight))
        if layers & switch.layers and layers & frozen_by(program, switch, reader):
            return True
    readers = (*other_gradient_readers(program), *_optimizer_state_readers(program))
    return any(frozen_by(program, switch, reader) for reader in readers)


@remembered
def _optimizer_state_readers(program: Program) -> list[Node]:
    """The code that looks into an optimizer's state, other than to iterate over the entries that it has."""
    reads: list[tuple[Value, Value]] = [(read, read.base) for read in attribute_reads(program, _STATE)]
    for item in program.events(Item):
        if isinstance(item.key, Constant) and item.key.value == _STATE and isinstance(item.base, Call):
            reads += [(item, item.base.receiver)] if item.base.receiver else []
    return [
        read
        for read, owner in reads
        if program.is_a(owner, Is.OPTIMIZER) or not (program.kind(owner) or isinstance(owner, Instance))
        if not all(last_name(use) in ("values", "items", "clear") for use in direct_uses(program, read))
    ]


@remembered
def _library_calls_given_weights(program: Program) -> list[tuple[Call, set[Value]]]:
    """Calls such as `clip_grad_norm_(model.parameters())`, each with the layers. Optimizers are left out."""
    return [
        (call, layers)
        for call in program.events(Call)
        if not (call.function or is_selecting_call(call) or Training.MAKES_OPTIMIZER in call.roles)
        if (layers := _listed_layers(program, sources_of(program, call.given, _SELECTED_FROM)))
    ]


@remembered
def _trainers_by_layer(program: Program) -> dict[Value, list[Call]]:
    """A trainer is a call that needs some trainable weight: `backward`, a tape's `gradient`, an optimizer."""
    trainers = program.calls(Training.BACKWARD, Layer.GRADIENT_OF, Training.MAKES_OPTIMIZER)
    return grouped((layer, trainer) for trainer in trainers for layer in _layers_trained(program, trainer))


@remembered
def _layers_trained(program: Program, trainer: Call) -> set[Value]:
    """The layers of which `trainer` needs one to be trainable."""
    if loss := _loss_of(trainer):
        return _layers_that_compute(program, attached_sources(program, [loss], NUMBERS))
    weights = trainer.argument(Parameter.WEIGHTS)
    if weights and Training.WEIGHTS_OF in weights.roles:
        return set()  # an optimizer fails only if the frozen weights are filtered out
    if listed := _listed_layers(program, _behind_weights(program, trainer)):
        return listed
    if sources := trainer.argument("sources", Parameter.WEIGHTS):
        return _layers_with_weights(program, owners_of(program, sources))
    behind = sources_of(program, [trainer.receiver or trainer, *trainer.arguments[:1]], ANYTHING)
    return _layers_with_weights(program, models_run_in(behind))


def _keeps_a_trainable_weight(program: Program, switch: Switch, trainer: Call) -> bool:
    trained = _layers_trained(program, trainer)
    if trained.isdisjoint(frozen_by(program, switch, trainer)):
        return True
    frozen = frozen_at(program, trainer)
    if loss := _loss_of(trainer):
        return _reaches_trainable_layer(program, loss, frozen, {})
    is_by_name = any(last_name(source) == "named_parameters" for source in _behind_weights(program, trainer))
    if is_by_name and attribute_reads(program, GRADIENT_FLAG):
        return False  # a test of the names may keep only frozen weights
    return not trained <= frozen


def _reaches_trainable_layer(
    program: Program, loss: Value, frozen: set[Value], known: dict[Value, bool]
) -> bool:
    """Whether the gradient of `loss` reaches a layer that is not `frozen`, on every branch."""
    if loss not in known:
        known[loss] = False  # a loop may lead back here
        sources = attached_sources(program, [loss], _GRADIENT_UP_TO_BRANCHES)
        known[loss] = bool(_layers_that_compute(program, sources) - frozen) or any(
            all(
                _reaches_trainable_layer(program, side, frozen, known)
                for side in (choice.then, choice.otherwise)
            )
            for choice in sources
            if isinstance(choice, Choice)
        )
    return known[loss]


def _loss_of(trainer: Call) -> Value | None:
    return loss_of(trainer) if last_name(trainer) == "backward" else None


def _behind_weights(program: Program, trainer: Call) -> list[Value]:
    return sources_of(program, filter(None, [trainer.argument(Parameter.WEIGHTS)]), ANYTHING)


def _listed_layers(program: Program, values: list[Value]) -> set[Value]:
    """The layers of each `model.parameters()` among `values`."""
    return _layers_with_weights(
        program, (call.receiver for call in weight_listings_in(values) if call.receiver)
    )


def _layers_that_compute(program: Program, values: list[Value]) -> set[Value]:
    """The layers whose outputs or weights are among `values`."""
    weights = (value for value in values if last_name(value) in WEIGHT_ATTRIBUTES | WEIGHT_LISTINGS)
    owners = [model for weight in weights for model in models_around(program, weight)]
    return _layers_with_weights(program, models_run_in(values) + owners)


def _layers_with_weights(program: Program, models: Iterable[Value]) -> set[Value]:
    """The layers of `models` that have weights, or are of unknown make and so may have some."""
    layers: set[Value] = set()
    for model in models:
        is_link = isinstance(model, Item) and isinstance(model.key, Constant) and is_item_of_sequential(model)
        layers |= layers_of(program, models_around(program, model) if is_link else [model])
    return {
        layer
        for layer in layers
        if Training.MAKES_WEIGHTS in layer.roles
        or not (isinstance(layer, Instance) or getattr(layer, "api", None))
    }
