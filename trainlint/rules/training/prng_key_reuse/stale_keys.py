"""Random keys that stay the same on every pass of a loop, or on every call of a method."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import changes_with, computed_from, direct_uses, is_same_each_pass, made_in
from trainlint.facts.loops import is_short, only_counts
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.positions import inside_of
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.tracing.compilation import executing_loops
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Key, State, Traced, Tracing, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Carried, Constant, Container, Instance, Item, Value
from trainlint.rules.training.prng_key_reuse.random_keys import may_be_property, may_be_replaced, parts_used

# Keywords of Flax's `apply`, which programs call on objects of any origin.
_KEYS_KEYWORD = "rngs"


@dataclass(frozen=True)
class RepeatedDraw:
    """A draw whose key is the same on each pass of `context`, or without one, on each call of a method."""

    draw: Call
    key: Value  # the one that never advances, from which the draw's own may be split
    context: Context | None

    @property
    def use(self) -> Call:
        """The split that takes that key, or else the draw."""
        split = _parent(self.draw.argument("key") or self.key)
        return split if split and split.subject is self.key else self.draw


def repeated_draws(program: Program) -> Iterator[RepeatedDraw]:
    for draw, key in _draws(program):
        contexts: list[Context] = [*executing_loops(program, draw), *scopes(draw, Traced.ITERATES)]
        for context in contexts:
            if (fixed := _fixed_source(program, key, context)) and _needs_new_numbers(program, draw, context):
                yield RepeatedDraw(draw, fixed, context)
                break
        else:
            if stored := _stale_attribute(program, draw, key):
                yield RepeatedDraw(draw, stored, None)


def _draws(program: Program) -> Iterator[tuple[Call, Value]]:
    """Calls of samplers, and calls of models that are given keys while they are differentiated."""
    for call in program.calls(Key.DRAWS):
        if key := call.argument("key"):
            yield call, key
    if program.calls(Tracing.DIFFERENTIATES):
        for call in program.events(Call):
            keys = call.keywords.get(_KEYS_KEYWORD)
            if isinstance(keys, Container) and call.is_opaque and scopes(call, Tracing.DIFFERENTIATES):
                yield from ((call, key) for key in keys.contents[:1])


def _parent(key: Value) -> Call | None:
    """The split that it is a known part of."""
    if isinstance(key, Item) and isinstance(key.key, Constant) and Key.SPLITS in key.base.roles:
        return key.base if isinstance(key.base, Call) else None
    return None


def _fixed_source(program: Program, key: Value, context: Context) -> Value | None:
    """The value that it is made from, if that and so the key itself are the same on each pass."""
    if may_be_property(program, key) and key.is_inside(context):
        return None
    if _is_fixed(program, key, context):
        return key
    source = _parent(key) or key
    if not (isinstance(source, Call) and source.subject):
        return None
    if Key.FROM_SEED in source.roles:
        return source if _is_fixed_number(program, source.subject, context) else None
    is_unmixed = Key.FOLDS_IN in source.roles and _is_fixed_number(program, source.given[-1], context)
    return (
        _fixed_source(program, source.subject, context) if is_unmixed or Key.SPLITS in source.roles else None
    )


def _is_fixed_number(program: Program, value: Value, context: Context) -> bool:
    """An attribute may be a count of steps, which its owner advances out of sight."""
    if isinstance(value, (Attribute, Item)):
        return number(program, value, or_default=True) is not None and _is_fixed(program, value, context)
    return _is_fixed(program, value, context)


def _is_fixed(program: Program, value: Value, context: Context) -> bool:
    if isinstance(value, Attribute) and isinstance(context, Loop) and _keeps_field(value, context):
        return True
    if isinstance(value, (Attribute, Item)):
        parts = [value.base, value.key] if isinstance(value, Item) else [value.base]
        return not may_be_replaced(program, value) and all(
            _is_fixed(program, each, context) for each in parts
        )
    return is_same_each_pass(value, context) if isinstance(context, Loop) else not value.is_inside(context)


def _keeps_field(field: Attribute, loop: Loop) -> bool:
    """Whether it belongs to a state that the loop replaces, but always with this field left as it is."""
    state = field.base
    if not (isinstance(state, Carried) and state.loop is loop and state.following):
        return False
    successor = state.following
    return (
        isinstance(successor, Call)
        and State.REPLACES in successor.roles
        and successor.receiver is state
        and not successor.spread
        and field.attribute not in successor.keywords
    )


def _needs_new_numbers(program: Program, draw: Call, context: Context) -> bool:
    """False where equal numbers are the point: previews, evaluation, and runs that are to be compared."""
    reached = {each for each in computed_from(program, draw) if each.is_inside(context)}
    if not isinstance(context, Loop):
        opening = program.trace.events[context.index - 1]
        return not reached.isdisjoint(getattr(opening, "callback_results", None) or ())
    if is_short(program, context):
        return False
    cells = [cell for cell in context.carried if cell in computed_from(program, draw)]
    if updates(program, context):
        return _is_trained_on(program, draw, context, reached, cells)
    if len(draw.loops) > len(context.open_loops):
        return False
    is_sum = all(isinstance(cell.initial, Constant) for cell in cells)
    if cells and (only_counts(context) or not is_sum):
        return True
    return _is_collected_as_samples(program, draw, context, reached)


def _is_trained_on(
    program: Program, draw: Call, loop: Loop, reached: set[Node], cells: list[Carried]
) -> bool:
    """Whether one run of training takes the numbers. They go into `reached`, and stay in `cells`."""
    if program.calls(Training.STARTS_STATE, Training.MAKES_OPTIMIZER, inside=loop):
        return False
    fed = [each for each in updates(program, loop) if each in reached or _makes_draw(program, each, draw)]
    taken = made_in(loop, [each for each in fed if isinstance(each, Value)])
    is_step = any(each.loops[-1] is loop for each in fed)
    return any(cell in taken for cell in cells) or (is_step and only_counts(loop) and not cells)


def _is_collected_as_samples(program: Program, draw: Call, loop: Loop, reached: set[Node]) -> bool:
    """Whether the loop gathers results that are all equal, or that differ only in their size."""
    appends = [each for each in reached if isinstance(each, Write) and each.sort == "append"]
    collected = [write.value for write in appends if write.owner and loop not in write.owner.loops]
    if loop.sort == "comprehension":
        holders = (each for each in computed_from(program, draw) if isinstance(each, Container))
        collected += [item for each in holders if each.syntax is loop.syntax for item in each.loose]
    is_resized = any(changes_with(each, loop) for each in draw.given[1:])
    return any(
        (is_resized and Key.REORDERS not in draw.roles)
        or (only_counts(loop) and not changes_with(item, loop))
        for item in collected
    )


def _makes_draw(program: Program, event: Node, draw: Call) -> bool:
    """Whether it is a call of a gradient function that makes the draw."""
    return any(
        scope is inside_of(program, event)
        for scope in scopes(draw, Tracing.DIFFERENTIATES)
        if isinstance(event, Call) and scope.value is event.callee
    )


def _stale_attribute(program: Program, draw: Call, key: Value) -> Value | None:
    """The attribute that a method takes its key from, if the method leaves that as it is."""
    entry, split = draw.entry, _parent(key)
    stored = split.argument("key") if split else key
    if entry.caller_is_known or stored is None:
        return None
    settings = [write for each in options(stored) for write in _attribute_writes(program).get(each, ())]
    homes = {(write.cells, write.slot) for write in settings if write.entry is not entry}
    if not homes:
        return None
    # A method that neither trains nor drops a new key may want the same numbers on each call.
    if split:
        parts = [each for each in direct_uses(program, split) if isinstance(each, Item)]
        is_meant_to_vary = len(parts_used(program, split)) < len(parts) or bool(updates(program, entry))
    else:
        is_meant_to_vary = len(options(stored)) == 1 and bool(updates(program, entry))
    is_renewed = any(
        (write.cells, write.slot) in homes
        and write.index > (split or draw).index
        and write.value is not stored
        and not are_exclusive(program, write, draw)
        for write in program.events(Write, entry)
    )
    return stored if is_meant_to_vary and not is_renewed else None


@remembered
def _attribute_writes(program: Program) -> dict[Value, list[Write]]:
    writes = (each for each in program.events(Write) if each.sort == "attribute")
    return grouped((write.value, write) for write in writes if isinstance(write.owner, Instance))
