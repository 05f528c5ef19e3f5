"""How a model's output comes about: from a softmax, a sigmoid or a layer with no activation."""

from dataclasses import dataclass

from trainlint.facts.constants import constant
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.models.layers import forwards_of
from trainlint.facts.objects.aliases import calls_on, objects, row_of
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.objects.parts import appends_to
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Layer, Output, Python, Role
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Constant,
    Container,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)

_ACTIVATION_ATTRIBUTE = "activation"
_HEADS = ("classifier", "fc", "heads")  # the attributes that hold the last part of a ready-made model
_OUTPUTS_BY_NAME = {"softmax": Output.SOFTMAX, "sigmoid": Output.SIGMOID, "linear": Output.LINEAR}

_FORMS = (Output.SOFTMAX, Output.SIGMOID, Output.LINEAR)
_DEEPEST = 12


@dataclass(frozen=True)
class Ending:
    """The last thing that is done to some scores."""

    form: Role
    call: Call


def endings_of_scores(program: Program, scores: Value, depth: int = 0) -> list[Ending]:
    """One for each way that they may come about, or none unless every way is known."""
    found = options(scores) if depth < _DEEPEST else []
    return _if_all_known(
        [[] if _is_edited(program, each) else _of_one(program, each, depth + 1) for each in found]
    )


def _if_all_known(ways: list[list[Ending]]) -> list[Ending]:
    return [ending for way in ways for ending in way] if all(ways) else []


def _is_edited(program: Program, value: Value) -> bool:
    """Whether scores are changed in place, or a model has a layer or its activation swapped."""
    return value in _written_into(program) or any(
        (call.method or "").endswith("_") and call.method != "__call__" and call.row.gives is None
        for call in calls_on(program, value)
    )


@remembered
def _written_into(program: Program) -> set[Value]:
    owners = [
        write.owner
        for write in program.events(Write)
        if write.owner and (write.sort == "item" or write.target == _ACTIVATION_ATTRIBUTE)
    ]
    return set(origins(owners, lambda each: isinstance(each, (Attribute, Item))))


def _of_one(program: Program, scores: Value, depth: int) -> list[Ending]:
    match scores:
        case Item(base=base) | Operation(symbol="+", operands=[base, Constant(value=float())]):
            return endings_of_scores(program, base, depth)
        case Call(subject=Value() as subject) if not scores.roles.isdisjoint(
            (Output.SAME_NUMBERS, Python.SAME_OBJECT)
        ):
            return endings_of_scores(program, subject, depth)
        case Call(method="__call__", receiver=Value() as model):
            if scores.arguments and all(Output.SAME_NUMBERS in each.roles for each in objects(model)):
                return endings_of_scores(program, scores.arguments[0], depth)
            return endings_of_model(program, model, scores, depth)
        case Call() if not program.is_a(scores, Is.MODEL):
            return _of_maker(program, scores)
    return []


def endings_of_model(program: Program, model: Value, use: Call, depth: int = 0) -> list[Ending]:
    """The same for what a model gives at `use`."""
    found = sorted(objects(model), key=lambda each: each.index) if depth < _DEEPEST else []
    return _if_all_known([_of_layer(program, each, use, depth + 1) for each in found])


def _of_layer(program: Program, layer: Value, use: Call, depth: int) -> list[Ending]:
    if isinstance(layer, Instance):
        results = [frame.call.result for frame in forwards_of(program, layer)]
        return _if_all_known([endings_of_scores(program, each, depth) if each else [] for each in results])
    if Layer.ENDS_IN_HEAD in layer.roles and layer.attributes:
        heads = [head for name, head in layer.attributes.values.items() if name in _HEADS]
        return endings_of_model(program, heads[0], use, depth) if len(heads) == 1 else []
    if not isinstance(layer, Call) or _is_edited(program, layer):
        return []
    if Layer.CHAINS in layer.roles:
        last = _last_layer(program, layer, use)
        return endings_of_model(program, last, use, depth) if last else []
    if Layer.FROM_OUTPUTS in layer.roles:
        outputs = layer.argument("outputs", "output")
        if isinstance(outputs, Container) and outputs.is_exact and len(outputs.contents) == 1:
            outputs = outputs.contents[0]
        return endings_of_scores(program, outputs, depth) if outputs else []
    return _of_maker(program, layer)


def _last_layer(program: Program, chain: Call, use: Call) -> Value | None:
    """The last one that changes the numbers, if that is certain."""
    unseen = [call for call in calls_on(program, chain) if call.method in ("pop", "insert", "extend")]
    unseen += [each for each in escapes(program, chain) if isinstance(each, Call) and each.is_discarded]
    if any(call.index < use.index for call in unseen):
        return None
    layers = _listed_layers(chain)
    for call in appends_to(program, chain):
        if call.index < use.index:
            is_certain = not guards(call, chain.context) or use.is_inside(call.context.straight_from)
            layers.append(call.given[-1] if is_certain else None)
    for layer in reversed(layers):
        if layer is None or not all(Output.SAME_NUMBERS in each.roles for each in options(layer)):
            return layer
    return None


def _listed_layers(chain: Call) -> list[Value | None]:
    """The layers that a chain starts with. `None` stands for any that cannot be told."""
    given = [each for name, each in chain.keywords.items() if name.startswith("*") or name == "layers"]
    listed: list[Value | None] = []
    for each in (*chain.arguments, *given):
        if isinstance(each, Tuple):
            listed += each.items
        elif isinstance(each, Container):
            listed += _in_order(each)
        else:
            listed.append(each)
    return listed


def _in_order(layers: Container) -> list[Value | None]:
    if layers.is_scrambled:
        return [None]
    if layers.is_exact:
        return [
            each.items[-1] if isinstance(each, Tuple) and each.items else each for each in layers.contents
        ]
    # What a loop has added may be followed by layers that are certain.
    last = layers.loose[-1]
    is_certain = last.context.straight_from is layers.context.straight_from and all(
        each.index <= last.index for each in layers.contents
    )
    return [None, last] if is_certain and isinstance(last, (Call, Instance)) else [None]


def _of_maker(program: Program, call: Call) -> list[Ending]:
    """The ending of a function's result, or of the layer that a call makes."""
    form: Role | None = next((each for each in _FORMS if each in call.roles), None)
    if form is Output.LINEAR or Output.ACTIVATES in call.roles:
        activation = call.argument("activation", "activation_fn")
        if activation is not None:
            form = _of_activation(program, activation)
        elif call.spread:
            form = None
    return [Ending(form, call)] if form else []


def _of_activation(program: Program, activation: Value) -> Role | None:
    if isinstance(activation, Api):
        roles = row_of(activation).roles
        return next((each for each in (Output.SOFTMAX, Output.SIGMOID) if each in roles), None)
    named = constant(program, activation)
    if named is None:
        return None
    return Output.LINEAR if is_none(named) else _OUTPUTS_BY_NAME.get(str(named.value))
