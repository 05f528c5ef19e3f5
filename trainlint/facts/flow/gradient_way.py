"""Where a gradient flows back from a result to its inputs."""

from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import carries_numbers, inputs
from trainlint.facts.flow.ways import Way
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.objects.purposes import may_set_gradient_mode
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Python, Training
from trainlint.interpreter.contexts import Entry, Node, Scope
from trainlint.interpreter.values import Attribute, Call, Constant, Item, Operation, Value

_DETACHED_ATTRIBUTES = frozenset({"data", "grad", "indices"})
ARITHMETIC = frozenset(["+", "-", "*", "/", "**", "@", "neg", "pos"])


def records_gradients(program: Program, node: Node) -> bool | None:
    """Whether PyTorch records `node`. `None` if a caller or an unknown scope decides."""
    for scope in node.chain():
        if not isinstance(scope, Scope):
            continue
        if Autograd.NO_GRAD in scope.roles:
            return False
        if Autograd.ENABLES_GRAD in scope.roles:
            return True
        if Autograd.SETS_GRAD_MODE in scope.roles:
            return truth(program, scope.value.argument("mode")) if isinstance(scope.value, Call) else None
        if may_set_gradient_mode(program, scope):
            return None
    if any(call.is_discarded for call in program.calls(Autograd.SETS_GRAD_MODE)):
        return None
    return True if node.entry.caller_is_known or _back_propagates(program, node.entry) else None


@remembered
def _back_propagates(program: Program, entry: Entry) -> bool:
    return bool(program.calls(Training.BACKWARD, inside=entry))


def passes_gradient(program: Program, value: Node) -> bool:
    """False if a gradient certainly stops at `value`."""
    if isinstance(value, Attribute) and value.attribute in _DETACHED_ATTRIBUTES:
        return False
    if isinstance(value, Operation):
        return value.symbol in ARITHMETIC
    if isinstance(value, Item) and Autograd.ALSO_INDICES in value.base.roles:
        return isinstance(value.key, Constant) and value.key.value == 0
    return Autograd.DETACHES not in value.roles and carries_numbers(program, value)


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
