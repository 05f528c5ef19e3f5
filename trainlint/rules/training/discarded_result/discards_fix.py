"""Keep a dropped result under the name of the original."""

import re

from trainlint import syntax
from trainlint.autofix.codemods import ReplaceStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts.api_names import STORAGE_ATTRIBUTE
from trainlint.facts.backprop.autograd import back_propagated
from trainlint.facts.flow.dataflow import uses
from trainlint.facts.flow.gradient_way import records_gradients
from trainlint.facts.objects.aliases import is_holder_or_item
from trainlint.facts.program import Program, remembered
from trainlint.facts.source_code import place_of
from trainlint.frameworks.roles import Effect
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Value
from trainlint.rules.training.discarded_result.copies import can_stand_in
from trainlint.rules.training.discarded_result.discards import Discard


def keep_result(program: Program, discard: Discard) -> Codemod | None:
    call = discard.call
    if Effect.GIVES_SEVERAL in call.roles or not _can_assign(program, discard):
        return None
    if records_gradients(program, call) is False and discard.original in back_propagated(program):
        return None  # under `no_grad`, the result would have no graph
    if not can_stand_in(program, discard) or _is_shared_with_a_view(program, discard):
        return None
    return ReplaceStatement(
        place=call.place,
        template="{0} = {1}",
        parts=(place_of(discard.code, call), call.place),
        safe=False,
        message="Assign the result",
    )


def _is_shared_with_a_view(program: Program, discard: Discard) -> bool:
    """Whether an earlier slice or alias of the original is changed in place, which the copy would not see."""
    views = {
        each
        for original in options(discard.original)
        for each in (original, *uses(program, original, is_holder_or_item))
        if each.index < discard.call.index and isinstance(each, Value)
    }
    name = getattr(discard.code, "name", None)
    return any(
        getattr(getattr(code, "base", None), "name", None) != name and not views.isdisjoint(options(changed))
        for code, changed in _changes_in_place(program)
    )


@remembered
def _changes_in_place(program: Program) -> list[tuple[syntax.Syntax, Value]]:
    """The code of each `x[key] = ...` and `x.method_(...)`, with what it changes."""
    changes = [(each.syntax, each.owner) for each in program.events(Write) if each.sort == "item"]
    changes += [
        (each.syntax.callee, each.receiver)
        for each in program.events(Call)
        if isinstance(each.syntax, syntax.Call) and re.fullmatch(r"[^_].*_", each.method or "")
    ]
    return [(code, changed) for code, changed in changes if changed]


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
