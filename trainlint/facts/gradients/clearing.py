"""What clears the gradients that PyTorch stores on weights, and where a program handles `.grad` itself."""

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.constants import number
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import METHOD_CHAIN
from trainlint.facts.libraries import last_name
from trainlint.facts.library_names import GRADIENT_ATTRIBUTES, IN_PLACE_SUFFIX, words
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.objects.contents import flattened
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import with_owners, with_parts
from trainlint.facts.objects.relations import overlap, same_object
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import steps_of
from trainlint.facts.training.steps import optimizer_steps
from trainlint.facts.training.weights import models_of, weight_owners
from trainlint.frameworks.roles import Gradients, Is
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Context, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Container, Element, Instance, Operation, Value

_COMPUTING = words("abs clone item max mean min mul norm pow sign sqrt square std sum")
_ZEROING = words("_foreach_zero_ fill_ zero_ zeros_")
_SAME_MEMORY = METHOD_CHAIN.stopping_at(lambda part: isinstance(part, Call) and part.method in _COMPUTING)


@remembered
def clears_gradients_of(program: Program, clearing: Call, optimizer: Value) -> Answer:
    """Whether `clearing`, a `zero_grad()` of an optimizer or a model, clears what `optimizer` uses."""
    cleared = clearing.receiver
    if cleared is None:
        return maybe("unknown value", clearing)
    if (same := same_object(cleared, optimizer)).on_some_path:
        return same
    if _are_items_of_one(cleared, optimizer):
        return maybe("loop", cleared)
    if program.is_a(cleared, Is.OPTIMIZER) or (program.kind(cleared) is None and steps_of(program, cleared)):
        is_separate = _is_separate_optimizer(program, cleared, optimizer)
    elif holds_weights_of(program, cleared, optimizer):
        return always(clearing)
    else:
        is_separate = _is_separate_model(program, cleared, optimizer)
    return NEVER if is_separate else maybe("unknown value", cleared)


def _are_items_of_one(one: Value, other: Value) -> bool:
    """Whether two loops take them from one collection."""
    return isinstance(one, Element) and isinstance(other, Element) and may_be_same(one.source, other.source)


def holds_weights_of(program: Program, model: Value, optimizer: Value) -> bool:
    """Whether all that `optimizer` is shown to update belongs to `model`."""
    parts, listed = with_parts(objects(model)), models_of(program, optimizer)
    if listed and listed <= parts:
        return True
    if any(isinstance(weights, (Call, Instance)) and weights not in parts for weights in listed):
        return False
    owners = weight_owners(program, optimizer)
    return bool(owners) and all(not parts.isdisjoint(with_owners([owner])) for owner in owners)


def _is_separate_optimizer(program: Program, other: Value, optimizer: Value) -> bool:
    """Whether `other` is shown to have none of the weights of `optimizer`."""
    if any(isinstance(made, Instance) for made in objects(other) | objects(optimizer)):
        return False  # an optimizer of the project's own class may wrap the other one
    own, theirs = models_of(program, optimizer), models_of(program, other)
    has_other_steps = not set(steps_of(program, other)) <= set(steps_of(program, optimizer))
    return not overlap(own, theirs) and (bool(own and theirs) or has_other_steps)


def _is_separate_model(program: Program, model: Value, optimizer: Value) -> bool:
    """Whether `model` is shown to have none of the weights of `optimizer`."""
    own, models = models_of(program, optimizer), objects(model)
    if not own or overlap(own, models):
        return False
    return all(map(_is_of_known_class, own | models)) or any(
        not may_be_same(step.optimizer, optimizer) and models <= models_of(program, step.optimizer)
        for step in optimizer_steps(program)
    )


def _is_of_known_class(model: Value) -> bool:
    if isinstance(model, Instance):
        return model.of.kind is not None
    return isinstance(model, Call) and maker_of(model) not in Maker.UNKNOWN_CODE


@remembered
def gradient_reads(program: Program) -> list[Value]:
    """Each `weight.grad` that the program reads."""
    reads = program.trace.derived_by_class.get(Attribute, ())
    return [read for read in reads if read.attribute in GRADIENT_ATTRIBUTES]


@remembered
def gradient_accesses(program: Program, inside: Context) -> list[Node]:
    """Where `.grad` is read or set."""
    stores = (write for write in program.events(Write, inside) if write.kind == "attribute")
    writes = [write for write in stores if write.target in GRADIENT_ATTRIBUTES]
    return [*writes, *(read for read in gradient_reads(program) if read.is_inside(inside))]


def gradient_changes(program: Program, inside: Context) -> list[Node]:
    """Where `.grad` is set or changed in place, as in `weight.grad[0] = 0` or `weight.grad.data.mul_(2)`."""
    accesses = set(gradient_accesses(program, inside))
    if not accesses:
        return []

    def is_gradient(value: Value | None) -> bool:
        if value is None or all(isinstance(made, (Container, Instance)) for made in objects(value)):
            return False  # at most it holds one, as a dict of numbers to log does
        return not accesses.isdisjoint(sources_of(program, [value], _SAME_MEMORY))

    in_place = [
        call for call in program.events(Call, inside) if (call.method or "").endswith(IN_PLACE_SUFFIX)
    ]
    return [
        *(write for write in program.events(Write, inside) if write in accesses or is_gradient(write.owner)),
        *(call for call in in_place if is_gradient(call.receiver)),
        *(
            call
            for call in program.events(Call, inside)
            if call.api and last_name(call) in _ZEROING
            if any(map(is_gradient, flattened(call.given[:1])))
        ),
    ]


def only_rescales(program: Program, change: Node) -> bool:
    """Whether `change` scales or clips `.grad`. Any other may clear it, as `weight.grad = None` does."""
    match change:
        case Write(is_augmented=True, value=Operation(symbol="*" | "/", operands=[*_, factor])):
            return number(program, factor) != 0
        case Write(value=Call() as new) if not last_name(new).startswith(("zero", "empty", "new_")):
            return any(last_name(given) == change.target for given in new.given)  # `w.grad = reduce(w.grad)`
        case Call(given=given) if change.may_act_as(Gradients.RESCALES):
            return len(given) != 1 or number(program, given[0]) != 0
    return False


def drops_gradient(change: Node) -> bool:
    """Whether `change` is like `weight.grad = None` or `weight.grad.zero_()`."""
    if isinstance(change, Write):
        return is_none(change.value) or last_name(change.value).startswith("zeros")
    return last_name(change) in _ZEROING
