"""The evidence for graph mode, the events that add nodes to a graph, and the calls that run one."""

from trainlint.facts.flow.searches import sources_of, uses_of
from trainlint.facts.flow.ways import ANYTHING, Way
from trainlint.facts.objects.contents import flattened
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, remembered, those_inside
from trainlint.frameworks.roles import Graph, Is
from trainlint.interpreter.alternatives import direct_options
from trainlint.interpreter.contexts import Context, Node
from trainlint.interpreter.values import Api, Call, Constant, Item, Operation, Value

RUN_ROLES = frozenset({Graph.RUNS, Graph.RUNS_IF_GRAPH_MODE, Graph.RUNS_IF_GIVEN_TENSORS})
_ALSO_FOR_LISTS = ("+", "*")
_ONLY_FOR_NUMBERS = ("-", "/", "//", "**", "@", "neg")
_UNPACKED_FROM = ANYTHING.stopping_at(lambda value: not isinstance(value, Item))


def is_graph_mode(program: Program) -> bool:
    """Old code says only `import tensorflow as tf`, so this goes by sessions, placeholders and the like."""
    return bool(_signs_of_graph_mode(program))


def is_also_eager(program: Program) -> bool:
    return bool(program.calls(Graph.SHOWS_EAGER_MODE))


@remembered
def _signs_of_graph_mode(program: Program) -> list[Call]:
    signs = [
        call for call in program.calls(Graph.SHOWS_GRAPH_MODE) if not _may_only_set_options(program, call)
    ]
    return signs + _runs_of_unknown_sessions(program)


def _may_only_set_options(program: Program, call: Call) -> bool:
    """Eager programs call `tf.compat.v1.Session(config=config)` just for its GPU options."""
    is_compatible = isinstance(call.callee, Api) and ".compat." in call.callee.written
    return is_compatible and program.is_a(call, Is.SESSION) and call.keywords.keys() <= {"config"}


def builds_in_default_graph(program: Program, node: Node) -> bool:
    """Whether a new placeholder or variable at `node` would join the graph that the program works on."""
    has_own_graphs = program.calls(Graph.NEW_GRAPH, Graph.ENTERS_GRAPH)
    return not has_own_graphs or bool(scopes(node, Graph.ENTERS_GRAPH, Graph.OPENS_SESSION))


@remembered
def graph_runs(program: Program, inside: Context | None = None) -> list[Call]:
    """The calls that run a graph."""
    found = program.calls(Graph.RUNS, inside=inside)
    found = found + those_inside(_runs_of_unknown_sessions(program), inside)
    if is_graph_mode(program) and not is_also_eager(program):
        implicit = program.calls(Graph.RUNS_IF_GRAPH_MODE, inside=inside)
        found += [
            call for call in implicit if _has_default_graph(program) or scopes(call, Graph.ENTERS_GRAPH)
        ]
    return found


@remembered
def _has_default_graph(program: Program) -> bool:
    """False for an eager program that builds a graph for one job, such as exporting a model."""
    return not all(scopes(sign, Graph.ENTERS_GRAPH) for sign in _signs_of_graph_mode(program))


@remembered
def _runs_of_unknown_sessions(program: Program) -> list[Call]:
    return [
        call
        for call in program.calls(Graph.RUNS_IF_GIVEN_TENSORS)
        if any(is_symbolic(program, fetch) or Graph.TRAIN_OP in fetch.roles for fetch in fetched_by(call))
    ]


def fetched_by(run: Call) -> list[Value]:
    """The separate things that `run` asks for: `loss` and `train_op` in `session.run([loss, train_op])`."""
    fetches = run.argument("fetches") if "fetches" in run.row.signature else run.subject
    return flattened([fetches]) if fetches else []


@remembered
def until_run(program: Program) -> Way:
    """The way from an op to all that is built on it. A run ends it, since a run gives numbers."""
    return ANYTHING.stopping_at(set(graph_runs(program)).__contains__)


def runs_fetching(program: Program, op: Value) -> list[Call]:
    """The runs that fetch `op`, or something that is built on it."""
    way = until_run(program)
    return [user for user in uses_of(program, [op], way) if isinstance(user, Call) and way.stops_at(user)]


def is_symbolic(program: Program, value: Value) -> bool:
    """Whether `value` is a TensorFlow tensor or op, or a list of them that TensorFlow made."""
    return program.is_a(value, Is.GRAPH_TENSOR) or program.is_a(value, Is.GRAPH_STRUCTURE)


def is_graph_handle(program: Program, value: Value) -> bool:
    """Whether `value` is a tensor, an op or a session, through which code can reach the graph."""
    return is_symbolic(program, value) or program.is_a(value, Is.SESSION)


def adds_nodes(program: Program, event: Node) -> bool:
    """Whether `event` makes the graph larger, given that it happens in graph mode."""
    match event:
        case Call() if Graph.EAGER_WITH_STEP in event.roles and "step" in event.keywords:
            return False
        case Call() if Graph.ADDS_NODES in event.roles:
            return True
        case Call() if Graph.ADDS_NODES_IF_FETCHED in event.roles:
            return not event.arguments and event in _fetched_in_parts(program)
        case Call() if not event.roles.isdisjoint({Graph.TRAIN_OP, Graph.ASSIGNS}):  # of an unknown object
            is_given_tensor = any(is_symbolic(program, argument) for argument in event.given)
            return (Graph.TRAIN_OP in event.roles and is_given_tensor) or event in _fetched(program)
        case Operation() if program.is_a(event, Is.GRAPH_TENSOR):
            return any(program.is_always_a(operand, Is.GRAPH_TENSOR) for operand in event.operands)
        case Operation():
            return _is_arithmetic(event) and event in _fetched(program)
        case Item(key=Constant(value=str())):
            return False
        case Item():
            return direct_options(event) is None and program.is_always_a(event.base, Is.GRAPH_TENSOR)
    return False


@remembered
def _fetched(program: Program) -> set[Value]:
    """All that sessions are asked for. These are parts of a graph, wherever they come from."""
    return {
        fetch for run in graph_runs(program) if "fetches" in run.row.signature for fetch in fetched_by(run)
    }


@remembered
def _fetched_in_parts(program: Program) -> set[Value]:
    """What is fetched, and what that is unpacked from, as in `images, labels = iterator.get_next()`."""
    return set(sources_of(program, _fetched(program), _UNPACKED_FROM))


def _is_arithmetic(operation: Operation) -> bool:
    """Whether `operation` cannot be one that joins or repeats lists of fetches."""
    has_float = any(
        isinstance(operand, Constant) and isinstance(operand.value, float) for operand in operation.operands
    )
    return operation.symbol in _ONLY_FOR_NUMBERS or (operation.symbol in _ALSO_FOR_LISTS and has_float)


def differentiates(event: Node) -> bool:
    """Whether `event` builds a backward pass, as `minimize` does and `apply_gradients` does not."""
    return isinstance(event, Call) and Graph.TRAIN_OP in event.roles and not event.argument("grads_and_vars")
