"""Which library a call belongs to."""

import sys

from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Host
from trainlint.frameworks.rows import NO_ROW, Row
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Reference
from trainlint.interpreter.values import Api, Attribute, Call, Value


@remembered
def imported_packages(program: Program) -> set[str]:
    """The top-level names of the libraries that the followed files import."""
    imports = (reference for reference in program.events(Reference) if reference.is_import)
    return {reference.api.qualified.partition(".")[0] for reference in imports}


def package_of(value: Value) -> str:
    """The top-level package of the library function that made `value`, or an empty string."""
    return (value.api or "").partition(".")[0] if isinstance(value, Call) else ""


def is_standard_library(call: Call) -> bool:
    return package_of(call) in sys.stdlib_module_names


def is_builtin_or_array_function(call: Call) -> bool:
    """Whether `call` is of a built-in, or of a function of numbers or arrays that knows no tensors."""
    return Host.ARRAY_FUNCTION in call.roles or (call.api or "").startswith(("builtins.", "math."))


def names_framework_member(value: Value) -> bool:
    """Whether `value` is a name, such as `torch.nn.Linear`, from a library that the catalogue describes."""
    return isinstance(value, Api) and value.catalogue.is_framework(value.qualified.partition(".")[0])


def is_from_absent_module(call: Call) -> bool:
    """Whether `call` is of something from a module that neither the project nor the catalogue has."""
    return call.api is not None and not (is_standard_library(call) or names_framework_member(call.callee))


def last_name(node: Node) -> str:
    """The `name` in `x.name`, `x.name(...)` or `library.name(...)`. Empty for any other `node`."""
    if isinstance(node, Call):
        return node.method or (node.api or "").rpartition(".")[2]
    return node.attribute if isinstance(node, Attribute) else ""


def row_of(value: Value | None) -> Row:
    """What the catalogue says of a library name that is not called, such as a base class or an argument."""
    return value.row if isinstance(value, Api) else NO_ROW
