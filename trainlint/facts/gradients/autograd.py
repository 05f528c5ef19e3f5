"""Which tensors hold an autograd graph, and which of them a `backward` goes through."""

from trainlint.facts.flow.dataflow import inputs, is_alias
from trainlint.facts.flow.gradient_way import GRADIENT, passes_gradient, records_gradients
from trainlint.facts.flow.searches import find_source, sources_of
from trainlint.facts.flow.ways import ANYTHING, Way
from trainlint.facts.gradients.freezing import freezing_of, is_optimized
from trainlint.facts.gradients.losses import all_losses, known_losses
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.order.guards import is_type_test
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Is, Training
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Context
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Container,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)


@remembered
def back_propagated(program: Program) -> set[Value]:
    """All values that a gradient may flow back through."""
    handed = [call.given[0] for call in backward_methods(program) if call.given]
    return set(sources_of(program, [*all_losses(program), *handed], GRADIENT))


@remembered
def backward_methods(program: Program, inside: Context | None = None) -> list[Call]:
    """The calls of `backward` on any library's object, as in DeepSpeed's `engine.backward(loss)`."""
    return [
        call
        for call in program.events(Call, inside)
        if call.method and call.result is None
        if Training.BACKWARD in program.catalogue.method(None, call.method).roles
    ]


def attached_source(program: Program, value: Value) -> Value | None:
    """A loss or a call of a model whose autograd graph `value` certainly holds, on some branch."""
    return find_source(program, value, _certain_gradient(program), _starts_graph)


def unwraps_by_type(value: Value) -> bool:
    """Whether `value` unwraps what may be a tensor, as `x.item() if torch.is_tensor(x) else x` does.

    Any test serves, if `x` is a plain number on some path: it is taken to pick that path.
    """
    if not isinstance(value, Choice) or value.test is None:
        return False
    return is_type_test(value.test) or any(
        isinstance(taken, Call)
        and Autograd.DETACHES in taken.roles
        and taken.subject is kept
        and any(isinstance(option, Constant) for option in options(kept))
        for taken, kept in ((value.then, value.otherwise), (value.otherwise, value.then))
    )


def _keeps_graph(program: Program, value: Value) -> bool:
    """Whether `value` certainly takes over the autograd history of its inputs."""
    if not passes_gradient(program, value):
        return False
    match value:
        case Call() | Operation() if records_gradients(program, value) is False:
            return False
        case Call():
            return (
                Autograd.KEEPS_GRAPH in value.roles
                or identity(value.callee) in known_losses(program).functions
            )
        case Item(base=base):
            is_of_tensor = program.is_a(base, Is.AUTOGRAD_TENSOR) or _is_named_output(base)
            return is_of_tensor and not _is_side_result(program, value)
    return isinstance(value, (Operation, Tuple, Container)) or _is_named_output(value)


@remembered
def _certain_gradient(program: Program) -> Way:
    """Unlike `GRADIENT`, this way ends wherever the graph may be cut, as it may in unknown code."""
    way = Way(lambda _, value: inputs(value) if _keeps_graph(program, value) else [])
    return way.stopping_at(lambda value: unwraps_by_type(value) and not _only_picks_form(program, value))


def _only_picks_form(program: Program, choice: Value) -> bool:
    """Whether `choice` is like `out[0] if isinstance(out, tuple) else out`, on the way to a loss."""
    is_cut = any(Autograd.DETACHES in option.roles for option in options(choice))
    return not is_cut and choice in back_propagated(program)


def _is_named_output(value: Value) -> bool:
    """As in `model(batch).logits`."""
    return isinstance(value, Attribute) and Training.FORWARD in value.base.roles


def _is_side_result(program: Program, item: Item) -> bool:
    """Whether `item` is like `count` in `out, count = unknown_model(x)`, and so may be no tensor at all."""
    forward = item.base
    if not (
        isinstance(forward, Call) and Training.FORWARD in forward.roles and isinstance(item.key, Constant)
    ):
        return False
    is_stock_layer = forward.receiver and Training.MAKES_WEIGHTS in identity(forward.receiver).roles
    is_main = item.key.value == 0 and forward not in known_losses(program).holders
    return not (is_stock_layer or is_main or item in back_propagated(program))


def _starts_graph(program: Program, value: Value) -> bool:
    known = known_losses(program)
    if known.include(value):
        return (
            passes_gradient(program, value)
            and not is_alias(value)
            and records_gradients(program, value) is not False
        )
    if not isinstance(value, Call):
        return False
    if maker_of(value) in Maker.UNKNOWN_CODE and value in _results_of_trained_models(program):
        return True
    if runs_unknown_model(program, value):
        model = value.receiver or value.callee
        return records_gradients(program, value) is True and not freezing_of(program, model)
    if not (value.receiver and {Training.FORWARD, Autograd.KEEPS_GRAPH} <= value.roles):
        return False
    if freezing_of(program, value.receiver):
        return value in back_propagated(program)
    return any(may_have_weights(program, model) for model in objects(value.receiver)) and (
        value in back_propagated(program) or records_gradients(program, value) is True
    )


def runs_unknown_model(program: Program, call: Call) -> bool:
    """Whether `call` is of unknown code that elsewhere gives what is trained, as `model.loss(batch)` may."""
    return maker_of(call) in Maker.UNKNOWN_CODE and identity(call.callee) in known_losses(program).models


@remembered
def _results_of_trained_models(program: Program) -> set[Value]:
    """What a model in training hands on from a layer of unknown origin, as in `return self.net(x)`."""
    return {
        result
        for forward in program.calls(Training.FORWARD)
        if forward.result and forward.receiver and is_optimized(program, forward.receiver)
        for result in options(forward.result)
        if result in back_propagated(program) and maker_of(result) is Maker.CALLABLE
    }


def may_have_weights(program: Program, model: Value) -> bool:
    """False for a layer such as `ReLU()`, which starts no graph by itself."""
    if isinstance(model, Instance):
        parts = model.attributes.values.values()
        return not parts or any(_holds_weights(program, part) for part in parts)
    if isinstance(model, Call) and model.api and model.row.returns:
        return _holds_weights(program, model)
    return True


@remembered
def _holds_weights(program: Program, value: Value) -> bool:
    return any(
        Training.MAKES_WEIGHTS in part.roles
        or (isinstance(part, Instance) and part is not value and part.of.kind)
        for part in sources_of(program, [value], ANYTHING)
    )
