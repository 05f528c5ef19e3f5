"""Detach the tensors that a write keeps, in the form that their later uses need."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.extract import syntax
from trainlint.facts import Program, remembered
from trainlint.facts.backprop.autograd import attached_source, back_propagated, passes_gradient
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.backprop.number_readers import is_only_read_as_numbers
from trainlint.facts.backprop.retention import accumulated, is_needed_later
from trainlint.facts.backprop.tensor_forms import (
    is_nested_tuple,
    is_one_number,
    is_one_tensor,
    is_tensor_tuple,
)
from trainlint.facts.dataflow import origins, uses
from trainlint.facts.frames import running_function
from trainlint.facts.objects import may_be_same
from trainlint.facts.source_code import place_of
from trainlint.findings import Place
from trainlint.frameworks.roles.core import Python, Training
from trainlint.link.contexts import Frame, Node, Unrolled
from trainlint.link.events import Write
from trainlint.link.flow import options, stands_for
from trainlint.link.values import Call, Constant, Container, Item, Operation, Tuple, Value
from trainlint.remedies import Remedy
from trainlint.remedies.general import Combined, ReplaceText
from trainlint.repairs.expressions import operand_code, written_arguments

_ITEM = "{0}.item()"
_DETACH = "{0}.detach()"
_IF_TENSOR = "{0}.detach() if {torch.is_tensor}({0}) else {0}"
_EACH_IF_TENSOR = "each.detach() if {torch.is_tensor}(each) else each"
_COPIES = {
    "tuple": "{builtins.tuple}(%s for each in {0})",
    "list": "[%s for each in {0}]",
    "dict": "{key: %s for key, each in {0}.items()}",
}


@dataclass(frozen=True)
class _Piece:
    """An expression that is stored, whole or as a part."""

    code: syntax.Expression
    value: Value
    at: Node  # the write, or a call that leads to it


def detach_stored(program: Program, write: Write) -> Remedy | None:
    """One remedy for every way to this statement, since they share one finding."""
    return _detach_at(program, write.place)


@remembered
def _detach_at(program: Program, place: Place) -> Remedy | None:
    templates: dict[Place, set[str]] = {}
    is_needed = False
    writes = [
        each for each in program.events(Write) if each.syntax.span == place.span and each.place == place
    ]
    for write in writes:
        if not attached_source(program, write.value):
            continue
        if (
            is_needed_later(program, write, write.loops[-1])
            if write.loops
            else _is_trained_on(program, write)
        ):
            is_needed = True
        elif write.loops:
            stored = _stored(write)
            for piece in _attached(program, stored, write) if stored else ():
                template = _template(program, piece, write)
                if template is None:
                    return None
                templates.setdefault(place_of(piece.code, piece.at), set()).add(template)
    statement = writes[0].statement_place
    if is_needed and any(each.path == place.path and _lies_in(each, statement) for each in templates):
        return None
    chosen = {at: _common(wanted) for at, wanted in sorted(templates.items())}
    if not chosen or None in chosen.values():
        return None
    message = f"Keep the {'number with `.item()`' if set(chosen.values()) == {_ITEM} else 'tensor detached'}"
    edits = (
        ReplaceText(place=at, template=each or "", safe=True, message=message) for at, each in chosen.items()
    )
    return Combined(remedies=tuple(edits), safe=True, message=message)


def _is_trained_on(program: Program, write: Write) -> bool:
    return write.value in back_propagated(program) or write.owner in back_propagated(program)


def _lies_in(inner: Place, outer: Place) -> bool:
    return outer.span[:2] <= inner.span[:2] and inner.span[2:] <= outer.span[2:]


def _common(templates: set[str]) -> str | None:
    """The form that suits all the times that an expression runs."""
    if len(templates) == 1:
        return next(iter(templates))
    if templates <= {_ITEM, _DETACH, _IF_TENSOR}:
        return _IF_TENSOR if _IF_TENSOR in templates else _DETACH
    return None


def _stored(write: Write) -> _Piece | None:
    value = write.value
    if value.syntax is write.syntax or value.syntax is write.statement:
        if isinstance(value, Item):  # any item of what a list is extended by
            value = value.base
        elif isinstance(value, Operation):  # added in place
            value = value.operands[-1]
    match write.syntax, write.statement:
        case syntax.Call(arguments=[*_, code], keywords=[]), _ if not isinstance(code, syntax.Starred):
            return _Piece(code, value, write)
        case _, syntax.Augment(value=code):
            return _Piece(code, value, write)
        case _, syntax.Assign(targets=[target], value=code) if target is write.syntax:
            return _Piece(code, value, write)
    return None


def _attached(program: Program, piece: _Piece, write: Write) -> Iterator[_Piece]:
    """The expressions to detach so that `piece` holds no graph."""
    terms = accumulated(write)
    if terms and piece.at is write and set(_operands(piece.value, write)).isdisjoint(terms):
        return  # the total so far, or a factor of it
    if not attached_source(program, piece.value):
        return
    parts = _written_parts(piece)
    if isinstance(piece.value, Operation) and parts:
        holds_total = (
            bool(terms) and piece.at is write and not set(_operands(piece.value, write)) <= set(terms)
        )
        others = [each for each in parts if not attached_source(program, each.value)]
        # What is not known to be attached may be so all the same, so the whole is detached where possible.
        if not (
            holds_total
            or all(_is_python_number(each.value) for each in others)
            or any(map(_passed_by, parts))
        ):
            parts = []
    elif (argument := _passed_by(piece)) and _is_spent(program, piece):
        parts = [argument]
    if not parts:
        yield piece
    for part in parts:
        yield from _attached(program, part, write)


def _operands(value: Value, write: Write) -> list[Value]:
    """What the statement of the write computes it from."""

    def is_computed(each: Value) -> bool:
        return (
            isinstance(each, Operation) and each.statement is write.statement and each is not write.previous
        )

    return [each for each in origins([value], is_computed) if not is_computed(each)]


def _is_python_number(value: Value) -> bool:
    return isinstance(value, Constant) or Python.LENGTH in value.roles


def _written_parts(piece: _Piece) -> list[_Piece]:
    """The operands or the items that are written out in it."""
    code, value = piece.code, piece.value
    pairs: list[tuple[syntax.Expression | None, Value | None]] = []
    match code, value:
        case syntax.Operator(), Operation() if value.syntax is code:
            pairs += zip(operand_code(value), value.operands, strict=True)
        case syntax.Display(), Tuple(items=items) | Container(contents=items) if len(items) == len(
            code.items
        ):
            pairs += zip(code.items, items, strict=True)
        case syntax.Mapping(), Container(contents=items) if len(items) == len(code.entries):
            is_in_order = not value.loose or not value.entries.values
            pairs += [
                (key and written, item)
                for (key, written), item in zip(code.entries, items, strict=True)
                if is_in_order
            ]
    parts = [_Piece(a, b, piece.at) for a, b in pairs if a and b and not isinstance(a, syntax.Starred)]
    return parts if len(parts) == len(pairs) else []


def _passed_by(piece: _Piece) -> _Piece | None:
    """The caller's argument, if the piece is a parameter. Other callers may pass plain numbers."""
    frame = running_function(piece.at)
    if not (isinstance(frame, Frame) and isinstance(piece.code, syntax.Name)):
        return None
    given = [code for code, value in written_arguments(frame.call) if value is piece.value]
    is_parameter = any(each.name == piece.code.name for each in frame.function.definition.parameters)
    return _Piece(given[0], piece.value, frame.call) if is_parameter and len(given) == 1 else None


def _is_spent(program: Program, piece: _Piece) -> bool:
    """Whether nothing in or after the function that was given the piece can need its graph."""
    frame = running_function(piece.at)
    attached = {piece.value, *uses(program, piece.value, lambda each: passes_gradient(program, each))}
    if isinstance(frame, Frame) and frame.call.result in attached:
        return False
    if any(call.is_opaque and call in attached for call in program.events(Call, frame)):
        return False
    kept = [each for each in program.events(Write, frame) if each in attached and each.sort == "append"]
    if any(each.loops and is_needed_later(program, each, each.loops[-1]) for each in kept):
        return False
    later = (call for call in program.calls(Training.BACKWARD) if call.index > frame.index)
    return not any(loss_of(call) in attached for call in later)


def _template(program: Program, piece: _Piece, write: Write) -> str | None:
    ways = options(piece.value)
    if all(is_tensor_tuple(each) and not is_nested_tuple(each) for each in ways):
        return _COPIES["tuple"] % "each.detach()"
    if isinstance(piece.value, (Tuple, Container)):
        return _template_for_copy(program, piece.value, write)
    is_name = isinstance(piece.code, syntax.Name)
    if not is_one_tensor(program, piece.value):
        attached = [each for each in ways if attached_source(program, each)]
        is_sometimes = len(attached) < len(ways) and all(is_one_tensor(program, each) for each in attached)
        return _IF_TENSOR if is_name and is_sometimes else None
    if isinstance(piece.code, (syntax.Name, syntax.Subscript)) and _may_be_anything(piece):
        return _IF_TENSOR
    is_number = is_one_number(program, piece.value) and is_only_read_as_numbers(program, write)
    return _ITEM if is_number and piece.at is write else _DETACH


def _template_for_copy(program: Program, whole: Tuple | Container, write: Write) -> str | None:
    """A copy with its tensors detached. It would miss what the original is given later."""
    collection, items = (
        ("tuple", whole.items) if isinstance(whole, Tuple) else (whole.collection, whole.contents)
    )
    attached = [each for each in items if attached_source(program, each)]
    later = (each.owner for each in program.events(Write) if each.index > write.index and each.owner)
    if collection not in _COPIES or any(may_be_same(each, whole) for each in later):
        return None
    if not all(is_one_tensor(program, each) for each in attached):
        return None
    is_all_tensors = len(attached) == len(items) and _is_made_beside(whole, write)
    return _COPIES[collection] % ("each.detach()" if is_all_tensors else _EACH_IF_TENSOR)


def _is_made_beside(whole: Value, write: Write) -> bool:
    """Whether it is written out in the function that stores it, so that no caller decides what it holds."""
    return isinstance(whole.syntax, syntax.Display) and running_function(whole) is running_function(write)


def _may_be_anything(piece: _Piece) -> bool:
    """Whether it comes from a caller, or is one of several things that a loop goes over."""
    function = running_function(piece.at)
    if any(
        isinstance(each, Unrolled) and piece.value.index <= each.index for each in piece.at.chain(function)
    ):
        return True
    made = [each for each in options(piece.value) if stands_for(each) is None]
    return isinstance(function, Frame) and any(each.index <= function.index for each in made)
