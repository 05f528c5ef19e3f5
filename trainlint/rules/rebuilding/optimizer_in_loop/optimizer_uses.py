"""What a program does with an optimizer that only works on a new one."""

from trainlint.api import Program
from trainlint.api.flow import ANYTHING, UP_TO_COMPUTED, direct_options, direct_uses, reached_by, sources_of
from trainlint.api.objects import calls_on, known_changes, objects
from trainlint.api.roles import Training
from trainlint.api.trace import Attribute, Call, Element, Item, Loop, Value, Write


def is_handed_on(program: Program, optimizer: Call) -> bool:
    """Whether something, such as a scheduler or a wrapper, may count on getting a new `optimizer`."""

    def may_keep_it(user: Call) -> bool:
        is_trainer = user.row.returns and any(Training.FITS in call.roles for call in calls_on(program, user))
        only_uses_it = (
            user.roles & {Training.UPDATE, Training.USES_OPTIMIZER} or user.keeps_nothing or is_trainer
        )
        return bool(user.row.gives) or not only_uses_it

    users = [] if Training.STARTS_STATE in optimizer.roles else direct_uses(program, optimizer)
    return any(isinstance(user, Call) and may_keep_it(user) for user in users)


def is_adjusted(program: Program, optimizer: Call) -> bool:
    """Whether a change to `optimizer` starts from the settings of a new one, as `group["lr"] *= 0.5` does."""
    parts = {found for part in _parts_of(program, optimizer) for found in objects(part)}
    if any(call.is_discarded for part in parts for call in calls_on(program, part)):
        return True
    return any(
        not _is_set_for_each(program, write, optimizer)
        or optimizer in sources_of(program, [write.value], ANYTHING)
        for part in (optimizer, *parts)
        for write in known_changes(program, part, optimizer.loops[-1])
        if isinstance(write, Write)
    )


def reads_first_rate(program: Program, optimizer: Call) -> bool:
    """Whether the program reads `optimizer.defaults`, which keeps the arguments that it was made with."""
    parts = _parts_of(program, optimizer)
    return any(isinstance(part, Attribute) and part.attribute == "defaults" for part in parts)


def _parts_of(program: Program, optimizer: Call) -> list[Value]:
    """The attributes of `optimizer` that are read, and their items."""
    reached = reached_by(program, [optimizer], UP_TO_COMPUTED)
    return [
        part for part in reached if isinstance(part, (Attribute, Item, Element)) and not direct_options(part)
    ]


def _is_set_for_each(program: Program, write: Write, optimizer: Call) -> bool:
    """Whether `write` stands in the same block as `optimizer`, or in a loop there over its groups."""
    block = write.context.straight_from
    if block is optimizer.context.straight_from:
        return True
    source = block.source if isinstance(block, Loop) else None
    is_over_groups = source is not None and optimizer in sources_of(program, [source], ANYTHING)
    return is_over_groups and block.context.straight_from is optimizer.context.straight_from
