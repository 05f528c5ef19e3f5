"""Changes that are made to a copy of an NNX object or of its state, and never reach the original."""

from collections.abc import Iterator

from trainlint.api import Program, Report, route, step
from trainlint.api.flow import ANYTHING, CONTENTS, PART_OF, dependents_of, direct_uses, sources_of
from trainlint.api.graphs import drops_changes_in_place, returned_from
from trainlint.api.objects import is_shared, unknown_calls
from trainlint.api.order import is_later, scopes, sets_local
from trainlint.api.roles import State, Tracing, Training
from trainlint.api.trace import Call, Exit, Item, Node, Scope, Value, Write
from trainlint.api.training import calls_gradient_function

_WHOLES_AND_PARTS = CONTENTS.also(PART_OF.step)


def updated_copies(program: Program) -> Iterator[tuple[Call, Call, Scope]]:
    """Each `nnx.merge` in a compiled step, with the update of its result and that step."""
    for merging in program.calls(State.REBUILDS):
        trace = next(iter(scopes(merging, Tracing.TRACES)), None)
        if trace is None or not drops_changes_in_place(program, trace):
            continue
        update = next(
            (call for call in _updates_in(program, trace) if _is_part_of(program, call, merging)), None
        )
        if update:
            yield merging, update, trace


def lost_merged_objects(program: Program) -> Iterator[Report]:
    """Objects that a compiled step merges and updates, while it returns no new state of them."""
    for merging, update, trace in updated_copies(program):
        if not _comes_back(program, merging, update, trace):
            yield Report(
                update,
                f"`{program.label(update)}` changes the copy from `{program.label(merging)}`, and the "
                "compiled step returns no new state of it, so training makes no progress",
                "Take the state again after the update, with `nnx.state` or `nnx.split`, and return that.",
                [
                    *route(trace, merging, "only what this returns leaves it"),
                    step(merging, "the copy is made here"),
                    step(update, "and changed here"),
                ],
            )


def _updates_in(program: Program, trace: Scope) -> list[Call]:
    """A merged object is of unknown kind, so a call that takes gradients and gives nothing counts too."""
    gradients = filter(calls_gradient_function, program.events(Call, trace))
    fed = dependents_of(program, gradients, ANYTHING.inside(trace))
    calls = dict.fromkeys([*program.calls(Training.UPDATE, inside=trace), *unknown_calls(program, trace)])
    return [
        call
        for call in calls
        if call.is_discarded and call in fed and (call.method == "update" or State.IN_PLACE in call.roles)
    ]


def _is_part_of(program: Program, update: Call, merging: Call) -> bool:
    return update.subject is not None and merging in sources_of(program, [update.subject], PART_OF)


def _comes_back(program: Program, merging: Call, update: Call, trace: Scope) -> bool:
    """Whether the step returns the merged object, or something that is taken from it after `update`."""
    returned = returned_from(program, trace)
    as_it_is = sources_of(program, returned, _WHOLES_AND_PARTS)
    later = (
        value
        for value in sources_of(program, returned, ANYTHING.since(update))
        if isinstance(value, Call) and is_later(value, update)
    )
    handed = [argument for call in later for argument in (*call.given, call.callee)]
    return merging in as_it_is or merging in sources_of(program, handed, _WHOLES_AND_PARTS)


def unused_new_states(program: Program) -> Iterator[Report]:
    """Trees that a function works out from the state of an NNX object and another tree, and then forgets."""
    for mapping in program.calls(State.MAPS_TREES):
        trees = [tree for tree in mapping.arguments if _is_state(tree)]
        if not trees or mapping.frame is None:
            continue
        uses = direct_uses(program, mapping)
        # It takes the name of one of them, so it is meant as that one's successor.
        successions = [use for use in uses if isinstance(use, Write) and use.previous in trees]
        if successions and all(map(_only_hands_on, uses)) and is_shared(program, mapping).never:
            yield Report(
                mapping,
                f"Nothing reads the new `{program.name(mapping)}`, so the object keeps its old state",
                "Write it back with `nnx.update`.",
                [step(trees[-1], "the state is taken out here"), step(mapping, "and this makes a new tree")],
            )


def _only_hands_on(use: Node) -> bool:
    """Whether `use` names a value in a function, or returns it to a caller that was followed."""
    if isinstance(use, Write):
        return sets_local(use)
    return isinstance(use, Exit) or (isinstance(use, Call) and use.function is not None)


def _is_state(value: Value) -> bool:
    return State.EXTRACTS in (value.base if isinstance(value, Item) else value).roles
