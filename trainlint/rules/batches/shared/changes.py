"""The small edits that may mend a loop's batches. Simulation decides which of them do."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.expressions import means_the_same, operand_code
from trainlint.facts.flow.dataflow import changes_with, formula_parts
from trainlint.facts.frames import running_function
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.source_code import may_hold_comment
from trainlint.findings import Place
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import are_equal
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.values import Call, Choice, Constant, Operation, Slice, Value
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.simulation import Model
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, as_symbol, operands_of
from trainlint.rules.batches.shared.terms import DIVISIONS, Slot, Term, Terms, operation

_OTHER_EDGE = {">": ">=", ">=": ">", "<": "<=", "<=": "<"}


@dataclass(frozen=True, eq=False)
class Change:
    at: Node
    place: Place
    template: str  # as for `ReplaceExpression`
    parts: tuple[Term, ...]
    contents: tuple[tuple[Slot, object], ...]  # what the trace would hold afterwards
    needs_judgement: bool = False

    def clashes_with(self, other: "Change") -> bool:
        return _overlap(self.place, other.place) or self._disturbs(other) or other._disturbs(self)

    def _disturbs(self, other: "Change") -> bool:
        """Whether it alters a number that the other sets or copies, or code inside what the other copies."""
        used = {slot for slot, _ in other.contents}.union(*(each.slots for each in other.parts))
        is_inside = any(_holds(each.place, self.place) for each in other.parts)
        return is_inside or any(slot in used for slot, _ in self.contents)


def _holds(outer: Place, inner: Place) -> bool:
    return _overlap(outer, inner) and _outermost(outer) < _outermost(inner)


def _overlap(one: Place, other: Place) -> bool:
    return one.path == other.path and one.span[:2] < other.span[2:] and other.span[:2] < one.span[2:]


class Changes:
    def __init__(self, program: Program, model: Model, terms: Terms) -> None:
        self._program, self._model, self._terms = program, model, terms
        self.sizes = [each for each in terms if self._may_be_size(each)]

    def of_shape(self, cut: Slice) -> list[Change]:
        """Those that alter the width of a batch, or the stride from one to the next."""
        terms = self._terms.of(cut)
        moving = [each for each in terms if self._moves(each.value) and not _is_test(each.value)]
        increments = [each for each in terms if isinstance(each.at.syntax, syntax.Augment)]
        found = [change for each in increments for change in self._resized(each)]
        found += [change for each in moving for change in self._from_start(each, cut)]
        found += [change for each in moving for change in self._scaled(each)]
        found += [change for each in moving for change in self._unscaled(each)]
        found += [change for each in terms for change in self._without_excess(each)]
        found += self._stepped() if cut is self._model.bounds else ()
        found += [change for each in terms if each not in increments for change in self._resized(each)]
        return self._keeping_comments(found)

    def of_ends(self, cut: Slice) -> list[Change]:
        """Those that alter where a pass over the data begins and ends."""
        terms = self._terms.of(cut)
        fixed = [each for each in terms if not self._moves(each.value) and each not in self.sizes]
        limits = [each for each in fixed if range_bounds(_as_value(each.at)) or _is_test(each.at)]
        found = [change for each in terms for change in self._other_edge(each)]
        found += [change for each in terms for change in self._without_excess(each)]
        found += [
            change
            for each in sorted(fixed, key=lambda each: _outermost(each.place))
            for change in self._rounded_up(each)
        ]
        found += [change for each in fixed for change in self._before_division(each)]
        found += [change for each in limits for change in self._scaled(each)]
        found += [change for each in limits for change in self._from_zero(each)]
        return self._keeping_comments(found)

    def _scaled(self, term: Term) -> Iterator[Change]:
        whole = "({0})" if isinstance(term.code, syntax.Operator) else "{0}"
        for size in self._sizes_for(term.at):
            yield _change(term, whole + " * {1}", [size], operation("*", [term.value, size.value], term.at))

    def _unscaled(self, term: Term) -> Iterator[Change]:
        """`i * size` to `i`, and `(i + 1) * size` to `i + size`, where `i` counts rows already."""
        operands = self._operands(term, "*")
        for index, size in (operands, operands[::-1]) if operands else ():
            if size not in self.sizes:
                continue
            match self._operands(index, "+"):
                case [row, one] if _is_one(one):
                    yield _change(
                        term, "{1} + {2}", [row, size], operation("+", [row.value, size.value], term.at)
                    )
                case _:
                    yield _change(term, "{1}", [index], index.value)

    def _from_start(self, term: Term, cut: Slice) -> Iterator[Change]:
        """The stop as the start plus one batch, where its own arithmetic is astray."""
        start = self._terms.at(getattr(cut.syntax, "start", None), cut)
        if start and term.value is cut.stop and self._operands(term, "+") and self._can_read(start, term.at):
            for size in self._sizes_for(term.at):
                stop = operation("+", [start.value, size.value], term.at)
                yield _change(term, "{1} + {2}", [start, size], stop)

    def _resized(self, term: Term) -> Iterator[Change]:
        is_part = isinstance(term.at, Operation) and self._moves(term.at) and not _is_test(term.at)
        is_step = bool((bounds := range_bounds(_as_value(term.at))) and bounds[2] is term.value)
        if is_step or (is_part and (term in self.sizes or _is_one(term))):
            for size in self._sizes_for(term.at):
                if not _is_same(size.value, term.value):
                    yield _change(term, "{1}", [size], size.value)

    def _stepped(self) -> Iterator[Change]:
        """A step for a range that has none."""
        counter = iterated(self._model.loop)
        bounds, code = range_bounds(counter), counter and counter.syntax
        if not (counter and bounds and not bounds[2] and isinstance(code, syntax.Call)):
            return
        written = [code.callee, *code.arguments, *(each for _, each in code.keywords)]
        parts = [Term(each, counter, counter, self._model.bounds) for each in written]
        fields = (f"{{{number}}}" for number in range(2, len(parts) + 1))
        arguments = [*([] if bounds[0] else ["0"]), *(next(fields) for _ in code.arguments)]
        arguments += [f"{{{len(parts) + 1}}}"]
        arguments += [f"{name}={next(fields)}" if name else f"**{next(fields)}" for name, _ in code.keywords]
        for size in self._sizes_for(counter):
            contents = (Slot(counter, "arguments"), [bounds[0] or Constant(0), bounds[1], size.value])
            yield Change(
                counter, counter.place, f"{{1}}({', '.join(arguments)})", (*parts, size), (contents,)
            )

    def _without_excess(self, term: Term) -> Iterator[Change]:
        """Without the one, or in a limit the whole batch, that is added or taken off."""
        match self._operands(term, "+", "-"):
            case [rest, excess] if _is_one(excess) or (excess in self.sizes and self._is_rows(rest.value)):
                yield _change(term, "{1}", [rest], rest.value)

    def _other_edge(self, term: Term) -> Iterator[Change]:
        loop, test = self._model.loop, term.value
        wraps = any(isinstance(each.following, Choice) for each in loop.carried)
        if test is loop.test and wraps:
            return  # the loop would end where it used to start over
        if isinstance(test, Operation) and (operands := self._operands(term, *_OTHER_EDGE)):
            symbol = _OTHER_EDGE[test.symbol]
            yield _change(term, f"{{1}} {symbol} {{2}}", operands, operation(symbol, test.operands, test))

    def _rounded_up(self, term: Term) -> Iterator[Change]:
        """Any count of batches as the exact one, in whole numbers."""
        inside = [each for each in self._terms if _holds(term.place, each.place)]
        divisions = [each for each in (term, *inside) if self._operands(each, *DIVISIONS)]
        rows = next((each for each in (term, *inside) if self._is_rows(each.value)), None)
        if rows is None or _is_test(term.value) or range_bounds(term.value):
            return
        if not self._is_plain_count(term.value) or _has_fraction(rows.value):
            return
        if divisions:
            sizes = [each for each in self.sizes if each in inside][-1:]
        else:
            is_count = self._model.loop.length is term.value or term.at is iterated(self._model.loop)
            sizes = self._sizes_for(term.at) if rows is term and is_count else []
        for size in sizes:
            padded = operation("-", [operation("+", [rows.value, size.value], term.at), Constant(1)], term.at)
            count = operation("//", [padded, size.value], term.at)
            template = "({1} + {2} - 1) // {2}"
            may_be_float = not self._is_whole(rows.value) and any(
                isinstance(each.value, Call) and Python.NUMERIC in each.value.roles
                for each in (term, *inside)
            )
            yield _change(term, f"int({template})" if may_be_float else template, [rows, size], count)

    def _is_plain_count(self, count: Value) -> bool:
        """Whether it is made of the rows, the size and rounding alone. A cap or a share must stay."""

        def is_given(value: Value) -> bool:
            return self._is_rows(value) or any(_is_same(value, each.value) for each in self.sizes)

        def only_rounds(value: Value) -> bool:
            if isinstance(value, Constant):
                return value.value in (0.5, 1)
            if isinstance(value, Call):
                return operands_of(value) is not None and value.row.note not in ("min", "max")
            return isinstance(value, Operation)

        parts = arithmetic([count], is_given)
        divisions = [each for each in parts if isinstance(each, Operation) and each.symbol in DIVISIONS]
        is_divided_once = len([each for each in divisions if not is_given(each)]) <= 1
        return is_divided_once and all(is_given(each) or only_rounds(each) for each in parts)

    def _is_whole(self, rows: Value) -> bool:
        is_converted = isinstance(rows, Call) and rows.row.note == "int"
        is_literal = self._terms.is_whole_constant(rows)
        return is_converted or is_literal or counted_array(rows, self._model.axis) is not None

    def _before_division(self, term: Term) -> Iterator[Change]:
        """The number of the last batch is `(rows - 1) // size`."""
        if isinstance(term.at, Operation) and term.at.symbol in DIVISIONS and self._is_rows(term.value):
            # A quotient with a name stands for the number of whole batches, and must go on doing so.
            if _has_fraction(term.value) or term.at.name is not None:
                return
            less = operation("-", [term.value, Constant(1)], term.at)
            yield _change(term, "{0} - 1", [], less)

    def _from_zero(self, term: Term) -> Iterator[Change]:
        if (bounds := range_bounds(_as_value(term.at))) and bounds[0] is term.value:
            # The first rows may have been set aside on purpose.
            yield _change(term, "0", [], Constant(0), needs_judgement=True)

    def _operands(self, term: Term, *symbols: str) -> list[Term]:
        """The two operands, if its code is one of these operators."""
        value = term.value
        if not (isinstance(value, Operation) and value.syntax is term.code and value.symbol in symbols):
            return []
        found = [each for code in operand_code(value) if (each := self._terms.at(code, value))]
        return found if len(found) == 2 else []

    def _sizes_for(self, at: Node) -> list[Term]:
        """One spelling of each possible batch size that can be written at a node."""
        found: list[Term] = []
        for size in sorted(self.sizes, key=lambda each: isinstance(each.code, syntax.Constant)):
            if self._can_read(size, at) and not any(_is_same(size.value, each.value) for each in found):
                found.append(size)
        return found

    def _can_read(self, term: Term, at: Node) -> bool:
        if term.at.context.path != at.context.path:
            return False
        return means_the_same(self._program, term.code, term.at, at) or _is_own_attribute(term, at)

    def _may_be_size(self, term: Term) -> bool:
        if isinstance(term.code, (syntax.Operator, syntax.Call)) or self._moves(term.value):
            return False
        if isinstance(term.value, Constant):
            is_whole = type(term.value.value) is int and term.value.value > 1
            return is_whole and not _is_test(term.at) and not self._is_range_limit(term)
        behind = {as_symbol(each) for each in arithmetic([term.value])}
        symbols = self._model.symbols
        is_float = isinstance(term.value, Call) and term.value.row.note == "float"
        return not behind.isdisjoint(symbols.sizes) and behind.isdisjoint(symbols.rows) and not is_float

    def _is_range_limit(self, term: Term) -> bool:
        bounds = range_bounds(_as_value(term.at))
        return bounds is not None and bounds[2] is not term.value

    def _is_rows(self, value: Value) -> bool:
        return as_symbol(value) in self._model.symbols.rows

    def _moves(self, value: Value) -> bool:
        return changes_with(value, self._model.loop)

    def _keeping_comments(self, changes: list[Change]) -> list[Change]:
        return [
            each
            for each in changes
            if "{0}" in each.template or not may_hold_comment(self._program, each.place)
        ]


def _change(
    term: Term, template: str, parts: list[Term], value: Value, needs_judgement: bool = False
) -> Change:
    contents = tuple((slot, value) for slot in term.slots)
    return Change(term.at, term.place, template, tuple(parts), contents, needs_judgement)


def _is_own_attribute(term: Term, at: Node) -> bool:
    """Whether it is `self.name`, and the node is in a method of the same object that calls it the same."""
    match term.code:
        case syntax.Attribute(base=syntax.Name(name=name)):
            owners = {_first_argument(running_function(each), name) for each in (term.at, at)}
            return len(owners) == 1 and None not in owners
    return False


def _first_argument(function: Node, name: str) -> Value | None:
    if not isinstance(function, Frame) or not function.call.arguments:
        return None
    is_first = [each.name for each in function.function.definition.parameters[:1]] == [name]
    return function.call.arguments[0] if is_first else None


def _as_value(node: Node) -> Value | None:
    return node if isinstance(node, Value) else None


def _is_test(node: Node) -> bool:
    return isinstance(node, Operation) and node.symbol in (*_OTHER_EDGE, "==", "!=", "and", "or", "not")


def _has_fraction(rows: Value) -> bool:
    """As `0.8 * len(x)` may. Rounding by adding or taking off one works only for whole numbers."""
    return any(
        type(getattr(each, "value", None)) is float or getattr(each, "symbol", None) == "/"
        for each in formula_parts([rows])
    )


def _is_one(term: Term) -> bool:
    return isinstance(term.code, syntax.Constant) and term.code.value == 1


def _is_same(one: Value, other: Value) -> bool:
    return are_equal(as_symbol(one), as_symbol(other))


def _outermost(place: Place) -> tuple[int, ...]:
    row, column, end_row, end_column = place.span
    return row, column, -end_row, -end_column
