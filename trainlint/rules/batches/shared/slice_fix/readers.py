"""Follow each number that a fix changes to all its readers, and judge what the change does to them.

This goes by the code as written, so that readers count even where the trace never reaches them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

import libcst as cst

from trainlint.api import Program
from trainlint.api.code import FileVariables, variables_in
from trainlint.api.cst import Definition, index_of, shape, statements_in, targets, walk
from trainlint.api.libraries import RECORDING_NAMES, is_builtin_or_array_function
from trainlint.api.objects import Maker, maker_of
from trainlint.api.roles import Data, Host, Key, Python, Training
from trainlint.api.trace import Call
from trainlint.rules.batches.shared.logs import may_be_read_back
from trainlint.rules.batches.shared.slice_fix.nodes import (
    added_to_one,
    assigned_to,
    calls_by_node,
    frames_by_definition,
    holder_of,
)

_PROGRESS_SETTINGS = frozenset({"total", "desc", "initial"})  # of `tqdm`
_GIVE_THE_ITEMS = frozenset({Python.COUNTS, Python.SAME_ITEMS, Data.SHUFFLED})
_PASS_IT_ON = (
    *(cst.Tuple, cst.List, cst.Dict, cst.Slice),
    *(cst.BooleanOperation, cst.UnaryOperation, cst.Comparison, cst.IfExp),
)


class Effect(IntEnum):
    NONE = 0
    NEEDS_JUDGEMENT = 1  # the fix is unsafe
    MAY_BREAK = 2  # there is no fix


class Shift(Enum):
    """What the fix does to a number."""

    COUNT = auto()  # a limit or a number of batches gets another value
    INDEX = auto()  # a counter or a bound gets other values
    LAST_VALUE = auto()  # a counter or a bound loses its last value
    MEANING = auto()  # a counter keeps its values, which now stand for other rows


@dataclass(frozen=True)
class Number:
    """What is known of a changed number where it is read."""

    shift: Shift
    is_simulated: bool = True  # the trials saw it change
    is_stored: bool = False  # it has passed through a variable
    is_offset: bool = False  # something was added or taken off since
    is_difference: bool = False  # it has been through a subtraction, and may be below zero


@dataclass(frozen=True)
class Verified:
    """The code that simulation has shown to be right after the fix."""

    expressions: frozenset[cst.CSTNode]  # slices, and tests against the number of rows
    iterated: frozenset[cst.CSTNode]  # what loops over the batches iterate over
    has_length: bool = False  # a framework asks `__len__` for the count


class Readers:
    """After each `follow_...` call, `effect` is the worst so far. Attributes are looked for in `paths`."""

    def __init__(self, program: Program, verified: Verified, paths: Iterable[str]) -> None:
        self._program, self._verified, self._paths = program, verified, {program.path, *paths}
        self._seen: set[tuple[cst.CSTNode, Number]] = set()
        self._pending: list[tuple[FileVariables, cst.CSTNode, Number]] = []
        self.effect = Effect.NONE
        self.altered: set[str] = set()  # the top-level variables that get other values

    def follow_expression(self, path: str, node: cst.CSTNode, number: Number) -> None:
        self._queue(self._file(path), [node], number)
        self._settle()

    def follow_alias(self, path: str, node: cst.CSTNode, number: Number, simulated: set[cst.CSTNode]) -> None:
        """For `i` in `start = i`. The trials change only the `simulated` reads of `start`."""
        file = self._file(path)
        for target in assigned_to(file, node):
            if not isinstance(target, cst.Name):
                self.effect = Effect.MAY_BREAK
                return
            self._note_altered(file, target, number)
            for read in file.reads_after(target):
                self._queue(file, [read], replace(number, is_simulated=read in simulated, is_stored=True))
        self._settle()

    def follow_variable(self, path: str, node: cst.CSTNode, number: Number, after_loop: bool = False) -> None:
        """With `after_loop`, only a loop's own variable is followed, and only below that loop."""
        file = self._file(path)
        if not after_loop and isinstance(node, cst.Name | cst.Attribute):
            self._store(file, node, number)
        elif isinstance(node, cst.Name) and isinstance(loop := holder_of(file, node), cst.For):
            end = file.tree.span(loop)[2:]
            later = (read for read in file.reads_after(node) if file.tree.span(read)[:2] > end)
            self._queue(file, later, number)
        self._settle()

    def _file(self, path: str) -> FileVariables:
        return variables_in(self._program, path)

    def _calls(self, file: FileVariables, node: cst.CSTNode) -> list[Call]:
        return calls_by_node(self._program, file.path).get(node, []) if isinstance(node, cst.Call) else []

    def _queue(self, file: FileVariables, nodes: Iterable[cst.CSTNode], number: Number) -> Effect:
        for node in nodes:
            if (node, number) not in self._seen:
                self._seen.add((node, number))
                self._pending.append((file, node, number))
        return Effect.NONE

    def _settle(self) -> None:
        while self._pending and self.effect is not Effect.MAY_BREAK:
            effect = self._use(*self._pending.pop())
            self.effect = max(self.effect, effect)

    def _use(self, file: FileVariables, node: cst.CSTNode, number: Number) -> Effect:
        """The effect on the code directly around `node`. If that code passes the number on, it is queued."""
        if node in self._verified.expressions:
            return _harmless_if(number.is_simulated)
        match holder := holder_of(file, node):
            case cst.FormattedStringExpression() | cst.Expr():
                return Effect.NONE
            case cst.BinaryOperation(left=cst.SimpleString() | cst.ConcatenatedString()):
                return Effect.NONE
            case cst.If() | cst.IfExp() | cst.While() | cst.Assert() if holder.test is node:
                return self._as_test(file, holder, number)
            case cst.Comparison(comparisons=[_, _, *_] | [cst.ComparisonTarget(cst.In() | cst.NotIn())]):
                return Effect.MAY_BREAK  # it may pick rows
            case cst.BinaryOperation():
                return self._as_operand(file, holder, node, number)
            case cst.AugAssign(operator=cst.DivideAssign()) if number.shift is not Shift.INDEX:
                return _as_divisor(node, number)
            case cst.AugAssign(
                operator=cst.DivideAssign() | cst.FloorDivideAssign() | cst.ModuloAssign()
            ) if number.shift is Shift.INDEX:
                return Effect.MAY_BREAK
            case cst.Subscript():
                return _harmless_if(number.shift is Shift.MEANING and _is_own_entry(file, holder, node))
            case cst.For() | cst.CompFor() if node is holder.iter and node in self._verified.iterated:
                if number.shift is Shift.COUNT:
                    return Effect.NONE
                return self._store(file, holder.target, replace(number, is_offset=False))
            case cst.Arg(star="" | "**") if isinstance(call := holder_of(file, holder), cst.Call):
                return self._as_argument(file, call, holder, number)
            case cst.Attribute():  # a progress bar over the indices
                return _harmless_if(holder.attr.value in RECORDING_NAMES)
            case cst.Return() | cst.Lambda():
                return self._as_result(file, node, number)
        if stored_in := assigned_to(file, node):
            return max(self._store(file, target, number) for target in stored_in)
        return self._queue(file, [holder], number) if isinstance(holder, _PASS_IT_ON) else Effect.MAY_BREAK

    def _as_operand(
        self, file: FileVariables, operation: cst.BinaryOperation, node: cst.CSTNode, number: Number
    ) -> Effect:
        is_divisor = node is operation.right and number.is_stored
        match operation.operator:
            case cst.Divide() if is_divisor or number.shift is Shift.MEANING:
                return _as_divisor(node, number)
            case cst.Subtract() if number.shift is Shift.LAST_VALUE:
                return self._queue(file, [operation], replace(number, is_offset=False))
            case cst.Modulo() | cst.FloorDivide() if is_divisor:
                if number.is_offset or number.shift in (Shift.INDEX, Shift.LAST_VALUE):
                    return Effect.MAY_BREAK  # only the whole count is known not to become zero
        is_offset = number.is_offset or (
            number.is_stored and not isinstance(operation.operator, cst.Multiply)
        )
        is_difference = number.is_difference or isinstance(operation.operator, cst.Subtract)
        return self._queue(
            file, [operation], replace(number, is_offset=is_offset, is_difference=is_difference)
        )

    def _store(self, file: FileVariables, target: cst.CSTNode, number: Number) -> Effect:
        stored = replace(number, is_stored=True)
        match target:
            case cst.Param():
                return self._queue(file, file.reads_after(target), stored)
            case cst.Name():
                definitions = (outer for outer in file.tree.parents(target) if isinstance(outer, Definition))
                if isinstance(next(definitions, None), cst.ClassDef):
                    return Effect.MAY_BREAK
                self._note_altered(file, target, number)
                return self._queue(file, file.reads_after(target), stored)
            case cst.Attribute():
                for other in map(self._file, sorted({file.path, *self._paths})):
                    reads = other.attribute_reads(target.attr.value, target if other is file else None)
                    self._queue(other, reads, stored)
                return Effect.NONE
            case cst.Tuple() | cst.List() if all(isinstance(part, cst.Element) for part in target.elements):
                effects = (self._store(file, part.value, number) for part in target.elements)
                return max(effects, default=Effect.NONE)
        return Effect.MAY_BREAK

    def _note_altered(self, file: FileVariables, target: cst.Name, number: Number) -> None:
        if number.shift in (Shift.COUNT, Shift.INDEX) and file.is_top_level(target):
            self.altered.add(target.value)
            if file.path != self._program.path:  # any file may import it
                self.effect = Effect.MAY_BREAK

    def _as_test(self, file: FileVariables, branch: cst.CSTNode, number: Number) -> Effect:
        if number.shift is Shift.MEANING:
            return Effect.NONE
        if not isinstance(branch, cst.If):
            return Effect.MAY_BREAK
        body = [*statements_in(branch.body), *statements_in(branch.orelse)]
        calls = (call for statement in body for node in walk(statement) for call in self._calls(file, node))
        if any(may_be_read_back(self._program, call) for call in calls):
            return Effect.MAY_BREAK
        # A report such as `if i % 100 == 0: ...` may lose its last turn, with what it computes for itself.
        is_periodic = number.shift is Shift.LAST_VALUE and any(
            isinstance(getattr(node, "operator", None), cst.Modulo) for node in walk(branch.test)
        )
        if all(
            self._only_logs(file, statement.value)
            if isinstance(statement, cst.Expr)
            else is_periodic and _is_read_only_in(file, statement, branch)
            for statement in body
        ):
            return Effect.NONE
        raises = any(isinstance(statement, cst.Raise) for statement in body)
        return Effect.NEEDS_JUDGEMENT if number.shift is Shift.COUNT and not raises else Effect.MAY_BREAK

    def _as_argument(self, file: FileVariables, code: cst.Call, argument: cst.Arg, number: Number) -> Effect:
        calls = self._calls(file, code)
        if any(call.function for call in calls):
            return max(self._as_parameter(call, code, argument, number) for call in calls)
        if self._only_logs(file, code):
            return Effect.NONE
        if not calls:
            return Effect.MAY_BREAK
        call, is_keyword = calls[0], not _is_positional(argument)
        if not call.roles.isdisjoint(_GIVE_THE_ITEMS):
            is_shown = argument.keyword is not None and argument.keyword.value in _PROGRESS_SETTINGS
            return Effect.NONE if is_shown else self._queue(file, [code], number)
        if Data.SHUFFLES_IN_PLACE in call.roles:
            return Effect.NONE
        if number.shift is Shift.COUNT and not number.is_offset:
            if Training.FITS in call.roles and is_keyword:  # as in `steps_per_epoch=count`
                return Effect.NONE
            if Data.SHAPED in call.roles or (is_keyword and maker_of(call) not in Maker.UNKNOWN_CODE):
                return Effect.NEEDS_JUDGEMENT
        if Key.FOLDS_IN in call.roles:
            return Effect.NONE
        if (
            Python.NUMERIC in call.roles
            or is_builtin_or_array_function(call)
            or call.api == "itertools.cycle"
        ):
            return self._queue(file, [code], number)
        return Effect.MAY_BREAK

    def _as_parameter(self, call: Call, code: cst.Call, argument: cst.Arg, number: Number) -> Effect:
        if call.function is None or any(other.star == "*" for other in code.args):
            return Effect.MAY_BREAK
        parameters = call.function.definition.parameters
        if _is_positional(argument):  # a receiver, or what `partial` has bound, comes first
            written = list(filter(_is_positional, code.args))
            position = len(call.arguments) - len(written) + written.index(argument)
            by_position = [parameter for parameter in parameters if parameter.passing == "position"]
            found = by_position[position:] if position >= 0 else []
        else:
            name = argument.keyword.value if argument.keyword else None
            found = [parameter for parameter in parameters if parameter.name == name]
        file = self._file(call.function.namespace.module.path)
        return self._store(file, self._program.node(found[0]), number) if found else Effect.MAY_BREAK

    def _as_result(self, file: FileVariables, result: cst.CSTNode, number: Number) -> Effect:
        function = file.function_around(result) or file.tree.module
        calls = (frame.call for frame in frames_by_definition(self._program, file.path).get(function, ()))
        written = [call for call in calls if isinstance(self._program.node(call), cst.BaseExpression)]
        for call in written:
            stored = replace(number, is_stored=True)
            self._queue(self._file(call.context.path), [self._program.node(call)], stored)
        is_length = isinstance(function, cst.FunctionDef) and function.name.value == "__len__"
        if written or (is_length and self._verified.has_length):
            return Effect.NONE
        return Effect.NEEDS_JUDGEMENT if number.shift is Shift.COUNT else Effect.MAY_BREAK

    def _only_logs(self, file: FileVariables, code: cst.CSTNode) -> bool:
        """Whether `code` is a call that prints, logs or plots."""
        calls = self._calls(file, code)
        if any(Host.SHOWS in call.roles for call in calls):
            return True
        match code:
            case cst.Call(func=cst.Name(value=name) | cst.Attribute(attr=cst.Name(value=name))):
                is_known = any(call.function or is_builtin_or_array_function(call) for call in calls)
                return name in RECORDING_NAMES and not is_known
        return False


def _harmless_if(condition: bool) -> Effect:
    return Effect.NONE if condition else Effect.MAY_BREAK


def _as_divisor(divisor: cst.CSTNode, number: Number) -> Effect:
    """The effect on a mean such as `total / count`, which must not come to divide by zero."""
    match number.shift:
        case Shift.MEANING:
            return Effect.NONE
        case Shift.LAST_VALUE:  # an index that starts at zero may now end there
            return _harmless_if(number.is_offset)
        case Shift.COUNT:
            return _harmless_if(not number.is_offset)
    is_positive = added_to_one(divisor) is not None and not number.is_difference
    return Effect.NEEDS_JUDGEMENT if is_positive else Effect.MAY_BREAK


def _is_positional(argument: cst.Arg) -> bool:
    return not (argument.keyword or argument.star)


def _is_read_only_in(file: FileVariables, statement: cst.CSTNode, branch: cst.If) -> bool:
    """Whether `statement` assigns to variables that nothing outside `branch` reads."""
    return isinstance(statement, cst.Assign) and all(
        file.is_read_only_in(name, branch) for target in statement.targets for name in targets(target)
    )


def _is_own_entry(file: FileVariables, item: cst.Subscript, index: cst.CSTNode) -> bool:
    """Whether `item` is like `losses[i]` in a loop that has `losses[i] = loss`."""
    if index is not index_of(item) or not isinstance(index, cst.Name):
        return False
    loops = (outer for outer in file.tree.parents(item) if isinstance(outer, cst.For | cst.While))
    around = next(loops, None) or holder_of(file, item)
    stores = (node for node in walk(around) if not isinstance(node, cst.Del))
    return any(shape(target) == shape(item) for node in stores for target in targets(node))
