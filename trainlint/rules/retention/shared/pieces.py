"""The expressions that a write stores: the whole, its operands and items, and the arguments behind them."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.expressions import operand_code, written_arguments
from trainlint.facts.frames import running_function
from trainlint.facts.source_code import place_of
from trainlint.findings import Place
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Container, Item, Operation, Tuple, Value


@dataclass(frozen=True)
class Piece:
    """An expression that is stored, whole or as a part."""

    code: syntax.Expression
    value: Value
    at: Node  # the write, or a call that leads to it

    @property
    def place(self) -> Place:
        return place_of(self.code, self.at)


def same_piece(piece: Piece, run: Node) -> Piece | None:
    """The code of `piece` with the value that it has in `run`, another run of its write or call."""
    wholes = [Piece(*each, run) for each in written_arguments(run)] if isinstance(run, Call) else []
    if isinstance(run, Write) and (whole := stored_piece(run)):
        wholes.append(whole)
    return next((each for each in _with_parts(wholes) if each.code is piece.code), None)


def _with_parts(pieces: list[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        yield piece
        yield from _with_parts(written_parts(piece))


def stored_piece(write: Write) -> Piece | None:
    value = write.value
    if value.syntax is write.syntax or value.syntax is write.statement:
        if isinstance(value, Item):  # any item of what a list is extended by
            value = value.base
        elif isinstance(value, Operation):  # added in place
            value = value.operands[-1]
    match write.syntax, write.statement:
        case syntax.Call(arguments=[*_, code], keywords=[]), _ if not isinstance(code, syntax.Starred):
            return Piece(code, value, write)
        case _, syntax.Augment(value=code):
            return Piece(code, value, write)
        case _, syntax.Assign(targets=[target], value=code) if target is write.syntax:
            return Piece(code, value, write)
    return None


def written_parts(piece: Piece) -> list[Piece]:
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
    parts = [Piece(a, b, piece.at) for a, b in pairs if a and b and not isinstance(a, syntax.Starred)]
    return parts if len(parts) == len(pairs) else []


def passed_by(piece: Piece) -> Piece | None:
    """The caller's argument, if the piece is a parameter. Other callers may pass plain numbers."""
    frame = running_function(piece.at)
    if not (isinstance(frame, Frame) and isinstance(piece.code, syntax.Name)):
        return None
    given = [code for code, value in written_arguments(frame.call) if value is piece.value]
    is_parameter = any(each.name == piece.code.name for each in frame.function.definition.parameters)
    return Piece(given[0], piece.value, frame.call) if is_parameter and len(given) == 1 else None
