"""What a program back-propagates from, and what that shows about code that is out of sight."""

from dataclasses import dataclass

from trainlint.facts.flow.dataflow import carries_numbers, origins, reachable
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Is, Parameter, Python, Training
from trainlint.interpreter.alternatives import identity, options, stands_for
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
    Value,
)

_LOSS_KEY = "loss"  # where a trainer finds the loss, if a step returns a dict


@dataclass(frozen=True)
class Losses:
    """Each is held as its `identity`."""

    attached: set[Value]  # losses, their terms and holders, and the outputs that they compare
    holders: set[Value]  # results that have a term among their items or attributes
    dicts: set[Value]  # all of whose values are terms
    functions: set[Value]  # that compute a term from an output
    models: set[Value]  # that compute such an output

    def include(self, value: Value) -> bool:
        return identity(value) in self.attached or _dict_of(value) in self.dicts


def loss_of(backward: Call) -> Value | None:
    """What a call back-propagates from."""
    return backward.argument(Parameter.LOSS) or backward.subject


def all_losses(program: Program, inside: Context | None = None) -> list[Value]:
    return [loss for call in program.calls(Training.BACKWARD, inside=inside) if (loss := loss_of(call))]


@remembered
def known_losses(program: Program) -> Losses:
    given = [each for loss in all_losses(program) for each in options(loss)]
    losses = [
        each.entries.values.get(_LOSS_KEY, each) if isinstance(each, Container) else each for each in given
    ]
    parts = _all_summands(program, losses)
    terms = [each for each in parts if _producer(each) or _is_weighted_term(program, each)]
    compared = {call: output for call in parts if isinstance(call, Call) and (output := _output_in(call))}
    holders = [each.base for each in terms if isinstance(each, (Item, Attribute))]
    # An item may have been taken out, or replaced by a detached one.
    edited = {identity(write.owner) for write in program.events(Write) if write.owner}
    edited |= {identity(removal.owner) for removal in program.events(Removal)}
    attached = [*losses, *terms, *holders, *compared.values()]
    return Losses(
        attached={
            identity(each)
            for each in attached
            if not isinstance(each, Constant)
            and identity(each.base if isinstance(each, Item) else each) not in edited
        },
        holders=set(map(identity, holders)),
        dicts={each for part in parts if isinstance(part, Element) and (each := _dict_of(part))} - edited,
        functions={identity(each.callee) for each in parts if isinstance(each, Call) and _is_criterion(each)},
        models={identity(each.callee) for each in compared.values() if each not in parts},
    )


def _all_summands(program: Program, losses: list[Value]) -> list[Value]:
    """The losses and all that is added up in them. Weights and divisors are left out."""
    return reachable(losses, lambda each: _summands(program, each))


def _summands(program: Program, value: Value) -> list[Value]:
    match value:
        case Operation(symbol="+" | "-" | "neg"):
            return value.operands
        case Operation(symbol="/"):
            return value.operands[:1]
        case Operation(symbol="*"):  # of two computed factors, either may be the weight
            computed = [each for each in value.operands if _is_computed(program, each)]
            return computed if len(computed) == 1 else []
        case Call(api="builtins.sum", arguments=[terms]):
            return _summed_items(terms)
        case Call(receiver=Value() as receiver) if _only_passes_on(value):
            is_tensor = program.kind(receiver) is None or program.is_a(receiver, Is.TENSOR)
            return [receiver] if is_tensor else value.given  # as a gradient scaler is given the loss
    return stands_for(value) or []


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
    return (
        Autograd.KEEPS_GRAPH in call.roles
        and Training.FORWARD not in call.roles
        and call.method != "__call__"
    )


def _is_weighted_term(program: Program, part: Value) -> bool:
    return isinstance(part, Operation) and _is_computed(program, part)


def _is_computed(program: Program, factor: Value) -> bool:
    found = origins([factor], lambda each: not isinstance(each, Call) and carries_numbers(program, each))
    return any(
        isinstance(each, Call) and each.loops and (each.is_opaque or Autograd.KEEPS_GRAPH in each.roles)
        for each in found
    )


def _producer(value: Value) -> Call | None:
    """The call out of sight that returned it, alone or among other results."""
    whole = value.base if isinstance(value, (Item, Attribute)) and stands_for(value) is None else value
    if not isinstance(whole, Call):
        return None
    return whole if whole.is_opaque or (whole is not value and Training.FORWARD in whole.roles) else None


def _is_criterion(call: Call) -> bool:
    return call.is_opaque and len(call.given) > 1


def _output_in(loss: Call) -> Call | None:
    """The result of an unknown model that a loss function takes first."""
    if not (_is_criterion(loss) or Autograd.KEEPS_GRAPH in loss.roles) or Training.FORWARD in loss.roles:
        return None
    output = next(iter(loss.arguments), None)
    while isinstance(output, Call) and _only_passes_on(output):
        output = output.subject
    if not (isinstance(output, Call) and output.is_opaque and not output.api):
        return None
    return output if output.receiver is None or isinstance(output.receiver, Instance) else None


def _dict_of(value: Value) -> Value | None:
    """The dict that it is a value of."""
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
