"""Settings of device runtimes, and the moments at which they are read."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import ENVIRONMENT, words
from trainlint.facts.constants import constant
from trainlint.facts.graph_mode.graphs import is_graph_mode
from trainlint.facts.objects.aliases import row_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.paths import happens_before
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Processes, Runtime, Tracing
from trainlint.interpreter.alternatives import are_equal, options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Reference, Write
from trainlint.interpreter.values import Api, Call, Container, Instance, Value

_GPU_PREFIX = "cuda"  # of the device that `MOVES_TO_DEVICE` is given
_SETS_VARIABLE = frozenset({"os.putenv", "os.environ.setdefault", "os.environ.__setitem__"})
_SETS_VARIABLES = "os.environ.update"
# Environment variables, with the calls that read them.
_READ_BY_CALL = {
    **dict.fromkeys(
        ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"),
        (
            Runtime.READS_CUDA_SETTINGS,
            Runtime.MOVES_TO_DEVICE,
            Runtime.STARTS_EAGER_CONTEXT,
            Runtime.STARTS_XLA,
        ),
    ),
    **dict.fromkeys(
        words("""XLA_FLAGS XLA_PYTHON_CLIENT_ALLOCATOR XLA_PYTHON_CLIENT_MEM_FRACTION
            XLA_PYTHON_CLIENT_PREALLOCATE"""),
        (Runtime.STARTS_XLA,),
    ),
}
# Environment variables, with the packages that read them when they are imported.
_READ_BY_IMPORT = {
    "THEANO_FLAGS": ("theano", "lasagne", "pymc3"),
    "AESARA_FLAGS": ("aesara",),
    "PYTENSOR_FLAGS": ("pytensor", "pymc"),
}
_POSTPONES_READING = ("PYTORCH_NVML_BASED_CUDA_CHECK",)  # with it, a check of the devices starts no driver


@dataclass(frozen=True)
class VariableSetting:
    event: Node
    name: str
    value: Value | None


@remembered
def environment_settings(program: Program) -> list[VariableSetting]:
    """The places that set an environment variable of a known name, in order."""
    found: list[tuple[Node, object, Value | None]] = [
        (write, getattr(constant(program, write.key), "value", None), write.value)
        for write in program.events(Write)
        if isinstance(write.owner, Api) and write.owner.qualified == ENVIRONMENT
    ]
    for call in program.events(Call):
        api = call.api
        if api in _SETS_VARIABLE and len(call.arguments) == 2:
            key, value = call.arguments
            found.append((call, getattr(constant(program, key), "value", None), value))
        elif api == _SETS_VARIABLES:
            given = [each.entries.values for each in call.arguments if isinstance(each, Container)]
            found += [(call, name, value) for each in given for name, value in each.items()]
            found += [(call, name, value) for name, value in call.keywords.items()]
    settings = [VariableSetting(event, name, value) for event, name, value in found if isinstance(name, str)]
    return sorted(settings, key=lambda setting: setting.event.index)


def late_variables(program: Program) -> Iterator[tuple[VariableSetting, Node]]:
    """Environment variables that are set for this process, each with what has read it before."""
    settings = environment_settings(program)
    if any(each.name in _POSTPONES_READING for each in settings):
        return
    for setting in settings:
        reader = next(
            (each for each in _readers(program, setting.name) if _precedes(program, each, setting.event)),
            None,
        )
        if reader is None or _may_be_for_child(program, setting.event):
            continue
        in_time = [each for each in settings if each.name == setting.name and each.event.index < reader.index]
        if not any(_may_agree(program, each, setting) for each in in_time):
            yield setting, reader


def _readers(program: Program, variable: str) -> Iterator[Node]:
    if packages := _READ_BY_IMPORT.get(variable):
        imports = (each for each in program.events(Reference) if each.is_import)
        return (each for each in imports if each.api.written.partition(".")[0] in packages)
    return (call for call in program.calls(*_READ_BY_CALL.get(variable, ())) if starts_runtime(program, call))


def starts_runtime(program: Program, call: Call) -> bool:
    if Runtime.MOVES_TO_DEVICE in call.roles:
        device = call.keywords.get("device") or next(iter(call.arguments), None)
        if isinstance(device, Call):
            device = device.subject
        named = constant(program, device)
        return named is not None and str(named.value).startswith(_GPU_PREFIX)
    if Runtime.STARTS_EAGER_CONTEXT in call.roles:
        return not (is_graph_mode(program) or scopes(call, Tracing.TRACES))
    return True


def _precedes(program: Program, first: Node, later: Node) -> bool:
    """Whether `first` has certainly run, in the same process, by the time of `later`."""
    if first.entry is later.entry:
        return happens_before(program, first, later).always
    # A worker process imports the script again, without what stands under `if __name__ == "__main__":`.
    script = program.trace.entries[0]
    if first.entry.sort == "import":
        return first.index < (script.end or 0) and happens_before(program, first, later).always
    is_at_import = first.context is script and first.statement in program.summary(script.path).body
    return is_at_import and is_earlier(first, later)


def _may_be_for_child(program: Program, event: Node) -> bool:
    return any(call.index > event.index or set(call.loops) & set(event.loops) for call in _starts(program))


@remembered
def _starts(program: Program) -> list[Call]:
    return [call for call in program.events(Call) if Processes.STARTS in call.roles or own_process(call)]


def own_process(call: Call) -> Instance | None:
    """The instance of a process class of the project that this call starts."""
    for each in options(call.receiver) if call.receiver and call.method == "start" else ():
        if isinstance(each, Instance) and any(
            Processes.MAKES in row_of(base).roles for base in each.of.foreign_bases
        ):
            return each
    return None


def _may_agree(program: Program, one: VariableSetting, other: VariableSetting) -> bool:
    first, second = (constant(program, each.value) for each in (one, other))
    return first is None or second is None or are_equal(first, second)


def late_configuration(program: Program) -> Iterator[tuple[Call, Call]]:
    """The first call of each run that configures a context, with what has started that context before."""
    seen = set()
    for call in program.calls(Runtime.CONFIGURES_CONTEXT):
        if call.api in seen:  # saying the same again is allowed
            continue
        seen.add(call.api)
        starters = (
            each for each in program.calls(Runtime.STARTS_EAGER_CONTEXT) if starts_runtime(program, each)
        )
        if starter := next((each for each in starters if _precedes(program, each, call)), None):
            yield call, starter
