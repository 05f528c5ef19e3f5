"""Which sort of library an outside call belongs to."""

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
    """The top-level package of the outside function that made it, if any."""
    return (value.api or "").partition(".")[0] if isinstance(value, Call) else ""


def is_standard_library(call: Call) -> bool:
    return package_of(call) in sys.stdlib_module_names


def is_builtin_or_array_function(call: Call) -> bool:
    """Whether it is a built-in, or a function of numbers or arrays that knows nothing of tensors."""
    return Host.ARRAY_FUNCTION in call.roles or (call.api or "").startswith(("builtins.", "math."))


def names_framework_member(value: Value) -> bool:
    return isinstance(value, Api) and value.catalogue.is_framework(value.qualified.partition(".")[0])


def is_from_absent_module(call: Call) -> bool:
    """Whether it is imported from a file or a library that is neither in the project nor in the tables."""
    return call.api is not None and not (is_standard_library(call) or names_framework_member(call.callee))


def last_name(node: Node) -> str:
    """The method, function or attribute that it names, without what comes before the dot."""
    if isinstance(node, Call):
        return node.method or (node.api or "").rpartition(".")[2]
    return node.attribute if isinstance(node, Attribute) else ""


def row_of(value: Value | None) -> Row:
    """What the tables say of an outside name that is only mentioned, as a base class or an argument is."""
    return value.row if isinstance(value, Api) else NO_ROW
