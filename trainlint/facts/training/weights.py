"""Whose weights an optimizer updates, and which models share them."""

from trainlint import syntax
from trainlint.facts.flow.dataflow import inputs, may_be_instance, reachable
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.gradients.losses import loss_of
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import steps_of
from trainlint.frameworks.roles import Is, Parameter, Python, Training
from trainlint.interpreter.alternatives import direct_options, options
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Element,
    Function,
    Instance,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)


@remembered
def models_of(program: Program, optimizer: Value) -> frozenset[Value]:
    """The models and tensors whose weights `optimizer` updates; empty where those are unknown."""
    calls = (made for made in objects(optimizer) if isinstance(made, Call))
    owners = (
        owner
        for call in calls
        if Training.MAKES_OPTIMIZER in call.roles
        for owner in trained_by(program, call)
    )
    return frozenset(model for owner in owners for model in objects(owner))


@remembered
def models_behind(program: Program, backward: Call) -> set[Value]:
    """The models whose results in the same iteration `backward` back-propagates through."""
    loss, start = loss_of(backward), innermost_loop(backward) or backward.entry
    behind = sources_of(program, [loss] if loss else [], ANYTHING.since(start))
    calls = [value for value in behind if isinstance(value, Call) and Training.FORWARD in value.roles]
    return {model for call in calls if call.receiver for model in objects(call.receiver)}


def weights_behind(program: Program, optimizer: Value, backward: Call) -> set[Value]:
    """`optimizer` with its models, or where those are unknown, with the models behind `backward`."""
    models = models_of(program, optimizer) or models_behind(program, backward)
    return objects(optimizer) | {model for model in models if not program.is_a(model, Is.TENSOR)}


@remembered
def weight_owners(program: Program, optimizer: Value) -> frozenset[Value]:
    """The models whose weights are listed on the way to `optimizer`, whichever class or factory makes it."""
    calls = (constructions(program).get(made, made) for made in objects(optimizer))
    given = [
        value
        for call in calls
        if isinstance(call, Call)
        for value in filter(None, (call.receiver, *call.given))
    ]
    return frozenset(owners_behind(program, given))


def owners_behind(program: Program, weights: list[Value]) -> set[Value]:
    """The models that `weights` are listed or read from, and not those that these are made from."""

    def is_made(value: Value) -> bool:
        is_new = isinstance(value, (Call, Instance)) and Python.SAME_OBJECT not in value.roles
        return is_new and program.is_a(value, Is.MODEL, Is.AUTOGRAD_TENSOR)

    sources = sources_of(program, weights, ANYTHING.stopping_at(is_made))
    models = (source for source in sources if is_made(source) or program.is_a(source, Is.MODEL))
    return {found for model in models for found in objects(model)}


@remembered
def constructions(program: Program) -> dict[Value, Call]:
    """For each object of the project's classes, the call that makes it."""
    calls = {(call.context, call.syntax): call for call in program.events(Call) if type(call.callee) is Class}
    classes = dict.fromkeys(call.callee for call in calls.values())
    return {
        made: call
        for of in classes
        if isinstance(of, Class)
        for made in of.instances
        if (call := calls.get((made.context, made.syntax)))
    }


_WEIGHTS_PREFIX = "trainable_"  # of the attributes that list the weights of a model


_GROUP_WEIGHTS_KEY = "params"  # in a parameter group


def trained_by(program: Program, optimizer: Call) -> list[Value]:
    """The models and tensors whose weights `optimizer` updates, as far as they are known."""
    if Training.STARTS_STATE in optimizer.roles:
        return [weights] if (weights := optimizer.argument(Parameter.WEIGHTS)) else []
    if Parameter.WEIGHTS in optimizer.row.parameters:
        weights = optimizer.argument(Parameter.WEIGHTS)
        return owners_of(program, weights) if weights else []
    owners = []
    for call in steps_of(program, optimizer):
        if program.is_a(call.receiver, Is.OPTIMIZER):
            pairs = call.argument("grads_and_vars")
            zipped = pairs.arguments[-1] if isinstance(pairs, Call) and pairs.api == "builtins.zip" else None
            weights = zipped or call.argument("var_list")
            owners += owners_of(program, weights) if weights else []
        elif call.receiver:
            owners.append(call.receiver)
    return owners


def owners_of(program: Program, weights: Value) -> list[Value]:
    """The models, or else the tensors, that a collection of weights comes from."""

    def is_sorted_in(part: Value) -> bool:
        """Whether `part` is a weight or a layer in a loop, now over, that sorts a model's into groups."""
        while isinstance(part, (Attribute, Item)):
            part = part.base
        return isinstance(part, Element) and part.loop not in weights.loops and lists_parts(part.source)

    def lists_parts(source: Value) -> bool:
        if any(_is_listing(option) or _lists_layers(option) for option in options(source)):
            return True
        return isinstance(source, Container) and any(map(is_sorted_in, source.contents[:1]))

    def collected_from(value: Value) -> list[Value] | None:
        """None if `value` is no collection of weights, but their owner."""
        if isinstance(value, Container) and (group := value.by_key.get(_GROUP_WEIGHTS_KEY)):
            return [group]
        if isinstance(value, Call):
            is_listed = _is_listing(value) or _lists_layers(value)
            return ([value.receiver] if value.receiver else value.given) if is_listed else None
        if isinstance(value, (Container, Tuple, Operation)):
            return inputs(value)
        if isinstance(value, Attribute):
            is_list = program.is_a(value, Is.GRAPH_STRUCTURE) or value.attribute.startswith(_WEIGHTS_PREFIX)
            return inputs(value) if is_list or is_sorted_in(value) else None
        if isinstance(value, (Element, Item)):
            whole = value.source if isinstance(value, Element) else value.base
            is_spread = isinstance(value.syntax, (syntax.Starred, syntax.Augment))  # `[*a.parameters()]`
            is_picked = bool(value.loops) and value.loops[-1].kind == "comprehension"
            is_part = isinstance(value, Item) and isinstance(value.key, Unknown) and _is_listing(whole)
            if is_spread or is_picked or is_part or is_sorted_in(value) or may_be_instance(value, Container):
                return direct_options(value) or [whole]
            return None
        return direct_options(value)

    return [
        source
        for source in reachable([weights], lambda value: collected_from(value) or ())
        if collected_from(source) is None and not isinstance(source, (Constant, Api, Function))
    ]


def _is_listing(value: Value) -> bool:
    """Whether `value` is like `model.parameters()`, `filter(test, weights)` or `groups.values()`."""
    if not isinstance(value, Call) or value.api == "builtins.getattr":
        return False
    if value.receiver and value.method in ("items", "values"):
        return may_be_instance(value.receiver, Container)
    return Training.WEIGHTS_OF in value.roles or (value.api or "").startswith(("builtins.", "itertools."))


def _lists_layers(value: Value) -> bool:
    return isinstance(value, Call) and value.method in ("modules", "named_modules")
