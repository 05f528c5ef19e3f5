"""Python's statements and expressions, run on the values of `link.values`. Start with `machine`."""

# Nothing calls these two: importing them registers their statements with the machine.
from trainlint.interpreter.evaluation import definitions, statements  # noqa: F401
