"""What a program back-propagates from, and what that shows about unknown models and loss functions."""

from dataclasses import dataclass
from typing import TypeGuard

from trainlint.facts.flow.dataflow import inputs
from trainlint.facts.flow.gradient_way import GRADIENT
from trainlint.facts.flow.searches import find_source, sources_of
from trainlint.facts.flow.ways import NUMBERS, Way
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.order.agreement import can_run
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Is, Parameter, Python, Training
from trainlint.interpreter.alternatives import direct_options, identity, options
from trainlint.interpreter.contexts import Context
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)

_LOSS_KEY = "loss"  # where a trainer finds the loss, if a step returns a dict
_REARRANGING = ("torch.cat", "torch.squeeze", "torch.stack", "torch.unsqueeze")
_WITHOUT_KEYS = NUMBERS.also(lambda _, value: [value.base] if isinstance(value, Item) else [])


@dataclass(frozen=True)
class Losses:
    """What must hold an autograd graph, since it is back-propagated. Each value is held as its `identity`.

    After `criterion(net(x), y).backward()`, the unknown `criterion` is one of the `functions`, and `net`
    one of the `models`.
    """

    attached: set[Value]  # losses, their terms and holders, and the outputs that they compare
    holders: set[Value]  # results that have a term among their items or attributes
    dicts: set[Value]  # all of whose values are terms
    functions: set[Value]  # that compute a term from an output
    models: set[Value]  # that compute such an output, or a term from a batch

    def include(self, value: Value) -> bool:
        return identity(value) in self.attached or _dict_of(value) in self.dicts


def loss_of(backward: Call) -> Value | None:
    """The `loss` of `loss.backward()`, `accelerator.backward(loss)` or `tape.gradient(loss, weights)`."""
    return backward.argument(Parameter.LOSS) or backward.subject


def all_losses(program: Program, inside: Context | None = None) -> list[Value]:
    backwards = program.calls(Training.BACKWARD, inside=inside)
    return [loss for call in backwards if can_run(program, call) and (loss := loss_of(call))]


@remembered
def known_losses(program: Program) -> Losses:
    given = [option for loss in all_losses(program) for option in options(loss)]
    losses = [
        loss.entries.values.get(_LOSS_KEY, loss) if isinstance(loss, Container) else loss for loss in given
    ]
    parts = sources_of(program, losses, Way(_summands))
    terms = [part for part in parts if _is_unknown_result(part) or _is_weighted_term(program, part)]
    compared = {call: output for call in parts if isinstance(call, Call) and (output := _output_in(call))}
    holders = [term.base for term in terms if isinstance(term, (Item, Attribute))]
    # An item may have been taken out, or replaced by a detached one.
    edited = {identity(write.owner) for write in program.events(Write) if write.owner}
    edited |= {identity(removal.owner) for removal in program.events(Removal)}
    reduced = [part for part in parts if _reduces_results(program, part)]
    attached = [*losses, *terms, *reduced, *holders, *compared.values()]
    return Losses(
        attached={
            identity(value)
            for value in attached
            if not isinstance(value, Constant)
            and identity(value.base if isinstance(value, Item) else value) not in edited
        },
        holders=set(map(identity, holders)),
        dicts={held for part in parts if isinstance(part, Element) and (held := _dict_of(part))} - edited,
        functions={identity(part.callee) for part in parts if isinstance(part, Call) and _is_criterion(part)},
        models={identity(output.callee) for output in compared.values() if output not in parts}
        | {
            identity(call.callee)
            for call in (*terms, *holders)
            if isinstance(call, Call) and _is_of_model(program, call)
        },
    )


def _summands(program: Program, value: Value) -> list[Value]:
    """What is added up in `value`. Weights and divisors are left out."""
    match value:
        case Operation(symbol="+" | "-" | "neg"):
            return value.operands
        case Operation(symbol="/"):
            return value.operands[:1]
        case Operation(symbol="*"):  # of two computed factors, either may be the weight
            computed = [factor for factor in value.operands if _is_computed(program, factor)]
            return computed if len(computed) == 1 else []
        case Call(api="builtins.sum", arguments=[terms]):
            return _summed_items(terms)
        case Call(receiver=None, arguments=[terms, *_]) if (
            _only_passes_on(value) and value.api in _REARRANGING
        ):
            return inputs(terms) if isinstance(terms, (Container, Tuple)) else [terms]
        case Call(receiver=Value() as receiver) if _only_passes_on(value):
            is_tensor = program.kind(receiver) is None or program.is_a(receiver, Is.TENSOR)
            return [receiver] if is_tensor else value.given  # as a gradient scaler is given the loss
    return []


def _summed_items(terms: Value) -> list[Value]:
    match terms:
        case Container():
            return terms.contents
        case Call(method="values", receiver=Container() as mapping):
            return mapping.contents
        case Call(method="values") if terms.loops:
            return [Element(terms, terms.loops[-1])]
        case Call(arguments=[inner]) if Python.SAME_ITEMS in terms.roles:
            return _summed_items(inner)
    return []


def _only_passes_on(call: Call) -> bool:
    """Whether `call` is a plain tensor operation, such as `loss.mean()`."""
    return (
        Autograd.KEEPS_GRAPH in call.roles
        and Training.FORWARD not in call.roles
        and call.method != "__call__"
    )


def _is_weighted_term(program: Program, part: Value) -> bool:
    return isinstance(part, Operation) and _is_computed(program, part)


def _reduces_results(program: Program, part: Value) -> bool:
    """Whether `part` is like `torch.mean(errors)`, where a model or unknown code has a part in `errors`."""
    is_tensor_function = isinstance(part, Call) and part.receiver is None and _only_passes_on(part)
    return is_tensor_function and find_source(program, part, GRADIENT, _is_result_in_loop) is not None


def _is_result_in_loop(_: Program, value: Value) -> bool:
    return bool(value.loops) and (Training.FORWARD in value.roles or maker_of(value) in Maker.UNNAMED)


def _is_computed(program: Program, factor: Value) -> bool:
    """Whether `factor` comes from a call in a loop, and so may be a loss and not just its weight."""
    sources = sources_of(program, [factor], _WITHOUT_KEYS.stopping_at(lambda value: isinstance(value, Call)))
    return any(
        isinstance(source, Call)
        and source.loops
        and (maker_of(source) in Maker.UNKNOWN_CODE or Autograd.KEEPS_GRAPH in source.roles)
        for source in sources
    )


def _is_unknown_result(value: Value) -> bool:
    """Whether unknown code returned `value`, or a model returned it among other results."""
    whole = value.base if isinstance(value, (Item, Attribute)) and direct_options(value) is None else value
    return maker_of(whole) in Maker.UNKNOWN_CODE or (whole is not value and Training.FORWARD in whole.roles)


def _is_criterion(call: Call) -> bool:
    """Whether `call` may be `criterion(output, target)`."""
    return maker_of(call) in Maker.UNKNOWN_CODE and len(call.given) > 1


def _is_of_model(program: Program, call: Call) -> bool:
    """Whether `call` is an unknown method of a model, such as `model.compute_loss(batch)`, that runs it."""
    if maker_of(call) is not Maker.METHOD or not program.is_a(call.receiver, Is.MODEL):
        return False
    # Given an output, as in `model.loss(logits, labels)`, it only compares.
    sources = sources_of(program, call.given, NUMBERS.since(call.loops[-1] if call.loops else call.entry))
    return not any(
        isinstance(source, Call)
        and (maker_of(source) is Maker.CALLABLE or program.is_a(source.receiver, Is.MODEL))
        for source in sources
    )


def _is_cut_out(value: Value | None) -> TypeGuard[Item]:
    """Whether `value` is like `output[:, -1]`. A plain `output[0]` may be of a tuple."""
    return isinstance(value, Item) and isinstance(value.key, Tuple)


def _output_in(loss: Call) -> Call | None:
    """The result of an unknown model that a loss function takes first."""
    if not (_is_criterion(loss) or Autograd.KEEPS_GRAPH in loss.roles) or Training.FORWARD in loss.roles:
        return None
    output = next(iter(loss.arguments), None)
    while _is_cut_out(output) or (isinstance(output, Call) and _only_passes_on(output)):
        output = output.base if isinstance(output, Item) else output.subject
    if not (isinstance(output, Call) and maker_of(output) in Maker.UNNAMED):
        return None
    is_called = output.receiver is None or isinstance(output.receiver, Instance) or output.method == "forward"
    return output if is_called else None


def _dict_of(value: Value) -> Value | None:
    """The dict that `value` is read from, by key or in a loop."""
    match value:
        case Element(source=Call(method="values", receiver=Value() as mapping)):
            return identity(mapping)
        case Item(
            base=Element(source=Call(method="items", receiver=Value() as mapping)), key=Constant(value=1)
        ):
            return identity(mapping)
        case Item():
            return identity(value.base)
    return None
