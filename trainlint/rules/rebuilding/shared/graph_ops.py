"""Build once the ops that a loop keeps adding to its graph."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from trainlint import syntax
from trainlint.autofix.codemods import Combined, FirstOf
from trainlint.autofix.planning import Codemod
from trainlint.facts.expressions import argument_syntax
from trainlint.facts.flow.dataflow import direct_uses
from trainlint.facts.frames import frames_between, running_function
from trainlint.facts.graph_mode.graphs import builds_in_default_graph, runs, runs_fetching
from trainlint.facts.graph_mode.repeated_runs import repeated_run
from trainlint.facts.objects.aliases import may_be_same
from trainlint.facts.order.conditions import conditions
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import names_in
from trainlint.facts.versions.eras import graph_api, predates_tensorflow_1
from trainlint.findings import Span
from trainlint.frameworks.roles import Graph, Reuse, Seeds, Training, Weights
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Frame, Loop, Node, Scope
from trainlint.interpreter.values import Attribute, Call, Item, Operation, Value
from trainlint.rules.rebuilding.shared.absence import reads_what_loop_sets
from trainlint.rules.rebuilding.shared.attributes import may_be_set_by_name_after, may_change_unnamed
from trainlint.rules.rebuilding.shared.builders import events_of, inert_calls, makes_slots, outermost_builder
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Feed, Run
from trainlint.rules.rebuilding.shared.feeding import (
    changing_inputs,
    feed_for,
    unused_argument,
    written_run,
)
from trainlint.rules.rebuilding.shared.graph_collections import (
    is_gathered_later,
    is_outgrown_later,
    may_outgrow_collection,
    outgrows_collection,
)
from trainlint.rules.rebuilding.shared.hoisting import cached, hoisted
from trainlint.rules.rebuilding.shared.loading import load_instead, may_be_own_assignment
from trainlint.rules.rebuilding.shared.optimizer_uses import freezes
from trainlint.rules.rebuilding.shared.sharing import (
    fillings,
    is_collected,
    is_distinct,
    loops_that_only_build,
)
from trainlint.rules.rebuilding.shared.surroundings import may_build_differently
from trainlint.rules.rebuilding.shared.variation import first_run, ingredients, is_changed_later, varies

_SAVED_PATHS = "last_checkpoints"  # of a saver, which lists none once it deletes none

_MOST_OPS = 500  # planning is quadratic in both
_DEEPEST_CALL = 20
_ON_FIRST_USE = "Build it on first use, and keep it"


def build_graph_once(program: Program, ops: Sequence[Value]) -> Codemod | None:
    """`ops` are those that one finding explains."""
    loops = [each for each in repeating_loops(program, ops[0]) if repeated_run(program, each)][::-1]
    if (
        not loops
        or len(ops) > _MOST_OPS
        or any(may_be_own_assignment(program, op) for op in ops)
        or any(len(frames_between(loops[0], op)) > _DEEPEST_CALL for op in ops)
    ):
        return None
    units = {op: outermost_builder(program, op, loops[0]) for op in ops}
    ways: list[Codemod] = [_ways(program, units, loops)]
    # One call may reach several functions that build, or several branches of one.
    for place_of in (_function_of, _block_of):
        parts: dict[object, dict[Value, Value]] = {}
        for op, unit in units.items():
            parts.setdefault(place_of(unit), {})[op] = unit
        if len(parts) > 1 and _are_independent(list(parts.values()), loops[0]):
            codemods = tuple(_ways(program, part, loops) for part in parts.values())
            ways.append(Combined(codemods=codemods, safe=False, message=_ON_FIRST_USE))
    return FirstOf(codemods=tuple(ways), suits_every_run=_are_all_runs(program, ops, loops[0]))


def _are_all_runs(program: Program, ops: Sequence[Value], loop: Loop) -> bool:
    """Whether the loop is run once, and the code of these ops gives no others."""
    counts = _runs_by_code(program)
    own = Counter(op.syntax for op in ops)
    return counts[loop.syntax] == 1 and all(counts[code] == count for code, count in own.items())


@remembered
def _runs_by_code(program: Program) -> Counter[syntax.Syntax]:
    return Counter(each.syntax for sort in (Call, Operation, Item, Loop) for each in program.events(sort))


def _ways(program: Program, units: dict[Value, Value], loops: list[Loop]) -> Codemod:
    """The fixes for some ops, best first. Each op has its unit: the outermost call that only builds it."""
    ways: list[Codemod] = []
    loads = list(dict.fromkeys(load_instead(program, op) for op in units))
    if loads[0] and all(loads):
        safe = not _shifts_seeds(program, loops[0])
        ways.append(Combined(codemods=tuple(filter(None, loads)), safe=safe, message=loads[0].message))
    if not _is_final(program, next(iter(units))) and not freezes(program, loops[0]):
        for level in dict.fromkeys([tuple(dict.fromkeys(units.values())), tuple(units)]):
            ways += _codemods(program, list(level), loops)
    return FirstOf(codemods=tuple(ways))


def _are_independent(parts: list[dict[Value, Value]], loop: Loop) -> bool:
    everything = {op for part in parts for op in part}
    return all(everything.intersection(ingredients(part, loop)) == set(part) for part in parts)


def _is_final(program: Program, op: Value) -> bool:
    """Whether the graph takes no more nodes by then, so that the first one already fails."""
    owners = (each.call.subject for each in op.chain() if isinstance(each, Frame))
    return any(program.is_a(each, Reuse.FINALIZES_GRAPH) for each in owners) or any(
        call.index < op.index for call in program.calls(Reuse.FINALIZES_GRAPH)
    )


def _codemods(program: Program, units: list[Value], loops: list[Loop]) -> Iterator[Codemod]:
    """Hoisting the units, and then caching them, unless the loops change what they are built from."""
    loop, home = loops[0], running_function(units[0])
    if len(set(map(_function_of, units))) > 1:
        return
    if (inputs := _changing_inputs(program, units, loops)) is None:
        return
    feeds = [each for each in inputs.values() if isinstance(each, Feed)]
    unused = [each for each in inputs.values() if not isinstance(each, Feed)]
    changing = {value for _, value in inputs}
    inner = [event for unit in units if isinstance(unit, Call) for event in events_of(program, unit)]
    made = ingredients(
        [*units, *(each for each in inner if isinstance(each, (Call, Operation)))], loop, changing
    )
    if varies(program, made, loops) or any(
        _has_changing_guard(program, each, units, loops) for each in inner
    ):
        return
    moved = [each for each in made if loop in each.loops]
    if may_change_unnamed(program, made, loop) or reads_what_loop_sets(
        program, _helpers_of(program, moved, {*changing, *units}, loop), loop
    ):
        return
    if (
        outgrows_collection(program, moved, loop)
        or is_collected(program, moved, loop)
        or _has_changing_scope(program, moved, loops)
        or may_build_differently(program, moved, loop)
    ):
        return
    slotted = [each for each in moved if makes_slots(program, each)]
    slots_run = _run_beside(program, slotted[0], units[0], loop) if slotted else None
    if slotted and (not slots_run or program.calls(Graph.OPENS_SESSION, inside=loop)):
        return
    if (slotted and predates_tensorflow_1(program)) or (
        (feeds or slotted) and not builds_in_default_graph(program, units[0])
    ):
        return
    are_distinct = any(map(is_distinct, moved))
    savers = [each for each in moved if isinstance(each, Call) and Reuse.DELETES_CHECKPOINTS in each.roles]
    if any(
        isinstance(each, Attribute) and each.attribute == _SAVED_PATHS
        for saver in savers
        for each in direct_uses(program, saver)
    ):
        return
    if any(map(_limits_checkpoints, savers)):
        return
    common = BuildOnce(
        built=tuple(dict.fromkeys(each.place for each in units)),
        name=_name_for(units[-1], bool(savers), moved),
        inert=inert_calls(program, loop, home),
        rebound=frozenset(),
        tensorflow=graph_api(program),
        feeds=tuple(dict.fromkeys(feeds)),
        unused=tuple(dict.fromkeys(unused)),
        savers=tuple(dict.fromkeys(each.syntax.span for each in savers)),
        fillings=fillings(program, made, loop, home),
        unbroken=loops_that_only_build(program, units, loop) if are_distinct else frozenset(),
        safe=not (changing or slotted or _may_act_differently(program, moved, loop)),
        message="Build it once, before the loop" + (", and feed what changes" if feeds else ""),
    )
    if hoist := hoisted(program, common, units, loops):
        initializer = _initializer_before(program, loop) if slotted else None
        yield replace(
            hoist, slots_run=slots_run, initializer=initializer.syntax.span if initializer else None
        )
    is_in_callee = loop in home.loops
    if is_in_callee and (
        (are_distinct and not runs(program, home))
        or is_changed_later(program, made, loop)
        or may_be_set_by_name_after(program, first_run(program, units[0]).index)
        or may_build_differently(program, moved, loop, first_run(program, units[0]).index)
        or is_outgrown_later(program, moved, first_run(program, units[0]))
    ):
        return
    if cache := cached(program, common, units, loops):
        # Callers out of sight may change what it reads, or count on a new one.
        yield replace(cache, slots_run=slots_run, safe=False, message=_ON_FIRST_USE)


def _helpers_of(program: Program, moved: list[Value], known: Collection[Value], loop: Loop) -> list[Node]:
    """What happens in the properties and functions that the code of `moved` names, but for `known`.

    A result that looks constant does not lead back to its call, so the calls are found by name.
    """
    calls = _followed_calls(program, loop)
    named = {
        call
        for each in moved
        for call in calls.get(each.statement, ())
        if call.function and call.function.definition.name in names_in(each.syntax)
        if call not in known and call.result not in known
    }
    return [event for call in named for event in events_of(program, call)]


@remembered
def _followed_calls(program: Program, loop: Loop) -> dict[syntax.Syntax, list[Call]]:
    return grouped((call.statement, call) for call in program.events(Call, loop) if call.function)


def _limits_checkpoints(saver: Call) -> bool:
    """A saver that lasts would start to delete files, and one without the limit would overrule the author."""
    limit = saver.argument("max_to_keep")
    return limit is not None and not is_none(limit)


def _may_act_differently(program: Program, moved: list[Value], loop: Loop) -> bool:
    """Whether ops that are built once keep state, miss later variables or move seeds."""
    return (
        any(Reuse.HAS_STATE in each.roles for each in moved)
        or may_outgrow_collection(program, moved, loop)
        or is_gathered_later(program, moved, loop)
        or _shifts_seeds(program, loop)
    )


def _shifts_seeds(program: Program, loop: Loop) -> bool:
    """A seeded graph seeds each random op by the number of ops before it, and the fix changes that number."""
    drawing = program.calls(Reuse.HAS_STATE, Training.MAKES_WEIGHTS, inside=loop.entry)
    is_seeded = any(call.index < loop.index for call in program.calls(Seeds.TENSORFLOW))
    return is_seeded and any(
        call.index > loop.index and Reuse.ADDS_TO_COLLECTION not in call.roles for call in drawing
    )


def _has_changing_scope(program: Program, moved: list[Value], loops: list[Loop]) -> bool:
    """Whether the device, the graph or the dependencies that it is built under differ between passes."""
    around = {each for op in moved for each in op.chain(loops[0]) if isinstance(each, Scope)}
    opened = [each.value for each in around if isinstance(each.value, Call)]
    given = [
        each
        for call in opened
        if Graph.OPENS_SESSION not in call.roles
        for each in (call.receiver, *call.given)
        if each
    ]
    return varies(program, ingredients(given, loops[0]), loops)


def _changing_inputs(
    program: Program, units: list[Value], loops: list[Loop]
) -> dict[tuple[Value, Value], Feed | Span] | None:
    """For each op and changing input, its feed or where to leave it out. None if one has neither."""
    loop, home = loops[0], running_function(units[0])
    found = {}
    for user in ingredients(units, loop):
        is_own = running_function(user) is home and loop in user.loops
        if is_own and (user in units or Training.MAKES_OPTIMIZER in user.roles):
            for value in changing_inputs(program, user, loops):
                if not (way := unused_argument(program, user, value) or feed_for(program, user, value)):
                    return None
                found[user, value] = way
    return found


def _function_of(node: Node) -> object:
    home = running_function(node)
    return home.function.definition if isinstance(home, Frame) else home


def _block_of(node: Node) -> object:
    branches = tuple((each.syntax, each.holds) for each in guards(node, running_function(node)))
    return _function_of(node), branches


def _has_changing_guard(program: Program, event: Node, units: list[Value], loops: list[Loop]) -> bool:
    """Whether a function that builds decides by something that the loop changes."""
    unit = max((each for each in units if each.index < event.index), key=lambda each: each.index)
    if not event.loops or not isinstance(event, Call) or Training.MAKES_WEIGHTS in event.roles:
        return False
    tests: list[Value | None] = [guard.test for guard in guards(event, unit.context)]
    tests += [each.source or each.test for each in event.loops[len(unit.loops) :]]
    return varies(program, ingredients(filter(None, tests), loops[0]), loops)


def _run_beside(program: Program, op: Value, unit: Value, loop: Loop) -> Run | None:
    """A run, written in the same function, that shows which session the op runs in."""
    beside = (
        run
        for run in runs_fetching(program, op)
        if running_function(run) is running_function(unit) and loop in run.loops
        if not _tests_its_session(program, run, unit)
    )
    return next(filter(None, (written_run(run) for run in beside)), None)


def _tests_its_session(program: Program, run: Call, unit: Value) -> bool:
    """Whether it stands under a test such as `if session is not None`, and `unit` does not."""
    session = run.argument("session") or run.receiver
    tests = [test for test, _ in set(conditions(program, run)) - set(conditions(program, unit))]
    tested = [*tests, *(each for test in tests if isinstance(test, Operation) for each in test.operands)]
    return session is not None and any(may_be_same(session, each) for each in tested)


def _initializer_before(program: Program, loop: Loop) -> Call | None:
    """The last run before the loop, if it builds and runs the initializer of all variables."""
    last = next((run for run in reversed(runs(program)) if run.index < loop.index), None)
    fetched = last and (last.argument("fetches") or last.receiver)
    if not (last and isinstance(fetched, Call) and Weights.INITIALIZES_ALL in fetched.roles):
        return None
    is_whole = argument_syntax(last, fetched) is fetched.syntax
    return last if is_whole and running_function(last) is running_function(loop) else None


def _name_for(unit: Value, is_saver: bool, moved: list[Value]) -> str:
    if is_saver:
        return "saver"
    if any(Graph.TRAIN_OP in each.roles for each in moved):
        return (
            "train_op"
            if any(not each.roles.isdisjoint({Training.UPDATE, Graph.ASSIGNS}) for each in moved)
            else "gradients"
        )
    written = unit.syntax
    while isinstance(written, (syntax.Call, syntax.Subscript, syntax.Operator)):
        if isinstance(written, syntax.Operator):
            written = next(
                (each for each in written.operands if not isinstance(each, syntax.Constant)),
                written.operands[0],
            )
        else:
            written = written.callee if isinstance(written, syntax.Call) else written.base
    return f"{written.name.strip('_')}_op" if isinstance(written, (syntax.Name, syntax.Attribute)) else "op"
