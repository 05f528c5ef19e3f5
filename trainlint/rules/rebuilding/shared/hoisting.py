"""Where to build something once: before the loop, or else in place behind a cache."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from trainlint.facts.flow.dataflow import changes_with, is_same_each_pass, origins
from trainlint.facts.frames import running_function, self_of
from trainlint.facts.graph_mode.graphs import adds_nodes, is_graph_mode, is_symbolic
from trainlint.facts.objects.aliases import contents_of, with_contents
from trainlint.facts.program import Program, grouped
from trainlint.facts.source_code import names_in
from trainlint.frameworks.roles import Is, Reuse, Training
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Context, Frame, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Constant,
    Container,
    Instance,
    Item,
    Namespace,
    Operation,
    Tuple,
    Value,
)
from trainlint.rules.rebuilding.shared.absence import (
    is_always_reached,
    may_fail_early,
    reads_what_loop_sets,
    tries_for_runs,
)
from trainlint.rules.rebuilding.shared.builders import events_of
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, KeyPart
from trainlint.rules.rebuilding.shared.codemods.cache import Cache
from trainlint.rules.rebuilding.shared.codemods.hoist import Hoist
from trainlint.rules.rebuilding.shared.variation import ingredients, rebound_after, rebound_in, refilled_names


def hoisted(
    program: Program, common: BuildOnce, units: Sequence[Value], loops: Sequence[Loop]
) -> Hoist | None:
    """Build it before the loop. None if that is in a caller, or if building may then fail."""
    loop, home = loops[0], running_function(units[0])
    inner, made = _events_and_ingredients(program, units, loop)
    if not _is_written_in(loop, home) or may_fail_early(program, units, made, loop):
        return None
    if reads_what_loop_sets(program, inner, loop):
        return None
    return Hoist(
        **_fields(common, rebound_in(program, loop, home)),
        loop=loop.syntax.span,
        passable=tries_for_runs(program, loop),
        may_be_skipped=not is_always_reached(program, units, loop),
    )


def _events_and_ingredients(
    program: Program, units: Sequence[Value], loop: Loop
) -> tuple[list[Node], list[Value]]:
    """What happens in the functions that `units` call, and all that goes into them."""
    inner = [each for unit in units if isinstance(unit, Call) for each in events_of(program, unit)]
    return inner, ingredients(
        [*units, *(each for each in inner if isinstance(each, (Call, Operation)))], loop
    )


def cached(
    program: Program, common: BuildOnce, units: Sequence[Value], loops: Sequence[Loop]
) -> Cache | None:
    """Build it on first use. None if the cache itself would be made anew by the loop."""
    home, loop = running_function(units[0]), loops[0]
    if _is_written_in(loop, home):
        written = [(str(each.target), each.value) for each in _variables_set(program, loop, home)]
        keys = _keys(program, written, loops)
        return Cache(**_fields(common, rebound_in(program, loop, home)), loop=loop.syntax.span, keys=keys)
    if not isinstance(home, Frame) or loop in home.function.loops:
        return None
    if _is_hook_of_several_models(program, home):
        return None
    keys = _keys(program, locals_of(program, home), loops)
    owner = None
    if home.function.owner and home.function.binding in ("instance", "property"):
        name, value = next(locals_of(program, home), ("", home.call))
        owner = name if isinstance(value, Instance) and is_same_each_pass(value, loop) else None
    rebound = rebound_after(program, units[0], home) | refilled_names(program, loop)
    inner, _ = _events_and_ingredients(program, units, loop)
    called = (each.function.definition for each in inner if isinstance(each, Frame))
    if any(not names_in(each).isdisjoint(name.lstrip(".") for name in rebound) for each in called):
        return None
    return Cache(**_fields(common, rebound), keys=keys, owner=owner)


def kept_on_self(
    program: Program, common: BuildOnce, unit: Value, loop: Loop, trained: Collection[Value]
) -> Cache | None:
    """Keep an optimizer in an attribute, if its method always trains the same weights for one object."""
    home, cache = running_function(unit), cached(program, common, [unit], [loop])
    if not (cache and cache.owner and isinstance(home, Frame)):
        return None
    holders = {_name_leading_to(program, home, each, cache.rebound) for each in trained}
    return cache if holders <= {cache.owner, ""} else None


def _is_hook_of_several_models(program: Program, home: Frame) -> bool:
    """Whether one callback goes to several fits, each of which gives it another `model`."""
    owner = self_of(home)
    if owner is None or home.entry.sort != "hooks":
        return False
    fits = grouped(
        (each, fit)
        for fit in program.calls(Training.FITS)
        for each in with_contents(fit.given)
        if isinstance(each, Instance) and each.of is owner.of
    )
    return any(
        len({identity(fit.receiver or fit) for fit in own}) > 1
        or any(
            not is_same_each_pass(fit.receiver or fit, loop)
            for fit in own
            for loop in fit.loops
            if loop not in callback.loops
        )
        for callback, own in fits.items()
    )


def _name_leading_to(program: Program, home: Frame, model: Value, rebound: frozenset[str]) -> str | None:
    """The local name that leads to a model; "" if an outer name always does, and else none."""
    held = dict(reversed(list(locals_of(program, home))))
    reachable = {name: with_contents([value]) for name, value in held.items()}
    if name := next((name for name in reversed(held) if model in reachable[name]), None):
        return name
    for name, value in held.items():
        attributes = value.attributes.values if isinstance(value, Instance) else {}
        keeps_it = any(
            model in options(each) and f".{key}" not in rebound for key, each in attributes.items()
        )
        if keeps_it or (isinstance(model, Attribute) and model.base is value):
            return name
    if any(model in origins([each], _is_part) for each in home.call.given):
        return None  # a caller hands over only its weights
    namespace: Namespace | None = home.function.namespace
    while namespace:
        if any(each is model and key not in rebound for key, each in namespace.variables.values.items()):
            return ""
        namespace = namespace.parent
    return None


def _is_part(value: Value) -> bool:
    return isinstance(value, (Attribute, Container, Item, Tuple))


def _is_written_in(loop: Loop, home: Context) -> bool:
    return loop.sort in ("for", "while") and running_function(loop) is home


def _keys(program: Program, held: Iterable[tuple[str, Value]], loops: Sequence[Loop]) -> dict[str, KeyPart]:
    """The names whose values are all hashable, and the same few on every pass."""
    parts: dict[str, set[KeyPart | None]] = {}
    for name, value in held:
        is_stable = not any(changes_with(value, each) for each in loops) and _is_older(
            program, value, loops[0]
        )
        parts.setdefault(name, set()).add(_key_part(program, value) if is_stable else None)
    return {name: part for name, (part, *others) in parts.items() if part and not others}


def _variables_set(program: Program, inside: Context, home: Context) -> list[Write]:
    return [
        each
        for each in program.events(Write, inside)
        if each.sort == "variable" and running_function(each) is home
    ]


def _fields(common: BuildOnce, rebound: frozenset[str]) -> dict[str, Any]:
    return {field.name: getattr(common, field.name) for field in fields(common)} | {"rebound": rebound}


def locals_of(program: Program, home: Frame) -> Iterator[tuple[str, Value]]:
    """Each value that a parameter or a variable of the call gets, the first parameter's first."""
    call, function = home.call, home.function
    positional = iter(call.arguments)
    for parameter in function.definition.parameters:
        value = next(positional, None) if parameter.passing == "position" else None
        default = None if call.spread else function.defaults.get(parameter.name)
        yield parameter.name, value or call.keywords.get(parameter.name) or default or call
    for write in _variables_set(program, home, home):
        yield str(write.target), write.value


def _is_older(program: Program, value: Value, loop: Context) -> bool:
    """Whether the loop only picks it out or groups it, and does not make it."""
    return not any(
        each.index > loop.index
        and (isinstance(each, Instance) or adds_nodes(program, each) or _is_made_object(program, each))
        for each in origins([value], lambda each: each.index > loop.index)
    )


def _is_made_object(program: Program, value: Value) -> bool:
    return (
        isinstance(value, Call)
        and not program.is_a(value, Is.GRAPH_STRUCTURE)
        and not (value.api or "").startswith("builtins.")
    )


def _key_part(program: Program, value: Value) -> KeyPart | None:
    if program.is_a(value, Is.OPTIONS):
        return "text"
    if all(_is_hashable(program, each) for each in options(value)):
        return "whole"
    if isinstance(value, Tuple) or (isinstance(value, Container) and value.collection == "list"):
        items = contents_of(value)
        return "items" if all(_is_hashable(program, each) for each in items) else None
    return (
        "items"
        if isinstance(value, Call) and is_symbolic(program, value) and is_graph_mode(program)
        else None
    )


def _is_eager_tensor(program: Program, value: Value) -> bool:
    """TensorFlow refuses to hash one."""
    return is_symbolic(program, value) and not is_graph_mode(program)


def _is_hashable(program: Program, value: Value) -> bool:
    if isinstance(value, Instance):
        return not any(each.has_fields or "__eq__" in each.members.values for each in value.of.lineage)
    if _is_eager_tensor(program, value):
        return False
    traits = (Is.TENSOR, Is.MODEL, Is.OPTIMIZER, Is.SESSION, Reuse.HASHABLE)
    return isinstance(value, (Constant, Api)) or any(program.is_a(value, trait) for trait in traits)
