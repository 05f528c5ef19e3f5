"""The expressions that a write stores: the whole, its operands and items, and the arguments behind them."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.api import Place
from trainlint.api.code import operand_code, place_of, syntax, written_arguments
from trainlint.api.trace import Call, Container, Item, Node, Operation, Tuple, Value, Write


@dataclass(frozen=True)
class Piece:
    """An expression that a fix could detach, with the value that it has in one run."""

    code: syntax.Expression
    value: Value
    at: Node  # the write, or a call that leads to it

    @property
    def place(self) -> Place:
        return place_of(self.code, self.at)

    def parts(self) -> list["Piece"]:
        """The operands of `a + b`, or the items of `(a, b)`. Empty unless all are written out."""
        code, value = self.code, self.value
        written: list[syntax.Expression | None] = []
        values: list[Value] = []
        match code, value:
            case syntax.Operator(), Operation(operands=values) if value.syntax is code:
                written += operand_code(value)
            case syntax.Display(), Tuple(items=values) | Container(contents=values):
                written += code.items
            case syntax.Mapping(), Container(contents=values) if not (value.loose and value.entries.values):
                written += [key and item for key, item in code.entries]
        plain = [part for part in written if part and not isinstance(part, syntax.Starred)]
        if not len(plain) == len(written) == len(values):
            return []
        return [Piece(part, item, self.at) for part, item in zip(plain, values, strict=True)]

    def argument(self) -> "Piece | None":
        """If this is a parameter, as in `def update(self, loss)`, what the caller wrote for it."""
        frame = self.at.frame
        if frame is None or not isinstance(self.code, syntax.Name):
            return None
        given = [code for code, value in written_arguments(frame.call) if value is self.value]
        is_parameter = any(
            parameter.name == self.code.name for parameter in frame.function.definition.parameters
        )
        return Piece(given[0], self.value, frame.call) if is_parameter and len(given) == 1 else None

    def in_run(self, run: Node) -> "Piece | None":
        """The same code with the value that it has in `run`, another run of the write or call."""
        wholes = [Piece(*given, run) for given in written_arguments(run)] if isinstance(run, Call) else []
        if isinstance(run, Write) and (whole := stored_piece(run)):
            wholes.append(whole)
        return next((piece for piece in _with_parts(wholes) if piece.code is self.code), None)


def stored_piece(write: Write) -> Piece | None:
    """The `x` of `items.append(x)`, `items.extend(x)`, `total += x` or `items[key] = x`."""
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


def _with_parts(pieces: list[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        yield piece
        yield from _with_parts(piece.parts())
