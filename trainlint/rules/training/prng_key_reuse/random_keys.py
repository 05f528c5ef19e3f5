"""Random keys: which are one and the same, and which are used twice."""

from collections.abc import Hashable, Iterator

from trainlint.facts.flow.dataflow import computed_from, direct_uses
from trainlint.facts.frames import frames_around
from trainlint.facts.objects.aliases import calls_on, objects, unpacked
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Key
from trainlint.interpreter.alternatives import are_equal, identity, options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Constant,
    Container,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)

_NEAREST_USES = 4  # a use is compared with this many earlier uses of its key


def used_twice(program: Program) -> Iterator[tuple[Call, Call]]:
    """Pairs of draws, or of splits, that take one key. A draw and a split do not affect each other."""
    earlier: dict[Hashable, list[Call]] = {}
    for call in program.calls(Key.DRAWS, Key.SPLITS):
        key = call.argument("key")
        if key is None or (isinstance(key, Attribute) and may_be_replaced(program, key)):
            continue
        name = ("draw", _name_of(key)) if Key.DRAWS in call.roles else ("split", identity(key))
        if may_be_property(program, key):  # only one and the same reading of it is one key
            name = (name[0], key)
        others = earlier.setdefault((name, call.entry), [])
        if first := next((each for each in others[-_NEAREST_USES:] if _clash(program, each, call)), None):
            yield first, call
        others.append(call)


def _name_of(key: Value) -> Hashable:
    """Keys that are made from one seed are one key."""
    seed = key.subject if isinstance(key, Call) and Key.FROM_SEED in key.roles else None
    if seed is None:
        return identity(key)
    return Key.FROM_SEED, seed.value if isinstance(seed, Constant) else identity(seed)


def _clash(program: Program, first: Call, second: Call) -> bool:
    one, other = set(guards(first)), set(guards(second))
    if not (one <= other or other <= one) or any(guard.sort == "handler" for guard in one ^ other):
        return False
    if Key.SPLITS in first.roles:
        taken = [parts_used(program, each) for each in (first, second)]
        if not all(taken) or (None not in taken[0] | taken[1] and taken[0].isdisjoint(taken[1])):
            return False
        if first.frame and first.frame is second.frame:
            return True
    elif Key.REORDERS in first.roles and first.api == second.api:
        return False
    return not _treats_two_inputs_alike(program, first, second) and _meet(program, first, second)


def parts_used(program: Program, split: Call) -> set[Hashable]:
    """The positions of the new keys that are put to use; `None` stands for any."""
    used: set[Hashable] = set()
    for user in direct_uses(program, split):
        if isinstance(user, Item) and isinstance(user.key, Constant):
            if any(
                not isinstance(each, Write) or each.sort != "variable" for each in direct_uses(program, user)
            ):
                used.add(user.key.value)
        elif not isinstance(user, Write):
            used.add(None)
    return used


def _treats_two_inputs_alike(program: Program, first: Call, second: Call) -> bool:
    """Whether one function makes the same draw for other data, as for an image and its mask."""
    if first.syntax is not second.syntax:
        return False
    frames = [frames_around(call) for call in (first, second)]
    differing = [
        value
        for one, other in zip(*frames, strict=False)
        for value, counterpart in zip(one.call.given, other.call.given, strict=False)
        if not are_equal(value, counterpart)
    ]
    # Sizes are written as numbers; two layers of the same size are still two layers.
    return any(not _is_size(program, each) for each in differing) and not _is_shaped_by(first, differing)


def _is_size(program: Program, value: Value) -> bool:
    parts = unpacked(value)
    return all(isinstance(each, Constant) or program.is_a(each, Is.METADATA) for each in parts)


def _is_shaped_by(draw: Call, values: list[Value]) -> bool:
    """Whether the draw takes its whole shape from one of these, as noise and dropout masks do."""
    return any(
        each in values or (isinstance(each, Attribute) and each.base in values) for each in draw.given[1:]
    )


def _meet(program: Program, first: Call, second: Call) -> bool:
    """Whether the results are used together, and not just to show that they are equal."""
    one, other = computed_from(program, first), computed_from(program, second)
    shared = one & other
    if any(Key.COMPARES in each.roles or _compares(each, first, second) for each in shared):
        return False
    choices = [each.arguments for each in shared if isinstance(each, Call) and Key.SELECTS in each.roles]
    if any(_takes_one_of(arguments, one, other) for arguments in choices):
        return False
    is_combined = any(isinstance(each, (Call, Operation, Tuple, Container)) for each in shared)
    return is_combined or not _stored_on(one).isdisjoint(_stored_on(other))


def _stored_on(nodes: set[Node]) -> set[Value | None]:
    return {each.owner for each in nodes if isinstance(each, Write) and each.sort == "attribute"}


def _takes_one_of(arguments: list[Value], one: set[Node], other: set[Node]) -> bool:
    """Whether `where(test, a, b)` picks between them by a test that neither affects."""
    sides = [(each in one, each in other) for each in arguments]
    return sides[:1] == [(False, False)] and sorted(sides[1:]) == [(False, True), (True, False)]


def _compares(node: Node, first: Call, second: Call) -> bool:
    return isinstance(node, Operation) and node.symbol in ("==", "!=") and {*node.operands} == {first, second}


def may_be_property(program: Program, key: Value) -> bool:
    """Whether it is read from an unknown object, which may give a new key at each reading."""
    while isinstance(key, Item):
        key = key.base
    return isinstance(key, Attribute) and program.kind(key.base) is None


@remembered
def may_be_replaced(program: Program, part: Attribute | Item) -> bool:
    """Whether the object or list that holds it may get another, in sight or through an unknown method."""
    holder = part.base
    if any(isinstance(each, (Instance, Container)) for each in options(holder)):
        return True
    is_written = not objects(holder).isdisjoint(_written_to(program))
    return is_written or any(call.is_opaque for call in calls_on(program, holder))


@remembered
def _written_to(program: Program) -> set[Value]:
    return {each for write in program.events(Write) if write.owner for each in objects(write.owner)}
