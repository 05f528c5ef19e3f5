"""The calls that add to stored gradients, and the optimizer steps that use them."""

from dataclasses import dataclass

from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import is_same_each_pass
from trainlint.facts.frames import frames_around
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.positions import latest_before
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Gradients, Tracing, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Instance, Item, Value

_RATE_KEYWORD = "lr"
_AUTOMATIC_ATTRIBUTE = "automatic_optimization"  # set to false, it leaves all steps to a Lightning module


@dataclass(frozen=True)
class OptimizerStep:
    """A call that updates weights from their stored gradients."""

    call: Call
    optimizer: Value
    is_certain: bool = True  # else only its place after `backward` suggests that this is an optimizer

    @property
    def is_scaled(self) -> bool:
        """Whether the optimizer is an argument, as in `scaler.step(optimizer)`."""
        return self.call.receiver not in (None, self.optimizer)


@remembered
def backwards(program: Program, inside: Context | None = None) -> list[Call]:
    """The calls that add to stored gradients, less those that a trainer makes."""
    return [
        call
        for call in program.calls(Training.BACKWARD, inside=inside)
        if call.roles.isdisjoint({Gradients.RETURNS, Training.UPDATE})
    ]


def backward_before(program: Program, call: Call, inside: Context) -> Call | None:
    """The last one that can run before this call."""
    earlier = latest_before(backwards(program, inside), call)
    return next((each for each in earlier if not are_exclusive(program, each, call)), None)


@remembered
def optimizer_steps(program: Program, inside: Context | None = None) -> list[OptimizerStep]:
    return [step for call in program.events(Call, inside) if (step := _as_step(program, call))]


@remembered
def steps_by_optimizer(program: Program) -> dict[Value, list[OptimizerStep]]:
    """For each of `objects`, the steps that may be its own."""
    return grouped((each, step) for step in optimizer_steps(program) for each in objects(step.optimizer))


def _as_step(program: Program, call: Call) -> OptimizerStep | None:
    if call.function:
        owner = call.arguments[0] if call.arguments and call.function.owner else None
        is_step = Training.UPDATE in program.catalogue.guessed_roles(call.function.definition.name)
        return OptimizerStep(call, owner) if owner and is_step and _is_optimizer(program, owner) else None
    if call.receiver is None or not call.may_act_as(Training.UPDATE):
        return None
    if _is_optimizer(program, call.receiver):
        return OptimizerStep(call, call.receiver)
    if call.given:
        first = call.given[0]
        return (
            OptimizerStep(call, first)
            if _is_optimizer(program, first) or call.argument("optimizer")
            else None
        )
    return (
        OptimizerStep(call, call.receiver, is_certain=False) if program.kind(call.receiver) is None else None
    )


def _is_optimizer(program: Program, value: Value) -> bool:
    kind = program.kind(value)
    return kind is not None and kind.is_a("torch.Optimizer")


def is_made_like_optimizer(value: Value) -> bool:
    return isinstance(value, Call) and (
        _RATE_KEYWORD in value.keywords or any(Training.WEIGHTS_OF in each.roles for each in value.given)
    )


def is_held_by_trainer(optimizer: Value) -> bool:
    return any(
        Gradients.GIVES_OPTIMIZERS in (each.base if isinstance(each, Item) else each).roles
        for each in options(optimizer)
    )


def lasts_through(optimizer: Value, loop: Loop) -> bool:
    return is_same_each_pass(optimizer, loop) or is_held_by_trainer(optimizer)


def optimizes_by_hand(program: Program, model: Value) -> bool:
    """Whether a model has told its trainer to leave clearing and stepping to it."""
    return model in _optimizing_by_hand(program)


@remembered
def _optimizing_by_hand(program: Program) -> set[Value | None]:
    switches = (write for write in program.events(Write) if write.target == _AUTOMATIC_ATTRIBUTE)
    return {write.owner for write in switches if truth(program, write.value) is False}


def driven_model(node: Node) -> Instance | None:
    """The model in one of whose methods it happens, if a trainer runs that model."""
    for frame in frames_around(node):
        model = next(iter(frame.call.arguments), None)
        if isinstance(model, Instance) and model.of.kind and Tracing.OWN_DRIVER in model.of.kind.traits:
            return model
    return None
