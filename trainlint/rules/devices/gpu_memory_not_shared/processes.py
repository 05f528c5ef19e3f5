"""Processes that run side by side, and the GPU memory that each of them claims."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import words
from trainlint.facts.devices.runtimes import environment_settings, own_process, starts_runtime
from trainlint.facts.frames import frames_around
from trainlint.facts.objects.aliases import calls_on, member_of
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Graph, Processes, Runtime
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Constant, Function, Partial, Value

# Environment variables, fields and keywords that keep a process off most of a GPU.
_MEMORY_SETTINGS = words("""CUDA_VISIBLE_DEVICES JAX_PLATFORMS JAX_PLATFORM_NAME
    TF_FORCE_GPU_ALLOW_GROWTH XLA_PYTHON_CLIENT_ALLOCATOR XLA_PYTHON_CLIENT_MEM_FRACTION
    XLA_PYTHON_CLIENT_PREALLOCATE allow_growth device_count gpu_options jax_platform_name jax_platforms
    per_process_gpu_memory_fraction visible_device_list""")


@dataclass(frozen=True)
class Child:
    process: Value
    start: Call
    join: Call | None
    claim: Call

    def is_running_at(self, program: Program, event: Node) -> bool:
        is_over = self.join is not None and self.join.index < event.index
        return (
            self.start.index < event.index and not is_over and not are_exclusive(program, self.start, event)
        )


def rivals(program: Program) -> Iterator[tuple[Child, Node]]:
    """Each child that claims a whole GPU, with the claim or the start of another process that does so too."""
    children = list(filter(None, (_child(program, *each) for each in _processes(program))))
    if not children or not updates(program) or _may_share_memory(program):
        return
    for child in children:
        own = [each for each in _claims(program) if each.entry is child.start.entry]
        others = [
            each.start for each in children if each.start.entry is child.start.entry and each is not child
        ]
        rival = next((each for each in (*own, *others) if child.is_running_at(program, each)), None)
        held = next((each for each in own if _is_held_at(program, each, child.start)), None)
        if found := rival or held or (child.start if _starts_several(child) else None):
            yield child, found


def _processes(program: Program) -> Iterator[tuple[Value, Value | None]]:
    """Each with the function that it runs."""
    yield from ((call, call.argument("target")) for call in program.calls(Processes.MAKES))
    for instance in filter(None, map(own_process, program.events(Call))):
        yield instance, member_of(instance.of, "run")


def _child(program: Program, process: Value, target: Value | None) -> Child | None:
    definitions = {each.definition for each in _functions(target)} if target else set()
    called = calls_on(program, process)
    start = next((each for each in called if each.method == "start"), None)
    for claim in _claims(program) if start else ():
        if start and any(each.function.definition in definitions for each in frames_around(claim)):
            join = next((each for each in called if each.method in ("join", "terminate")), None)
            return Child(process, start, join, claim)
    return None


def _functions(target: Value) -> Iterator[Function]:
    for each in options(target):
        if isinstance(each, Partial):
            yield from _functions(each.callee)
        elif isinstance(each, Function):
            yield each


@remembered
def _claims(program: Program) -> list[Call]:
    # A session with a target leaves the GPU to its server.
    sessions = [
        each for each in program.calls(Graph.OPENS_SESSION) if is_none(each.argument("target", "master"))
    ]
    starts = program.calls(Runtime.STARTS_EAGER_CONTEXT, Runtime.STARTS_XLA)
    return sessions + [each for each in starts if starts_runtime(program, each)]


def _is_held_at(program: Program, claim: Call, start: Call) -> bool:
    """Closing a session gives no memory back."""
    return claim.index < start.index and not are_exclusive(program, claim, start)


def _starts_several(child: Child) -> bool:
    loops = child.start.loops
    is_new_each_pass = bool(loops) and bool(child.process.loops)
    return is_new_each_pass and child.join is not None and loops[-1] not in child.join.loops


def _may_share_memory(program: Program) -> bool:
    """Whether anything limits the memory of a process, keeps it off the GPU, or might do so."""
    names: set[object] = {each.name for each in environment_settings(program)}
    names.update(write.target for write in program.events(Write) if write.owner)
    for call in program.events(Call):
        if call.function is None:
            names.update(call.keywords, (each.value for each in call.arguments if isinstance(each, Constant)))
    if not names.isdisjoint(_MEMORY_SETTINGS) or program.calls(Runtime.LIMITS_MEMORY):
        return True
    return any(
        session.spread
        or not all(
            _sets_no_limit(program, each) for each in options(session.argument("config") or Constant(None))
        )
        for session in program.calls(Graph.OPENS_SESSION)
    )


def _sets_no_limit(program: Program, config: Value) -> bool:
    if not (isinstance(config, Call) and Graph.SESSION_CONFIG in config.roles):
        return is_none(config)
    return not config.spread and not any(isinstance(each, Call) for each in escapes(program, config))
