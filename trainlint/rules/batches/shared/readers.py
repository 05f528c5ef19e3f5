"""Follow each number that a rewrite disturbs to all its readers, and judge what the rewrite does to them."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

from trainlint.facts.api_names import RECORDING_NAMES
from trainlint.facts.libraries import is_plain_function
from trainlint.facts.program import Program, grouped, remembered
from trainlint.findings import Place, Span
from trainlint.frameworks.roles import Data, Host, Key, Python, Training
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.values import Call
from trainlint.rules.batches.shared.logs import may_be_read_back
from trainlint.rules.batches.shared.variables import FUNCTIONS, Variables, span_of, variables_in

_PROGRESS_SETTINGS = frozenset({"total", "desc", "initial"})

_GIVE_THE_ITEMS = frozenset({Python.COUNTS, Python.SAME_ITEMS, Data.SHUFFLED})
_HOLDERS = (ast.Tuple, ast.List, ast.Dict, ast.BoolOp, ast.UnaryOp, ast.IfExp, ast.keyword, ast.Compare)


class Effect(IntEnum):
    NONE = 0
    NEEDS_JUDGEMENT = 1
    MAY_BREAK = 2


class Sort(Enum):
    COUNT = auto()  # a limit or a number of batches, which gets another value
    INDEX = auto()  # a counter or a bound, which gets other values
    PASS = auto()  # a counter or a bound that loses its last value
    POSITION = auto()  # a counter that keeps its values, which now stand for other rows


@dataclass(frozen=True)
class Number:
    sort: Sort
    is_simulated: bool = True  # the trials saw it change
    is_stored: bool = False  # it has passed through a variable
    is_offset: bool = False  # something was added or taken off since
    is_difference: bool = False  # it has been through a subtraction, and may be below zero


@dataclass(frozen=True)
class Verified:
    """The code that simulation has shown to be right after the rewrite."""

    expressions: frozenset[Place]  # slices, and tests against the number of rows
    loops: frozenset[Place]  # what they iterate over
    has_length: bool  # a framework asks `__len__` for the count


class Readers:
    def __init__(self, program: Program, verified: Verified, paths: Iterable[str]) -> None:
        self._program, self._verified, self._paths = program, verified, sorted({program.path, *paths})
        self._seen: set[tuple[ast.AST, Number]] = set()
        self._pending: list[tuple[str, ast.AST, Number]] = []
        self.effect = Effect.NONE
        self.altered: set[str] = set()  # top-level variables

    def of_expression(self, place: Place, number: Number) -> None:
        if node := self._file(place.path).at.get(place.span):
            self._queue(place.path, [node], number)
        else:
            self.effect = Effect.MAY_BREAK
        self._settle()

    def of_alias(self, place: Place, number: Number, simulated: set[Place]) -> None:
        """For `i` in `start = i`. The trials change only some reads of `start`."""
        file = self._file(place.path)
        node = file.at[place.span]
        for target in _targets(file, node):
            if not isinstance(target, ast.Name):
                self.effect = Effect.MAY_BREAK
                continue
            self._note_altered(place.path, target, number)
            for read in file.reads_after(target):
                is_seen = Place(place.path, span_of(read)) in simulated
                self._queue(place.path, [read], replace(number, is_simulated=is_seen, is_stored=True))
        self._settle()

    def of_variable(self, place: Place, number: Number, only_after_loop: bool) -> None:
        file = self._file(place.path)
        node = file.at.get(place.span)
        if not only_after_loop and isinstance(node, (ast.Name, ast.Attribute)):
            self._store(place.path, node, number)
        elif isinstance(node, ast.Name) and isinstance(loop := file.parents[node], ast.For):
            later = [each for each in file.reads_after(node) if span_of(each)[:2] > span_of(loop)[2:]]
            self._queue(place.path, later, number)
        self._settle()

    def _file(self, path: str) -> Variables:
        return variables_in(self._program, path)

    def _queue(self, path: str, nodes: Iterable[ast.AST], number: Number) -> Effect:
        for node in nodes:
            if (node, number) not in self._seen:
                self._seen.add((node, number))
                self._pending.append((path, node, number))
        return Effect.NONE

    def _settle(self) -> None:
        while self._pending and self.effect is not Effect.MAY_BREAK:
            effect = self._use(*self._pending.pop())
            self.effect = max(self.effect, effect)

    def _use(self, path: str, node: ast.AST, number: Number) -> Effect:
        """The effect on the code directly around an expression. What that passes on is queued."""
        file = self._file(path)
        if Place(path, span_of(node)) in self._verified.expressions:
            return Effect.NONE if number.is_simulated else Effect.MAY_BREAK
        match parent := file.parents[node]:
            case ast.FormattedValue() | ast.Expr() | ast.BinOp(left=ast.Constant(value=str())):
                return Effect.NONE
            case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test) | ast.Assert(test=test) if (
                test is node
            ):
                return self._as_test(path, parent, number)
            case ast.Compare(ops=[_, _, *_]) | ast.Compare(ops=[ast.In() | ast.NotIn()]):
                return Effect.MAY_BREAK  # it may pick rows
            case ast.BinOp(op=ast.Div()) if number.sort is Sort.POSITION:
                return Effect.NONE  # a mean, or a share of the epoch
            case ast.BinOp(op=ast.Sub()) if number.sort is Sort.PASS:
                return self._queue(path, [parent], replace(number, is_offset=False))
            case ast.BinOp(op=ast.Div(), right=divisor) if divisor is node and number.is_stored:
                if number.sort is Sort.PASS:  # an index that starts at zero may now end there
                    return Effect.NONE if number.is_offset else Effect.MAY_BREAK
                if number.sort is Sort.COUNT:
                    return Effect.MAY_BREAK if number.is_offset else Effect.NONE
                is_positive = _adds_one(divisor) and not number.is_difference
                return Effect.NEEDS_JUDGEMENT if is_positive else Effect.MAY_BREAK
            case ast.BinOp(op=ast.Mod() | ast.FloorDiv(), right=divisor) if divisor is node and (
                number.is_stored and (number.is_offset or number.sort in (Sort.INDEX, Sort.PASS))
            ):
                return Effect.MAY_BREAK  # only the whole count is known not to become zero
            case ast.BinOp():
                is_offset = number.is_offset or (number.is_stored and not isinstance(parent.op, ast.Mult))
                is_difference = number.is_difference or isinstance(parent.op, ast.Sub)
                result = replace(number, is_offset=is_offset, is_difference=is_difference)
                return self._queue(path, [parent], result)
            case ast.AugAssign(op=ast.Div()) if number.sort is Sort.PASS:
                return Effect.NONE if number.is_offset else Effect.MAY_BREAK
            case ast.AugAssign(op=ast.Div()) if number.sort is not Sort.INDEX:
                return Effect.MAY_BREAK if number.sort is Sort.COUNT and number.is_offset else Effect.NONE
            case ast.AugAssign(op=ast.Div() | ast.FloorDiv() | ast.Mod(), value=divisor) if (
                divisor is node and number.sort is Sort.INDEX
            ):
                return Effect.MAY_BREAK
            case ast.Slice():
                return self._queue(path, [parent], number)
            case ast.Subscript():
                is_own = number.sort is Sort.POSITION and _keeps_one_entry_per_pass(file, parent, node)
                return Effect.NONE if is_own else Effect.MAY_BREAK
            case ast.For() | ast.comprehension():
                return self._as_items(path, parent, node, number)
            case ast.Call():
                return self._as_argument(path, parent, node, number)
            case ast.Attribute():  # a progress bar over the indices
                return Effect.NONE if parent.attr in RECORDING_NAMES else Effect.MAY_BREAK
            case ast.Return() | ast.Lambda():
                return self._as_result(path, parent, number)
        if targets := _targets(file, node):
            return max(self._store(path, each, number) for each in targets)
        return self._queue(path, [parent], number) if isinstance(parent, _HOLDERS) else Effect.MAY_BREAK

    def _store(self, path: str, target: ast.AST, number: Number) -> Effect:
        stored = replace(number, is_stored=True)
        match target:
            case ast.Name() | ast.arg():
                if isinstance(target, ast.Name):
                    if isinstance(self._scope_code(path, target), ast.ClassDef):
                        return Effect.MAY_BREAK
                    self._note_altered(path, target, number)
                return self._queue(path, self._file(path).reads_after(target), stored)
            case ast.Attribute():
                for each in {path, *self._paths}:
                    like = target if each == path else None
                    self._queue(each, self._file(each).attribute_reads(target.attr, like), stored)
                return Effect.NONE
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return max((self._store(path, each, number) for each in parts), default=Effect.NONE)
        return Effect.MAY_BREAK

    def _scope_code(self, path: str, node: ast.AST) -> ast.AST | None:
        around = self._file(path).around(node)
        return next((each for each in around if isinstance(each, (*FUNCTIONS, ast.ClassDef))), None)

    def _note_altered(self, path: str, target: ast.Name, number: Number) -> None:
        if number.sort in (Sort.COUNT, Sort.INDEX) and self._file(path).is_top_level(target):
            self.altered.add(target.id)
            if path != self._program.path:  # its readers are in other files
                self.effect = Effect.MAY_BREAK

    def _as_test(self, path: str, choice: ast.AST, number: Number) -> Effect:
        if number.sort is Sort.POSITION:
            return Effect.NONE
        if not isinstance(choice, ast.If):
            return Effect.MAY_BREAK
        inside = [*choice.body, *choice.orelse]
        if any(may_be_read_back(self._program, each) for each in self._calls_in(path, inside)):
            return Effect.MAY_BREAK
        if all(isinstance(each, ast.Expr) and self._only_records(path, each.value) for each in inside):
            return Effect.NONE
        is_periodic = any(isinstance(each, ast.Mod) for each in ast.walk(choice.test))
        if number.sort is Sort.PASS and is_periodic and all(self._reports(path, each) for each in inside):
            return Effect.NONE
        raises = any(isinstance(each, ast.Raise) for each in inside)
        return Effect.NEEDS_JUDGEMENT if number.sort is Sort.COUNT and not raises else Effect.MAY_BREAK

    def _calls_in(self, path: str, statements: list[ast.stmt]) -> list[Call]:
        codes = (each for one in statements for each in ast.walk(one) if isinstance(each, ast.Call))
        return [call for each in codes for call in _calls_in(self._program, path).get(span_of(each), [])]

    def _reports(self, path: str, statement: ast.stmt) -> bool:
        """Whether it logs, or works out something that only its own branch reads."""
        file = self._file(path)
        match statement:
            case ast.Expr(value=code):
                return self._only_records(path, code)
            case ast.Assign(targets=[target]):
                names = target.elts if isinstance(target, ast.Tuple) else [target]
                return all(
                    isinstance(name, ast.Name)
                    and all(file.parents[statement] in file.around(read) for read in file.reads_after(name))
                    for name in names
                )
        return False

    def _as_items(
        self, path: str, loop: ast.For | ast.comprehension, node: ast.AST, number: Number
    ) -> Effect:
        if node is not loop.iter or Place(path, span_of(node)) not in self._verified.loops:
            return Effect.MAY_BREAK
        if number.sort is Sort.COUNT:
            return Effect.NONE
        return self._store(path, loop.target, replace(number, is_offset=False))

    def _as_argument(self, path: str, code: ast.Call, node: ast.AST, number: Number) -> Effect:
        calls = _calls_in(self._program, path).get(span_of(code), [])
        if node is code.func:
            return Effect.MAY_BREAK
        if any(call.function for call in calls):
            return max(self._as_parameter(call, code, node, number) for call in calls)
        if self._only_records(path, code):
            return Effect.NONE
        if not calls:
            return Effect.MAY_BREAK
        call, is_keyword = calls[0], isinstance(node, ast.keyword)
        if not call.roles.isdisjoint(_GIVE_THE_ITEMS):
            is_shown = isinstance(node, ast.keyword) and node.arg in _PROGRESS_SETTINGS
            return Effect.NONE if is_shown else self._queue(path, [code], number)
        if Data.SHUFFLES_IN_PLACE in call.roles:
            return Effect.NONE
        if number.sort is Sort.COUNT and not number.is_offset:
            if Training.FITS in call.roles and is_keyword:
                return Effect.NONE
            if Data.SHAPED in call.roles or (is_keyword and not call.is_opaque):
                return Effect.NEEDS_JUDGEMENT
        if Key.FOLDS_IN in call.roles:
            return Effect.NONE
        if Python.NUMERIC in call.roles or is_plain_function(call) or call.api == "itertools.cycle":
            return self._queue(path, [code], number)
        return Effect.MAY_BREAK

    def _as_parameter(self, call: Call, code: ast.Call, node: ast.AST, number: Number) -> Effect:
        if call.function is None or any(isinstance(each, ast.Starred) for each in code.args):
            return Effect.MAY_BREAK
        parameters = call.function.definition.parameters
        if isinstance(node, ast.keyword):
            found = [each for each in parameters if each.name == node.arg]
        else:  # a receiver, or what `partial` has bound, comes first
            position = len(call.arguments) - len(code.args) + _position(node, code.args)
            found = [each for each in parameters if each.passing == "position"][position : position + 1]
        path = call.function.namespace.module.path
        parameter = self._file(path).at.get(found[0].span) if found else None
        return self._store(path, parameter, number) if parameter else Effect.MAY_BREAK

    def _as_result(self, path: str, way_out: ast.Return | ast.Lambda, number: Number) -> Effect:
        function = way_out if isinstance(way_out, ast.Lambda) else self._file(path).function_of(way_out)
        assert isinstance(function, FUNCTIONS)
        frames = frames_by_function(self._program).get((path, function.lineno), ())
        places = (frame.call.place for frame in frames)
        sites = [(each.path, node) for each in places if (node := self._file(each.path).at.get(each.span))]
        for each, node in sites:
            self._queue(each, [node], replace(number, is_stored=True))
        if sites or (self._verified.has_length and getattr(function, "name", None) == "__len__"):
            return Effect.NONE
        return Effect.NEEDS_JUDGEMENT if number.sort is Sort.COUNT else Effect.MAY_BREAK

    def _only_records(self, path: str, code: ast.AST) -> bool:
        """Whether it is a call that prints, logs or plots."""
        if not isinstance(code, ast.Call):
            return False
        calls = _calls_in(self._program, path).get(span_of(code), [])
        if any(Host.SHOWS in call.roles for call in calls):
            return True
        name = getattr(code.func, "attr", None) or getattr(code.func, "id", None)
        return name in RECORDING_NAMES and not any(call.function or is_plain_function(call) for call in calls)


def _targets(file: Variables, value: ast.AST) -> list[ast.expr]:
    """What it is directly assigned to."""
    match parent := file.parents[value]:
        case ast.Assign():
            return parent.targets
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            return [target]
        case ast.withitem(optional_vars=ast.expr() as target):
            return [target]
        case ast.Tuple(elts=values) if not any(isinstance(each, ast.Starred) for each in values):
            match file.parents[parent]:
                case ast.Assign(targets=[ast.Tuple(elts=targets)]) if len(targets) == len(values):
                    return [targets[_position(value, values)]]
    return []


def _adds_one(code: ast.AST) -> bool:
    match code:
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return any(isinstance(each, ast.Constant) and each.value == 1 for each in (left, right))
    return False


def _position(node: ast.AST, among: Sequence[ast.AST]) -> int:
    return among.index(node)


def _keeps_one_entry_per_pass(file: Variables, item: ast.Subscript, key: ast.AST) -> bool:
    """As in `losses[i] = loss`, and in reading that entry back in the same loop."""
    if key is not item.slice or not isinstance(key, ast.Name):
        return False
    loop = next((each for each in file.around(item) if isinstance(each, (ast.For, ast.While))), item)
    written = (each for each in ast.walk(loop) if isinstance(each, ast.Subscript))
    return any(isinstance(each.ctx, ast.Store) and ast.unparse(each) == ast.unparse(item) for each in written)


@remembered
def frames_by_function(program: Program) -> dict[tuple[str, int], list[Frame]]:
    return grouped((frame.function.key, frame) for frame in program.events(Frame))


@remembered
def _calls_in(program: Program, path: str) -> dict[Span, list[Call]]:
    return grouped((call.syntax.span, call) for call in program.events(Call) if call.context.path == path)
