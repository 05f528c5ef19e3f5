"""Move hand-written optimizer state from Python into variables."""

from trainlint import syntax
from trainlint.facts.blocks import runs_of
from trainlint.facts.expressions import argument_syntax
from trainlint.facts.flow.dataflow import origins, uses
from trainlint.facts.frames import running_function, sets_outer_variable
from trainlint.facts.graph_mode.graphs import adds_nodes, builds_in_default_graph, runs
from trainlint.facts.libraries import is_standard_library
from trainlint.facts.objects.aliases import objects, writes_to
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.versions.eras import graph_api, predates_tensorflow_1
from trainlint.findings import Span
from trainlint.frameworks.roles import Graph, Reuse
from trainlint.interpreter.alternatives import options, stands_for
from trainlint.interpreter.contexts import Frame, Loop, Unrolled
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import (
    Call,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Slice,
    Tuple,
    Unknown,
    Value,
)
from trainlint.rules.rebuilding.shared.builders import is_building
from trainlint.rules.rebuilding.shared.hoisting import locals_of
from trainlint.rules.rebuilding.shared.sharing import fillings
from trainlint.rules.rebuilding.shared.variation import ingredients, rebound_after, varies
from trainlint.rules.retention.graph_state_in_python.graph_state import PythonState
from trainlint.rules.retention.graph_state_in_python.keep_in_slots import KeepInSlots

_UNCHECKED_SHAPE_KEYWORD = "validate_shape"  # if it is false, a variable has no static shape


def keep_in_slots(program: Program, state: PythonState) -> KeepInSlots | None:
    """Only for state that starts at zero and goes into the update of one weight."""
    write = state.write
    if not state.is_chain or write.sort == "append" or isinstance(write.key, Slice):
        return None
    if predates_tensorflow_1(program) or not builds_in_default_graph(program, write):
        return None
    weight = _weight_updated(program, write)
    shaped = weight or _gradient_added(program, state)
    if not shaped or not _has_shape_of_weight(write) or _is_reset(program, state):
        return None
    if _runs_item_by_item(program, write) or _may_lack_static_shapes(program):
        return None
    return KeepInSlots(
        store=write.place,
        shaped=shaped,
        is_weight=bool(weight),
        tensorflow=graph_api(program),
        starts_at_zero=_starts_at_zero(program, state),
        only_builds=_only_builds(program, state),
        changing=_changing(program, state),
        safe=False,
        message="Keep the state in a non-trainable variable for each weight",
    )


@remembered
def _may_lack_static_shapes(program: Program) -> bool:
    """A slot starts as zeros in its weight's static shape."""
    return any(_UNCHECKED_SHAPE_KEYWORD in call.keywords for call in program.events(Call))


def _runs_item_by_item(program: Program, write: Write) -> bool:
    """Whether each weight's update is run as soon as it is built, so that no fix can build them once."""
    cell = write.syntax
    if not isinstance(cell, syntax.Subscript) or isinstance(cell.index, syntax.Constant):
        return False
    around = (each for each in write.chain(running_function(write)) if isinstance(each, (Loop, Unrolled)))
    innermost = next(around, None)
    return innermost is not None and bool(runs(program, innermost))


def _has_shape_of_weight(write: Write) -> bool:
    """Whether the formula takes in a gradient element by element, and not only a sum or a norm of one."""

    def keeps_shape(value: Value) -> bool:
        if not isinstance(value, Call):
            return True
        is_looked_up = value.method in ("get", "items", "values") or is_standard_library(value)
        return is_looked_up or Reuse.ELEMENT_WISE in value.roles

    return any(
        Graph.TRAIN_OP in each.roles or isinstance(each, Unknown)
        for each in origins([write.value], keeps_shape)
    )


def _only_builds(program: Program, state: PythonState) -> bool:
    """Whether its function changes nothing but the state and its own containers."""
    write, home = state.write, running_function(state.write)
    if state.loop and state.loop not in home.loops:
        return False
    if state.loop and any(
        each.change is None for each in fillings(program, program.events(Call, home), state.loop, home)
    ):
        return False
    own = objects(write.owner) if write.sort == "item" and write.owner else set()
    for other in program.events(Write, home):
        outer = (
            [each for each in objects(other.owner) - own if each.index < home.index] if other.owner else []
        )
        if (outer or sets_outer_variable(other)) and other.syntax is not write.syntax:
            return False
    return all(
        call.function or is_building(call) or (call.receiver and call.result)
        for call in program.events(Call, home)
    )


def _changing(program: Program, state: PythonState) -> frozenset[str]:
    home = running_function(state.write)
    rebound = rebound_after(program, state.write, home)
    if not (state.loop and isinstance(home, Frame)):
        return rebound
    given = [(name, value) for name, value in locals_of(program, home) if value.index <= home.index]
    return rebound | {name for name, value in given if _differs(program, value, state.loop)}


def _differs(program: Program, value: Value, loop: Loop) -> bool:
    """Whether a caller passes another value, or a new tensor, each time."""
    made = ingredients([value], loop)
    return varies(program, made, [loop]) or any(
        loop in each.loops and adds_nodes(program, each) for each in made
    )


def _weight_updated(program: Program, write: Write) -> Span | None:
    """The second of a pair for `apply_gradients`, or the target of an assignment."""
    home, spans = running_function(write), set()
    for user in uses(program, write.value, lambda each: not _ends_update(each)):
        if not isinstance(user, Value) or running_function(user) is not home:
            continue
        written = user.syntax
        if isinstance(user, Tuple) and isinstance(written, syntax.Display) and len(written.items) == 2:
            if any(Graph.TRAIN_OP in each.roles for each in uses(program, user)):
                spans.add(written.items[1].span)
        elif isinstance(user, Call) and Graph.ASSIGNS in user.roles and user.subject:
            target = argument_syntax(user, user.subject)
            spans.add(target.span if target else written.span)
    return spans.pop() if len(spans) == 1 else None


def _gradient_added(program: Program, state: PythonState) -> Span | None:
    """Where the formula takes in a gradient, if the whole list then goes into an update on each step."""
    write, home = state.write, running_function(state.write)
    updates = [each for each in uses(program, write.value) if Reuse.MAKES_SLOTS in each.roles]
    if write.sort != "item" or not any(
        running_function(each) is home and not guards(each, home) for each in updates
    ):
        return None
    for op in state.ops:
        if isinstance(op, Operation) and isinstance(op.syntax, syntax.Operator):
            for operand, written in zip(op.operands, op.syntax.operands, strict=False):
                picked_from = origins(
                    [operand], lambda each: isinstance(each, (Item, Element)) and not stands_for(each)
                )
                if isinstance(written, (syntax.Name, syntax.Subscript)) and any(
                    Graph.TRAIN_OP in each.roles for each in picked_from
                ):
                    return written.span
    return None


def _is_reset(program: Program, state: PythonState) -> bool:
    """Whether other code starts the state over, which a variable would not follow."""
    write, home = state.write, running_function(state.write)
    holders = objects(write.owner) if write.sort == "item" and write.owner else set()
    since = (state.loop or home).index
    if any(each.index > since for holder in holders for each in _removals(program).get(holder, ())):
        return True
    for other in {*writes_to(program, write), *_writes_about(program, holders)}:
        if other.index < since or other.syntax is write.syntax:
            continue
        if other.sort in ("item", "append"):
            is_first_fill = _is_first_fill(program, other, state)
            if other.owner and not holders.isdisjoint(objects(other.owner)) and not is_first_fill:
                return True
        elif (other.previous and (other.cells, other.slot) == (write.cells, write.slot)) or (
            other.previous
            and not holders.isdisjoint(objects(other.previous))
            and objects(other.value) != holders
        ):
            return True
    return False


@remembered
def _removals(program: Program) -> dict[Value, list[Removal]]:
    return grouped((holder, each) for each in program.events(Removal) for holder in objects(each.owner))


def _writes_about(program: Program, holders: set[Value]) -> set[Write]:
    """Those that change one of the containers, or put something else in its place."""
    return {write for each in holders for write in _writes_by_object(program).get(each, ())}


@remembered
def _writes_by_object(program: Program) -> dict[Value, list[Write]]:
    return grouped(
        (each, write)
        for write in program.events(Write)
        for value in filter(None, (write.owner, write.previous))
        for each in objects(value)
    )


def _is_first_fill(program: Program, other: Write, state: PythonState) -> bool:
    """Whether it gives an item its first value, before the formula or instead of it."""
    home = running_function(other)
    if home is not running_function(state.write) or not guards(other, home):
        return False
    is_rare = state.loop is None or not repeats_in(program, other, state.loop)
    return are_exclusive(program, other, state.write) or (is_rare and other.index < state.write.index)


def _ends_update(node: object) -> bool:
    return isinstance(node, Tuple) or (isinstance(node, Call) and Graph.ASSIGNS in node.roles)


def _starts_at_zero(program: Program, state: PythonState) -> bool:
    write = state.write
    if write.sort != "item" or write.owner is None:
        firsts = [each for each in options(state.read) if each is not write.value]
        return bool(firsts) and all(map(_is_zero, firsts))
    holders = objects(write.owner)
    if not all(isinstance(each, Container) for each in holders):
        return False
    held = [value for each in holders if isinstance(each, Container) for value in each.contents]
    for other in _writes_about(program, holders):
        if other.owner and other.sort != "attribute" and not holders.isdisjoint(objects(other.owner)):
            held += [other.value, *filter(None, [other.previous])]
    stored = {each.value for each in runs_of(program, write)}
    return all(each in stored or _is_zero(each) for value in held for each in options(value))


def _is_zero(value: Value) -> bool:
    if isinstance(value, Constant):
        return value.value in (0, None)
    if isinstance(value, Call) and Reuse.HOLDS_ARGUMENT in value.roles and value.subject:
        return _is_zero(value.subject)
    return Reuse.ZEROS in value.roles
