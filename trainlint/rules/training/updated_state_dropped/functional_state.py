"""State that a call gives back in place of changing it, and whether the next step gets it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trainlint.facts.flow.dataflow import direct_uses, is_same_each_pass, is_stand_in, made_in, origins, uses
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.loops import innermost_loop, is_short, only_counts
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.facts.tracing.compilation import executing_loops
from trainlint.facts.training.optimizers import keeps_state
from trainlint.frameworks.roles import Host, State, Tracing, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Exit, Write, Yield
from trainlint.interpreter.values import Attribute, Call, Carried, Constant, Container, Item, Tuple, Value

_MUTABLE_KEYWORD = "mutable"
_STATISTICS = "batch_stats"
_UPDATE_METHOD = "update"  # of an optimizer; it gives the updates and the new state


@dataclass(frozen=True)
class DroppedState:
    sort: Literal["optimizer", "weights", "statistics"]
    call: Call
    loop: Loop | None  # whose next pass misses it; none where the caller is unknown
    is_returned: bool  # its function hands it on, so that a caller is at fault
    is_certain: bool = False  # its function returns the old one, which is wrong for any caller


def dropped_states(program: Program) -> Iterator[DroppedState]:
    for call in _optimizer_updates(program):
        if found := _dropped_optimizer_state(program, call):
            yield found
    for call in program.calls(State.APPLIES, State.REPLACES):
        if found := _dropped_weights(program, call):
            yield found
    if program.calls(Tracing.DIFFERENTIATES):
        yield from _dropped_statistics(program)


def _optimizer_updates(program: Program) -> list[Call]:
    """An optimizer of unknown origin is known by its updates, which are applied to weights."""
    found = list(program.calls(State.ADVANCES))
    for call in program.calls(State.APPLIES):
        match call.argument("updates"):
            case Item(base=Call(is_opaque=True) as source, key=Constant(value=0)) if (
                source.method == _UPDATE_METHOD
            ):
                found.append(source)
    return list(dict.fromkeys(found))


def _second_results(program: Program, call: Call) -> list[Value]:
    """What stands for the state in `result, state = call(...)`, or for the whole pair."""
    users = direct_uses(program, call)
    picked = [each for each in users if isinstance(each, Item) and each.base is call]
    if len(picked) < len([each for each in users if not isinstance(each, Write)]) or not picked:
        return [call]
    return [each for each in picked if not (isinstance(each.key, Constant) and each.key.value == 0)]


def _holders(program: Program, values: list[Value]) -> set[Node]:
    """The values, what stands for them or holds them, and whatever directly uses any of that."""

    def only_holds(node: Node) -> bool:
        return isinstance(node, (Tuple, Container, Item, Attribute)) or is_stand_in(node)

    held = {*values, *(each for value in values for each in uses(program, value, only_holds))}
    for call in [each for each in held if isinstance(each, Call) and each.result is each]:
        if not held.isdisjoint(call.callback_results or ()):  # `grad` gives further outputs second
            held.update(*(uses(program, each, only_holds) for each in _second_results(program, call)))
    return held


def _keeps(node: Node) -> bool:
    """Whether this use of a state may let it outlive the step."""
    if isinstance(node, Call):  # a wrapper's call only stands for what the function inside does
        return Host.SHOWS not in node.roles and not (isinstance(node.callee, Call) and node.callee.wrapped)
    if isinstance(node, Write):
        return node.sort != "variable" or sets_outer_variable(node)
    return isinstance(node, Yield) or (isinstance(node, Value) and node.entry.result is node)


def _is_kept(program: Program, call: Call, values: list[Value]) -> bool:
    held = _holders(program, values)
    return call.entry.result in held or any(
        _keeps(each) or isinstance(each, Carried) for each in held if each is not call
    )


def _is_returned(program: Program, call: Call, values: list[Value]) -> bool:
    held = _holders(program, values)
    return any(each.value in held for each in program.events(Exit, call.loops[0] if call.loops else None))


def _dropped_optimizer_state(program: Program, call: Call) -> DroppedState | None:
    state = call.argument("state") or next(iter(call.arguments[1:]), None)
    if state is None or call.receiver is None or isinstance(state, Constant):
        return None
    successors = _second_results(program, call)
    is_kept = _is_kept(program, call, successors)
    if not _has_state(program, call.receiver):
        is_known = any(isinstance(each, Call) and not each.is_opaque for each in options(call.receiver))
        if is_known or is_kept or not _is_handed_back(program, call, state):
            return None
    for loop in executing_loops(program, call):
        if not is_short(program, loop) and is_same_each_pass(state, loop) and _trains_on(program, call, loop):
            is_stored = any(
                isinstance(each, Write) and _keeps(each) for each in _holders(program, successors)
            )
            if not (is_stored and isinstance(state, (Item, Attribute))):
                return DroppedState("optimizer", call, loop, _is_returned(program, call, successors))
    is_fresh = any(
        Training.STARTS_STATE in each.roles and each.entry is call.entry for each in options(state)
    )
    is_repeated = not call.entry.caller_is_known or bool(call.loops) or bool(scopes(call, Tracing.TRACES))
    if is_kept or is_fresh or not is_repeated:
        return None
    return DroppedState("optimizer", call, None, False, _is_handed_back(program, call, state))


def _has_state(program: Program, optimizer: Value) -> bool:
    parts = list(origins([optimizer], lambda each: not (isinstance(each, Call) and each.is_opaque)))
    return any(State.COUNTS_STEPS in each.roles for each in parts) or any(
        keeps_state(program, each) for each in options(optimizer)
    )


def _is_handed_back(program: Program, call: Call, state: Value) -> bool:
    """Whether its function returns the old state, which shows that there is state to hand on."""
    held = _holders(program, [state])
    return any(
        each.keyword == "return"
        and each.value in held
        and call.is_inside(each.leaves)
        and each.index > call.index
        for each in program.events(Exit)
    )


def _trains_on(program: Program, call: Call, loop: Loop) -> bool:
    """Whether each pass starts from weights that the last one's update made."""
    taken = [each for each in made_in(loop, call.given) if isinstance(each, Carried) and each.loop is loop]
    return not set(uses(program, call)).isdisjoint(taken)


def _dropped_weights(program: Program, call: Call) -> DroppedState | None:
    weights = call.subject
    if weights is None or call.is_discarded or not call.loops:
        return None
    held = _holders(program, [call])
    carrying = {each.loop for each in held if isinstance(each, Carried)}
    for loop in executing_loops(program, call):
        if loop in carrying:
            continue
        inner = [each for each in call.loops if each in carrying and loop in each.loops]
        if (
            is_short(program, loop)
            or not is_same_each_pass(weights, loop)
            or (inner and not only_counts(loop))
        ):
            return None
        in_pass = [each for each in held - {call} if loop in each.loops and set(inner).isdisjoint(each.loops)]
        if any(map(_keeps, in_pass)) or loop.sort == "comprehension":
            return None
        return DroppedState("weights", call, loop, _is_returned(program, call, [call]))
    return None


def _dropped_statistics(program: Program) -> Iterator[DroppedState]:
    """One network of several may skip an update on purpose, so this asks that none be kept."""
    calls = [call for call in program.events(Call) if call.is_opaque and _renews_statistics(call)]
    if any(_is_kept(program, call, _second_results(program, call)) for call in calls):
        return
    for call in calls:
        is_repeated = call.loops or not call.entry.caller_is_known
        if is_repeated and scopes(call, Tracing.DIFFERENTIATES) and _has_statistics(program, call):
            yield DroppedState("statistics", call, innermost_loop(call), False)


def _has_statistics(program: Program, call: Call) -> bool:
    """Naming a collection as mutable does no harm where the model has none."""
    variables = options(call.arguments[0]) if call.arguments else []
    is_given = any(isinstance(each, Container) and _STATISTICS in each.entries.values for each in variables)
    return is_given or bool(program.calls(State.KEEPS_STATISTICS))


def _renews_statistics(call: Call) -> bool:
    named = [call.keywords[_MUTABLE_KEYWORD]] if _MUTABLE_KEYWORD in call.keywords else []
    return any(isinstance(each, Constant) and each.value == _STATISTICS for each in origins(named))
