"""Which `tf.device` scope an op is built under."""

from trainlint.api import Program
from trainlint.api.flow import options
from trainlint.api.objects import may_be_same
from trainlint.api.order import all_scopes
from trainlint.api.roles import Graph, Is
from trainlint.api.trace import Call, Node, Scope, Value


def device_scope(program: Program, op: Node) -> Scope | None:
    """The innermost device scope around `op`, unless that belongs to another graph."""
    for scope in all_scopes(op):
        if Graph.DEVICE_SCOPE in scope.roles:
            return scope
        if enters_new_graph(scope) or program.is_a(scope.value, Is.DATASET):
            return None  # the function in `dataset.map(function)` has a graph of its own too
    return None


def device_given_to(manager: Value) -> Value | None:
    """The `name` in `tf.device(name)`."""
    return manager.argument("device_name_or_function") if isinstance(manager, Call) else None


def enters_new_graph(scope: Scope) -> bool:
    """Whether `scope` switches to another graph, as `with tf.Graph().as_default():` does."""
    graph = None if Graph.DEVICE_SCOPE in scope.roles else _graph_of(scope)
    if graph is None or not any(Graph.NEW_GRAPH in option.roles for option in options(graph)):
        return False
    return not any(outer and may_be_same(outer, graph) for outer in map(_graph_of, all_scopes(scope)))


def _graph_of(scope: Scope) -> Value | None:
    manager = scope.value
    if not isinstance(manager, Call):
        return None
    if Graph.OPENS_SESSION in scope.roles:
        return manager.argument("graph")
    return None if scope.roles.isdisjoint({Graph.ENTERS_GRAPH, Graph.DEVICE_SCOPE}) else manager.receiver
