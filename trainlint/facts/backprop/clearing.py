"""What clears stored gradients or changes them by hand."""

from trainlint.facts.api_names import GRADIENT_ATTRIBUTES
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.objects.parts import with_parts
from trainlint.facts.objects.relations import overlap
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import steps_of
from trainlint.facts.training.steps import optimizer_steps
from trainlint.facts.training.weights import models_of
from trainlint.frameworks.roles import Gradients, Is
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Context, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Element, Instance, Item, Operation, Value


@remembered
def clearings(program: Program, inside: Context) -> list[Call]:
    return program.calls(Gradients.CLEARS, inside=inside)


@remembered
def clears(program: Program, clear: Call, optimizer: Value) -> bool | None:
    """Whether a call clears the gradients that the optimizer uses; none if it may."""
    cleared = clear.receiver
    if cleared is None:
        return None
    if objects(cleared) == objects(optimizer):
        is_picked = isinstance(cleared, (Element, Item)) and len(objects(cleared)) > 1
        return True if identity(cleared) is identity(optimizer) or not is_picked else None
    if may_be_same(cleared, optimizer):
        return None
    own = models_of(program, optimizer)
    if not program.is_a(cleared, Is.OPTIMIZER):
        models = frozenset(objects(cleared))
        if own and own <= with_parts(models):
            return True
        if not own or overlap(own, models):
            return None
        is_in_sight = all(map(_is_made_in_sight, own | models))
        stepped = (step.optimizer for step in optimizer_steps(program))
        others = (each for each in stepped if not may_be_same(each, optimizer))
        return False if is_in_sight or any(models <= models_of(program, each) for each in others) else None
    if any(isinstance(each, Instance) for each in (*objects(cleared), *objects(optimizer))):
        return None  # one may wrap the other
    theirs = models_of(program, cleared)
    if overlap(own, theirs):
        return None
    is_another = not set(steps_of(program, cleared)) <= set(steps_of(program, optimizer))
    return False if (own and theirs) or is_another else None


def _is_made_in_sight(model: Value) -> bool:
    if isinstance(model, Instance):
        return model.of.kind is not None
    return isinstance(model, Call) and not model.is_opaque


@remembered
def handled_by_hand(program: Program, inside: Context) -> list[Node]:
    """Where the program reads or sets stored gradients itself."""
    written = [write for write in program.events(Write, inside) if write.target in GRADIENT_ATTRIBUTES]
    return [*written, *(each for each in gradient_reads(program) if each.is_inside(inside))]


@remembered
def gradient_reads(program: Program) -> list[Value]:
    reads = program.trace.derived_by_class.get(Attribute, ())
    return [each for each in reads if each.attribute in GRADIENT_ATTRIBUTES]


def changes_by_hand(program: Program, inside: Context) -> list[Node]:
    """Where stored gradients are set, or get a method that works in place."""
    touched = set(handled_by_hand(program, inside))
    if not touched:
        return []

    def is_gradient(value: Value | None) -> bool:
        views = origins(
            [value] if value else [], lambda each: not isinstance(each, Call) or bool(each.receiver)
        )
        return not touched.isdisjoint(views)

    in_place = [call for call in program.events(Call, inside) if (call.method or "").endswith("_")]
    return [
        *(write for write in program.events(Write, inside) if write in touched or is_gradient(write.owner)),
        *(call for call in in_place if is_gradient(call.receiver)),
    ]


def may_clear_by_hand(program: Program, inside: Context) -> bool:
    """Whether stored gradients are changed in some way other than scaling or clipping."""
    return not all(_only_rescales(program, each) for each in changes_by_hand(program, inside))


def _only_rescales(program: Program, change: Node) -> bool:
    if isinstance(change, Write) and isinstance(product := change.value, Operation):
        return (
            change.is_augmented
            and product.symbol in ("*", "/")
            and number(program, product.operands[-1]) != 0
        )
    return (
        isinstance(change, Call)
        and change.may_act_as(Gradients.RESCALES)
        and not (len(change.given) == 1 and number(program, change.given[0]) == 0)
    )
