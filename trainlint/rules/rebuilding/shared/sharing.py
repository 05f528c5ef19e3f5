"""Where a program counts on getting a new op or a new list each time."""

from collections.abc import Iterator, Sequence

from trainlint import syntax
from trainlint.facts.flow.dataflow import changes_with, direct_uses
from trainlint.facts.frames import site_in
from trainlint.facts.graph_mode.graphs import adds_nodes, runs
from trainlint.facts.objects.aliases import objects, objects_in
from trainlint.facts.program import Program, remembered
from trainlint.findings import Span
from trainlint.frameworks.roles import Reuse
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Loop, Node, Unrolled
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Container, Operation, Tuple, Value
from trainlint.rules.rebuilding.shared.changes import changes_in
from trainlint.rules.rebuilding.shared.codemods.build_once import Filling

_CHANGING_METHODS = frozenset({"append", "clear", "extend", "insert", "pop", "remove", "reverse", "update"})
_MAKE_ITERATORS = frozenset(
    {"itertools.chain", *(f"builtins.{name}" for name in ("enumerate", "filter", "reversed", "zip"))}
)


def is_distinct(op: Value) -> bool:
    """Whether a run of two such ops differs from one that fetches the same op twice."""
    return not op.roles.isdisjoint({Reuse.HAS_STATE, Reuse.ACTS_ONCE_PER_RUN})


def is_collected(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether the ops of one pass are kept for a later one, or in a list or dict that outlives the loop."""
    ops = {each for each in moved if adds_nodes(program, each)}
    if not any(map(is_distinct, ops)):
        return False
    kept = [
        write.value
        for write in program.events(Write, loop)
        if write.owner
        and (write.sort == "append" or (write.key and changes_with(write.key, loop)))
        and any(each.index < loop.index for each in objects(write.owner))
    ]
    kept += [
        carried.following
        for carried in loop.carried
        if carried.following
        and any(
            isinstance(each, (Call, Container, Tuple, Operation)) and each.is_inside(loop)
            for each in direct_uses(program, carried)
        )
    ]
    return not ops.isdisjoint(objects_in(kept))


def loops_that_only_build(program: Program, units: Sequence[Value], until: Context) -> frozenset[Span]:
    """The loops around `units` whose passes each make one part of what is then run together."""
    around = {each for unit in units for each in unit.chain(until) if _is_statement_loop(each)}
    return frozenset(each.syntax.span for each in around if not runs(program, each))


def _is_statement_loop(context: Context) -> bool:
    return isinstance(context, (Loop, Unrolled)) and isinstance(context.syntax, syntax.Repeat)


def fillings(program: Program, made: Sequence[Value], loop: Loop, home: Context) -> frozenset[Filling]:
    """What changes or uses up the lists, dicts and iterators that `home` makes along with `made`."""
    return frozenset(
        Filling(
            site_in(home, holder).syntax.span,
            site_in(home, change).syntax.span if change.is_inside(home) else None,
        )
        for change, holder in (*_changed_holders(program, set(made), loop), *_used_iterators(program, loop))
        if holder.index > loop.index and holder.is_inside(home)
    )


def _changed_holders(program: Program, built: set[Value], loop: Loop) -> Iterator[tuple[Node, Value]]:
    for change, changed in changes_in(program, loop):
        for holder in objects(changed):
            if isinstance(holder, Container):
                if holder in built or not built.isdisjoint(holder.contents):
                    yield change, holder
            elif isinstance(holder, Call) and holder in built and _treats_as_list(change, holder):
                yield change, holder


def _treats_as_list(change: Node, holder: Call) -> bool:
    """True of `slopes[0] = ...` and `slopes.pop()`, but not of a call that is given a tensor."""
    return not isinstance(change, Call) or (change.receiver is holder and change.method in _CHANGING_METHODS)


@remembered
def _used_iterators(program: Program, loop: Loop) -> list[tuple[Node, Value]]:
    lazy = [call for call in program.events(Call, loop) if call.api in _MAKE_ITERATORS]
    found: list[tuple[Node, Value]] = [
        (user, call) for call in lazy for user in direct_uses(program, call) if isinstance(user, Call)
    ]
    return found + [
        (inner, each)
        for inner in program.events(Loop, loop)
        for each in (options(inner.source) if inner.source else ())
        if isinstance(each, Call) and each.api in _MAKE_ITERATORS
    ]
