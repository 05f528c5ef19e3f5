"""Read and write cells (variables, attributes, items), with undo for branches and tracking for loops."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from msgspec import Struct

from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Carried, Cells, Lazy, Value
from trainlint.syntax import Syntax

Cell = tuple[Cells, Hashable]
Changes = dict[Cell, Value]
SteadyCells = frozenset[tuple[Syntax, Hashable]]  # loops, with the names of cells that they do not write


class Mark(Struct, gc=False):
    """A point that the memory can be rolled back to."""

    time: int
    position: int  # in the undo log


@dataclass
class _Repetition:
    """A loop that is being followed."""

    loop: Loop
    time: int
    variables: Cells | None
    assigned: frozenset[str]  # the names in `variables` that the loop's body binds
    carried: dict[Cell, Carried] = field(default_factory=dict)


class Memory:
    """Logs each write with a logical time. A loop that reads an older cell gets a `Carried` value."""

    def __init__(self, clock: int, made: Callable[[Value], None]) -> None:
        self.clock = clock
        self.steady: SteadyCells = frozenset()
        self._made = made
        self._undo_log: list[tuple[Cells, Hashable, Value | None, int]] = []
        self._repetitions: list[_Repetition] = []

    def new_cells(self) -> Cells:
        return Cells(self.clock)

    def read(self, cells: Cells, key: Hashable, is_shared: bool) -> Value | None:
        """The value in a cell. `is_shared` says that a callee may write it, so any loop may change it."""
        value = cells.values.get(key)
        if value is None:
            return None
        if type(value) is Lazy:
            value = value.define(key)
        if self._repetitions and (written := cells.times[key]) < self._repetitions[-1].time:
            for repetition in self._repetitions:
                if self.steady and (repetition.loop.syntax, key) in self.steady:
                    continue
                if written < repetition.time and (
                    is_shared or (cells is repetition.variables and key in repetition.assigned)
                ):
                    value = self._carry(repetition, cells, key, value)
        return value

    def write(self, cells: Cells, key: Hashable, value: Value) -> None:
        if cells.born < self.clock:
            self._undo_log.append((cells, key, cells.values.get(key), cells.times.get(key, 0)))
        cells.values[key] = value
        cells.times[key] = self.clock

    def presume(self, cells: Cells, key: Hashable, value: Value, loop: Loop) -> None:
        """Set a cell as if it had held `value` since just before `loop` began."""
        began = next(
            (repetition.time for repetition in self._repetitions if repetition.loop is loop), self.clock
        )
        cells.values[key], cells.times[key] = value, began - 1

    def is_assigned(self, carried: Carried) -> bool:
        """Whether `carried` is of a variable that the body of an open loop binds."""
        return any(
            carried.cells is around.variables and carried.key in around.assigned
            for around in self._repetitions
        )

    def mark(self) -> Mark:
        self.clock += 1
        return Mark(self.clock, len(self._undo_log))

    def changes(self, mark: Mark) -> Changes:
        """What the cells that are older than `mark`, and were written since, now hold."""
        changes = {}
        for cells, key, _, _ in self._undo_log[mark.position :]:
            if cells.born < mark.time:
                changes[cells, key] = cells.values[key]
        return changes

    def undo(self, mark: Mark) -> Changes:
        """Roll back to `mark`, and return the `changes` that were undone."""
        if len(self._undo_log) == mark.position:
            return {}
        changes = self.changes(mark)
        for cells, key, value, time in reversed(self._undo_log[mark.position :]):
            if cells.born >= mark.time:
                continue
            if value is None:
                del cells.values[key]
            else:
                cells.values[key], cells.times[key] = value, time
        del self._undo_log[mark.position :]
        return changes

    def release(self, mark: Mark) -> None:
        """Drop the undo log of the cells made since `mark`, such as a finished call's locals."""
        if written := self._undo_log[mark.position :]:
            self._undo_log[mark.position :] = [write for write in written if write[0].born < mark.time]

    def begin_loop(self, loop: Loop, variables: Cells | None, assigned: frozenset[str]) -> None:
        self.clock += 1
        self._repetitions.append(_Repetition(loop, self.clock, variables, assigned))

    def end_iteration(self) -> None:
        """Record what the innermost loop leaves for its next iteration."""
        repetition = self._repetitions[-1]
        for (cells, key), carried in repetition.carried.items():
            value = cells.values.get(key)
            if value and value is not carried and cells.times[key] >= repetition.time:
                carried.following = value
                repetition.loop.carried.append(carried)

    def end_loop(self) -> None:
        self._repetitions.pop()

    def _carry(self, repetition: _Repetition, cells: Cells, key: Hashable, initial: Value) -> Carried:
        carried = repetition.carried.get((cells, key))
        if carried is None:
            carried = repetition.carried[cells, key] = Carried(repetition.loop, cells, key, initial)
            self._made(carried)
            carried.name = key if isinstance(key, str) else None
        return carried
