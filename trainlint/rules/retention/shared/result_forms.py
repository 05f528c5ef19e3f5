"""Whether a PyTorch call or layer returns one tensor or a tuple, going by its row and its arguments."""

from trainlint.api import Program
from trainlint.api.autograd import attached_source
from trainlint.api.flow import records_gradients
from trainlint.api.objects import calls_on, flattened, objects
from trainlint.api.roles import Autograd, Is, Returns, Role, Training
from trainlint.api.trace import Call, Constant, Item, Value

# Pooling returns a pair if `return_indices` is set. The position of that parameter:
_INDICES_POSITIONS = {
    f"torch.nn.{name.format(rank)}": position
    for name, position in {
        "MaxPool{}d": 4,
        "AdaptiveMaxPool{}d": 1,
        "FractionalMaxPool{}d": 3,
        "functional.max_pool{}d": 6,
        "functional.adaptive_max_pool{}d": 2,
        "functional.fractional_max_pool{}d": 4,
        "functional.max_pool{}d_with_indices": 0,
        "functional.adaptive_max_pool{}d_with_indices": 0,
        "functional.fractional_max_pool{}d_with_indices": 0,
    }.items()
    for rank in (1, 2, 3)
}
_NEED_WEIGHTS_POSITION = 4  # in a call of `MultiheadAttention`
_ADD_LAYERS = frozenset({"add_module", "append", "extend", "insert"})  # to a `Sequential`


def returns_one_tensor(program: Program, call: Value) -> bool:
    if not isinstance(call, Call) or call.api in ("builtins.sum", "builtins.abs"):
        return False
    if is_tensor_tuple(call) or may_return_other_form(call):
        return False
    if Autograd.ALSO_INDICES in call.roles:
        return True
    if Training.FORWARD in call.roles:
        return call.receiver is not None and _is_plain_layer(program, call.receiver)
    if Autograd.KEEPS_GRAPH not in call.roles:
        return False
    if program.kind(call):
        return program.is_a(call, Is.AUTOGRAD_TENSOR)
    # A method such as `mean`, which NumPy's arrays have too.
    return bool(attached_source(program, call)) or records_gradients(program, call) is not True


def _is_plain_layer(program: Program, layer: Value) -> bool:
    def is_plain(made: Value) -> bool:
        if not isinstance(made, Call) or may_return_other_form(made):
            return False
        if Returns.AS_LAST_PART in made.roles:
            if made.spread or any(call.method in _ADD_LAYERS for call in calls_on(program, made)):
                return False
            return bool(made.arguments) and _is_plain_layer(program, made.arguments[-1])
        return Returns.ONE_TENSOR in made.roles and Returns.SEVERAL not in made.roles

    return all(map(is_plain, objects(layer)))


def may_return_other_form(call: Call) -> bool:
    """Whether the arguments may make `call`, or the layer that it builds, return several tensors."""
    if Returns.OTHER_FORM in call.roles:
        return True
    if Autograd.ALSO_INDICES in call.roles:  # `x.max()` is one tensor, and `x.max(1)` a pair
        return call.spread or len(call.given) != (call.receiver is None)
    if call.api == "torch.where":  # with only a condition, it returns a tuple of indices
        return len(call.given) <= 1
    position = _INDICES_POSITIONS.get(call.api or "")
    return position is not None and _may_set(call, "return_indices", position)


def is_tensor_tuple(value: Value) -> bool:
    """Whether `value` is a tuple that PyTorch made, such as the result of a GRU or the state of an LSTM."""
    match value:
        case Item(base=Call() as forward, key=Constant(value=1)):
            return all_layers_have(forward, Returns.PAIRED_STATE)
        case Call():
            return Returns.SEVERAL in value.roles or all_layers_have(value, Returns.SEVERAL)
    return False


def is_nested_tuple(value: Value) -> bool:
    """Whether `value` may be the `(output, (hidden, cell))` of an LSTM."""
    return any(Returns.PAIRED_STATE in layer.roles for layer in layers_run_by(value))


def returns_packed(forward: Call) -> bool:
    """Whether a recurrent layer is given a `PackedSequence`, so that its output is one too."""
    return any(
        isinstance(given, Call) and (given.api or "").startswith("torch.nn.utils.rnn.pack")
        for given in flattened(forward.given[:1])
    )


def may_lack_weights(forward: Value) -> bool:
    """Whether `forward` may be `attention(q, k, v, need_weights=False)`, whose second result is `None`."""
    return (
        isinstance(forward, Call)
        and _may_set(forward, "need_weights", _NEED_WEIGHTS_POSITION)
        and any(
            isinstance(made, Call) and made.api == "torch.nn.MultiheadAttention"
            for made in layers_run_by(forward)
        )
    )


def layers_run_by(value: Value) -> set[Value]:
    """The layers that may be called, if `value` is the result of calling one."""
    return objects(value.receiver) if isinstance(value, Call) and value.receiver else set()


def all_layers_have(forward: Value, role: Role) -> bool:
    layers = layers_run_by(forward)
    return bool(layers) and all(role in layer.roles for layer in layers)


def _may_set(call: Call, name: str, position: int) -> bool:
    """The argument's value does not count, since a constant may be a setting that the next run changes."""
    return call.spread or name in call.keywords or len(call.arguments) > position
