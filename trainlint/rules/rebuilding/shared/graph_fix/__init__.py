"""The fix for ops that a loop keeps adding to its graph: load the variable, or hoist or cache the ops.

`units` are the expressions to build once, `parts` all that goes into them, and `moved` the parts that the
loop makes. `loops` are those that repeat them and run the graph, outermost first.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import names_in, syntax
from trainlint.api.fixes import Codemod, Combined, FirstOf
from trainlint.api.flow import direct_uses, is_none
from trainlint.api.graphs import builds_in_default_graph, graph_runs, repeated_run
from trainlint.api.hoisting import any_may_vary, events_in_call, first_run, ingredients, older_data
from trainlint.api.order import (
    all_scopes,
    frames_around,
    frames_between,
    guards,
    happens_after,
    happens_before,
    repeating_loops,
    running_function,
)
from trainlint.api.roles import Graph, Reuse, Seeds, Training
from trainlint.api.trace import Attribute, Call, Item, Loop, Node, Operation, Value
from trainlint.api.versions import graph_api, predates_tensorflow_1
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Feed
from trainlint.rules.rebuilding.shared.early_errors import reads_what_loop_sets
from trainlint.rules.rebuilding.shared.graph_collections import (
    is_gathered_later,
    is_outgrown_later,
    makes_slots,
    may_outgrow_collection,
    outgrows_collection,
)
from trainlint.rules.rebuilding.shared.graph_fix.distinct_ops import building_loops, is_collected, is_distinct
from trainlint.rules.rebuilding.shared.graph_fix.feeding import changing_inputs
from trainlint.rules.rebuilding.shared.graph_fix.hidden_inputs import may_build_differently
from trainlint.rules.rebuilding.shared.graph_fix.indirect_changes import (
    may_be_set_by_name_after,
    may_change_indirectly,
)
from trainlint.rules.rebuilding.shared.graph_fix.loading import load_instead, may_be_own_assignment
from trainlint.rules.rebuilding.shared.graph_fix.written_runs import initializer_before, run_beside
from trainlint.rules.rebuilding.shared.hoisting import (
    all_ingredients,
    cached,
    fillings,
    freezes,
    hoisted,
    inert_calls,
    is_changed_from,
    outermost_builder,
)

_MOST_OPS = 500  # planning is quadratic in both
_DEEPEST_CALL = 20
_ON_FIRST_USE = "Build it on first use, and keep it"


def build_graph_once(program: Program, ops: Sequence[Value]) -> Codemod | None:
    """The fixes for the `ops` of one finding, best first."""
    loops = [loop for loop in repeating_loops(program, ops[0]) if repeated_run(program, loop)][::-1]
    if (
        not loops
        or len(ops) > _MOST_OPS
        or any(may_be_own_assignment(program, op) for op in ops)
        or any(len(frames_between(loops[0], op)) > _DEEPEST_CALL for op in ops)
    ):
        return None
    unit_of = {op: outermost_builder(program, op, loops[0]) for op in ops}
    fixes: list[Codemod] = [_fix_together(program, unit_of, loops)]
    # One call may reach several functions that build, or several branches of one.
    for place_of in (_function_of, _block_of):
        groups = [
            dict(pairs)
            for pairs in grouped((place_of(unit_of[op]), (op, unit_of[op])) for op in ops).values()
        ]
        are_independent = (set(ops) & set(ingredients(group, loops[0])) == set(group) for group in groups)
        if len(groups) > 1 and all(are_independent):
            codemods = tuple(_fix_together(program, group, loops) for group in groups)
            fixes.append(Combined(codemods=codemods, safe=False, message=_ON_FIRST_USE))
    return FirstOf(codemods=tuple(fixes), suits_every_run=_are_all_runs(program, ops, loops[0]))


def _fix_together(program: Program, unit_of: dict[Value, Value], loops: list[Loop]) -> Codemod:
    """Try `load`, then to move the outermost calls that only build the ops, and then the ops themselves."""
    fixes: list[Codemod] = []
    loads = list(dict.fromkeys(load_instead(program, op) for op in unit_of))
    if loads[0] and all(loads):
        safe = not _shifts_seeds(program, loops[0])
        fixes.append(Combined(codemods=tuple(filter(None, loads)), safe=safe, message=loads[0].message))
    if not _is_finalized(program, next(iter(unit_of))) and not freezes(program, loops[0]):
        for units in dict.fromkeys([tuple(dict.fromkeys(unit_of.values())), tuple(unit_of)]):
            fixes += _hoist_or_cache(program, units, loops)
    return FirstOf(codemods=tuple(fixes))


def _hoist_or_cache(program: Program, units: Sequence[Value], loops: list[Loop]) -> Iterator[Codemod]:
    loop, function = loops[0], running_function(units[0])
    if len(set(map(_function_of, units))) > 1 or (inputs := changing_inputs(program, units, loops)) is None:
        return
    feeds = tuple(dict.fromkeys(way for _, way in inputs if isinstance(way, Feed)))
    changing = {value for value, _ in inputs}
    parts = all_ingredients(program, units, loop, changing)
    moved = [part for part in parts if loop in part.loops]
    savers = [op for op in moved if isinstance(op, Call) and Reuse.DELETES_CHECKPOINTS in op.roles]
    if (
        any_may_vary(program, parts, loops)
        or any_may_vary(program, ingredients(_settings_around(program, units, moved, loop), loop), loops)
        or may_change_indirectly(program, parts, loop)
        or reads_what_loop_sets(program, _helpers_named(program, moved, {*changing, *units}, loop), loop)
        or outgrows_collection(program, moved, loop)
        or is_collected(program, moved, loop)
        or may_build_differently(program, moved, loop)
        or any(_manages_checkpoints(program, saver) for saver in savers)
    ):
        return
    # The slots of an optimizer have to be initialised once, in the session that runs it.
    slotted = next((op for op in moved if makes_slots(program, op)), None)
    slots_run = run_beside(program, slotted, units[0], loop) if slotted else None
    opens_sessions = program.calls(Graph.OPENS_SESSION, inside=loop)
    if slotted and (not slots_run or opens_sessions or predates_tensorflow_1(program)):
        return
    if (feeds or slotted) and not builds_in_default_graph(program, units[0]):
        return
    are_distinct = any(map(is_distinct, moved))
    plan = BuildOnce(
        built=tuple(dict.fromkeys(unit.place for unit in units)),
        name=_name_for(units[-1], moved),
        own_names=tuple(
            (
                unit.place.span,
                _name_for(
                    unit, [op for op in all_ingredients(program, [unit], loop, changing) if loop in op.loops]
                ),
            )
            for unit in (units if len(units) > 1 else ())
        ),
        inert=inert_calls(program, loop, function),
        tensorflow=graph_api(program),
        feeds=feeds,
        unused=tuple(dict.fromkeys(way for _, way in inputs if not isinstance(way, Feed))),
        savers=tuple(dict.fromkeys(saver.syntax.span for saver in savers)),
        fillings=fillings(program, parts, loop, function),
        unbroken=building_loops(program, units, loop) if are_distinct else frozenset(),
        safe=not (changing or slotted or _may_give_other_results(program, moved, loop)),
        message="Build it once, before the loop" + (", and feed what changes" if feeds else ""),
    )
    if hoist := hoisted(program, plan, units, loop):
        initializer = initializer_before(program, loop) if slotted else None
        yield replace(hoist, slots_run=slots_run, initializer=initializer)
    if loop in function.loops and (
        (are_distinct and not graph_runs(program, function)) or _may_go_stale(program, units[0], parts, loop)
    ):
        return
    if cache := cached(program, plan, units, loops):
        # Unknown callers may change what it reads, or count on a new one.
        yield replace(cache, slots_run=slots_run, safe=False, message=_ON_FIRST_USE)


def _may_go_stale(program: Program, unit: Value, parts: list[Value], loop: Loop) -> bool:
    """A cache in a function outlives `loop`, so what the function reads must not change afterwards either."""
    first, moved = first_run(program, unit), [part for part in parts if loop in part.loops]
    return (
        any(is_changed_from(program, data, loop) for data in older_data(program, parts, loop))
        or may_be_set_by_name_after(program, first)
        or may_build_differently(program, moved, loop, since=first)
        or is_outgrown_later(program, moved, first)
    )


def _settings_around(
    program: Program, units: Sequence[Value], moved: list[Value], loop: Loop
) -> Iterator[Value]:
    """What picks the device, graph or dependencies of the ops, and the tests in the functions that build."""
    for scope in {scope for op in moved for scope in all_scopes(op, loop)}:
        if isinstance(scope.value, Call) and Graph.OPENS_SESSION not in scope.value.roles:
            yield from filter(None, (scope.value.receiver, *scope.value.given))
    for unit in units:
        for call in events_in_call(program, unit):
            if isinstance(call, Call) and Training.MAKES_WEIGHTS not in call.roles:
                yield from (guard.test for guard in guards(call, unit.context))
                yield from filter(
                    None, (inner.source or inner.test for inner in call.loops[len(unit.loops) :])
                )


def _helpers_named(program: Program, moved: list[Value], known: Collection[Value], loop: Loop) -> set[Call]:
    """The calls of properties and functions that the code of `moved` names, but for the `known` ones.

    A result that looks constant does not lead back to its call, so the calls are found by name.
    """
    return {
        call
        for op in moved
        for call in _followed_calls(program, loop).get(op.statement, ())
        if call.function and call.function.definition.name in names_in(op.syntax)
        if call not in known and call.result not in known
    }


@remembered
def _followed_calls(program: Program, loop: Loop) -> dict[syntax.Syntax, list[Call]]:
    return grouped((call.statement, call) for call in program.events(Call, loop) if call.function)


def _is_finalized(program: Program, op: Value) -> bool:
    """Whether the graph may take no more nodes by the time of `op`, so that the first one already fails."""
    is_in_hook = any(program.is_a(frame.call.subject, Reuse.FINALIZES_GRAPH) for frame in frames_around(op))
    return is_in_hook or happens_before(program, Reuse.FINALIZES_GRAPH, op).possibly


def _manages_checkpoints(program: Program, saver: Call) -> bool:
    """The fix adds `max_to_keep=None`, which overrules the author's limit and empties `last_checkpoints`."""
    return not is_none(saver.argument("max_to_keep")) or any(
        isinstance(user, Attribute) and user.attribute == "last_checkpoints"
        for user in direct_uses(program, saver)
    )


def _may_give_other_results(program: Program, moved: list[Value], loop: Loop) -> bool:
    """Whether ops that are built once keep state, miss later variables or shift seeds."""
    return (
        any(Reuse.HAS_STATE in op.roles for op in moved)
        or may_outgrow_collection(program, moved, loop)
        or is_gathered_later(program, moved, loop)
        or _shifts_seeds(program, loop)
    )


def _shifts_seeds(program: Program, loop: Loop) -> bool:
    """A seeded graph seeds each random op by the number of ops before it, and the fix changes that number."""
    stateful = program.calls(Reuse.HAS_STATE, Training.MAKES_WEIGHTS, inside=loop.entry)
    drawing = (call for call in stateful if Reuse.ADDS_TO_COLLECTION not in call.roles)
    is_seeded = happens_before(program, Seeds.TENSORFLOW, loop).possibly
    return is_seeded and happens_after(program, drawing, loop).possibly


def _are_all_runs(program: Program, ops: Sequence[Value], loop: Loop) -> bool:
    """Whether the code of `loop` runs once, and the code of `ops` gives no other ops."""
    counts, own = _runs_by_code(program), Counter(op.syntax for op in ops)
    return counts[loop.syntax] == 1 and all(counts[code] == count for code, count in own.items())


@remembered
def _runs_by_code(program: Program) -> Counter[syntax.Syntax]:
    return Counter(event.syntax for kind in (Call, Operation, Item, Loop) for event in program.events(kind))


def _function_of(node: Node) -> object:
    return node.frame.function.definition if node.frame else node.entry


def _block_of(node: Node) -> object:
    branches = tuple((guard.syntax, guard.holds) for guard in guards(node, running_function(node)))
    return _function_of(node), branches


def _name_for(unit: Value, moved: list[Value]) -> str:
    """A name for the variable that holds `unit`: `sqrt_op` for `tf.sqrt(loss)`."""
    roles = {role for op in moved for role in op.roles}
    if Reuse.DELETES_CHECKPOINTS in roles:
        return "saver"
    if Graph.TRAIN_OP in roles:
        return "gradients" if roles.isdisjoint({Training.UPDATE, Graph.ASSIGNS}) else "train_op"
    code = unit.syntax
    while isinstance(code, (syntax.Call, syntax.Subscript, syntax.Operator)):
        if isinstance(code, syntax.Operator):
            named = (operand for operand in code.operands if not isinstance(operand, syntax.Constant))
            code = next(named, code.operands[0])
        else:
            code = code.callee if isinstance(code, syntax.Call) else code.base
    return f"{code.name.strip('_')}_op" if isinstance(code, (syntax.Name, syntax.Attribute)) else "op"
