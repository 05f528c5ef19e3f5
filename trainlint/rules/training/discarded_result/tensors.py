"""Tell a tensor, whose `to` gives a copy, from a model or a batch object, which moves in place."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import back_propagated
from trainlint.api.flow import (
    direct_uses,
    formula_parts,
    is_none,
    is_operation,
    is_string_literal,
    may_be_instance,
    number,
    options,
)
from trainlint.api.libraries import GRADIENT_ATTRIBUTE, NO_ROW, imported_packages, last_name, row_of, words
from trainlint.api.objects import calls_on, flattened, identity, objects
from trainlint.api.order import guards
from trainlint.api.roles import Autograd, Effect, Is, Layer, Python, Returns, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Constant,
    Element,
    Instance,
    Item,
    Node,
    Operation,
    Slice,
    Tuple,
    Value,
)

# Each has a twin that works in place, and always gives a new tensor.
ARITHMETIC_METHODS = words("add addcdiv addcmul clamp clamp_max clamp_min div lerp masked_fill mul pow sub")
# No common object but a tensor has these methods. A module may have layers named like the second set.
_OWN_METHODS = words("""addcdiv addcmul expand_as index_add index_copy index_fill lerp masked_scatter mul
    nan_to_num scatter_add type_as""")
_OWN_ACTIVATIONS = words("abs exp log1p log_softmax neg relu rsqrt sigmoid softmax sqrt tanh tril triu")
_BOUNDS = words("max min")
_MOST_READS = 16  # of one item that are searched, which keeps the cost linear
_SHAPING_METHODS = words("argmax dim flatten numel reshape squeeze transpose unsqueeze view")


def is_only_for_tensors(program: Program, call: Call) -> bool:
    """Whether the method's name and arguments show its receiver to be a tensor."""
    if (
        call.receiver is None
        or may_be_instance(call.receiver, Instance)
        or program.is_a(call.receiver, Is.MODEL)
    ):
        return False
    if call.method in ARITHMETIC_METHODS and last_name(call.receiver) == GRADIENT_ATTRIBUTE:
        return True
    if call.method == "transpose":
        return len(call.arguments) > 1  # two axes
    if "torch" in imported_packages(program) and _has_tensor_signature(program, call):
        return True
    takes_only_settings = all(isinstance(given, Constant) for given in call.given)
    return call.method in _OWN_METHODS or (call.method in _OWN_ACTIVATIONS and takes_only_settings)


def _has_tensor_signature(program: Program, call: Call) -> bool:
    """Patterns, boxes and loggers share these names, but take other arguments: text, or none."""
    if any(is_string_literal(given) for given in call.given):
        return False
    match call.method:
        case "flip" | "roll" | "cumsum" | "flatten" | "repeat" | "scatter":  # along axes
            axes = flattened(call.given[:1])
            is_whole = call.method != "scatter" or len(call.given) > 2
            return is_whole and bool(axes) and all(isinstance(number(program, axis), int) for axis in axes)
        case "div" | "pow" | "sub":
            return len(call.arguments) == 1
        case "clip":
            return len(call.given) == 2 or not _BOUNDS.isdisjoint(call.keywords)
        case "add":  # of a step that is computed from the receiver itself
            return any(_is_same(part, call.receiver or call) for part in formula_parts(call.arguments[:1]))
    return call.method in ("square", "t") and not call.given


def may_be_batch(program: Program, value: Value) -> bool:
    """Whether `value` is taken from unknown data, shows no methods but moves, and is given to a model."""
    if program.kind(value) or not isinstance(value, (Element, Item)):
        return False
    uses = _uses(program, value)
    if any(
        isinstance(use, Item)
        or _is_field(program, use)
        or (isinstance(use, Call) and _is_same(use.callee, value))
        for use in uses
    ):
        return False
    return _goes_to_model(program, value, uses)


def is_tensor(program: Program, value: Value, call: Call) -> bool:
    """Whether a type test around `call` shows `value` to be a tensor, or else how it is made or used does."""
    if any(guard.holds and _tests_for_tensor(guard.test, value) for guard in guards(call)):
        return True
    candidates = [option for option in options(value) if not is_none(option)]
    if candidates and all(_is_made_as_tensor(program, candidate) for candidate in candidates):
        return True
    if may_be_instance(value, Instance) or any(
        program.kind(candidate) and not program.is_a(candidate, Is.TENSOR) for candidate in candidates
    ):
        return False
    uses = [use for use in _uses(program, value) if use is not call]
    if any(isinstance(use, Call) and _is_same(use.callee, value) for use in uses):
        return False
    if (
        call.guessed_roles
    ):  # sets, meters and buffers have an `add` too, and are subtracted or given to models
        if candidates and all(
            Autograd.KEEPS_GRAPH in made.roles and Training.FORWARD not in made.roles for made in candidates
        ):
            return True
        return any(_needs_tensor(program, use, value) and not is_operation(use, "-") for use in uses)
    return any(_needs_tensor(program, use, value) or last_name(use) in ("ndim", "shape") for use in uses) or (
        isinstance(value, Item) and may_be_batch(program, value)
    )


def _is_same(one: Value, other: Value) -> bool:
    return identity(one) is identity(other)


def _uses(program: Program, value: Value) -> list[Node]:
    """The uses of `value`, and for `batch["mask"]` those of each other read of that item."""
    reads = _reads_by_item(program).get(identity(value), []) if isinstance(value, Item) else []
    return [
        use for read in dict.fromkeys([value, *reads[:_MOST_READS]]) for use in direct_uses(program, read)
    ]


@remembered
def _reads_by_item(program: Program) -> dict[Value, list[Item]]:
    return grouped((identity(item), item) for item in program.events(Item))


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
            layers = objects(value.receiver or value)  # other models may return any object
            return all(
                Returns.ONE_TENSOR in layer.roles and Layer.TAKES_TENSORS in layer.roles for layer in layers
            )
        case Item(base=whole) | Element(source=whole):
            return program.is_a(value, Is.TENSOR) and all(
                _is_made_as_tensor(program, option) for option in options(whole)
            )
    return program.is_a(value, Is.AUTOGRAD_TENSOR)


def _needs_tensor(program: Program, use: Node, value: Value) -> bool:
    if isinstance(use, Operation):
        return use.symbol in ("+", "-", "*", "/", "@", "**")
    if isinstance(use, Item):  # as in `tokens[:, 1:]`
        return isinstance(use.key, Tuple) and any(isinstance(part, Slice) for part in use.key.items)
    if not isinstance(use, Call):
        return False
    if use.receiver and _is_same(use.receiver, value):
        return Effect.ONLY_RETURNS in use.roles or use.method in _SHAPING_METHODS | _OWN_METHODS
    if not any(_is_same(given, value) for given in use.given) or Autograd.KEEPS_GRAPH not in use.roles:
        return False
    if Training.FORWARD in use.roles and use.receiver:  # a project's own model may take any object
        return all(Layer.TAKES_TENSORS in layer.roles for layer in objects(use.receiver))
    return program.is_a(use, Is.TENSOR)


def _goes_to_model(program: Program, value: Value, uses: list[Node]) -> bool:
    # What is called and also has methods is an object such as a model, and not a plain function.
    return any(
        Training.FORWARD in use.roles or calls_on(program, use.callee) or use in back_propagated(program)
        for use in uses
        if isinstance(use, Call) and not use.api
        if any(_is_same(given, value) for given in use.arguments)
        or any(_is_same(given, value) and name.isidentifier() for name, given in use.keywords.items())
    )


def _is_field(program: Program, use: Node) -> bool:
    """Whether `use` reads an attribute that a tensor would not have, such as `batch.edge_index`."""
    return (
        isinstance(use, Attribute)
        and not program.is_a(use, Is.METADATA)
        and program.catalogue.method(None, use.attribute) is NO_ROW
    )
