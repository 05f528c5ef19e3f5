"""Ops such as savers and initializers, which take in whatever the graph holds when they are built."""

from collections.abc import Sequence

from trainlint.api import Program
from trainlint.api.flow import is_none, options
from trainlint.api.graphs import RUN_ROLES, is_graph_handle, may_use_tensorflow, supplies_training_data
from trainlint.api.hoisting import is_inert
from trainlint.api.libraries import package_of
from trainlint.api.objects import Maker, maker_of, source_made_by, unknown_calls
from trainlint.api.order import earliest_after, happens_after, those_between
from trainlint.api.roles import Graph, Is, Reuse, Training, Weights
from trainlint.api.trace import Call, Loop, Value
from trainlint.api.training import keeps_state
from trainlint.api.versions import TENSORFLOW

# The beginnings of the names that build nothing in a graph, and keep nothing of one.
_LEAVE_GRAPH_EMPTY = {
    "keras": """backend.image_data_format backend.set_image_data_format callbacks.CSVLogger
        callbacks.EarlyStopping callbacks.LearningRateScheduler callbacks.ModelCheckpoint
        callbacks.ReduceLROnPlateau datasets. preprocessing. utils.""",
    "tensorflow": """ConfigProto GPUOptions app. config. disable_ examples. get_logger gfile. io.gfile.
        logging. random.set_random_seed random.set_seed set_random_seed""",
}
LEAVE_GRAPH_EMPTY = tuple(
    f"{package}.{name}" for package, names in _LEAVE_GRAPH_EMPTY.items() for name in names.split()
)


def makes_slots(program: Program, op: Value) -> bool:
    """Whether `op` may add variables that need initialising, as Adam's `minimize` adds its averages."""
    if not isinstance(op, Call) or not (Reuse.MAKES_SLOTS in op.roles or op.method == "minimize"):
        return False
    optimizers = options(op.receiver) if op.receiver else [op]
    return any(
        Training.MAKES_OPTIMIZER not in made.roles or keeps_state(program, made) for made in optimizers
    )


def outgrows_collection(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` takes in all variables or summaries, while `loop` goes on making more."""
    if any(Weights.INITIALIZES_ALL in op.roles for op in moved) and _runs_unknown_code(program, loop):
        return True
    return _misses_any(program, moved, program.events(Call, loop))


def may_outgrow_collection(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` takes in all variables or summaries, and any unknown code runs in `loop`."""
    return any(Reuse.READS_COLLECTION in op.roles for op in moved) and _runs_unknown_code(program, loop)


def is_outgrown_later(program: Program, moved: Sequence[Value], first: Value) -> bool:
    """Whether `moved` takes in all variables or summaries, and the same graph gains more after `first`."""
    new_graph = next(earliest_after(program.calls(Graph.NEW_GRAPH, Graph.CLEARS_GRAPH), first), None)
    return _misses_any(program, moved, those_between(program.events(Call, first.entry), first, new_graph))


def is_gathered_later(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` adds summaries or losses, which a call in `loop` or after it may gather."""
    adds = any(Reuse.ADDS_TO_COLLECTION in op.roles for op in moved)
    return adds and happens_after(program, [Reuse.MERGES_SUMMARIES, Reuse.SUMS_LOSSES], loop).possibly


def _runs_unknown_code(program: Program, loop: Loop) -> bool:
    return not all(is_inert(program, call, loop) for call in unknown_calls(program, loop))


def _misses_any(program: Program, moved: Sequence[Value], calls: Sequence[Call]) -> bool:
    """Whether `calls` may add something that `moved` would have taken in."""
    roles = {role for op in moved for role in op.roles}
    own_code = {op.syntax for op in moved}
    others = [call for call in calls if call.syntax not in own_code]
    if any(map(_takes_in_everything, moved)) and any(_may_add_variables(program, call) for call in others):
        return True
    if Reuse.READS_COLLECTION in roles:
        adding = {Training.MAKES_WEIGHTS, Reuse.ADDS_TO_COLLECTION}
        return any(makes_slots(program, call) or not call.roles.isdisjoint(adding) for call in others)
    return Reuse.LISTS_VARIABLES in roles and any(Training.MAKES_WEIGHTS in call.roles for call in others)


def _takes_in_everything(op: Value) -> bool:
    if isinstance(op, Call) and not is_none(op.argument("var_list")):
        return False
    return not op.roles.isdisjoint({Reuse.READS_COLLECTION, Reuse.LISTS_VARIABLES})


def _may_add_variables(program: Program, call: Call) -> bool:
    """Keras makes variables when it first needs them, and so may unknown code."""
    if call.function:
        return False
    if package_of(call) == "keras" or program.is_a(call.receiver or call.callee, Is.MODEL):
        return not (call.api or "").startswith(LEAVE_GRAPH_EMPTY)
    if Training.FITS in call.roles:
        return True
    if maker_of(call) in Maker.DESCRIBED | Maker.STANDARD_LIBRARY or not call.roles.isdisjoint(RUN_ROLES):
        return False
    gets_graph = any(is_graph_handle(program, given) for given in call.given)
    if may_use_tensorflow(call):
        return gets_graph or not supplies_training_data(program, call)
    return gets_graph and (package_of(call) == TENSORFLOW or source_made_by(call, Maker.CALLER) is not None)
