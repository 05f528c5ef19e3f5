"""Whether a device scope may have an op to place."""

from trainlint.api import Program, remembered
from trainlint.api.graphs import adds_nodes, fetched_by, graph_runs, is_graph_handle, is_symbolic
from trainlint.api.objects import Maker, maker_of, with_contents
from trainlint.api.order import events_in, made_before
from trainlint.api.roles import Graph, Training
from trainlint.api.trace import Call, Constant, Instance, Node, Scope
from trainlint.rules.devices.shared.device_scopes import enters_new_graph


@remembered
def may_place_op(program: Program, scope: Scope) -> bool:
    """Whether an op may be built under `scope`, in the graph that `scope` belongs to."""
    other_graphs = new_graphs_in(program, scope)
    is_model_built = _runs_only_older_ops(program, scope)
    for event in events_in(program, scope):
        if is_housekeeping(event) or any(map(event.is_inside, other_graphs)):
            continue
        if adds_nodes(program, event):
            return True
        if not isinstance(event, Call) or (is_model_built and _only_handles_data(program, event)):
            continue
        if _may_build(program, event):
            return True
    return False


def new_graphs_in(program: Program, scope: Scope) -> list[Scope]:
    return list(filter(enters_new_graph, program.events(Scope, scope)))


def is_housekeeping(op: Node) -> bool:
    """Whether `op` is an initializer, a saver or the like, which nobody means to put on a device."""
    return Graph.INITIALIZES in op.roles or Graph.NO_GPU_KERNEL in op.roles


def _runs_only_older_ops(program: Program, scope: Scope) -> bool:
    """Whether `scope` runs a model, and all that it fetches is known to have been built before it."""
    ops = [op for run in graph_runs(program, scope) for op in fetched_by(run) if not is_housekeeping(op)]
    return bool(ops) and all(is_symbolic(program, op) and made_before(op, scope) for op in ops)


def _may_build(program: Program, call: Call) -> bool:
    if call.result is not None:  # the call was followed, so the events inside it tell
        return False
    maker = maker_of(call)
    if maker is Maker.DESCRIBED:
        makes_weights = not call.roles.isdisjoint({Training.MAKES_WEIGHTS, Training.FITS})
        return makes_weights or is_symbolic(program, call)
    if maker is not Maker.METHOD:
        return maker is not Maker.STANDARD_LIBRARY
    # In a loop, a method such as `data.next_batch()` builds nothing unless it is given tensors.
    return not isinstance(call.receiver, Constant) and (
        isinstance(call.receiver, Instance)
        or not call.loops
        or any(is_symbolic(program, argument) for argument in call.given)
    )


def _only_handles_data(program: Program, call: Call) -> bool:
    """Whether `call` runs an unknown library, and gets nothing through which that could reach the model."""
    if maker_of(call) not in Maker.OTHER_LIBRARY | Maker.METHOD | Maker.CALLABLE:
        return False
    return not any(
        isinstance(value, Instance) or is_graph_handle(program, value)
        for value in with_contents(filter(None, [call.receiver, *call.given]))
    )
