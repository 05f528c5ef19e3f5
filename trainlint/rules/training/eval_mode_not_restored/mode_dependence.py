"""Whether a model acts differently in training and in evaluation mode."""

from trainlint.facts.api_names import DROPOUT_KEYWORD, MODE_ATTRIBUTE
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import direct_uses, inputs
from trainlint.facts.objects.aliases import calls_on, objects, row_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is, Mode, Python, Training
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Container,
    Function,
    Instance,
    Tuple,
    Value,
)


def depends_on_mode(program: Program, model: Value) -> bool | None:
    """Whether it holds dropout, batch normalisation or the like; none if a part of it is out of sight."""
    pending, seen, is_known = list(objects(model)), set(), True
    while pending:
        part = pending.pop()
        if part in seen:
            continue
        seen.add(part)
        if _acts_by_mode(program, part):
            return True
        inner = _made_of(program, part)
        if isinstance(part, Instance) and part.of.kind:
            is_known &= all(map(_is_described, part.of.foreign_bases))
        elif inner is None:
            is_known &= not _may_be_layer(program, part)
        added = [
            given
            for call in calls_on(program, part)
            if not scopes(call, Training.FORWARD) and Training.FORWARD not in call.roles
            for given in call.given
        ]
        pending += [each for value in (*(inner or ()), *added) for each in objects(value)]
    return False if is_known else None


def _made_of(program: Program, part: Value) -> list[Value] | None:
    """What a model, a layer or a collection holds; none for anything else."""
    match part:
        case Instance():
            return list(part.attributes.values.values())
        case Container() | Tuple():
            return inputs(part)
        case Call(api=str(api)) if (
            api.startswith(("builtins.", "collections.")) or Python.COPIES in part.roles
        ):
            return part.given
        case Call(is_opaque=False) if program.is_a(part, Is.MODEL):
            return part.given
    return None


def _is_described(base: Value) -> bool:
    row = row_of(base)
    return row.returns is not None and Mode.MATTERS not in row.roles


def _acts_by_mode(program: Program, part: Value) -> bool:
    if isinstance(part, Instance):
        return any(
            isinstance(each, Attribute)
            and each.attribute == MODE_ATTRIBUTE
            and bool(scopes(each, Training.FORWARD))
            for each in direct_uses(program, part)
        )
    if not isinstance(part, Call):
        return False
    if Mode.MATTERS in part.roles:
        return number(program, part.argument("p", "dropout")) != 0
    return DROPOUT_KEYWORD in part.keywords and number(program, part.keywords[DROPOUT_KEYWORD]) != 0


def _may_be_layer(program: Program, part: Value) -> bool:
    """Whether something of unknown make is used as a layer: called, or made for one that holds others."""
    if program.is_a(part, Is.MODEL):
        return True
    if isinstance(part, (Api, Class, Function)) or (isinstance(part, Call) and not part.is_opaque):
        return False
    users = [each for each in direct_uses(program, part) if isinstance(each, Call)]
    return any(
        each.callee is part or (isinstance(part, Call) and program.is_a(each, Is.MODEL)) for each in users
    )
