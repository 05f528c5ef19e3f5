"""Put a `tf.device` scope that places nothing around the code that builds the ops."""

import re
from itertools import pairwise

from trainlint import syntax
from trainlint.autofix.codemods import Combined
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.api_names import SAVER_CLASS, words
from trainlint.facts.constants import constant
from trainlint.facts.devices.scopes import (
    device_scope,
    enters_new_graph,
    is_placed_softly,
    places_any_op,
    strict_sessions,
)
from trainlint.facts.expressions import means_the_same
from trainlint.facts.frames import running_function, site_in
from trainlint.facts.graph_mode.graphs import adds_nodes, is_graph_mode, is_symbolic, runs
from trainlint.facts.graph_mode.unknown_code import gives_data, is_foreign
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.guards import guards, scopes
from trainlint.facts.order.positions import latest_before
from trainlint.facts.program import remembered
from trainlint.facts.source_code import code_at
from trainlint.findings import Place
from trainlint.frameworks.roles import Graph, Is, Training
from trainlint.interpreter.contexts import Context, Frame, Node, Scope
from trainlint.interpreter.values import Api, Call
from trainlint.rules.devices.device_has_no_effect.move_scope import MoveScope
from trainlint.rules.devices.shared.soft_placement import allow_soft_placement

# Functions and methods that write a graph with its devices.
_GRAPH_WRITERS = words("""add_meta_graph add_meta_graph_and_variables as_graph_def CheckpointSaverHook
    convert_variables_to_constants export_meta_graph simple_save write_graph""")
_CHECKPOINT_FOLDER = "checkpoint_dir"  # with this keyword, a monitored session saves its graph
# What `tf.device` can parse, and the one device that every machine has.
_DEVICE_NAME = re.compile(r"(/?((job|replica|task):\w+|(device:\w+|[cg]pu)(:(\d+|\*))?))*", re.IGNORECASE)
_FIRST_CPU = re.compile(r"/?(device:)?cpu(:0)?", re.IGNORECASE)

_MOVE = "Put the scope around the code that builds the ops"
# So many fixes may each edit a long list of sessions. The rest follow once one of those has been applied.
_MOST_SHARING = 8
_SOFT = ", and allow soft placement, which also hides a missing GPU"


def enter_scope(program: Program, dropped: Call) -> Codemod | None:
    """Enter it around the ops that its function goes on to build, until it names another device."""
    function = running_function(dropped)
    following = program.trace.events[dropped.index + 1 : _next_dropped(program).get(dropped)]
    return _moved(program, dropped, [each for each in following if each.is_inside(function)])


@remembered
def _next_dropped(program: Program) -> dict[Call, int]:
    dropped = [each for each in program.calls(Graph.DEVICE_SCOPE) if each.is_discarded]
    return {each: following.index for each, following in pairwise(dropped)}


@remembered
def _names_several_devices(program: Program) -> bool:
    return len({code_at(program, each.place) for each in program.calls(Graph.DEVICE_SCOPE)}) > 1


def move_into_graph(program: Program, scope: Scope) -> Codemod | None:
    return _moved(program, scope.value, program.trace.events[scope.index : scope.end], scope)


def move_to_construction(program: Program, scope: Scope) -> Codemod | None:
    """With several devices in the program, nothing says which of them an op is meant for."""
    if _names_several_devices(program):
        return None
    earlier_scopes = latest_before(program.events(Scope), scope)
    previous = next((each for each in earlier_scopes if _is_peer(program, each, scope)), None)
    # What was built before the previous device scope is for that one to place.
    earlier = program.trace.events[previous.index if previous else 0 : scope.index]
    return _moved(program, scope.value, [each for each in earlier if each.entry is scope.entry], scope)


def _is_peer(program: Program, other: Scope, scope: Scope) -> bool:
    """Whether it is a device scope beside this one, or one that is out of place as well."""
    if Graph.DEVICE_SCOPE not in other.roles or scope.is_inside(other):
        return False
    if other.context is scope.context:
        return True
    return running_function(other) is running_function(scope) and not places_any_op(program, other)


def _moved(program: Program, manager: Node, events: list[Node], scope: Scope | None = None) -> Codemod | None:
    ops = [
        each
        for each in events
        if _is_placed_op(program, each) and device_scope(program, each) in (None, scope)
    ]
    graphs = {
        next(filter(enters_new_graph, scopes(each, Graph.ENTERS_GRAPH, Graph.OPENS_SESSION)), None)
        for each in ops
    }
    if not isinstance(manager, Call) or len(graphs) != 1:
        return None
    function = _function_to_edit(manager, ops, graphs.pop())
    sites = [site_in(function, each) for each in ops]
    if not _can_be_written_at(program, manager, sites):
        return None
    around = tuple(dict.fromkeys(each.statement_place for each in sites))
    move = MoveScope(place=manager.place, around=around, safe=False, message=_MOVE)
    return _with_soft_placement(program, manager, move)


def _with_soft_placement(program: Program, manager: Call, move: Codemod) -> Codemod | None:
    """A device that is absent, or lacks a kernel, would now stop a session from starting."""
    device = constant(program, manager.argument("device_name_or_function"))
    name = device.value if device and isinstance(device.value, str) else None
    if name is not None and not _DEVICE_NAME.fullmatch(name):
        return None
    if name and _FIRST_CPU.fullmatch(name):
        return move
    if _may_open_unseen_session(program) or _saves_devices(program):
        return None
    if is_placed_softly(program, manager):
        return move
    sessions = strict_sessions(program, manager)
    if not sessions:
        return None
    sharing = _sharing(program, sessions[0], len(sessions))
    sharing.add(manager.place)
    if len(sharing) > _MOST_SHARING and len(sessions) > _MOST_SHARING:
        return None
    soft = allow_soft_placement(program, tuple(sessions))
    return soft and Combined(codemods=(soft, move), safe=False, message=_MOVE + _SOFT)


@remembered
def _may_open_unseen_session(program: Program) -> bool:
    """Whether code out of sight may open a session, which fails on any op that it cannot place."""
    if not is_graph_mode(program):
        return False
    used = (run.argument("session") or run.receiver for run in runs(program))
    sessions = (
        each for session in used if session and not is_symbolic(program, session) for each in objects(session)
    )
    if any(isinstance(each, Call) and each.is_opaque for each in sessions):
        return True
    opened = min((each.index for each in program.calls(Graph.OPENS_SESSION)), default=None)
    return opened is not None and any(
        call.index > opened
        and is_foreign(call)
        and not gives_data(program, call)
        and not any(program.is_a(each, Is.SESSION) for each in call.given)
        for call in program.events(Call)
    )


@remembered
def _saves_devices(program: Program) -> bool:
    """Whether the graph is written out with its devices, for sessions that may lack soft placement."""
    return is_graph_mode(program) and any(_writes_graph(program, call) for call in program.events(Call))


def _writes_graph(program: Program, call: Call) -> bool:
    if call.function:
        return False
    if call.method == "save" and call.receiver:
        switch = constant(program, call.keywords.get("write_meta_graph"))
        is_saver = any(isinstance(each, Call) and each.api == SAVER_CLASS for each in objects(call.receiver))
        takes_session = program.is_a(next(iter(call.given), None), Is.SESSION)
        return (is_saver or takes_session) and not (switch and switch.value is False)
    if Graph.OPENS_SESSION in call.roles:
        return _CHECKPOINT_FOLDER in call.keywords
    clears = constant(program, call.keywords.get("clear_devices"))
    name = call.method or (call.api or "").rpartition(".")[2]
    return name in _GRAPH_WRITERS and not (clears and clears.value is True)


@remembered
def _sharing(program: Program, first_session: Call, count: int) -> set[Place]:
    """The scopes so far whose fixes edit these same sessions."""
    return set()


def _is_placed_op(program: Program, event: Node) -> bool:
    if Graph.INITIALIZES in event.roles or Graph.NO_GPU_KERNEL in event.roles:
        return False
    if adds_nodes(program, event) or Training.MAKES_WEIGHTS in event.roles:
        return True
    computes_now = Training.FITS in event.roles and not is_graph_mode(program)
    return isinstance(event, Call) and not event.function and (is_symbolic(program, event) or computes_now)


def _function_to_edit(manager: Call, ops: list[Node], graph: Scope | None) -> Context:
    """The manager's own, unless the ops are built elsewhere or their graph is entered further in."""
    own = running_function(manager)
    if graph and graph.is_inside(own):
        return running_function(graph)
    around = (each for each in manager.chain() if isinstance(each, Frame))
    return next((each for each in around if all(op.is_inside(each) for op in ops)), manager.entry)


def _can_be_written_at(program: Program, manager: Call, sites: list[Node]) -> bool:
    """Whether the scope would be entered in the same cases, and name the same device."""
    first, code = sites[0], manager.syntax
    conditions = {each for each in guards(manager) if each.sort != "exit"}
    if any(not conditions <= set(guards(site)) for site in sites) or not isinstance(code, syntax.Call):
        return False
    function = running_function(first)
    if function is running_function(manager):
        return means_the_same(program, code, manager, first)
    is_literal = not code.keywords and all(isinstance(each, syntax.Constant) for each in code.arguments)
    calls = [
        each
        for each in program.events(Frame)
        if isinstance(function, Frame) and each.function is function.function
    ]
    return is_literal and isinstance(manager.callee, Api) and len(calls) <= 1
