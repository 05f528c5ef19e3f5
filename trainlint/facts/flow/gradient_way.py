"""Where a gradient flows back from a result to its inputs."""

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import carries_numbers, inputs
from trainlint.facts.flow.ways import Way
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.objects.purposes import may_set_gradient_mode
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Node, Scope
from trainlint.interpreter.values import Attribute, Call, Constant, Item, Operation, Value

_DETACHED_ATTRIBUTES = frozenset({"data", "grad", "indices"})
_ENTERING = ("__enter__", "enter_context")  # the second is of an `ExitStack`
_RECORDED = always()
ARITHMETIC = frozenset(["+", "-", "*", "/", "**", "@", "neg", "pos"])


def records_gradients(program: Program, node: Node) -> bool | None:
    """Whether PyTorch records `node`. `None` if a caller or an unknown scope decides."""
    recording = recording_at(program, node)
    return None if recording.maybe else recording.always


def recording_at(program: Program, node: Node) -> Answer:
    """`records_gradients`, with the cause of a maybe."""
    return _recording_in(program, node.context.open_scopes, node.entry)


@remembered
def _recording_in(program: Program, open_scopes: tuple[Scope, ...], entry: Entry) -> Answer:
    for scope in open_scopes:
        if Autograd.NO_GRAD in scope.roles:
            return NEVER
        if Autograd.ENABLES_GRAD in scope.roles:
            return _RECORDED
        if Autograd.SETS_GRAD_MODE in scope.roles:
            mode = truth(program, scope.value.argument("mode")) if isinstance(scope.value, Call) else None
            return maybe("branch", scope) if mode is None else _RECORDED if mode else NEVER
        if may_set_gradient_mode(program, scope) and not _back_propagates(program, scope):
            return maybe("unknown value", scope.value)
    if switch := _global_switch(program):
        return maybe("branch", switch)
    if entry.caller_is_known or _back_propagates(program, entry):
        return _RECORDED
    return maybe("unknown caller", entry)


@remembered
def _global_switch(program: Program) -> Call | None:
    """A call that may turn gradients off with no block: `set_grad_enabled(x)` or `no_grad().__enter__()`."""
    for call in program.calls(Autograd.SETS_GRAD_MODE):
        if call.is_discarded and truth(program, call.argument("mode")) is not True:
            return call
    modes = program.calls(Autograd.NO_GRAD, Autograd.SETS_GRAD_MODE)
    entering = (call for call in program.events(Call) if call.method in _ENTERING) if modes else ()
    for call in entering:
        managers = (
            option for manager in (*call.arguments, call.receiver) if manager for option in options(manager)
        )
        if not set(modes).isdisjoint(managers):
            return call
    return None


@remembered
def _back_propagates(program: Program, context: Context) -> bool:
    """Whether `context` has a `backward` that needs gradients to be on around it."""
    return any(
        not scopes(call, Autograd.ENABLES_GRAD, until=context)
        for call in program.calls(Training.BACKWARD, inside=context)
    )


def passes_gradient(program: Program, value: Node) -> bool:
    """False if a gradient certainly stops at `value`."""
    if isinstance(value, Attribute) and value.attribute in _DETACHED_ATTRIBUTES:
        return False
    if isinstance(value, Operation):
        return value.symbol in ARITHMETIC
    if isinstance(value, Item) and Autograd.ALSO_INDICES in value.base.roles:
        return isinstance(value.key, Constant) and value.key.value == 0
    return Autograd.DETACHES not in value.roles and carries_numbers(program, value)


@remembered
def _differentiable_inputs(program: Program, value: Value) -> list[Value]:
    if is_unknown_call(value) or not passes_gradient(program, value):
        return []
    computes = isinstance(value, Operation) or Autograd.KEEPS_GRAPH in value.roles
    may_be_input = Python.SAME_OBJECT in value.roles  # `x.to(device)` gives `x` itself if it is there
    if computes and not may_be_input and records_gradients(program, value) is False:
        return []
    return [value.base] if isinstance(value, Item) else inputs(value)


GRADIENT = Way(_differentiable_inputs, crosses_unknown_code=True)
# Wider than `GRADIENT`: it goes on into indices, and into blocks whose gradient mode a user may switch.
POSSIBLE_GRADIENT = Way(lambda program, value: inputs(value) if passes_gradient(program, value) else [])
