"""Which layers of a Keras model take their mode from the `training` flag of the outermost call."""

from trainlint.api import Program, remembered
from trainlint.api.code import attributes_read_in, syntax
from trainlint.api.flow import ANYTHING, PART_OF, number, sources_of, truth
from trainlint.api.graphs import function_in
from trainlint.api.libraries import DROPOUT_KEYWORD, FREEZING_SWITCH, TRAINING_FLAG
from trainlint.api.networks import forward_around, forwards_of
from trainlint.api.objects import all_layers, applications, layers_in, member_of, objects
from trainlint.api.order import all_scopes, is_earlier
from trainlint.api.roles import Layer
from trainlint.api.trace import Call, Constant, Element, Function, Instance, Unknown, Value, Write

# From each layer of `for layer in model.layers[:3]` to `model`.
_UP_TO_THE_MODEL = PART_OF.also(lambda _, part: [part.source] if isinstance(part, Element) else [])


def own_call_method(model: Value) -> Function | None:
    """The `call` method that the project defines for `model`, without its decorators."""
    return function_in(member_of(model.of, "call")) if isinstance(model, Instance) else None


def may_pass_flag(call: Call, model: Value) -> bool:
    """A model's own `call` may take the flag at any position, or a switch of another name."""
    if call.spread or TRAINING_FLAG in call.keywords:
        return True
    if any(isinstance(argument, Constant) and isinstance(argument.value, bool) for argument in call.given):
        return True
    signatures = (
        _parameter_names(method) if method else call.row.signature
        for method in map(own_call_method, objects(model))
    )
    return any(TRAINING_FLAG in names[: len(call.arguments)] for names in signatures)


def layer_left_in_inference(program: Program, call: Call, model: Value) -> Call | None:
    """A layer of `model` that needs the flag, and acts as in inference because `call` lacks it."""
    exempt = frozenset(layer for layer in all_layers(program, model) if _has_own_mode(program, layer, call))
    owners = [layer for layer in all_layers(program, model, exempt) if isinstance(layer, Instance)]
    exempt = exempt.union(*(_unused_layers(program, owner) for owner in owners))
    layers = all_layers(program, model, exempt)
    return next((layer for layer in layers if isinstance(layer, Call) and _needs_flag(program, layer)), None)


def _parameter_names(method: Function) -> list[str]:
    return [parameter.name for parameter in method.definition.parameters[1:]]


def _needs_flag(program: Program, layer: Call) -> bool:
    if Layer.NEEDS_FLAG_IF_DROPOUT in layer.roles:
        return bool(number(program, layer.keywords.get(DROPOUT_KEYWORD), or_default=True))
    return (
        Layer.NEEDS_TRAINING_FLAG in layer.roles
        and number(program, layer.argument("rate"), or_default=True) != 0
    )


@remembered
def _unused_layers(program: Program, model: Instance) -> list[Value]:
    """The layers of `model` that its forward pass may not use."""
    method, layers = own_call_method(model), layers_in(program, model)
    if not forwards_of(program, model):  # if its `call` was not followed, any layer may be unused
        return layers if method else []
    # Without the flag, a layer under `if training:` is not reached, but the code still names it.
    takes_flag = method is not None and TRAINING_FLAG in _parameter_names(method)
    named = {
        layer
        for name, layer in model.attributes.values.items()
        if takes_flag and name in attributes_read_in(program, model.of.context.path)
    }
    return [layer for layer in layers if layer not in named and not applications(program, layer)]


def _has_own_mode(program: Program, layer: Value, call: Call) -> bool:
    """Whether `layer` is frozen, or gets its mode from somewhere other than the outer `call`."""
    trainable = layer.keywords.get(FREEZING_SWITCH) if isinstance(layer, Call) else None
    if layer in _frozen_layers(program) or (trainable and not truth(program, trainable)):
        return True
    method = own_call_method(layer)
    if method and TRAINING_FLAG in method.defaults and not _is_off(program, method.defaults[TRAINING_FLAG]):
        return True
    return any(_belongs_to(program, use, call) for use in _uses_with_own_flag(program, layer))


@remembered
def _frozen_layers(program: Program) -> set[Value]:
    """The layers whose `trainable` may be set to false, and the models that they are read from."""
    owners = [
        write.owner
        for write in program.events(Write)
        if write.target == FREEZING_SWITCH and write.owner and not truth(program, write.value)
    ]
    return {layer for source in sources_of(program, owners, _UP_TO_THE_MODEL) for layer in objects(source)}


@remembered
def _uses_with_own_flag(program: Program, layer: Value) -> list[Call]:
    """The calls of `layer` that do more than hand on the outer call's default of `training=False`."""

    def sets_mode(use: Call) -> bool:
        flag = use.argument(TRAINING_FLAG)
        return flag is not None and (not _is_off(program, flag) or flag.statement is use.statement)

    return [use for use in applications(program, layer) if use.spread or sets_mode(use)]


def _is_off(program: Program, flag: Value) -> bool:
    """When a fix is planned, a literal that decides a branch is followed as an unknown with that default."""
    is_literal = isinstance(flag.syntax, syntax.Constant)
    return truth(program, flag.default if isinstance(flag, Unknown) and is_literal else flag) is False


def _belongs_to(program: Program, use: Call, call: Call) -> bool:
    """Whether `use` of a layer happens inside `call`, or has wired up a functional model for it."""
    if forward_around(use):
        return any(scope.value is call for scope in all_scopes(use))
    return is_earlier(use, call) and any(
        Layer.SYMBOLIC_INPUT in source.roles for source in sources_of(program, use.arguments, ANYTHING)
    )
