"""Batch norm in graph mode. A `layer` is the call that applies one to a tensor."""

from trainlint.api import Program, remembered
from trainlint.api.flow import options, truth
from trainlint.api.graphs import is_graph_mode
from trainlint.api.libraries import FREEZING_SWITCH, row_of
from trainlint.api.networks import forward_calls
from trainlint.api.order import scopes
from trainlint.api.roles import Averages, Weights
from trainlint.api.trace import Call, Constant, Value

_TRAINING_FLAGS = ("training", "is_training")
_UPDATE_OPS = Constant("update_ops")  # the value of `tf.GraphKeys.UPDATE_OPS`


def updating_layers(program: Program) -> list[Call]:
    """The layers that may run in training mode, wherever their updates go."""
    return [
        layer
        for layer in _batch_norms(program)
        if _has_hidden_arguments(layer) or _is_in_training_mode(program, layer) is not False
    ]


def deferring_layers(program: Program) -> list[Call]:
    """The layers that may run in training mode, and then leave their updates for the program to run."""
    return [
        layer
        for layer in updating_layers(program)
        if not _has_hidden_arguments(layer)
        and all(map(names_update_ops, options(layer.argument("updates_collections") or _UPDATE_OPS)))
        and truth(program, layer.argument(FREEZING_SWITCH)) is not False
    ]


def averages_are_read(program: Program, layer: Call) -> bool:
    """Whether `layer` also runs in inference mode, here or from a checkpoint. In some GANs it never does."""
    sharing = [
        other for other in _batch_norms(program) if other.site == layer.site or "reuse" in other.keywords
    ]
    if not all(_is_in_training_mode(program, other) for other in sharing):
        return True
    flag = layer.argument(*_TRAINING_FLAGS)
    is_set_in_another_file = flag is not None and flag.context.path not in ("", layer.context.path)
    return is_set_in_another_file and bool(program.calls(Weights.SAVES))


def names_update_ops(value: Value) -> bool:
    if isinstance(value, Constant):
        return value.value == _UPDATE_OPS.value
    return Averages.NAMES_COLLECTION in row_of(value).roles


@remembered
def _batch_norms(program: Program) -> list[Call]:
    made = program.calls(Averages.MAKES_LAYER) if is_graph_mode(program) else []
    applied = [call for layer in made for call in forward_calls(program, layer)]
    return program.calls(Averages.DEFERS_UPDATES) + applied


def _has_hidden_arguments(layer: Call) -> bool:
    """Whether `**options` or an `arg_scope` may give `layer` more arguments."""
    return layer.spread or bool(scopes(layer, Averages.SETS_DEFAULTS))


def _is_in_training_mode(program: Program, layer: Call) -> bool | None:
    flag = layer.argument(*_TRAINING_FLAGS)
    return truth(program, flag) if flag else Averages.TRAINS_BY_DEFAULT in layer.roles
