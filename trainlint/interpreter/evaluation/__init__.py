"""Evaluate Python's statements and expressions on `interpreter.values`. Start with `machine`."""

# Nothing calls these two: importing them registers their statements with the machine.
from trainlint.interpreter.evaluation import definitions, statements  # noqa: F401
