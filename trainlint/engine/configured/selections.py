"""The strings of a configuration that choose code, as opposed to its flags, and the witness steps at them."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass

from trainlint.engine.dynamic_imports import module_name
from trainlint.facts.call_stack import frames_around
from trainlint.facts.program import Program
from trainlint.findings import Place, Step
from trainlint.frameworks.roles import Is, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Node
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Function,
    Instance,
    Item,
    Operation,
    Partial,
    Unknown,
    Value,
)
from trainlint.registry import Report
from trainlint.sources.configurations.settings import Setting

_MOST_SHOWN = 3
_STEPS = (Training.BACKWARD, Training.UPDATE)


@dataclass(frozen=True)
class Selection:
    """A `setting` under `keys` that names the class or function `code`."""

    keys: tuple[str, ...]
    setting: Setting
    code: Hashable


def selections(
    program: Program,
    documents: Iterable[Setting],
    imported: Set[str],
    branches: Mapping[tuple[str, str], str],
) -> list[Selection]:
    """The strings in `documents` that name code which `program` runs.

    `imported` are the files that it imports even without a configuration, and `branches` the
    `building_branches` of that trace.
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
            name = branches.get((keys[-1], setting.text)) or (name if module else "")
            if code := (called.get(name) if name else None) or plain.get(setting.text.lower()):
                found.append(Selection(keys, setting, code))
    return found


def main_parts(program: Program, chosen: list[Selection]) -> list[Selection]:
    """Those of `chosen` that are not a dataset, a tokenizer or another class beside the training."""
    steps = (call for role in _STEPS for call in program.calls(role))
    stepping = {node.context.path for call in steps for node in (call, *frames_around(call))}

    def is_main(code: Hashable) -> bool:
        if type(code) is not Class:
            return True
        if code.kind:
            return code.kind.traits.isdisjoint({Is.DATASET, Is.LOADER})
        return any(base.context.path in stepping for base in code.mro) or _has_method(
            code, "__call__", "step"
        )

    return [one for one in chosen if is_main(one.code)]


def _has_method(of: Class, *names: str) -> bool:
    return any(name in base.members.values for base in of.mro for name in names)


def building_branches(program: Program) -> dict[tuple[str, str], str]:
    """For each key and text as in `if cfg.head == "arc": head = Arc()`, the name of what is built."""
    return {(key, text): name for read, text, name in _building_tests(program) if (key := _key(read))}


def branch_selections(flags_open: Program, documents: Iterable[Setting]) -> list[Selection]:
    """The strings in `documents` that pick a branch in code which only a configuration leads to.

    In `flags_open` they are the defaults of unknown values, as `kind` is in `if kind == "bce": loss = BCE()`.
    """
    called = {_name(call.callee): _code(call.callee) for call in flags_open.events(Call)}
    built = {
        text: called[name]
        for read, text, name in _building_tests(flags_open)
        if any(_default_of(one) == text for one in options(read))
    }
    texts = (found for document in documents for found in document.texts())
    return [Selection(keys, setting, built[setting.text]) for keys, setting in texts if setting.text in built]


def _default_of(read: Value) -> object:
    return read.default.value if type(read) is Unknown and type(read.default) is Constant else None


def _building_tests(program: Program) -> Iterator[tuple[Value, str, str]]:
    """What is compared, with which text, and the name of what the branch builds.

    A branch that trains is left out: its text is a mode.
    """
    built = {
        call.context: _name(call.callee)
        for call in program.events(Call)
        if type(call.context) is Guard and (type(call.callee) is Class or (call.api and call.row.returns))
    }
    for guard, name in built.items():
        match guard:
            case Guard(holds=True, test=Operation(symbol="==", operands=[read, Constant(value=str(text))])):
                if not program.calls(Training.UPDATE, inside=guard):
                    yield read, text, name


def _key(read: Value) -> str | None:
    match options(read):
        case [Attribute(attribute=key) | Item(key=Constant(value=str(key)))]:
            return key
    return None


def choosing_steps(program: Program, chosen: list[Selection], report: Report) -> tuple[Step, ...]:
    """The lines that choose the code which `report` is about."""
    places = {report.shown_at, report.own_place, *(step.place for step in report.witness)}
    paths = {place.path for place in places}
    events = (
        event for event in program.events(Call) if event.context.path in paths and event.place in places
    )
    involved = {
        code for event in (*events, report.at) if isinstance(event, Node) for code in _involved(event)
    }
    lines = {
        (one.setting.path, one.setting.row): f"the configuration chooses `{one.setting.text}`"
        for one in chosen
        if one.code in involved
    }
    return tuple(Step(line_of(program, *line), message) for line, message in lines.items())[-_MOST_SHOWN:]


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


def line_of(program: Program, path: str, row: int) -> Place:
    lines = program.read(path).lines
    row = min(row, len(lines))  # YAML has line ends of its own
    line = lines[row - 1].encode().rstrip()
    return Place(path, (row, len(line) - len(line.lstrip()), row, len(line)))
