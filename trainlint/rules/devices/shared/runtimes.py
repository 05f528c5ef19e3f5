"""The calls that start a device runtime, and child processes."""

from trainlint.api import Program, remembered
from trainlint.api.flow import constant, options
from trainlint.api.graphs import is_graph_mode, is_traced
from trainlint.api.libraries import row_of
from trainlint.api.roles import Processes, Role, Runtime
from trainlint.api.trace import Call, Instance


@remembered
def runtime_starts(program: Program, *roles: Role) -> list[Call]:
    """The calls with any of `roles` that start a device runtime, which `model.to("cpu")` does not."""
    return [call for call in program.calls(*roles) if _starts_runtime(program, call)]


def _starts_runtime(program: Program, call: Call) -> bool:
    if Runtime.MOVES_TO_DEVICE in call.roles:
        device = call.keywords.get("device") or next(iter(call.arguments), None)
        if isinstance(device, Call):  # `torch.device("cuda")`
            device = device.subject
        name = constant(program, device)
        return name is not None and str(name.value).startswith("cuda")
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
