"""The small edits that may mend a loop's batches. Simulation decides which of them do."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from trainlint.api import Place
from trainlint.api.code import has_same_value_at, may_hold_comment, operand_code, syntax
from trainlint.api.flow import COMPARISONS, are_equal, formula_parts, is_operation
from trainlint.api.order import iterated, range_bounds, running_function
from trainlint.api.roles import Python
from trainlint.api.trace import Call, Constant, Frame, Node, Operation, Slice, Value
from trainlint.rules.batches.shared.slice_fix.terms import Slot, Term, Terms, new_operation
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.symbols import DIVISIONS, arithmetic, as_symbol, operands_of

_OTHER_EDGE = {">": ">=", ">=": ">", "<": "<=", "<=": "<"}


@dataclass(frozen=True, eq=False)
class Change:
    """Replace the code of `term` with `template`, in which it is `{0}` and `parts` are `{1}` onwards."""

    term: Term
    template: str
    parts: tuple[Term, ...]
    contents: tuple[tuple[Slot, object], ...]  # what the trace would hold afterwards
    needs_judgement: bool = False

    @property
    def slots(self) -> set[Slot]:
        return {slot for slot, _ in self.contents}

    def clashes_with(self, other: "Change") -> bool:
        return _overlap(self.term.place, other.term.place) or self._disturbs(other) or other._disturbs(self)

    def _disturbs(self, other: "Change") -> bool:
        """Whether this change alters a number that `other` sets or copies, or code that `other` copies."""
        used = other.slots.union(*(part.slots for part in other.parts))
        return any(_contains(part, self.term) for part in other.parts) or not used.isdisjoint(self.slots)


Plan = tuple[Change, ...]


class Changes:
    """Proposes changes to `terms`, the likeliest first."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._slicing = terms, terms.slicing
        self._program, self._symbols = terms.slicing.program, terms.slicing.symbols
        self.sizes = [term for term in terms if self._may_be_size(term)]

    def of_shape(self, cut: Slice) -> list[Change]:
        """The changes to the width of a batch, or to the stride from one to the next."""
        terms = self._terms.of(cut)
        moving = [term for term in terms if self._slicing.moves(term.value) and not _is_test(term.value)]
        increments = [term for term in terms if isinstance(term.at.syntax, syntax.Augment)]
        source = iterated(self._slicing.loop) if cut is self._slicing.bounds else None
        return self._proposed(
            (self._size_as_step, increments),
            (partial(self._stop_from_start, cut), [term for term in moving if term.value is cut.stop]),
            (self._scaled, moving),
            (self._unscaled, moving),
            (self._without_excess, terms),
            (self._with_step, [Term(source.syntax, source, source, cut)] if source else []),
            (self._size_as_step, [term for term in terms if term not in increments]),
        )

    def of_ends(self, cut: Slice) -> list[Change]:
        """The changes to where an epoch begins and ends."""
        terms = self._terms.of(cut)
        fixed = [term for term in terms if not self._slicing.moves(term.value) and term not in self.sizes]
        limits = [term for term in fixed if term.range_around or _is_test(term.at)]
        return self._proposed(
            (self._other_edge, terms),
            (self._without_excess, terms),
            (self._rounded_up, sorted(fixed, key=_outermost_first)),
            (self._one_row_less, fixed),
            (self._scaled, limits),
            (self._from_zero, limits),
        )

    def _proposed(self, *edits: tuple[Callable[[Term], Iterable[Change]], list[Term]]) -> list[Change]:
        """Each kind of edit for each of its terms, unless a comment inside the term would be lost."""
        return [
            change
            for edit, terms in edits
            for term in terms
            for change in edit(term)
            if "{0}" in change.template or not may_hold_comment(self._program, term.place)
        ]

    def _scaled(self, term: Term) -> Iterator[Change]:
        """`i` to `i * size`."""
        template = "({0}) * {1}" if isinstance(term.code, syntax.Operator) else "{0} * {1}"
        for size in self._sizes_readable_at(term.at):
            yield _change(term, template, [size], new_operation(term.at, "*", term.value, size.value))

    def _unscaled(self, term: Term) -> Iterator[Change]:
        """`i * size` to `i`, and `(i + 1) * size` to `i + size`, where `i` counts rows already."""
        factors = self._operands(term, "*")
        for index, size in zip(factors, reversed(factors), strict=True):
            if size in self.sizes:
                match self._operands(index, "+"):
                    case [row, one] if _is_one(one):
                        yield _change_to_sum(term, row, size)
                    case _:
                        yield _change(term, "{1}", [index], index.value)

    def _stop_from_start(self, cut: Slice, term: Term) -> Iterator[Change]:
        """`x[start : i + size]` to `x[start : start + size]`."""
        start = self._terms.at(getattr(cut.syntax, "start", None), cut)
        if start and self._operands(term, "+") and self._can_read(start, term.at):
            yield from (_change_to_sum(term, start, size) for size in self._sizes_readable_at(term.at))

    def _size_as_step(self, term: Term) -> Iterator[Change]:
        """`i += 1` to `i += size`, and likewise for a wrong size or the step of a range."""
        is_operand = isinstance(term.at, Operation) and self._slicing.moves(term.at) and not _is_test(term.at)
        is_step = (bounds := term.range_around) and bounds[2] is term.value
        if is_step or (is_operand and (term in self.sizes or _is_one(term))):
            for size in self._sizes_readable_at(term.at):
                if not _is_same(size.value, term.value):
                    yield _change(term, "{1}", [size], size.value)

    def _with_step(self, term: Term) -> Iterator[Change]:
        """`range(n)` to `range(0, n, size)`."""
        counter, code, bounds = term.value, term.code, range_bounds(term.value)
        if not (bounds and not bounds[2] and isinstance(code, syntax.Call)):
            return
        written = [code.callee, *code.arguments, *(value for _, value in code.keywords)]
        parts = [Term(part, counter, counter, term.cut) for part in written]
        fields = (f"{{{number}}}" for number in range(2, len(parts) + 1))
        arguments = [*([] if bounds[0] else ["0"]), *(next(fields) for _ in code.arguments)]
        arguments += [f"{{{len(parts) + 1}}}"]
        arguments += [f"{name}={next(fields)}" if name else f"**{next(fields)}" for name, _ in code.keywords]
        for size in self._sizes_readable_at(counter):
            contents = (Slot(counter, "arguments"), [bounds[0] or Constant(0), bounds[1], size.value])
            yield Change(term, f"{{1}}({', '.join(arguments)})", (*parts, size), (contents,))

    def _without_excess(self, term: Term) -> Iterator[Change]:
        """`a + 1` and `a - 1` to `a`, and `rows + size` and `rows - size` to `rows`."""
        match self._operands(term, "+", "-"):
            case [rest, excess] if _is_one(excess) or (excess in self.sizes and self._is_rows(rest)):
                yield _change(term, "{1}", [rest], rest.value)

    def _other_edge(self, term: Term) -> Iterator[Change]:
        """`>` to `>=`, `<=` to `<`, and the reverse."""
        test = term.value
        if test is self._slicing.loop.test and self._slicing.starts_over:
            return  # the loop would end where it used to start over
        if isinstance(test, Operation) and (operands := self._operands(term, *_OTHER_EDGE)):
            symbol = _OTHER_EDGE[test.symbol]
            yield _change(
                term, f"{{1}} {symbol} {{2}}", operands, new_operation(test, symbol, *test.operands)
            )

    def _rounded_up(self, term: Term) -> Iterator[Change]:
        """Any count of batches to `(rows + size - 1) // size`."""
        parts = [term, *(part for part in self._terms if _contains(term, part))]
        rows, loop = next(filter(self._is_rows, parts), None), self._slicing.loop
        if rows is None or _is_test(term.value) or range_bounds(term.value):
            return
        if not self._is_plain_count(term.value) or _has_fraction(rows.value):
            return
        if any(self._operands(part, *DIVISIONS) for part in parts):
            sizes = [size for size in self.sizes if size in parts[1:]][-1:]
        else:
            is_count = loop.length is term.value or term.at is iterated(loop)
            sizes = self._sizes_readable_at(term.at) if rows is term and is_count else []
        template = "({1} + {2} - 1) // {2}"
        if any(Python.NUMERIC in part.value.roles for part in parts) and not self._is_integer(rows.value):
            template = f"int({template})"  # the old code converted its result, so `rows` may be a float
        for size in sizes:
            padded = new_operation(
                term.at, "-", new_operation(term.at, "+", rows.value, size.value), Constant(1)
            )
            yield _change(term, template, [rows, size], new_operation(term.at, "//", padded, size.value))

    def _one_row_less(self, term: Term) -> Iterator[Change]:
        """`rows // size` to `(rows - 1) // size`, which is the number of the last batch."""
        # A quotient with a name stands for the number of whole batches, and must go on doing so.
        is_dividend = is_operation(term.at, *DIVISIONS) and term.at.name is None
        if is_dividend and self._is_rows(term) and not _has_fraction(term.value):
            yield _change(term, "{0} - 1", [], new_operation(term.at, "-", term.value, Constant(1)))

    def _from_zero(self, term: Term) -> Iterator[Change]:
        """`range(k, n)` to `range(0, n)`. The first rows may have been set aside on purpose."""
        if (bounds := term.range_around) and bounds[0] is term.value:
            yield _change(term, "0", [], Constant(0), needs_judgement=True)

    def _is_plain_count(self, count: Value) -> bool:
        """Whether `count` is made of the rows, the size and rounding alone. A cap or a share must stay."""

        def is_given(value: Value) -> bool:
            return self._symbols.is_rows(value) or any(_is_same(value, size.value) for size in self.sizes)

        def only_rounds(value: Value) -> bool:
            if isinstance(value, Constant):
                return value.value in (0.5, 1)
            if isinstance(value, Call):
                return operands_of(value) is not None and value.row.note not in ("min", "max")
            return isinstance(value, Operation)

        others = [part for part in arithmetic([count], stop_at=is_given) if not is_given(part)]
        return sum(is_operation(part, *DIVISIONS) for part in others) <= 1 and all(map(only_rounds, others))

    def _is_integer(self, rows: Value) -> bool:
        is_converted = isinstance(rows, Call) and rows.row.note == "int"
        is_length = counted_array(rows, self._slicing.axis) is not None
        return is_converted or is_length or self._terms.is_integer_literal(rows)

    def _is_rows(self, term: Term) -> bool:
        return self._symbols.is_rows(term.value)

    def _operands(self, term: Term, *symbols: str) -> list[Term]:
        """The two operands, if `term` is written with one of the operators `symbols`."""
        value = term.value
        if not (is_operation(value, *symbols) and value.syntax is term.code):
            return []
        operands = [operand for code in operand_code(value) if (operand := self._terms.at(code, value))]
        return operands if len(operands) == 2 else []

    def _sizes_readable_at(self, at: Node) -> list[Term]:
        """One spelling of each possible batch size, a name rather than a literal."""
        found: list[Term] = []
        for size in sorted(self.sizes, key=lambda size: isinstance(size.code, syntax.Constant)):
            if self._can_read(size, at) and not any(_is_same(size.value, other.value) for other in found):
                found.append(size)
        return found

    def _can_read(self, term: Term, at: Node) -> bool:
        return term.at.context.path == at.context.path and (
            has_same_value_at(self._program, term.code, term.at, at) or _is_attribute_of_self(term, at)
        )

    def _may_be_size(self, term: Term) -> bool:
        value = term.value
        if isinstance(term.code, (syntax.Operator, syntax.Call)) or self._slicing.moves(value):
            return False
        if isinstance(value, Constant):
            is_limit = _is_test(term.at) or ((bounds := term.range_around) and bounds[2] is not value)
            return type(value.value) is int and value.value > 1 and not is_limit
        numbers = arithmetic([value])
        is_float = isinstance(value, Call) and value.row.note == "float"
        is_from_rows = any(map(self._symbols.is_rows, numbers))
        return any(map(self._symbols.is_size, numbers)) and not (is_from_rows or is_float)


def _change(
    term: Term, template: str, parts: list[Term], value: Value, needs_judgement: bool = False
) -> Change:
    return Change(term, template, tuple(parts), tuple((slot, value) for slot in term.slots), needs_judgement)


def _change_to_sum(term: Term, left: Term, right: Term) -> Change:
    return _change(term, "{1} + {2}", [left, right], new_operation(term.at, "+", left.value, right.value))


def _is_attribute_of_self(term: Term, at: Node) -> bool:
    """Whether `term` is like `self.size`, and `self` names the same object in the method around `at`."""
    match term.code:
        case syntax.Attribute(base=syntax.Name(name=name)):
            owner = _first_argument(running_function(term.at), name)
            return owner is not None and owner is _first_argument(running_function(at), name)
    return False


def _first_argument(function: Node, name: str) -> Value | None:
    """The value of the first parameter of `function`, if that is called `name`."""
    if not isinstance(function, Frame) or not function.call.arguments:
        return None
    is_first = any(parameter.name == name for parameter in function.function.definition.parameters[:1])
    return function.call.arguments[0] if is_first else None


def _is_test(node: Node) -> bool:
    return is_operation(node, "and", "or", "not", *COMPARISONS)


def _has_fraction(rows: Value) -> bool:
    """Whether `rows` is like `0.8 * len(x)`. Rounding by adding or taking off one needs whole numbers."""
    return any(
        is_operation(part, "/") or (isinstance(part, Constant) and type(part.value) is float)
        for part in formula_parts([rows])
    )


def _is_one(term: Term) -> bool:
    return isinstance(term.code, syntax.Constant) and term.code.value == 1


def _is_same(one: Value, other: Value) -> bool:
    return are_equal(as_symbol(one), as_symbol(other))


def _contains(outer: Term, inner: Term) -> bool:
    return _overlap(outer.place, inner.place) and _outermost_first(outer) < _outermost_first(inner)


def _overlap(one: Place, other: Place) -> bool:
    return one.path == other.path and one.span[:2] < other.span[2:] and other.span[:2] < one.span[2:]


def _outermost_first(term: Term) -> tuple[int, ...]:
    row, column, end_row, end_column = term.code.span
    return row, column, -end_row, -end_column
