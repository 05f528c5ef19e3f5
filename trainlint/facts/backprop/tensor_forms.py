"""Whether a value is one PyTorch tensor, a tuple of them or a single number."""

from trainlint.facts.backprop.autograd import ARITHMETIC
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.dataflow import direct_uses
from trainlint.facts.objects import objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.pytorch.results import OWN_PREFIX
from trainlint.frameworks.roles.core import Autograd, Is, Python, Training
from trainlint.frameworks.roles.results import Returns
from trainlint.link.flow import options, stands_for
from trainlint.link.values import Attribute, Call, Constant, Container, Item, Operation, Tuple, Value

_DEEPEST = 12


def is_one_tensor(program: Program, value: Value) -> bool:
    """Whether an attached value is certainly a tensor, where a model might return a tuple or a dict."""
    if stands_for(value):
        return all(is_one_tensor(program, each) for each in options(value) if stands_for(each) is None)
    match value:
        case Constant() | Tuple() | Container():
            return False
        case Operation():
            return value.symbol in ARITHMETIC
        case Item(base=Call() as whole) if _layer_has(whole, Returns.SEVERAL):
            return not is_tensor_tuple(value)
        case Call() if is_tensor_tuple(value):
            return False
        case Call() if Autograd.ALSO_INDICES in value.roles:
            return len(value.given) == (value.receiver is None)
        case Call(receiver=Value() as layer) if Training.FORWARD in value.roles:
            if all(
                isinstance(each, Call) and (each.api or "").startswith(OWN_PREFIX) for each in objects(layer)
            ):
                return True
        case Call() if Autograd.KEEPS_GRAPH in value.roles:
            return program.is_a(value, Is.AUTOGRAD_TENSOR) or program.kind(value) is None
        case Item() if is_one_tensor(program, value.base) or is_tensor_tuple(value.base):
            return True
    return _is_used_as_tensor(program, value)


def is_tensor_tuple(value: Value) -> bool:
    """Whether it is a flat tuple that a framework made, such as the state of an LSTM."""
    match value:
        case Item(base=Call() as whole, key=Constant(value=1)):
            return _layer_has(whole, Returns.PAIRED_STATE)
        case Call():
            return Returns.SEVERAL in value.roles or _layer_has(value, Returns.SEVERAL)
    return False


def is_nested_tuple(value: Value) -> bool:
    return isinstance(value, Call) and _layer_has(value, Returns.PAIRED_STATE)


def _layer_has(call: Call, role: Returns) -> bool:
    return call.receiver is not None and any(role in each.roles for each in objects(call.receiver))


def _is_used_as_tensor(program: Program, value: Value) -> bool:
    for use in direct_uses(program, value):
        match use:
            case Operation() if use.symbol in ARITHMETIC:
                return True
            case Attribute() if use.attribute == "shape":
                return True
            case Call() if use.roles & {Autograd.KEEPS_GRAPH, Autograd.DETACHES, Training.BACKWARD}:
                takes_tensors = use.receiver is not None or (use.api or "").startswith(OWN_PREFIX)
                if takes_tensors and not use.roles & {Training.FORWARD, Returns.JOINED}:
                    return True
            case Container() if any(Returns.JOINED in each.roles for each in direct_uses(program, use)):
                return True
    return False


def is_one_number(program: Program, value: Value, depth: int = 0) -> bool:
    """Whether it certainly has a single element."""
    if value in _losses(program) or Python.LENGTH in value.roles:
        return True
    if depth > _DEEPEST:
        return False
    match value:
        case Constant():
            return True
        case Operation():
            return all(is_one_number(program, each, depth + 1) for each in value.operands)
        case Call(receiver=Value() as moved) if Python.SAME_OBJECT in value.roles:
            return is_one_number(program, moved, depth + 1)
        case Call() if Returns.ONE_NUMBER in value.roles:
            makers = objects(value.receiver) if value.receiver and value.method == "__call__" else ()
            is_set_up_plainly = all(isinstance(each, Call) and not each.given for each in makers)
            return is_set_up_plainly and len(value.given) == len(value.row.signature.split())
    return False


@remembered
def _losses(program: Program) -> set[Value]:
    """Without a gradient to start from, `backward` takes nothing but a single number."""
    plain = [call for call in program.calls(Training.BACKWARD) if call.receiver and not call.given]
    return {loss for call in plain if (loss := loss_of(call))}
