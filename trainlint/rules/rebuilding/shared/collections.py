"""Ops such as savers and initializers, which take in whatever the graph holds when they are built."""

from collections.abc import Sequence

from trainlint.facts.graph_mode.graphs import RUN_ROLES, is_symbolic
from trainlint.facts.graph_mode.unseen_code import gives_data, is_foreign, is_of_unknown_object
from trainlint.facts.libraries import package_of
from trainlint.facts.program import Program
from trainlint.facts.versions.eras import TENSORFLOW
from trainlint.frameworks.roles import Graph, Is, Reuse, Training, Weights
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call, Value
from trainlint.rules.rebuilding.shared.builders import is_inert, makes_slots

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


def outgrows_collection(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` takes in all variables or summaries, while the loop goes on making more."""
    if any(Weights.INITIALIZES_ALL in each.roles for each in moved) and calls_unknown(program, loop):
        return True
    return _misses_any(program, moved, program.events(Call, loop))


def is_outgrown_later(program: Program, moved: Sequence[Value], first: Value) -> bool:
    """Whether the graph gains such things after `first`, the earliest run of code that is to be cached."""
    return _misses_any(program, moved, _later_in_same_graph(program, first.index))


def is_gathered_later(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` adds summaries or losses, which a call in `loop` or after it gathers."""
    gathering = program.calls(Reuse.MERGES_SUMMARIES, Reuse.SUMS_LOSSES)
    adds = any(Reuse.ADDS_TO_COLLECTION in each.roles for each in moved)
    return adds and any(call.index > loop.index for call in gathering)


def _misses_any(program: Program, moved: Sequence[Value], calls: Sequence[Call]) -> bool:
    roles = {role for each in moved for role in each.roles}
    own = {each.syntax for each in moved}
    others = [call for call in calls if call.syntax not in own]
    if any(map(_takes_in_everything, moved)) and any(_may_add_unseen(program, call) for call in others):
        return True
    if Reuse.READS_COLLECTION in roles:
        adding = {Training.MAKES_WEIGHTS, Reuse.ADDS_TO_COLLECTION}
        return any(makes_slots(program, call) or not call.roles.isdisjoint(adding) for call in others)
    return Reuse.LISTS_VARIABLES in roles and any(Training.MAKES_WEIGHTS in call.roles for call in others)


def _takes_in_everything(value: Value) -> bool:
    if isinstance(value, Call) and (listed := value.argument("var_list")) and not is_none(listed):
        return False
    return not value.roles.isdisjoint({Reuse.READS_COLLECTION, Reuse.LISTS_VARIABLES})


def _may_add_unseen(program: Program, call: Call) -> bool:
    """Keras makes variables when it first needs them, and so may any code that is out of sight."""
    if call.function:
        return False
    if package_of(call) == "keras" or program.is_a(call.receiver or call.callee, Is.MODEL):
        return not (call.api or "").startswith(LEAVE_GRAPH_EMPTY)
    if Training.FITS in call.roles:
        return True
    if not call.is_opaque or not call.roles.isdisjoint(RUN_ROLES):
        return False
    is_given_graph = any(is_symbolic(program, each) or program.is_a(each, Is.SESSION) for each in call.given)
    if is_foreign(call):
        return is_given_graph or not gives_data(program, call)
    return is_given_graph and (is_of_unknown_object(call) or package_of(call) == TENSORFLOW)


def _later_in_same_graph(program: Program, position: int) -> list[Call]:
    entry = program.trace.events[position].entry
    ends = (
        call.index for call in program.calls(Graph.NEW_GRAPH, Graph.CLEARS_GRAPH) if call.index > position
    )
    end = next(ends, len(program.trace.events))
    return [call for call in program.events(Call, entry) if position < call.index < end]


def calls_unknown(program: Program, loop: Loop) -> bool:
    """Whether the loop runs code out of sight, which may add variables or summaries."""
    return any(call.is_opaque and not is_inert(program, call, loop) for call in program.events(Call, loop))
