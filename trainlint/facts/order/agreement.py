"""Whether tests can hold together, as `if not args.dry:` and a later `if args.dry and verbose:` cannot.

A test becomes a formula over plain facts. Two spellings give the same fact if they read the same values
and nothing changed those in between.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from trainlint import syntax
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Is, Python
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Context, Guard, Loop, Node
from trainlint.interpreter.events import Exit, Removal, Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Instance,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)

# These keep each question cheap. Beyond them, tests count as unrelated.
_DEEPEST = 8
_MOST_CASES = 200

_OPPOSITES = {"!=": "==", "is not": "is", "not in": "in", ">=": "<", "<=": ">"}
_RESIZING = ("append", "extend", "insert", "add", "pop", "popleft", "remove", "clear")
# They give the same answer for as long as a process runs.
_STEADY = ("torch.cuda.is_available", "torch.distributed.get_rank", "torch.distributed.get_world_size")


class _Fact(NamedTuple):
    subject: Hashable
    equals: Hashable  # a constant, or `None` where the truth of `subject` is tested
    holds: bool


class _Junction(NamedTuple):
    needs_all: bool  # or else any
    parts: tuple["Formula", ...]


Formula = _Fact | _Junction


def condition_of(program: Program, node: Node, other_iteration_of: Loop | None = None) -> Formula:
    """What holds when `node` runs. In another iteration, all that the loop changes is a different fact."""
    known = _conditions(program, other_iteration_of)
    if node.context not in known:
        tests = tuple(_formula(program, guard, other_iteration_of) for guard in guards(node))
        known[node.context] = _Junction(True, tests)
    return known[node.context]


@remembered
def _conditions(_program: Program, _other_iteration_of: Loop | None) -> dict[Context, Formula]:
    return {}


def can_run(program: Program, node: Node) -> bool:
    """False if the tests around `node` contradict each other, as `if flag:` inside `if not flag:` does."""
    return can_all_hold([condition_of(program, node)])


def follows_from(program: Program, test: Value, holds: bool, premise: Value) -> bool:
    """Whether `test` comes out as `holds` whenever `premise` is true."""
    reader = _Reader(program, None)
    truth = reader.formula(test, test, 0)
    return not can_all_hold([reader.formula(premise, premise, 0), negation(truth) if holds else truth])


def truth_at(program: Program, test: Value, node: Node) -> bool | None:
    """How `test` comes out whenever `node` runs, if the tests around `node` settle that."""
    truth = _Reader(program, None).formula(test, test, 0)
    can_hold, can_fail = (
        can_all_hold([condition_of(program, node), each]) for each in (truth, negation(truth))
    )
    return None if can_hold == can_fail else can_hold


def passes_test_again(program: Program, loop: Loop, other_iteration_of: Loop | None) -> Formula:
    """What the flags in the test of `loop`, as in `while not done:`, are if another iteration follows."""
    reader = _Reader(program, other_iteration_of)

    def comes_out(test: Value | None, holds: bool) -> Formula:
        match test:
            case Operation(symbol="not", operands=[operand]):
                return comes_out(operand, not holds)
            case Operation(symbol="and" | "or" as symbol, operands=operands):
                parts = tuple(comes_out(operand, holds) for operand in operands)
                return _Junction(holds == (symbol == "and"), parts)
            case Carried(following=Value() as following) if test.loop is loop and loop.end:
                truth = reader.formula(following, program.trace.events[loop.end - 1], 0)
                return truth if holds else negation(truth)
        return _Junction(True, ())

    return comes_out(loop.test, True)


def are_exclusive(program: Program, one: Node, other: Node) -> bool:
    """Whether the conditions of `one` and `other` contradict each other, so that no iteration runs both."""
    return not can_all_hold([condition_of(program, one), condition_of(program, other)])


def are_alternatives(program: Program, one: Node, other: Node) -> bool:
    """Whether a setting picks between `one` and `other`, so that no two iterations run them either."""
    loop = next(iter(one.loops or other.loops), None)
    return are_exclusive(program, one, other) and not can_all_hold(
        [condition_of(program, one, loop), condition_of(program, other)]
    )


def negation(formula: Formula) -> Formula:
    if isinstance(formula, _Fact):
        return _Fact(formula.subject, formula.equals, not formula.holds)
    return _Junction(not formula.needs_all, tuple(map(negation, formula.parts)))


def can_all_hold(formulas: Iterable[Formula]) -> bool:
    """False only if `formulas` are shown to contradict each other."""
    given = list(formulas)
    cases: list[tuple[list[Formula], dict[Hashable, Hashable]]] = [(list(given), {})]
    for _ in range(_MOST_CASES):
        pending, known = cases.pop()
        choices = _assume(pending, known)
        if choices is not None:
            choices = [tuple(part for part in parts if _truth(part, known) is not False) for parts in choices]
            choices = sorted(
                (parts for parts in choices if not any(_truth(part, known) for part in parts)), key=len
            )
            if not choices:
                return True
            rest = [_Junction(False, parts) for parts in choices[1:]]
            cases += [([*rest, part], dict(known)) for part in choices[0]]
        if not cases:
            return False
    # Too long to weigh. But the same test may still be needed both ways.
    needed = set(_needed_by(given))
    return needed.isdisjoint(map(negation, needed))


def _needed_by(formulas: Iterable[Formula]) -> Iterator[Formula]:
    for formula in formulas:
        yield formula
        if isinstance(formula, _Junction) and formula.needs_all:
            yield from _needed_by(formula.parts)


def _assume(pending: list[Formula], known: dict[Hashable, Hashable]) -> list[tuple[Formula, ...]] | None:
    """Add the facts that must hold to `known`. Gives the choices that remain, or `None` if facts clash."""
    choices = []
    while pending:
        formula = pending.pop()
        if isinstance(formula, _Fact):
            if _truth(formula, known) is False:
                return None
            known[formula.subject, formula.equals] = formula.holds
            if formula.holds and formula.equals:
                known[formula.subject, "=="] = formula.equals
        elif formula.needs_all or len(formula.parts) == 1:
            pending += formula.parts
        else:
            choices.append(formula.parts)
    return choices


def _truth(formula: Formula, known: dict[Hashable, Hashable]) -> bool | None:
    if not isinstance(formula, _Fact):
        return None
    if formula.equals and (constant := known.get((formula.subject, "=="))):
        return (constant == formula.equals) == formula.holds
    holds = known.get((formula.subject, formula.equals))
    return None if holds is None else holds == formula.holds


@remembered
def _formula(program: Program, guard: Guard, loop: Loop | None) -> Formula:
    # After a `return` in a loop, which may have had no iteration.
    if isinstance(guard.test, Constant) and guard.kind != "branch":
        return _Fact(guard, None, True)
    tested_at = _first_arms(program)[guard.test, guard.syntax, guard.context]
    formula = _Reader(program, loop).formula(guard.test, tested_at, 0)
    return formula if guard.holds else negation(formula)


@remembered
def _first_arms(program: Program) -> dict[Hashable, Guard]:
    """An `else` is followed after the `if` arm, but its test was read before that."""
    return {(guard.test, guard.syntax, guard.context): guard for guard in reversed(program.events(Guard))}


@remembered
def _breaks(program: Program) -> dict[Hashable, list[Exit]]:
    """The `break` statements of each loop, by the loop's code and the context that it is in."""
    breaks = (event for event in program.events(Exit) if event.keyword == "break")
    return grouped(
        ((event.leaves.syntax, event.leaves.context), event)
        for event in breaks
        if isinstance(event.leaves, Loop)
    )


class _Reader(NamedTuple):
    program: Program
    loop: Loop | None

    def formula(self, test: Value, at: Node, depth: int) -> Formula:
        """The truth of `test`, as it is read `at` an event."""
        depth += 1
        match test if depth < _DEEPEST else None:
            case Constant(value=value):
                return _Junction(bool(value), ())
            case Operation(symbol="not", operands=[operand]):
                return negation(self.formula(operand, test, depth))
            case Call(api="builtins.bool", arguments=[operand]):
                return self.formula(operand, test, depth)
            case Operation(symbol="and" | "or" as symbol, operands=operands):
                return _Junction(symbol == "and", tuple(self.formula(part, test, depth) for part in operands))
            case Operation(symbol=symbol, operands=[left, right]) if symbol in _OPPOSITES:
                return negation(self._compared(_OPPOSITES[symbol], left, right, test, depth))
            case Operation(symbol=symbol, operands=[left, right]) if symbol in _OPPOSITES.values():
                return self._compared(symbol, left, right, test, depth)
            case Choice(test=Value() as picking, then=then, otherwise=otherwise):
                arms = [self.formula(arm, at, depth + 2) for arm in (then, otherwise)]
                return _either(self.formula(picking, test, depth + 2), *arms)
            case Unknown(syntax=syntax.Repeat()):  # a loop's `else` runs only if no iteration broke out
                breaks = _breaks(self.program).get((test.syntax, test.context), [])
                not_taken = (negation(self._reaches(event)) for event in breaks)
                return _Junction(True, (_Fact(self._term(test, at, 0), None, True), *not_taken))
        return _Fact(self._term(test, at, 0), None, True)

    def _reaches(self, event: Exit) -> Formula:
        """What holds in an iteration that gets as far as the `break` of `event`."""
        tests = guards(event, event.leaves)
        return _Junction(True, tuple(_formula(self.program, guard, self.loop) for guard in tests))

    def _compared(self, symbol: str, left: Value, right: Value, at: Node, depth: int) -> Formula:
        if symbol == ">" or (symbol in ("is", "==") and isinstance(left, Constant)):
            symbol, left, right = symbol.replace(">", "<"), right, left
        if symbol not in ("is", "==") or not isinstance(right, Constant):
            return _Fact((symbol, self._term(left, at, 0), self._term(right, at, 0)), None, True)
        match left, right.value:
            case Constant(value=value), wanted:
                return _Junction(value == wanted, ())
            case Choice(test=Value() as picking, then=then, otherwise=otherwise), _ if depth < _DEEPEST:
                arms = [self._compared(symbol, arm, right, at, depth + 2) for arm in (then, otherwise)]
                return _either(self.formula(picking, left, depth + 2), *arms)
            case _, None if isinstance(left, (Instance, Container, Tuple)) or self._is_new_object(left):
                return _Junction(False, ())
            case (_, bool()) | (Operation(symbol="%"), 0):
                truth = self.formula(left, at, depth)
                return truth if right.value else negation(truth)
        return _Fact(self._term(left, at, 0), (right.value,), True)

    def _is_new_object(self, value: Value) -> bool:
        return isinstance(value, Call) and value.receiver is None and self.program.kind(value) is not None

    def _term(self, value: Value, at: Node, depth: int) -> Hashable:
        """Equal for two values only if they are equal whenever both are read."""
        parts: list[Value] = []
        name: Hashable
        match value if depth < _DEEPEST else None:
            case Constant(value=constant):
                return (constant,)
            case Api(qualified=qualified):
                return qualified
            case Call(api=api, given=[]) if api in _STEADY:
                return api
            case Call(api=api, given=parts, receiver=None) if value.roles & {Python.LENGTH, Python.NUMERIC}:
                name = api
            case Operation(symbol=symbol, operands=parts) if symbol != "?":
                name = symbol
            case Tuple(items=parts):
                name = ","
            case Attribute(base=base, attribute=attribute):
                name, parts = (attribute, self._version(base, value, attribute, "any")), [base]
            case Item(base=base, key=key):
                name, parts = ("[]", self._version(base, value, "any")), [base, key]
            case _:
                return value, self.loop if self.loop in value.loops else None, self._version(value, at, "[]")
        return name, *(self._term(part, value, depth + 1) for part in parts), self._version(value, at, "[]")

    def _version(self, value: Value, at: Node, *aspects: str) -> Hashable:
        """How often `value` has changed by the time of `at`, and which loops go on changing it."""
        changes = [_changes(self.program).get((identity(value), aspect), ()) for aspect in aspects]

        def count(position: int) -> int:
            return sum(bisect_left(positions, position) for positions in changes)

        changing = [loop for loop in at.loops if count(loop.index) != count(loop.end or at.index)]
        return count(at.index), *changing, self.loop if self.loop in changing else None


def _either(test: Formula, then: Formula, otherwise: Formula) -> Formula:
    return _Junction(False, (_Junction(True, (test, then)), _Junction(True, (negation(test), otherwise))))


@remembered
def _changes(program: Program) -> dict[tuple[Value, str], list[int]]:
    """For each object, the positions at which an attribute changes, its items ("[]"), or "any" part."""
    changes: list[tuple[Value, str, Node]] = [(event.owner, "[]", event) for event in program.events(Removal)]
    changes += [(write.owner, write.target or "[]", write) for write in program.events(Write) if write.owner]
    for call in program.events(Call):
        if call.function:
            continue
        if call.receiver and (is_unknown_call(call) or call.is_discarded):
            changes.append((call.receiver, "[]" if call.method in _RESIZING else "any", call))
        if is_unknown_call(call) and call.is_discarded:
            given = (value for value in call.given if not program.is_a(value, Is.OPTIONS))
            changes += [(value, "[]" if isinstance(value, Container) else "any", call) for value in given]
    changes.sort(key=lambda change: change[2].index)
    return grouped(((identity(owner), aspect), event.index) for owner, aspect, event in changes)
