"""Batch norm in graph mode, whose moving averages change only if the program runs their update ops."""

from trainlint.facts.api_names import FREEZING_SWITCH
from trainlint.facts.constants import constant, truth
from trainlint.facts.flow.dataflow import direct_uses, origins, uses
from trainlint.facts.graph_mode.graphs import fetched_by, is_graph_mode, runs
from trainlint.facts.objects.aliases import calls_on, row_of
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Averages, Graph, Python, Training, Weights
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.events import Reference
from trainlint.interpreter.values import Api, Attribute, Call, Constant, Value

_TRAINING_FLAGS = ("training", "is_training")
_COLLECTION_NAME = "update_ops"
_OWN_UPDATES = ("updates", "get_updates_for")  # attributes of layers and models
_SHARING_KEYWORD = "reuse"  # with it, a layer may use the averages of another

_DEFAULT_KEY = Constant(_COLLECTION_NAME)


def updating_layers(program: Program) -> list[Call]:
    """The layers that may run in training mode, wherever their updates go."""
    return [
        layer
        for layer in _batch_norms(program)
        if layer.spread
        or scopes(layer, Averages.SETS_DEFAULTS)
        or _is_in_training_mode(program, layer) is not False
    ]


def deferring_layers(program: Program) -> list[Call]:
    """The layers that may run in training mode and then leave their updates in the collection."""
    return [
        layer
        for layer in _batch_norms(program)
        if _is_in_training_mode(program, layer) is not False
        and not (layer.spread or scopes(layer, Averages.SETS_DEFAULTS))
        and all(map(_names_collection, options(layer.argument("updates_collections") or _DEFAULT_KEY)))
        and truth(program, layer.argument(FREEZING_SWITCH)) is not False
    ]


@remembered
def _batch_norms(program: Program) -> list[Call]:
    made = program.calls(Averages.MAKES_LAYER) if is_graph_mode(program) else []
    called = [call for each in made for call in calls_on(program, each) if Training.FORWARD in call.roles]
    return program.calls(Averages.DEFERS_UPDATES) + called


def _is_in_training_mode(program: Program, layer: Call) -> bool | None:
    flag = layer.argument(*_TRAINING_FLAGS)
    return truth(program, flag) if flag else Averages.TRAINS_BY_DEFAULT in layer.roles


def _names_collection(value: Value) -> bool:
    if isinstance(value, Constant):
        return value.value == _COLLECTION_NAME
    return Averages.NAMES_COLLECTION in row_of(value).roles


def averages_are_read(program: Program, layer: Call) -> bool:
    """Whether the layer also runs in inference mode, here or from a checkpoint. Some GANs never do."""
    same = [
        each for each in _batch_norms(program) if each.site == layer.site or _SHARING_KEYWORD in each.keywords
    ]
    if not all(_is_in_training_mode(program, each) for each in same):
        return True
    flag = layer.argument(*_TRAINING_FLAGS)
    is_callers_choice = flag is not None and flag.context.path not in ("", layer.context.path)
    return is_callers_choice and bool(program.calls(Weights.SAVES))


def may_run_updates(program: Program, layer: Call) -> bool:
    """Whether anything may get hold of the layer's update ops and use them."""
    if program.calls(Averages.RUNS_UPDATES):
        return True
    if layer.receiver:
        return _mentions_updates(program)
    return _hands_collection_on(program) or any(
        _may_read_updates(program, call, layer) and _is_put_to_use(program, call)
        for call in program.calls(Averages.READS_COLLECTION)
    )


@remembered
def _mentions_updates(program: Program) -> bool:
    reads = program.trace.derived_by_class.get(Attribute, ())
    named = (each.api for each in program.events(Reference))
    return any(each.attribute in _OWN_UPDATES for each in reads) or any(map(_names_collection, named))


@remembered
def _hands_collection_on(program: Program) -> bool:
    """Whether code that is out of sight is told the name of the collection."""
    return any(call.is_opaque and any(map(_names_collection, call.given)) for call in program.events(Call))


def _may_read_updates(program: Program, reading: Call, layer: Call) -> bool:
    key = reading.argument("key", "name")
    if key is None or (reading.entry is layer.entry and reading.index < layer.index):
        return key is None
    return _names_collection(key) or not (isinstance(key, Api) or constant(program, key))


def _is_put_to_use(program: Program, updates: Call) -> bool:
    if not updates.entry.caller_is_known and updates.entry.result in (updates, *uses(program, updates)):
        return True
    users = [each for each in uses(program, updates) if isinstance(each, Call)]
    for user in users:
        if Averages.DEPENDS_ON not in user.roles:
            if user.api not in ("builtins.print", "builtins.len"):
                return True
        elif any(scope.value is user and _builds_ops(program, scope) for scope in program.events(Scope)):
            return True
    return (
        not users
        and not updates.entry.caller_is_known
        and any(getattr(each, "owner", None) for each in direct_uses(program, updates))
    )


def _builds_ops(program: Program, scope: Scope) -> bool:
    return any(
        call.result is None and call.roles.isdisjoint({Training.MAKES_OPTIMIZER, Python.LENGTH})
        for call in program.events(Call, scope)
    )


def train_op_over(program: Program, layer: Call) -> Call | None:
    """A train op for a loss that the layer feeds, if it is seen to run with nothing unknown beside it."""
    train_ops = [
        each for each in uses(program, layer) if isinstance(each, Call) and Graph.TRAIN_OP in each.roles
    ]
    train_ops = [each for each in train_ops if Training.UPDATE in each.roles]
    fetches = [fetched_by(run) for run in runs(program)]
    fetches += [
        options(op) for spec in program.calls(Averages.RUNS_TRAIN_OP) if (op := spec.argument("train_op"))
    ]
    for fetched in fetches:
        reached = set(origins(fetched, lambda each: Weights.GROUPS in each.roles))
        found = next((each for each in train_ops if each in reached), None)
        if found and not scopes(found, Averages.DEPENDS_ON):
            return None if any(maker_of(op) in Maker.UNKNOWN for op in reached) else found
    return None
