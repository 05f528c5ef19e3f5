"""What code takes from outside the project, and whether it allows for several versions of that."""

import re
from collections.abc import Iterator, Set
from functools import cache
from itertools import accumulate

from trainlint import syntax
from trainlint.facts.flow.dataflow import inputs
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, remembered
from trainlint.facts.source_code import code_at, place_of
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Attempt, Guard, Node
from trainlint.interpreter.events import Reference, Write
from trainlint.interpreter.values import Api, Attribute, Call, Choice, Instance, Operation, Value

_CATCHES_A_MISSING_NAME = re.compile(r"\b(ImportError|ModuleNotFoundError|AttributeError|(Base)?Exception)\b")
_ASKS_WHAT_IS_INSTALLED = re.compile(
    r"version|type_checking|importlib|pkg_resources|executing_eagerly|tf2|builtins\.(dir|getattr|hasattr)",
    re.IGNORECASE,
)


def references(program: Program, names: Set[str]) -> dict[str, list[Reference]]:
    """For those of some outside names that the file itself looks up, the places where it does."""
    found: dict[str, list[Reference]] = {}
    for reference in program.events(Reference):
        is_own = reference.context.path == program.path
        may_match = is_own and not names.isdisjoint(_prefixes(reference.api.written))
        if may_match and not _is_annotation(reference):
            for name in filter(names.__contains__, _looked_up(reference)):
                found.setdefault(name, []).append(reference)
    return found


@cache
def _prefixes(name: str) -> tuple[str, ...]:
    return tuple(accumulate(name.split("."), "{}.{}".format))


def _looked_up(reference: Reference) -> Iterator[str]:
    """`keys.LOSSES` does not look up `tf.GraphKeys`; the code that set `keys` did."""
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
    """Python may never evaluate one."""
    function = reference.entry.function
    parameters = function.definition.parameters if function else []
    return any(parameter.annotation is reference.syntax for parameter in parameters)


@remembered
def patched_names(program: Program) -> set[str]:
    """The outside names that the program sets itself, as in `np.float = float`."""
    return {
        f"{write.owner.written}.{write.target}"
        for write in program.events(Write)
        if isinstance(write.owner, Api) and write.sort == "attribute"
    }


def makers(value: Value, kind: str) -> list[str] | None:
    """The outside classes or factories of this kind that it comes from, as imported. None if not all are."""
    found: list[Value] = []
    for each in objects(value):
        if isinstance(each, Instance):
            found += each.of.foreign_bases
        else:
            found += options(each.callee) if isinstance(each, Call) else [each]
    known = [
        each for each in found if isinstance(each, Api) and (made := each.row.returns) and made.name == kind
    ]
    return [each.written for each in known] if known and len(known) == len(found) else None


def allows_for_absence(program: Program, node: Node) -> bool:
    """Whether the code is ready for an API to be absent: it checks first, or it catches the error."""
    return bool(scopes(node, Python.EXPECTS_FAILURE)) or any(
        _has_fallback(program, context)
        if isinstance(context, Attempt)
        else isinstance(context, Guard)
        and (context.sort == "handler" or _asks_version(program, context.test))
        for context in node.chain()
    )


def _has_fallback(program: Program, attempt: Attempt) -> bool:
    handlers = attempt.syntax.handlers if isinstance(attempt.syntax, syntax.Try) else []
    return any(
        handler.catches is None
        or _CATCHES_A_MISSING_NAME.search(code_at(program, place_of(handler.catches, attempt)))
        for handler in handlers
    )


@remembered
def _asks_version(program: Program, test: Value) -> bool:
    pending, seen = [test], {test}
    while pending:
        value = pending.pop()
        following = inputs(value)
        match value:
            case Api(written=name) | Attribute(attribute=name) if _ASKS_WHAT_IS_INSTALLED.search(name):
                return True
            case Operation(symbol="hasattr"):
                return True
            case Choice(test=Value() as deciding) if not value.loops:  # a flag set by an earlier check
                if isinstance(deciding.syntax, syntax.Handler):
                    return True
                following = [*following, deciding]
        pending += [each for each in following if each not in seen]
        seen.update(following)
    return False
