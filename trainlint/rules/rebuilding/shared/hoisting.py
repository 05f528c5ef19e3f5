"""Where to build something once: before the loop, or else in place behind a cache.

A unit is an expression that the fix takes out of the loop: an op, an optimizer, or a call that builds one.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from typing import Any

from trainlint.api import Program, Span, grouped, remembered
from trainlint.api.code import names_in, syntax
from trainlint.api.flow import ANYTHING, options, sources_of, stays_same_object, varies_with
from trainlint.api.graphs import adds_nodes, is_graph_mode, is_symbolic
from trainlint.api.hoisting import (
    changes_in_place,
    container_changes,
    events_during,
    events_in_call,
    ingredients,
    is_inert,
    locals_of,
    rebound_after,
    variables_set,
    with_viewed,
    written_name,
)
from trainlint.api.libraries import FREEZING_SWITCH, GRADIENT_FLAG, package_of
from trainlint.api.objects import contents_of, identity, with_contents
from trainlint.api.order import (
    frames_between,
    in_order_of,
    is_earlier,
    is_later,
    made_before,
    running_function,
    self_of,
    sets_outer_variable,
    site_in,
)
from trainlint.api.roles import Is, Python, Reuse, Training
from trainlint.api.trace import (
    Api,
    Call,
    Constant,
    Container,
    Context,
    Entry,
    Frame,
    Instance,
    Loop,
    Node,
    Operation,
    Tuple,
    Value,
    Write,
)
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Filling, KeyPart
from trainlint.rules.rebuilding.shared.codemods.cache import Cache
from trainlint.rules.rebuilding.shared.codemods.hoist import Hoist
from trainlint.rules.rebuilding.shared.early_errors import (
    is_always_reached,
    may_fail_early,
    reads_what_loop_sets,
    tries_for_runs,
)

FREEZING_ATTRIBUTES = (GRADIENT_FLAG, FREEZING_SWITCH)
_HASHABLE = (Is.TENSOR, Is.MODEL, Is.OPTIMIZER, Is.SESSION, Reuse.HASHABLE)


def hoisted(program: Program, plan: BuildOnce, units: Sequence[Value], loop: Loop) -> Hoist | None:
    """Build `units` before `loop`. None if that is in a caller, or if building may then fail."""
    if not _is_written_beside(loop, units[0]):
        return None
    if may_fail_early(program, units, all_ingredients(program, units, loop), loop):
        return None
    if reads_what_loop_sets(program, units, loop):
        return None
    return Hoist(
        **_fields(plan, _rebound_in(program, loop)),
        loop=loop.syntax.span,
        passable=tries_for_runs(program, loop),
        may_be_skipped=not is_always_reached(program, units, loop),
    )


def cached(program: Program, plan: BuildOnce, units: Sequence[Value], loops: Sequence[Loop]) -> Cache | None:
    """Build `units` on first use. None if the cache would be made anew by `loops`, or would go stale."""
    frame, loop = running_function(units[0]), loops[0]
    if _is_written_beside(loop, units[0]):
        keys = _keys(program, variables_set(program, frame, loop), loops)
        return Cache(**_fields(plan, _rebound_in(program, loop)), loop=loop.syntax.span, keys=keys)
    if not isinstance(frame, Frame) or loop in frame.function.loops or _is_shared_callback(program, frame):
        return None
    rebound = rebound_after(program, units[0]) | _refilled_names(program, loop)
    bare_names = {name.lstrip(".") for name in rebound}
    called = (event for unit in units for event in events_in_call(program, unit) if isinstance(event, Frame))
    if any(bare_names & names_in(callee.function.definition) for callee in called):
        return None
    owner = None
    if frame.function.owner and frame.function.binding in ("instance", "property"):
        name, value = next(locals_of(program, frame), ("", frame.call))
        owner = name if isinstance(value, Instance) and stays_same_object(value, loop).always else None
    return Cache(**_fields(plan, rebound), keys=_keys(program, locals_of(program, frame), loops), owner=owner)


def outermost_builder(program: Program, built: Value, loop: Loop) -> Value:
    """The outermost inert call on the way from `loop` to `built`, or else `built` itself."""
    for frame in frames_between(loop, built):
        call = frame.call
        is_written = isinstance(call.syntax, (syntax.Call, syntax.Attribute))
        needs_edit = any(Reuse.DELETES_CHECKPOINTS in event.roles for event in events_in_call(program, call))
        if is_written and not needs_edit and is_inert(program, call, loop):
            return call
    return built


def all_ingredients(
    program: Program, units: Sequence[Value], loop: Loop, without: Collection[Value] = ()
) -> list[Value]:
    """The `ingredients` of `units`, and of all that is computed in the functions which they call."""
    inner = (event for unit in units for event in events_in_call(program, unit))
    return ingredients(
        [*units, *(part for part in inner if isinstance(part, (Call, Operation)))], loop, without
    )


@remembered
def inert_calls(program: Program, loop: Loop, function: Context) -> frozenset[Span]:
    """The calls written in `function` that are inert each time that `loop` makes them."""
    own = (call for call in program.events(Call, loop) if running_function(call) is function)
    by_span = grouped((call.syntax.span, call) for call in own)
    return frozenset(span for span in by_span if all(is_inert(program, call, loop) for call in by_span[span]))


def fillings(program: Program, parts: Sequence[Value], loop: Loop, function: Context) -> frozenset[Filling]:
    """What changes or uses up the lists, dicts and iterators that `function` makes along with `parts`."""
    return frozenset(
        Filling(
            site_in(function, holder).syntax.span,
            site_in(function, change).syntax.span if change.is_inside(function) else None,
        )
        for change, holder in container_changes(program, set(parts), loop)
        if is_later(holder, loop) and holder.is_inside(function)
    )


def freezes(program: Program, loop: Loop) -> bool:
    """Whether `loop` changes which weights train. Only a new optimizer or train op follows that."""
    switches = (write.target in FREEZING_ATTRIBUTES for write in program.events(Write, loop))
    return bool(program.calls(Training.FREEZES, inside=loop)) or any(switches)


def is_changed_from(program: Program, value: Value, loop: Loop) -> bool:
    """Whether the object `value`, or an item or view of it, may be changed in `loop` or after it."""
    last = _last_changes(program, loop.entry).get(value)
    return last is not None and is_later(last, loop)


def is_list(value: Value) -> bool:
    """Whether `value` is a list, a dict or a set, written out or made by `list(...)`."""
    return isinstance(value, Container) or Python.SAME_ITEMS in value.roles


@remembered
def _last_changes(program: Program, entry: Entry) -> dict[Value, Node]:
    changes = in_order_of(changes_in_place(program, entry), lambda change: change[0])
    return {whole: event for event, changed in changes for whole in with_viewed(program, [changed])}


@remembered
def _changed_lists(program: Program, entry: Entry) -> list[Value]:
    return list(filter(is_list, _last_changes(program, entry)))


def _refilled_names(program: Program, loop: Loop) -> set[str]:
    """The names, also as attributes, of the older lists and dicts that change in `loop` or after it."""
    older = (held for held in _changed_lists(program, loop.entry) if is_earlier(held, loop))
    names = [held.name for held in older if held.name and is_changed_from(program, held, loop)]
    return {*names, *(f".{name}" for name in names)}


def _rebound_in(program: Program, loop: Loop) -> frozenset[str]:
    """The attributes that `loop` sets, and the outer variables that the functions it calls set."""
    return frozenset(
        written_name(write)
        for write in events_during(program, Write, loop)
        if write.kind == "attribute" or (sets_outer_variable(write) and write.frame is not loop.frame)
    )


def _is_written_beside(loop: Loop, unit: Value) -> bool:
    return loop.kind in ("for", "while") and running_function(loop) is running_function(unit)


def _fields(plan: BuildOnce, rebound: frozenset[str]) -> dict[str, Any]:
    return {field.name: getattr(plan, field.name) for field in fields(plan)} | {"rebound": rebound}


def _is_shared_callback(program: Program, frame: Frame) -> bool:
    """Whether `frame` is a hook of a callback that goes to several fits, each with another `model`."""
    owner = self_of(frame)
    if owner is None or frame.entry.kind != "hooks":
        return False
    fits_by_callback = grouped(
        (callback, fit)
        for fit in program.calls(Training.FITS)
        for callback in with_contents(fit.given)
        if isinstance(callback, Instance) and callback.of is owner.of
    )
    return any(
        len({identity(fit.receiver or fit) for fit in fits}) > 1
        or any(
            not stays_same_object(fit.receiver or fit, loop).always
            for fit in fits
            for loop in fit.loops
            if loop not in callback.loops
        )
        for callback, fits in fits_by_callback.items()
    )


def _keys(program: Program, held: Iterable[tuple[str, Value]], loops: Sequence[Loop]) -> dict[str, KeyPart]:
    """The names that can key a cache: their values are hashable, and the same few in all iterations."""
    parts: dict[str, set[KeyPart | None]] = {}
    for name, value in held:
        varies = any(varies_with(program, value, loop).always for loop in loops)
        is_new = varies or _holds_new_object(program, value, loops[0])
        parts.setdefault(name, set()).add(None if is_new else _key_part(program, value))
    return {name: part for name, (part, *others) in parts.items() if part and not others}


def _holds_new_object(program: Program, value: Value, loop: Loop) -> bool:
    """Whether `loop` makes some part of `value`, and does not only pick or group older objects."""

    def is_made(part: Value) -> bool:
        if isinstance(part, Call) and package_of(part) != "builtins":
            return not program.is_a(part, Is.GRAPH_STRUCTURE) or adds_nodes(program, part)
        return isinstance(part, Instance) or adds_nodes(program, part)

    since_loop = ANYTHING.stopping_at(lambda part: made_before(part, loop))
    return any(is_later(part, loop) and is_made(part) for part in sources_of(program, [value], since_loop))


def _key_part(program: Program, value: Value) -> KeyPart | None:
    if program.is_a(value, Is.OPTIONS):
        return "text"
    if all(_is_hashable(program, option) for option in options(value)):
        return "whole"
    if isinstance(value, Tuple) or (isinstance(value, Container) and value.collection == "list"):
        return "items" if all(_is_hashable(program, item) for item in contents_of(value)) else None
    lists_tensors = isinstance(value, Call) and is_symbolic(program, value) and is_graph_mode(program)
    return "items" if lists_tensors else None


def _is_hashable(program: Program, value: Value) -> bool:
    if isinstance(value, Instance):
        return not any(base.has_fields or "__eq__" in base.members.values for base in value.of.mro)
    if is_symbolic(program, value) and not is_graph_mode(program):
        return False  # TensorFlow refuses to hash an eager tensor
    return isinstance(value, (Constant, Api)) or program.is_a(value, *_HASHABLE)
