"""Where a file uses the names of libraries, and whether it is ready for them to be missing."""

import re
from collections.abc import Iterator, Set
from functools import cache
from itertools import accumulate

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import caught_errors, syntax
from trainlint.api.flow import inputs, reachable
from trainlint.api.libraries import words
from trainlint.api.order import guards, scopes
from trainlint.api.roles import Python
from trainlint.api.trace import Api, Attribute, Choice, Node, Operation, Reference, TryBody, Value

_CATCH_A_MISSING_NAME = words("AttributeError BaseException Exception ImportError ModuleNotFoundError")
_ASKS_WHAT_IS_INSTALLED = re.compile(
    r"version|type_checking|importlib|pkg_resources|executing_eagerly|tf2|builtins\.(dir|getattr|hasattr)",
    re.IGNORECASE,
)


def references(program: Program, names: Set[str]) -> dict[str, list[Reference]]:
    """For each of `names` that the checked file itself looks up, the places where it does."""
    return grouped(
        (name, reference)
        for reference in program.events(Reference)
        if reference.context.path == program.path and not names.isdisjoint(_prefixes(reference.api.written))
        for name in _looked_up(reference)
        if name in names and not _is_annotation(reference)
    )


@cache
def _prefixes(name: str) -> tuple[str, ...]:
    return tuple(accumulate(name.split("."), "{}.{}".format))


def _looked_up(reference: Reference) -> Iterator[str]:
    """After `keys = tf.GraphKeys`, `keys.LOSSES` looks up `tf.GraphKeys.LOSSES`, but not `tf.GraphKeys`."""
    name, code = reference.api.written, reference.syntax
    while name:
        parent, _, member = name.rpartition(".")
        if not reference.is_import:
            if not (isinstance(code, syntax.Attribute) and code.name == member):
                return
            code = code.base
        yield name
        name = parent


def _is_annotation(reference: Reference) -> bool:
    """Python may never evaluate an annotation."""
    function = reference.entry.function
    parameters = function.definition.parameters if function else []
    return any(parameter.annotation is reference.syntax for parameter in parameters)


def allows_for_absence(program: Program, use: Node) -> bool:
    """Whether the code around `use` checks what is installed, or catches the error of a missing name."""
    if scopes(use, Python.EXPECTS_FAILURE):
        return True
    tries = (context.syntax for context in use.chain() if isinstance(context, TryBody))
    handlers = (handler for code in tries if isinstance(code, syntax.Try) for handler in code.handlers)
    if any(caught_errors(handler) & _CATCH_A_MISSING_NAME for handler in handlers):
        return True
    return any(guard.kind == "handler" or _tests_version(program, guard.test) for guard in guards(use))


@remembered
def _tests_version(program: Program, test: Value) -> bool:
    """Whether `test` asks what is installed, directly or through a flag that an earlier check has set."""
    parts = reachable([test], lambda value: [*inputs(value), *_deciding_test(value)])
    return any(map(_asks_what_is_installed, parts))


def _deciding_test(value: Value) -> list[Value]:
    return [value.test] if isinstance(value, Choice) and value.test and not value.loops else []


def _asks_what_is_installed(value: Value) -> bool:
    match value:
        case Api(written=name) | Attribute(attribute=name):
            return bool(_ASKS_WHAT_IS_INSTALLED.search(name))
        case Operation(symbol="hasattr"):
            return True
    return isinstance(value.syntax, syntax.Handler)  # `except ImportError: has_addons = False`
