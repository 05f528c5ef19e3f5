"""Unit tests misuse frameworks on purpose, so only those that repeat a call are followed, for their loop."""

from trainlint import syntax
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.layout import is_test_file
from trainlint.interpreter.values import Api, Function
from trainlint.syntax.traversal import walk


def holds_unit_tests(machine: Machine) -> bool:
    """Whether the followed file is a test module."""
    bases = [base for subclass in machine.trace.classes for base in subclass.foreign_bases]
    if any(isinstance(base, Api) and base.qualified.endswith("TestCase") for base in bases):
        return True
    return is_test_file(machine.trace.path) and any(
        test.definition not in machine.budget.entered for test in _tests(machine)
    )


def repeating_tests(machine: Machine) -> list[Function]:
    """The tests with a loop like `for _ in range(30)`. Other loops go over the cases to be tested."""
    return [test for test in _tests(machine) if any(map(_only_repeats, walk(test.definition)))]


def _tests(machine: Machine) -> list[Function]:
    return [function for function in machine.functions if function.definition.name.startswith("test")]


def _only_repeats(code: syntax.Syntax) -> bool:
    match code:
        case syntax.Repeat(source=syntax.Call(callee=syntax.Name(name="range"))):
            return True
    return False
