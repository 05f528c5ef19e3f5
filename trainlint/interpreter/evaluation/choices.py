"""Apply an operation to each option of a value, and keep the tests that choose between the options.

With the tests kept, `trainer.clear()` and a later `trainer.step()` are known to go to the same trainer.
"""

from collections.abc import Mapping

from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Carried, Choice, Value

# As many trainers or models as a project's configurations tend to name. Each may be followed in full.
MAX_ARMS = 12
# An arm can lie on several paths through a choice, and the paths can double at each level.
_MAX_PATHS = 4 * MAX_ARMS


def _unchanged(value: Value) -> Value:
    """`value`, without the marks of open loops that have not changed it so far."""
    while type(value) is Carried and value.following is None:
        value = value.initial
    return value


def arms(value: Value, *, so_far: bool = False) -> list[Value] | None:
    """What `value` is on each path through its tests, or None if there are too many paths.

    With `so_far`, what an open loop may yet change counts as its first value, as it does in `options`.
    """
    found: list[Value] = []
    pending = [value]
    while pending and len(found) + len(pending) <= _MAX_PATHS:
        current = _unchanged(pending.pop()) if so_far else pending.pop()
        if type(current) is Choice:
            pending += current.otherwise, current.then
        else:
            found.append(current)
    return None if pending else found


def with_arms(machine: Machine, value: Value, replacements: Mapping[Value, Value]) -> Value | None:
    """A choice like `value`, whose `arms` must be known. Those without a replacement are left out."""
    value = value if value in replacements else _unchanged(value)
    if type(value) is not Choice:
        return replacements.get(value)
    then, otherwise = (with_arms(machine, arm, replacements) for arm in (value.then, value.otherwise))
    return machine.choose(value.test, then, otherwise) if then and otherwise else then or otherwise
