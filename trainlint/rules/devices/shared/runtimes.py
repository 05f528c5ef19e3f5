"""Environment variables, the calls that start a device runtime, and child processes."""

from dataclasses import dataclass

from trainlint.api import Program, remembered
from trainlint.api.flow import constant, options
from trainlint.api.graphs import is_graph_mode, is_traced
from trainlint.api.libraries import ENVIRONMENT, row_of
from trainlint.api.order import in_order_of
from trainlint.api.roles import Processes, Role, Runtime
from trainlint.api.trace import Api, Call, Container, Instance, Node, Value, Write

_SETS_VARIABLE = frozenset({"os.putenv", "os.environ.setdefault", "os.environ.__setitem__"})


@dataclass(frozen=True)
class VariableSetting:
    event: Node
    name: str
    value: Value


@remembered
def environment_settings(program: Program) -> list[VariableSetting]:
    """The places that set an environment variable of a known name, in order."""
    found: list[tuple[Node, object, Value]] = [
        (write, _literal(program, write.key), write.value)
        for write in program.events(Write)
        if isinstance(write.owner, Api) and write.owner.qualified == ENVIRONMENT
    ]
    for call in program.events(Call):
        if call.api in _SETS_VARIABLE and len(call.arguments) == 2:
            key, value = call.arguments
            found.append((call, _literal(program, key), value))
        elif call.api == "os.environ.update":
            dicts = [given.entries.values for given in call.arguments if isinstance(given, Container)]
            found += [(call, name, value) for entries in dicts for name, value in entries.items()]
            found += [(call, name, value) for name, value in call.keywords.items()]
    settings = [VariableSetting(event, name, value) for event, name, value in found if isinstance(name, str)]
    return in_order_of(settings, lambda setting: setting.event)


def _literal(program: Program, value: Value | None) -> object:
    known = constant(program, value)
    return known.value if known else None


@remembered
def runtime_starts(program: Program, *roles: Role) -> list[Call]:
    """The calls with any of `roles` that start a device runtime, which `model.to("cpu")` does not."""
    return [call for call in program.calls(*roles) if _starts_runtime(program, call)]


def _starts_runtime(program: Program, call: Call) -> bool:
    if Runtime.MOVES_TO_DEVICE in call.roles:
        device = call.keywords.get("device") or next(iter(call.arguments), None)
        if isinstance(device, Call):  # `torch.device("cuda")`
            device = device.subject
        return str(_literal(program, device)).startswith("cuda")
    if Runtime.STARTS_EAGER_CONTEXT in call.roles:
        return not (is_graph_mode(program) or is_traced(call))
    return True


def started_process(call: Call) -> Instance | None:
    """The `worker` in `worker.start()`, if its class is one of the project's subclasses of `Process`."""
    for worker in options(call.receiver) if call.receiver and call.method == "start" else ():
        if isinstance(worker, Instance) and any(
            Processes.MAKES in row_of(base).roles for base in worker.of.foreign_bases
        ):
            return worker
    return None
