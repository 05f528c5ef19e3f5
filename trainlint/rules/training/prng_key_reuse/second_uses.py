"""Keys that two draws, or two splits, both take."""

from collections.abc import Hashable, Iterator

from trainlint.api import Program, remembered
from trainlint.api.flow import (
    NUMBERS,
    are_equal,
    direct_uses,
    formats_or_prints,
    inputs,
    is_operation,
    may_be_instance,
    reached_by,
    users_of,
)
from trainlint.api.objects import changed_by_unknown_code, identity, known_changes, unpacked
from trainlint.api.order import frames_around, guards, runs_with
from trainlint.api.roles import Is, Key
from trainlint.api.trace import (
    Attribute,
    Call,
    Constant,
    Container,
    Instance,
    Item,
    Node,
    Operation,
    Tuple,
    Value,
    Write,
)

_NEAREST_USES = 4  # a use is compared with only so many earlier ones, which keeps the cost linear

_TAKES_NUMBERS = NUMBERS.stopping_at(
    lambda value: formats_or_prints(value) or Key.ONLY_SHAPES in value.roles
).also(
    lambda _, call: (
        call.given[:1] if isinstance(call, Call) and call.may_act_as(Key.ONLY_SHAPES_AFTER_KEY) else []
    )
)


def second_uses(program: Program) -> Iterator[tuple[Value, Call, Call]]:
    """Each key with an earlier and a later use. A draw and a split do not affect each other."""
    uses_by_key: dict[Hashable, list[Call]] = {}
    for call in program.calls(Key.DRAWS, Key.SPLITS):
        key = call.argument("key")
        if key is None or (isinstance(key, Attribute) and may_get_new_parts(program, key.base)):
            continue
        earlier = uses_by_key.setdefault(
            (_key_identity(program, key, call), Key.DRAWS in call.roles, call.entry), []
        )
        if first := next((use for use in earlier[-_NEAREST_USES:] if _clash(program, use, call)), None):
            yield key, first, call
        earlier.append(call)


def _key_identity(program: Program, key: Value, use: Call) -> Hashable:
    """Equal for keys that are certainly the same. For draws, that includes keys made from one seed."""
    if may_be_property(program, key):
        return key
    if Key.DRAWS in use.roles and isinstance(key, Call) and Key.FROM_SEED in key.roles and key.subject:
        return Key.FROM_SEED, key.subject.value if isinstance(key.subject, Constant) else identity(
            key.subject
        )
    return identity(key)


def _clash(program: Program, first: Call, second: Call) -> bool:
    """Whether two uses of one key run together, and give numbers that are meant to be independent."""
    is_retry = any(guard.kind == "handler" for guard in {*guards(first)} ^ {*guards(second)})
    if is_retry or not (runs_with(program, first, second).always or runs_with(program, second, first).always):
        return False
    if Key.SPLITS in first.roles:
        one, other = used_subkeys(program, first), used_subkeys(program, second)
        if not (one and other) or (None not in one | other and one.isdisjoint(other)):
            return False
        if first.frame and first.frame is second.frame:
            return True
    elif Key.REORDERS in first.roles and first.api == second.api:  # one order for inputs and labels
        return False
    if _share_one_draw(program, first, second):
        return False
    return not _treats_two_inputs_alike(program, first, second) and _are_combined(program, first, second)


def _share_one_draw(program: Program, first: Call, second: Call) -> bool:
    """Whether a draw is written twice on purpose: for `mu + e` and `mu - e`, or to flip image and mask."""
    if Key.DRAWS not in first.roles or first.syntax is second.syntax:
        return False
    if program.code(first) != program.code(second):
        return False
    one, other = _numbers_from(program, first), _numbers_from(program, second)
    shifts = [
        {
            (use.symbol, use.operands[0])
            for use in own
            if is_operation(use, "+", "-") and use.operands[0] not in own
        }
        for own in (one - other, other - one)
    ]
    if any(("-" if sign == "+" else "+", centre) in shifts[1] for sign, centre in shifts[0]):
        return True
    is_scalar = any(isinstance(given, Tuple) and not given.items for given in first.given)
    is_scalar = is_scalar or all(isinstance(given, Constant) for given in first.given[1:])
    shared = one & other
    meetings = [node for node in shared if isinstance(node, Value) and shared.isdisjoint(inputs(node))]
    are_applied = all(isinstance(node, Tuple) and {first, second}.isdisjoint(node.items) for node in meetings)
    return is_scalar and bool(meetings) and are_applied


def used_subkeys(program: Program, split: Call) -> set[Hashable]:
    """The positions of the new keys that are used, and not just named. `None` stands for any position."""
    used: set[Hashable] = set()
    for user in direct_uses(program, split):
        if isinstance(user, Item) and isinstance(user.key, Constant):
            if not all(
                isinstance(use, Write) and use.kind == "variable" for use in direct_uses(program, user)
            ):
                used.add(user.key.value)
        elif not isinstance(user, Write):
            used.add(None)
    return used


def _treats_two_inputs_alike(program: Program, first: Call, second: Call) -> bool:
    """Whether one function makes the same draw for other data, as for the crop of an image and its mask."""
    if first.syntax is not second.syntax:
        return False
    differing = [
        argument
        for one, other in zip(frames_around(first), frames_around(second), strict=False)
        for argument, counterpart in zip(one.call.given, other.call.given, strict=False)
        if not are_equal(argument, counterpart)
    ]
    # A function that gets only other sizes makes a second layer, which needs numbers of its own.
    parts = (part for argument in differing for part in unpacked(argument))
    only_sizes_differ = all(isinstance(part, Constant) or program.is_a(part, Is.METADATA) for part in parts)
    # So do noise and dropout masks, which take their whole shape from the data.
    is_shaped_by_data = any(
        shape in differing or (isinstance(shape, Attribute) and shape.base in differing)
        for shape in first.given[1:]
    )
    return not (only_sizes_differ or is_shaped_by_data)


def _are_combined(program: Program, first: Call, second: Call) -> bool:
    """Whether the results are used together, other than to compare them or to pick one of them."""
    one, other = _numbers_from(program, first), _numbers_from(program, second)
    shared = one & other
    for node in shared:
        match node:
            case Operation(symbol="==" | "!=") if {*node.operands} == {first, second}:
                return False
            case Call() if Key.COMPARES in node.roles or _picks_one(node, one, other):
                return False
    is_combined = any(isinstance(node, (Call, Operation, Tuple, Container)) for node in shared)
    return is_combined or not _stored_on(one).isdisjoint(_stored_on(other))


@remembered
def _numbers_from(program: Program, use: Call) -> set[Node]:
    """What is computed from the numbers of `use`, and not just from their shape, and the writes of that."""
    reached = reached_by(program, [use], _TAKES_NUMBERS)
    return {
        *reached,
        *(user for value in reached for user in users_of(program, value) if isinstance(user, Write)),
    }


def _picks_one(call: Call, one: set[Node], other: set[Node]) -> bool:
    """Whether `call` is `where(test, a, b)`, with `a` in `one`, `b` in `other` and `test` in neither."""
    sides = [(argument in one, argument in other) for argument in call.arguments]
    return (
        Key.SELECTS in call.roles
        and sides[:1] == [(False, False)]
        and sorted(sides[1:]) == [(False, True), (True, False)]
    )


def _stored_on(nodes: set[Node]) -> set[Value | None]:
    return {write.owner for write in nodes if isinstance(write, Write) and write.kind == "attribute"}


def may_be_property(program: Program, key: Value) -> bool:
    """Whether `key` is read from an unknown object, which may give a new key each time."""
    while isinstance(key, Item):
        key = key.base
    return isinstance(key, Attribute) and program.kind(key.base) is None


@remembered
def may_get_new_parts(program: Program, holder: Value) -> bool:
    """Whether two reads of one attribute or item of `holder` may give different keys."""
    if Key.SPLITS in holder.roles:  # an array, which nothing can change
        return False
    # Had the program put just one value into an object of its own, the read would be that value.
    if may_be_instance(holder, Instance, Container):
        return True
    return bool(known_changes(program, holder)) or changed_by_unknown_code(program, holder).possibly
