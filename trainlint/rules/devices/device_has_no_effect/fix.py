"""Put a `tf.device` scope that places nothing around the code that builds the ops.

The `manager` is the call of `tf.device`.
"""

import re

from trainlint.api import Program, remembered
from trainlint.api.code import has_same_value_at, syntax
from trainlint.api.fixes import Codemod, Combined
from trainlint.api.flow import constant, truth
from trainlint.api.graphs import (
    adds_nodes,
    graph_runs,
    is_graph_mode,
    is_symbolic,
    may_use_tensorflow,
    supplies_training_data,
)
from trainlint.api.libraries import SAVER_CLASS, last_name, words
from trainlint.api.objects import Maker, made_by, objects
from trainlint.api.order import (
    earliest_after,
    events_between,
    events_in,
    frames_around,
    guards,
    latest_before,
    running_function,
    scopes,
    site_in,
    those_between,
)
from trainlint.api.roles import Graph, Is, Training
from trainlint.api.trace import Api, Call, Constant, Context, Frame, Node, Scope, Site
from trainlint.rules.devices.device_has_no_effect.move_scope import MoveScope
from trainlint.rules.devices.device_has_no_effect.placed_ops import is_housekeeping, may_place_op
from trainlint.rules.devices.shared.device_scopes import device_given_to, device_scope, enters_new_graph
from trainlint.rules.devices.shared.sessions import is_placed_softly, strict_sessions
from trainlint.rules.devices.shared.soft_placement import allow_soft_placement

# Functions and methods that write a graph with its devices.
_GRAPH_WRITERS = words("""add_meta_graph add_meta_graph_and_variables as_graph_def CheckpointSaverHook
    convert_variables_to_constants export_meta_graph simple_save write_graph""")
# What `tf.device` can parse, and the one device that every machine has.
_DEVICE_NAME = re.compile(r"(/?((job|replica|task):\w+|(device:\w+|[cg]pu)(:(\d+|\*))?))*", re.IGNORECASE)
_FIRST_CPU = re.compile(r"/?(device:)?cpu(:0)?", re.IGNORECASE)
# If every fix edited every session, the cost would be quadratic. Past this many of both, the other fixes
# are offered once one has been applied.
_MOST_SHARING = 8
_MESSAGE = "Put the scope around the code that builds the ops"


def enter_scope(program: Program, manager: Call) -> Codemod | None:
    """Enter `manager` around the ops that its function goes on to build, until it names another device."""
    later_managers = earliest_after(program.calls(Graph.DEVICE_SCOPE), manager)
    next_dropped = next((call for call in later_managers if call.is_discarded), None)
    following = events_between(program, manager, next_dropped)
    function = running_function(manager)
    return _move_around(program, manager, [event for event in following if event.is_inside(function)])


def move_into_graph(program: Program, scope: Scope) -> Codemod | None:
    return _move_around(program, scope.value, events_in(program, scope), scope)


def move_to_construction(program: Program, scope: Scope) -> Codemod | None:
    """Move `scope` to the ops that were built since the previous device scope."""
    if _names_several_devices(program):  # nothing says which of them an op is meant for
        return None
    earlier_scopes = latest_before(program.events(Scope), scope)
    previous = next((other for other in earlier_scopes if _is_peer(program, other, scope)), None)
    earlier = [event for event in events_between(program, previous, scope) if event.entry is scope.entry]
    return _move_around(program, scope.value, earlier, scope)


@remembered
def _names_several_devices(program: Program) -> bool:
    return len({program.code(manager) for manager in program.calls(Graph.DEVICE_SCOPE)}) > 1


def _is_peer(program: Program, other: Scope, scope: Scope) -> bool:
    """Whether `other` is a device scope beside `scope`, or one in its function that is misplaced too."""
    if Graph.DEVICE_SCOPE not in other.roles or scope.is_inside(other):
        return False
    if other.context is scope.context:
        return True
    return running_function(other) is running_function(scope) and not may_place_op(program, other)


def _move_around(
    program: Program, manager: Node, events: list[Node], scope: Scope | None = None
) -> Codemod | None:
    """Enter `manager` around the ops among `events` that no scope other than `scope` places."""
    ops = [op for op in events if _needs_device(program, op) and device_scope(program, op) in (None, scope)]
    graphs = {
        next(filter(enters_new_graph, scopes(op, Graph.ENTERS_GRAPH, Graph.OPENS_SESSION)), None)
        for op in ops
    }
    if not isinstance(manager, Call) or len(graphs) != 1:
        return None
    function = _function_to_edit(manager, ops, graphs.pop())
    sites = [site_in(function, op) for op in ops]
    if not _can_be_written_at(program, manager, sites):
        return None
    around = tuple(dict.fromkeys(site.statement_place for site in sites))
    move = MoveScope(place=manager.place, around=around, safe=False, message=_MESSAGE)
    return _with_soft_placement(program, manager, move)


def _needs_device(program: Program, event: Node) -> bool:
    if is_housekeeping(event):
        return False
    if adds_nodes(program, event) or Training.MAKES_WEIGHTS in event.roles:
        return True
    computes_now = Training.FITS in event.roles and not is_graph_mode(program)
    return isinstance(event, Call) and not event.function and (is_symbolic(program, event) or computes_now)


def _function_to_edit(manager: Call, ops: list[Node], graph: Scope | None) -> Context:
    """The function of `manager`, unless `ops` are built further out, or `graph` is entered further in."""
    if graph and graph.is_inside(running_function(manager)):
        return running_function(graph)
    shared = (frame for frame in frames_around(manager) if all(op.is_inside(frame) for op in ops))
    return next(shared, manager.entry)


def _can_be_written_at(program: Program, manager: Call, sites: list[Node]) -> bool:
    """Whether `manager` would be entered under the same conditions at `sites`, and name the same device."""
    first, code = sites[0], manager.syntax
    conditions = {guard for guard in guards(manager) if guard.kind != "exit"}
    if any(not conditions <= set(guards(site)) for site in sites) or not isinstance(code, syntax.Call):
        return False
    if running_function(first) is running_function(manager):
        return has_same_value_at(program, code, manager, first)
    is_literal = not code.keywords and all(isinstance(given, syntax.Constant) for given in code.arguments)
    calls = [
        frame for frame in program.events(Frame) if first.frame and frame.function is first.frame.function
    ]
    return is_literal and isinstance(manager.callee, Api) and len(calls) <= 1


def _with_soft_placement(program: Program, manager: Call, move: Codemod) -> Codemod | None:
    """After `move`, a device that is absent or lacks a kernel would stop a strict session from starting."""
    match constant(program, device_given_to(manager)):
        case Constant(value=str(name)) if not _DEVICE_NAME.fullmatch(name):
            return None
        case Constant(value=str(name)) if _FIRST_CPU.fullmatch(name):
            return move
    if _may_run_in_unknown_session(program):
        return None
    if is_placed_softly(program, manager):
        return move
    sessions = strict_sessions(program, manager)
    if not sessions:
        return None
    sharing = _managers_sharing(program, sessions[0], len(sessions))
    sharing.add(manager.site)
    if len(sharing) > _MOST_SHARING and len(sessions) > _MOST_SHARING:
        return None
    soft = allow_soft_placement(program, tuple(sessions))
    message = f"{_MESSAGE}, and allow soft placement, which also hides a missing GPU"
    return soft and Combined(codemods=(soft, move), safe=False, message=message)


@remembered
def _managers_sharing(program: Program, first_session: Call, session_count: int) -> set[Site]:
    """A set, kept between calls, of the managers whose fixes edit these sessions."""
    return set()


@remembered
def _may_run_in_unknown_session(program: Program) -> bool:
    """Whether unknown code may open a session on the graph, now or after loading it from a file."""
    if not is_graph_mode(program):
        return False
    if any(_writes_graph(program, call) for call in program.events(Call) if not call.function):
        return True
    for run in graph_runs(program):
        session = run.argument("session") or run.receiver
        if session and not is_symbolic(program, session) and made_by(session, Maker.UNKNOWN_CODE).possibly:
            return True
    opened = program.calls(Graph.OPENS_SESSION)
    return bool(opened) and any(
        may_use_tensorflow(call)
        and not supplies_training_data(program, call)
        and not any(program.is_a(argument, Is.SESSION) for argument in call.given)
        for call in those_between(program.events(Call), opened[0], None)
    )


def _writes_graph(program: Program, call: Call) -> bool:
    """Whether `call` saves the graph with its devices."""
    if call.method == "save" and call.receiver:
        is_saver = any(
            isinstance(saver, Call) and saver.api == SAVER_CLASS for saver in objects(call.receiver)
        )
        takes_session = program.is_a(next(iter(call.given), None), Is.SESSION)
        return (is_saver or takes_session) and truth(
            program, call.keywords.get("write_meta_graph")
        ) is not False
    if Graph.OPENS_SESSION in call.roles:
        return "checkpoint_dir" in call.keywords  # a monitored session then saves its graph
    return last_name(call) in _GRAPH_WRITERS and not truth(program, call.keywords.get("clear_devices"))
