"""PyTorch's parameters: which tensors are weights, and which code needs their gradients or changes them."""

from trainlint import syntax
from trainlint.facts.flow.dataflow import direct_uses, formula_parts
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.libraries import last_name, package_of
from trainlint.facts.library_names import (
    ASKS_FOR_GRADIENT,
    GRADIENT_ATTRIBUTE,
    GRADIENT_FLAG,
    IN_PLACE_SUFFIX,
    WEIGHT_ATTRIBUTES,
    words,
)
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Operation, Value

WEIGHT_LISTINGS = frozenset({"parameters", "named_parameters"})  # methods of a module
_IN_PLACE_OPERATORS = words("__iadd__ __imul__ __isub__ __itruediv__ __setitem__")  # called by name


def is_computed(value: Value) -> bool:
    """False for a value that only holds or picks others, as `[a, b]`, `xs[0]` and `list(xs)` do."""
    if isinstance(value, Call):
        return package_of(value) != "builtins"
    return isinstance(value, (Attribute, Operation))


_PICKED_FROM = ANYTHING.stopping_at(is_computed)


def is_weight(program: Program, tensor: Value) -> bool:
    """Whether `tensor` is always like `Parameter(...)`, `layer.weight` or an item of `model.parameters()`."""
    return all(
        Training.MAKES_WEIGHTS in option.roles
        or (isinstance(option, Attribute) and option.attribute in WEIGHT_ATTRIBUTES)
        or bool(weight_listings_in(sources_of(program, [option], _PICKED_FROM)))
        for option in options(tensor)
    )


def weight_listings_in(values: list[Value]) -> list[Call]:
    """Those of `values` that are like `model.parameters()`."""
    return [value for value in values if isinstance(value, Call) and value.method in WEIGHT_LISTINGS]


def tensor_changed_by(event: Node) -> Value | None:
    """The `x` of `x.add_(1)`, `relu_(x)`, `x += 1` or `x[0] = 1`."""
    match event:
        case Call() if last_name(event).endswith(IN_PLACE_SUFFIX) and not last_name(event).startswith("_"):
            return event.subject
        case Call() if event.method in _IN_PLACE_OPERATORS:
            return event.receiver
        case Operation(syntax=syntax.Augment()):
            return event.operands[0]
        case Write(kind="item"):
            return event.owner
    return None


def attribute_reads(program: Program, *names: str) -> list[Attribute]:
    """The reads of attributes with one of `names` that the program did not set, on any object."""
    return [read for read in program.trace.derived_by_class.get(Attribute, ()) if read.attribute in names]


@remembered
def weight_gradient_readers(program: Program) -> list[tuple[Node, Value]]:
    """The code that fails if a weight is frozen or unused, each with that weight or list of weights."""
    readers: list[tuple[Node, Value | None]] = [(read, read.base) for read in _unchecked_reads(program)]
    for call in program.events(Call):
        if call.method == "register_hook":
            readers.append((call, call.receiver))
        elif call.api == "torch.autograd.grad":
            readers += [(call, inputs) for inputs in call.given[1:2]]
    return [(reader, tensor) for reader, tensor in readers if tensor and is_weight(program, tensor)]


@remembered
def other_gradient_readers(program: Program) -> list[Node]:
    """The code that asks for the gradient of anything but a weight, such as a layer's output."""
    of_weights = {reader for reader, _ in weight_gradient_readers(program)}
    calls = [
        call
        for call in program.events(Call)
        if last_name(call) in ASKS_FOR_GRADIENT
        or (Training.BACKWARD in call.roles and "inputs" in call.keywords)
    ]
    return [reader for reader in (*_unchecked_reads(program), *calls) if reader not in of_weights]


def _unchecked_reads(program: Program) -> list[Attribute]:
    """The reads of `x.grad` that do not allow for `None`."""
    reads = attribute_reads(program, GRADIENT_ATTRIBUTE)
    return [read for read in reads if not all(map(_allows_for_none, direct_uses(program, read)))]


def _allows_for_none(use: Node) -> bool:
    if isinstance(use, Operation) and use.symbol in ("is", "is not"):
        return True
    tested = formula_parts(guard.test for guard in guards(use))
    return any(
        isinstance(part, Attribute) and part.attribute in (GRADIENT_ATTRIBUTE, GRADIENT_FLAG)
        for part in tested
    )
