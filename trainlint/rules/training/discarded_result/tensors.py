"""Tell a tensor, whose methods give copies, from a model or a batch object, which move in place."""

from trainlint.facts.backprop.autograd import back_propagated
from trainlint.facts.flow.dataflow import direct_uses
from trainlint.facts.objects.aliases import calls_on, objects, row_of
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Autograd, Effect, Is, Layer, Python, Training
from trainlint.frameworks.rows import NO_ROW
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Attribute, Call, Element, Item, Operation, Value

_ARITHMETIC = frozenset({"+", "-", "*", "/", "@", "**"})


def is_tensor(program: Program, value: Value, call: Call) -> bool:
    """Whether a type test around `call`, its making or its uses show it to be one."""
    if any(guard.holds and _tests_for_tensor(guard.test, value) for guard in guards(call)):
        return True
    ways = [each for each in options(value) if not is_none(each)]
    if ways and all(_is_made_as_tensor(program, each) for each in ways):
        return True
    if any(program.kind(each) and not program.is_a(each, Is.TENSOR) for each in ways):
        return False
    found = direct_uses(program, value)
    if any(isinstance(use, Call) and use.callee is value for use in found):
        return False
    if any(_is_used_as_tensor(program, value, use) for use in found):
        return True
    return _is_model_input(program, value, found)


def _is_model_input(program: Program, value: Value, found: list[Node]) -> bool:
    """Whether it is one part of a batch, which goes to a model or a loss and has no fields."""
    if not (isinstance(value, Item) and isinstance(value.base, Element)):
        return False
    if any(isinstance(use, Item) or _is_field(program, use) for use in found):
        return False
    takers = [use for use in found if isinstance(use, Call) and not use.api and value in use.arguments]
    # What is called and also has methods is an object such as a model, and not a function that takes one.
    return any(
        Training.FORWARD in use.roles or calls_on(program, use.callee) or use in back_propagated(program)
        for use in takers
    )


def _is_field(program: Program, use: Node) -> bool:
    return (
        isinstance(use, Attribute)
        and not program.is_a(use, Is.METADATA)
        and program.catalogue.method(None, use.attribute) is NO_ROW
    )


def _tests_for_tensor(test: Value, value: Value) -> bool:
    match test:
        case Operation(symbol="isinstance", operands=[tested, wanted]):
            kind = row_of(wanted).returns
            return tested is value and kind is not None and Is.TENSOR in kind.traits
        case Call(arguments=[tested]):
            return tested is value and Effect.TESTS_FOR_TENSOR in test.roles
    return False


def _is_made_as_tensor(program: Program, value: Value) -> bool:
    """A model may return any object, so its result is not known to be one."""
    match value:
        case Call() if Python.SAME_OBJECT in value.roles and value.subject:
            return all(_is_made_as_tensor(program, each) for each in objects(value))
        case Call() if Training.FORWARD in value.roles:
            return False
        case Item(base=whole) | Element(source=whole):
            return program.is_a(value, Is.TENSOR) and all(
                _is_made_as_tensor(program, each) for each in options(whole)
            )
    return program.is_a(value, Is.AUTOGRAD_TENSOR)


def _is_used_as_tensor(program: Program, value: Value, use: Node) -> bool:
    if isinstance(use, Operation):
        return use.symbol in _ARITHMETIC
    if not isinstance(use, Call):
        return False
    if use.receiver is value:
        return Effect.ONLY_RETURNS in use.roles
    if value not in use.given or Autograd.KEEPS_GRAPH not in use.roles:
        return False
    if Training.FORWARD in use.roles and use.receiver:  # a project's own model may take any object
        return all(Layer.TAKES_TENSORS in each.roles for each in objects(use.receiver))
    return program.is_a(use, Is.TENSOR)
