"""The expressions that decide a loop's batches, each with the places where the trace holds its value."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.expressions import operand_code
from trainlint.facts.frames import running_function
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.source_code import place_of
from trainlint.findings import Place
from trainlint.frameworks.roles import Python
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Element,
    Operation,
    Slice,
    Unknown,
    Value,
)
from trainlint.rules.batches.shared.slicing.simulation import Model

DIVISIONS = ("/", "//")


@dataclass(frozen=True)
class Slot:
    """A field of a node, or one position in that field's list."""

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
def holding(contents: Iterable[tuple[Slot, object]]) -> Iterator[None]:
    """Let the trace show edited code for a while, so that the edit can be simulated."""
    with ExitStack() as undo:
        for slot, content in contents:
            undo.callback(slot.put, slot.get())
            slot.put(content)
        yield


@dataclass(eq=False)
class Term:
    code: syntax.Syntax
    value: Value
    at: Node  # what the code is evaluated for
    cut: Slice  # the first slice that was seen to depend on it
    slots: list[Slot] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return place_of(self.code, self.at)


def operation(symbol: str, operands: list[Value], like: Node) -> Operation:
    """One that is not in the program, placed where `like` is."""
    made = Operation(symbol, operands)
    made.context, made.index = like.context, like.index
    made.syntax, made.statement = like.syntax, like.statement
    return made


class Terms:
    """While `opened` is open, constants that were worked out from the number of rows are formulas again."""

    def __init__(self, program: Program, model: Model, known_rows: int | None, opened: ExitStack) -> None:
        self._program, self.model, self._known_rows, self._opened = program, model, known_rows, opened
        self._by_place: dict[Place, Term] = {}
        self._seen: set[Node] = set()
        self._unfolded: dict[Value, Value] = {}
        self._rows = Unknown()
        tests = [guard for way in (model.guards, *model.exits) for guard in way]
        self._walk([model.bounds, model.loop, *tests], model.bounds)

    def add(self, cut: Slice) -> None:
        self._walk([cut], cut)

    def of(self, cut: Slice) -> list[Term]:
        """Assignments come first, since one edit there serves all that read the name."""
        terms = [each for each in self._by_place.values() if each.cut is cut]
        return [*self._assigned(terms), *sorted(terms, key=lambda each: each.value.syntax is not each.code)]

    def at(self, code: syntax.Syntax | None, near: Node) -> Term | None:
        return self._by_place.get(place_of(code, near)) if code else None

    def is_whole_constant(self, rows: Value) -> bool:
        """Whether it stands for a number of rows that the program writes as an integer."""
        return all(
            isinstance(each, Constant) and type(each.value) is int
            for each, formula in self._unfolded.items()
            if formula is rows
        ) and (rows is self._rows)

    def constant_rows(self) -> list[Value]:
        """The constants that stand for the number of rows."""
        return [each for each, formula in self._unfolded.items() if formula is self._rows]

    def __iter__(self) -> Iterator[Term]:
        return iter(self._by_place.values())

    def _walk(self, pending: list[Node], cut: Slice) -> None:
        while pending:
            holder = pending.pop()
            if holder in self._seen:
                continue
            self._seen.add(holder)
            if isinstance(holder, Loop) and (source := iterated(holder)):
                pending.append(source)
            for slot, code in _slots(holder):
                if slot.get() is None:
                    continue
                value = self._unfold(slot)
                pending.append(value)
                if code:
                    self._note(Term(code, value, holder, cut), slot)
                if isinstance(value, (Operation, Call)) and value.syntax is not code and _is_own_code(value):
                    self._note(Term(value.syntax, value, value, cut), slot)

    def _note(self, term: Term, slot: Slot) -> None:
        self._by_place.setdefault(term.place, term).slots.append(slot)

    def _unfold(self, slot: Slot) -> Value:
        value: Value = slot.get()
        if not isinstance(value, Constant):
            return value
        holder = slot.holder
        is_divided = isinstance(holder, Operation) and holder.symbol in DIVISIONS and slot.position == 0
        if self._known_rows is None and is_divided and not value.folded_from and isinstance(value.value, int):
            self._known_rows = value.value
        if value.value == self._known_rows and not value.folded_from:
            self.model.symbols.rows.add(self._rows)
            self._unfolded[value] = self._rows
        elif value not in self._unfolded and self._comes_from_rows(value):
            symbol = getattr(value.syntax, "symbol", "?")
            self._unfolded[value] = operation(symbol, list(value.folded_from or ()), value)
        if value in self._unfolded:
            self._opened.enter_context(holding([(slot, self._unfolded[value])]))
        return self._unfolded.get(value, value)

    def _comes_from_rows(self, value: Value) -> bool:
        parts = value.folded_from if isinstance(value, Constant) else None
        if not parts:
            return False
        return getattr(value.syntax, "symbol", None) in DIVISIONS or any(
            getattr(each, "value", None) == self._known_rows or self._comes_from_rows(each) for each in parts
        )

    def _assigned(self, terms: list[Term]) -> Iterator[Term]:
        """The right side of `start = i`, which has no value of its own."""
        loop = self.model.loop
        for write in self._program.events(Write, loop.entry if loop.sort == "callers" else loop):
            code = _assigned_code(write)
            if not isinstance(code, (syntax.Name, syntax.Attribute)):
                continue
            readers = [
                each
                for each in self
                if isinstance(each.code, syntax.Name)
                and (each.code.name, each.value) == (write.target, write.value)
                and running_function(each.at) is running_function(write)
            ]
            if any(each in terms for each in readers):
                slots = [slot for each in readers for slot in each.slots]
                yield Term(code, write.value, write, terms[0].cut, slots)


def _is_own_code(value: Operation | Call) -> bool:
    if isinstance(value, Call):
        return isinstance(value.syntax, syntax.Call)
    return isinstance(value.syntax, syntax.Operator) and value.syntax.symbol == value.symbol


def _assigned_code(write: Write) -> syntax.Expression | None:
    match write.statement:
        case syntax.Assign(targets=[syntax.Display(items=targets)], value=syntax.Display(items=values)):
            pairs = zip(targets, values, strict=False)
            return next((code for target, code in pairs if target is write.syntax), None)
        case syntax.Assign(targets=[target], value=code) if target is write.syntax:
            return code
    return None


def _slots(holder: Node) -> list[tuple[Slot, syntax.Expression | None]]:
    """Where it holds the numbers that it is worked out from, with the code that gives each."""
    code = holder.syntax
    match holder:
        case Operation():
            return [(Slot(holder, "operands", n), each) for n, each in enumerate(operand_code(holder))]
        case Call() if Python.NUMERIC in holder.roles or range_bounds(holder):
            written = code.arguments if isinstance(code, syntax.Call) else []
            is_listed = len(written) == len(holder.arguments)
            positions = range(len(holder.arguments))
            return [(Slot(holder, "arguments", n), written[n] if is_listed else None) for n in positions]
        case Call(method="astype"):
            names = ["receiver"]
        case Slice() if isinstance(code, syntax.Slice):
            return [(Slot(holder, "start"), code.start), (Slot(holder, "stop"), code.stop)]
        case Choice():
            names = ["test", "then", "otherwise"]
        case Carried():
            names = ["initial", "following"]
        case Element():
            names = ["source"]
        case Loop():
            names = ["test", "length"]
        case Guard():
            names = ["test"]
        case _:
            names = []
    return [(Slot(holder, name), None) for name in names]
