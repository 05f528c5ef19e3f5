"""Tell a tensor, whose `to` gives a copy, from a model or a batch object, which moves in place."""

from trainlint.api import Program
from trainlint.api.autograd import back_propagated
from trainlint.api.flow import direct_uses, is_none, options
from trainlint.api.libraries import NO_ROW, row_of
from trainlint.api.objects import calls_on, objects
from trainlint.api.order import guards
from trainlint.api.roles import Autograd, Effect, Is, Layer, Python, Training
from trainlint.api.trace import Attribute, Call, Element, Item, Node, Operation, Value


def is_tensor(program: Program, value: Value, call: Call) -> bool:
    """Whether a type test around `call` shows `value` to be a tensor, or else how it is made or used does."""
    if any(guard.holds and _tests_for_tensor(guard.test, value) for guard in guards(call)):
        return True
    candidates = [option for option in options(value) if not is_none(option)]
    if candidates and all(_is_made_as_tensor(program, candidate) for candidate in candidates):
        return True
    if any(program.kind(candidate) and not program.is_a(candidate, Is.TENSOR) for candidate in candidates):
        return False
    uses = direct_uses(program, value)
    if any(isinstance(use, Call) and use.callee is value for use in uses):
        return False
    return any(_needs_tensor(program, use, value) for use in uses) or _is_model_input(program, value, uses)


def _tests_for_tensor(test: Value, value: Value) -> bool:
    match test:
        case Operation(symbol="isinstance", operands=[tested, wanted]):
            kind = row_of(wanted).returns
            return tested is value and kind is not None and Is.TENSOR in kind.traits
        case Call(arguments=[tested]):
            return tested is value and Effect.TESTS_FOR_TENSOR in test.roles
    return False


def _is_made_as_tensor(program: Program, value: Value) -> bool:
    match value:
        case Call() if Python.SAME_OBJECT in value.roles and value.subject:
            return all(_is_made_as_tensor(program, moved) for moved in objects(value))
        case Call() if Training.FORWARD in value.roles:
            return False  # a model may return any object
        case Item(base=whole) | Element(source=whole):
            return program.is_a(value, Is.TENSOR) and all(
                _is_made_as_tensor(program, option) for option in options(whole)
            )
    return program.is_a(value, Is.AUTOGRAD_TENSOR)


def _needs_tensor(program: Program, use: Node, value: Value) -> bool:
    if isinstance(use, Operation):
        return use.symbol in ("+", "-", "*", "/", "@", "**")
    if not isinstance(use, Call):
        return False
    if use.receiver is value:
        return Effect.ONLY_RETURNS in use.roles
    if value not in use.given or Autograd.KEEPS_GRAPH not in use.roles:
        return False
    if Training.FORWARD in use.roles and use.receiver:  # a project's own model may take any object
        return all(Layer.TAKES_TENSORS in layer.roles for layer in objects(use.receiver))
    return program.is_a(use, Is.TENSOR)


def _is_model_input(program: Program, value: Value, uses: list[Node]) -> bool:
    """Whether `value` is the `x` of `for x, y in loader`, has no fields, and goes to a model or a loss."""
    if not (isinstance(value, Item) and isinstance(value.base, Element)):
        return False
    if any(isinstance(use, Item) or _is_field(program, use) for use in uses):
        return False
    # What is called and also has methods is an object such as a model, and not a plain function.
    return any(
        Training.FORWARD in use.roles or calls_on(program, use.callee) or use in back_propagated(program)
        for use in uses
        if isinstance(use, Call) and not use.api and value in use.arguments
    )


def _is_field(program: Program, use: Node) -> bool:
    """Whether `use` reads an attribute that a tensor would not have, such as `batch.edge_index`."""
    return (
        isinstance(use, Attribute)
        and not program.is_a(use, Is.METADATA)
        and program.catalogue.method(None, use.attribute) is NO_ROW
    )
