"""The expressions that decide a loop's batches, each with the places where the trace holds its value."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from trainlint.api import Place
from trainlint.api.code import operand_code, place_of, syntax
from trainlint.api.flow import is_operation
from trainlint.api.order import iterated, positioned_at, range_bounds, running_function
from trainlint.api.roles import Python
from trainlint.api.trace import (
    Call,
    Carried,
    Choice,
    Constant,
    Element,
    Guard,
    Loop,
    Node,
    Operation,
    Slice,
    Unknown,
    Value,
    Write,
)
from trainlint.rules.batches.shared.slicing.simulation import Slicing
from trainlint.rules.batches.shared.slicing.symbols import DIVISIONS

# The fields that hold numbers which have no code of their own there.
_NUMBER_FIELDS: dict[type[Node], tuple[str, ...]] = {
    Choice: ("test", "then", "otherwise"),
    Carried: ("initial", "following"),
    Element: ("source",),
    Loop: ("test", "length"),
    Guard: ("test",),
}


@dataclass(frozen=True)
class Slot:
    """A field of a node of the trace, or one position in that field's list."""

    holder: Node
    name: str
    position: int | None = None

    def get(self) -> Any:
        held = getattr(self.holder, self.name)
        return held if self.position is None else held[self.position]

    def put(self, content: object) -> None:
        if self.position is None:
            setattr(self.holder, self.name, content)
        else:
            getattr(self.holder, self.name)[self.position] = content


@contextmanager
def patched(contents: Iterable[tuple[Slot, object]]) -> Iterator[None]:
    """Let the trace show edited code for a while, so that the edit can be simulated."""
    with ExitStack() as undo:
        for slot, content in contents:
            undo.callback(slot.put, slot.get())
            slot.put(content)
        yield


@dataclass(eq=False)
class Term:
    """An expression, such as `i`, `size` or `i * size` in `x[i * size :]`."""

    code: syntax.Syntax
    value: Value
    at: Node  # what `code` is evaluated for
    cut: Slice  # the first slice that was found to depend on it
    slots: list[Slot] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return place_of(self.code, self.at)

    @property
    def range_around(self) -> tuple[Value | None, Value, Value | None] | None:
        """The start, stop and step of the `range` that this term is an argument of."""
        return range_bounds(self.at) if isinstance(self.at, Value) else None


def new_operation(like: Node, symbol: str, *operands: Value) -> Operation:
    """An operation that the program lacks, placed where `like` is."""
    made = positioned_at(like, Operation(symbol, list(operands)))
    made.syntax, made.statement = like.syntax, like.statement
    return made


class Terms:
    """The terms of `slicing` and of the loop's `other_cuts`.

    The trace folds `1000 // 32` to 31. Until `undo` closes, a constant that was computed from the number
    of rows is a formula again, so that other numbers of rows can be tried.
    """

    def __init__(
        self, slicing: Slicing, other_cuts: Iterable[Slice], known_rows: int | None, undo: ExitStack
    ) -> None:
        self.slicing, self._known_rows, self._undo = slicing, known_rows, undo
        self._by_place: dict[Place, Term] = {}
        self._seen: set[Node] = set()
        self._formulas: dict[Constant, Value] = {}
        self._rows = Unknown()  # takes the place of a literal number of rows
        self._collect([slicing.bounds, slicing.loop, *slicing.guards, *slicing.exit_guards], slicing.bounds)
        for cut in other_cuts:
            self._collect([cut], cut)

    def __iter__(self) -> Iterator[Term]:
        return iter(self._by_place.values())

    def of(self, cut: Slice) -> list[Term]:
        """Assignments come first, since one edit there serves all that read the name."""
        terms = [term for term in self if term.cut is cut]
        return [*self._aliased(terms), *sorted(terms, key=lambda term: term.value.syntax is not term.code)]

    def at(self, code: syntax.Syntax | None, near: Node) -> Term | None:
        return self._by_place.get(place_of(code, near)) if code else None

    @property
    def literal_rows(self) -> list[Constant]:
        """The constants that stand for the number of rows."""
        return [constant for constant, formula in self._formulas.items() if formula is self._rows]

    def is_integer_literal(self, rows: Value) -> bool:
        return rows is self._rows and all(type(literal.value) is int for literal in self.literal_rows)

    def _collect(self, holders: list[Node], cut: Slice) -> None:
        """Walk the slots themselves, and not just their values, since a trial has to patch them."""
        while holders:
            holder = holders.pop()
            if holder in self._seen:
                continue
            self._seen.add(holder)
            if isinstance(holder, Loop) and (source := iterated(holder)):
                holders.append(source)
            for slot, code in _slots(holder):
                if slot.get() is None:
                    continue
                holders.append(value := self._unfold(slot))
                if code:
                    self._note(Term(code, value, holder, cut), slot)
                if value.syntax is not code and _is_written_out(value):
                    self._note(Term(value.syntax, value, value, cut), slot)

    def _note(self, term: Term, slot: Slot) -> None:
        self._by_place.setdefault(term.place, term).slots.append(slot)

    def _unfold(self, slot: Slot) -> Value:
        value: Value = slot.get()
        if not isinstance(value, Constant):
            return value
        if not value.folded_from:
            is_dividend = is_operation(slot.holder, *DIVISIONS) and slot.position == 0
            if self._known_rows is None and is_dividend and isinstance(value.value, int):
                self._known_rows = value.value
            if value.value == self._known_rows:
                self.slicing.symbols.rows.add(self._rows)
                self._formulas[value] = self._rows
        elif value not in self._formulas and self._is_folded_from_rows(value):
            symbol = getattr(value.syntax, "symbol", "?")
            self._formulas[value] = new_operation(value, symbol, *value.folded_from)
        if value in self._formulas:
            self._undo.enter_context(patched([(slot, self._formulas[value])]))
        return self._formulas.get(value, value)

    def _is_folded_from_rows(self, value: Value) -> bool:
        if not (isinstance(value, Constant) and value.folded_from):
            return False
        return getattr(value.syntax, "symbol", None) in DIVISIONS or any(
            getattr(operand, "value", None) == self._known_rows or self._is_folded_from_rows(operand)
            for operand in value.folded_from
        )

    def _aliased(self, terms: list[Term]) -> Iterator[Term]:
        """`i` in `start = i`. It has no slot of its own, and so takes those of the reads of `start`."""
        for write in self.slicing.events(Write):
            code = _assigned_code(write)
            if not isinstance(code, (syntax.Name, syntax.Attribute)):
                continue
            reads = [
                term
                for term in self
                if isinstance(term.code, syntax.Name)
                and (term.code.name, term.value) == (write.target, write.value)
                and running_function(term.at) is running_function(write)
            ]
            if any(read in terms for read in reads):
                slots = [slot for read in reads for slot in read.slots]
                yield Term(code, write.value, write, terms[0].cut, slots)


def _is_written_out(value: Value) -> bool:
    """Whether `value` is a call or an operation with an expression of its own, unlike `i += 1`."""
    if isinstance(value, Call):
        return isinstance(value.syntax, syntax.Call)
    return isinstance(value.syntax, syntax.Operator) and is_operation(value, value.syntax.symbol)


def _assigned_code(write: Write) -> syntax.Expression | None:
    match write.statement:
        case syntax.Assign(targets=[syntax.Display(items=targets)], value=syntax.Display(items=values)):
            pairs = zip(targets, values, strict=False)
            return next((code for target, code in pairs if target is write.syntax), None)
        case syntax.Assign(targets=[target], value=code) if target is write.syntax:
            return code
    return None


def _slots(holder: Node) -> list[tuple[Slot, syntax.Expression | None]]:
    """Where `holder` keeps the numbers that it is computed from, each with its code if there is any."""
    code = holder.syntax
    match holder:
        case Operation():
            return [(Slot(holder, "operands", n), operand) for n, operand in enumerate(operand_code(holder))]
        case Call() if Python.NUMERIC in holder.roles or range_bounds(holder):
            count, written = len(holder.arguments), code.arguments if isinstance(code, syntax.Call) else []
            return [
                (Slot(holder, "arguments", n), written[n] if len(written) == count else None)
                for n in range(count)
            ]
        case Call(method="astype"):
            return [(Slot(holder, "receiver"), None)]
        case Slice() if isinstance(code, syntax.Slice):
            return [(Slot(holder, "start"), code.start), (Slot(holder, "stop"), code.stop)]
    return [(Slot(holder, name), None) for name in _NUMBER_FIELDS.get(type(holder), ())]
