"""Name the calls of unknown code, and take some of them to do nothing but read their arguments."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase

from trainlint.frameworks.rows import Row
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Trace
from trainlint.interpreter.values import Api, Attribute, Call, Class, Function, Instance, Value

_LONGEST_NAME = 12  # parts; a chain of calls that is longer than this is named by its end


def dotted_name(call: Call) -> str | None:
    """Its name in `harmless-calls`: `acme.log.Run.finish`, or `*.finish` on an object of unknown origin."""
    parts: list[str] = []
    value: Value = call.callee
    while len(parts) < _LONGEST_NAME:
        if root := _own_name(value):
            return ".".join([root, *reversed(parts)])
        if isinstance(value, Attribute):
            parts.append(value.attribute)
            value = next((option for option in options(value.base) if _may_have_name(option)), value.base)
        elif isinstance(value, Call) and value.result is None:
            value = value.callee
        elif isinstance(value, Instance) and value.of.foreign_bases:
            value = value.of.foreign_bases[0]
        else:
            break
    return f"*.{parts[0]}" if parts else None


def _own_name(value: Value) -> str | None:
    if isinstance(value, Api):
        return value.qualified
    if not isinstance(value, (Function, Class)) or value.definition is None:
        return None
    module = value.context.path.rpartition(".")[0].removesuffix("/__init__")
    module = re.sub(r"[^\w.]", "_", module.replace("/", "."))
    owner = value.owner.definition if isinstance(value, Function) and value.owner else None
    return ".".join([module, *([owner.name] if owner else []), value.definition.name])


def _may_have_name(value: Value) -> bool:
    return isinstance(identity(value), (Api, Attribute, Call, Instance))


def apply_harmless_calls(trace: Trace, patterns: Sequence[str]) -> None:
    """Take the unknown calls whose names match any of `patterns` to be harmless."""
    for call in trace.events_of(Call) if patterns else ():
        name = dotted_name(call) if call.is_opaque else None
        if name and any(fnmatchcase(name, pattern) for pattern in patterns):
            call.row = _harmless(call.row)


@contextmanager
def assumed_harmless(trace: Trace, calls: Iterable[Call]) -> Iterator[None]:
    """For a while, treat `calls` as if `harmless-calls` named them. Ask a new `Program` meanwhile."""
    rows = {call: call.row for call in calls}
    harmless = {row: _harmless(row) for row in set(rows.values())}
    _set_rows(trace, {call: harmless[row] for call, row in rows.items()})
    try:
        yield
    finally:
        _set_rows(trace, rows)


def _harmless(row: Row) -> Row:
    return replace(row, keeps="nothing")


def _set_rows(trace: Trace, rows: dict[Call, Row]) -> None:
    for call, row in rows.items():
        call.row = row
    for loop in trace.events_of(Loop):
        loop.answers.clear()
