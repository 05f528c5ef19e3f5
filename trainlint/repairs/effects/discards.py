"""Keep a dropped result under the name of the original."""

from trainlint.extract import syntax
from trainlint.facts.effects.copies import can_stand_in
from trainlint.facts.effects.discards import Discard
from trainlint.facts.program import Program
from trainlint.facts.source_code import place_of
from trainlint.frameworks.pytorch.gradients import STORAGE_ATTRIBUTE
from trainlint.frameworks.roles.effects import Effect
from trainlint.link.events import Write
from trainlint.remedies import Remedy
from trainlint.remedies.general import ReplaceStatement


def keep_result(program: Program, discard: Discard) -> Remedy | None:
    call = discard.call
    if Effect.GIVES_SEVERAL in call.roles or not _can_assign(program, discard):
        return None
    if not can_stand_in(program, discard):
        return None
    return ReplaceStatement(
        place=call.place,
        template="{0} = {1}",
        parts=(place_of(discard.code, call), call.place),
        safe=False,
        message="Assign the result",
    )


def _can_assign(program: Program, discard: Discard) -> bool:
    """An attribute may be a parameter or a property, and a name must be one that later code here reads."""
    code, frame = discard.code, discard.call.frame
    if isinstance(code, syntax.Attribute):
        return (
            code.name == STORAGE_ATTRIBUTE
            and Effect.ONLY_RETURNS in discard.call.roles
            and discard.call.receiver is not None
        )
    if not isinstance(code, syntax.Name) or discard.later_use is None:
        return False
    if frame is None:
        return True
    definition = frame.function.definition
    if not discard.later_use.is_inside(frame):
        return False
    return code.name in (*definition.outer_names, *(each.name for each in definition.parameters)) or any(
        write.sort == "variable" and write.target == code.name and write.frame is frame
        for write in program.events(Write, frame)
    )
