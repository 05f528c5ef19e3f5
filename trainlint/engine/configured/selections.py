"""The strings of a configuration that choose code, as opposed to its flags, and the witness steps at them."""

from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass

from trainlint.engine.dynamic_imports import module_name
from trainlint.facts.call_stack import frames_around
from trainlint.facts.program import Program
from trainlint.findings import Place, Step
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import (
    Api,
    Call,
    Class,
    Constant,
    Container,
    Function,
    Instance,
    Partial,
    Value,
)
from trainlint.sources.configurations.settings import Setting

_MOST_SHOWN = 3


@dataclass(frozen=True)
class Selection:
    """A `setting` under `key` that names the class or function `code`."""

    key: str
    setting: Setting
    code: Hashable


def selections(program: Program, documents: Iterable[Setting], imported: Set[str]) -> list[Selection]:
    """The strings in `documents` that name code which `program` runs.

    `imported` are the files that it imports even without a configuration.
    """
    called = {_name(call.callee): _code(call.callee) for call in program.events(Call)}
    # A bare lower-case word such as `train` is more likely a mode than the function of that name.
    plain = {name.lower(): code for name, code in called.items() if name[:1].isupper()}
    plain |= {module_name(path).lower(): path for path in program.trace.imported - imported}
    for call in program.events(Call):
        match call:
            case Call(api="builtins.getattr", arguments=[_, Constant(value=str(name)), *_]) if name in called:
                plain[name.lower()] = called[name]
    for table in program.trace.derived_by_class.get(Container, ()):
        for key, entry in table.by_key.items():
            if isinstance(key, str) and _name(entry):
                plain[key.lower()] = _code(entry)
    found = []
    for document in documents:
        for keys, setting in document.texts():
            module, _, name = setting.text.rpartition(".")
            if code := plain.get(setting.text.lower()) or (called.get(name) if module and name else None):
                found.append(Selection(keys[-1], setting, code))
    return found


def configuration_steps(
    program: Program, chosen: list[Selection], picked: Iterable[str], places: Set[Place]
) -> list[Step]:
    """The lines that choose the code at `places`, and the `picked` files, which a user asks for."""
    paths = {place.path for place in places}
    events = [
        event for event in program.trace.events if event.context.path in paths and event.place in places
    ]
    involved = {code for event in events for code in _involved(event)}
    lines = {
        (one.setting.path, one.setting.row): f"the configuration chooses `{one.setting.text}`"
        for one in chosen
        if one.code in involved
    }
    shown = dict(list(lines.items())[-_MOST_SHOWN:])
    for path in picked:
        if all(path != other for other, _ in shown):
            own = (one.setting.row for one in chosen if one.setting.path == path)
            shown = {(path, next(own, 1)): "with this configuration", **shown}
    return [Step(_line(program, *line), message) for line, message in shown.items()]


def _involved(event: Node) -> Iterator[Hashable]:
    yield event.context.path
    for call in (event, *(frame.call for frame in frames_around(event))):
        if type(call) is Call:
            for value in (call.callee, call.receiver, *call.arguments[:1]):
                if type(value) is Instance:
                    yield value.of
                elif value:
                    yield _code(value.callee if type(value) is Call else value)


def _code(value: Value) -> Hashable:
    callee = value.callee if type(value) is Partial else value
    return callee.qualified if type(callee) is Api else callee


def _name(value: Value) -> str:
    callee = value.callee if type(value) is Partial else value
    if type(callee) is Api:
        return callee.written.rpartition(".")[2]
    return (
        callee.definition.name or "lambda"
        if isinstance(callee, (Class, Function)) and callee.definition
        else ""
    )


def _line(program: Program, path: str, row: int) -> Place:
    lines = program.read(path).lines
    row = min(row, len(lines))  # YAML has line ends of its own
    line = lines[row - 1].encode().rstrip()
    return Place(path, (row, len(line) - len(line.lstrip()), row, len(line)))
