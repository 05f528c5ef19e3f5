"""Reading and writing cells, so that branches can be undone and loops show what they carry."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from msgspec import Struct

from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Carried, Cells, Lazy, Value

Cell = tuple[Cells, Hashable]
Changes = dict[Cell, Value]


class Mark(Struct, gc=False):
    time: int
    position: int  # in the trail


@dataclass
class _Repetition:
    loop: Loop
    time: int
    variables: Cells | None
    assigned: frozenset[str]  # those of `variables` that the loop's body binds
    carried: dict[Cell, Carried] = field(default_factory=dict)


class Memory:
    def __init__(self, clock: int, made: Callable[[Value], None]) -> None:
        self.clock = clock
        self._made = made
        self._trail: list[tuple[Cells, Hashable, Value | None, int]] = []
        self._repetitions: list[_Repetition] = []

    def new_cells(self) -> Cells:
        return Cells(self.clock)

    def read(self, cells: Cells, key: Hashable, is_shared: bool) -> Value | None:
        """`is_shared` says that a callee may write the cell, so any loop may carry it."""
        value = cells.values.get(key)
        if value is None:
            return None
        if type(value) is Lazy:
            value = value.define(key)
        if self._repetitions and (written := cells.times[key]) < self._repetitions[-1].time:
            for each in self._repetitions:
                if written < each.time and (is_shared or (cells is each.variables and key in each.assigned)):
                    value = self._carry(each, cells, key, value)
        return value

    def write(self, cells: Cells, key: Hashable, value: Value) -> None:
        if cells.born < self.clock:
            self._trail.append((cells, key, cells.values.get(key), cells.times.get(key, 0)))
        cells.values[key] = value
        cells.times[key] = self.clock

    def presume(self, cells: Cells, key: Hashable, value: Value, loop: Loop) -> None:
        """Take it that a cell has held this value since just before a loop began."""
        began = next((each.time for each in self._repetitions if each.loop is loop), self.clock)
        cells.values[key], cells.times[key] = value, began - 1

    def mark(self) -> Mark:
        self.clock += 1
        return Mark(self.clock, len(self._trail))

    def changes(self, mark: Mark) -> Changes:
        """What the cells that are older than `mark`, and were written since, now hold."""
        changes = {}
        for cells, key, _, _ in self._trail[mark.position :]:
            if cells.born < mark.time:
                changes[cells, key] = cells.values[key]
        return changes

    def undo(self, mark: Mark) -> Changes:
        """Gives the `changes` that it takes back."""
        if len(self._trail) == mark.position:
            return {}
        changes = self.changes(mark)
        for cells, key, value, time in reversed(self._trail[mark.position :]):
            if cells.born >= mark.time:
                continue
            if value is None:
                del cells.values[key]
            else:
                cells.values[key], cells.times[key] = value, time
        del self._trail[mark.position :]
        return changes

    def release(self, mark: Mark) -> None:
        """Forget writes to cells that are too young for any open mark to undo."""
        if written := self._trail[mark.position :]:
            self._trail[mark.position :] = [each for each in written if each[0].born < mark.time]

    def begin_loop(self, loop: Loop, variables: Cells | None, assigned: frozenset[str]) -> None:
        self.clock += 1
        self._repetitions.append(_Repetition(loop, self.clock, variables, assigned))

    def end_pass(self) -> None:
        """Note what the innermost loop leaves for its next pass."""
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
