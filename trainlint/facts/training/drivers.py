"""Who runs the steps of training, and what trainers do for their users."""

from dataclasses import dataclass
from typing import Literal

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.call_stack import frames_around
from trainlint.facts.constants import number, truth
from trainlint.facts.graph_mode.graphs import RUN_ROLES
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import member_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Autograd, Gradients, Is, Mode, Role, Schedule, Tracing, Training
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Instance, Value

Style = Literal[
    "hand-written",  # `loss.backward()` or a gradient tape, then the optimizer's step
    "accelerator",  # the same through `accelerator.backward(loss)`, as with Accelerate and Fabric
    "functional",  # each step gives new weights, as in JAX
    "hooks",  # a trainer calls the model's methods: Lightning's `training_step`, Keras's `train_step`
    "fit",  # one call runs whole epochs
    "built-in step",  # one call runs a whole step: `train_on_batch`, `session.run`, a Theano function
]

_AUTOMATIC_ATTRIBUTE = "automatic_optimization"  # set to false, it leaves all steps to a Lightning module
_OPTIMIZING = frozenset({Training.BACKWARD, Training.UPDATE, Gradients.CLEARS, Schedule.ADVANCES})
_EVALUATING = frozenset({Mode.SETS, Mode.EVALUATION, Autograd.NO_GRAD})
# A trainer does these if its own settings say so, as in `Trainer(gradient_clip_val=1)`.
_BY_SETTING = frozenset({Gradients.CLIPS, Gradients.SKIPS_STEPS})


@dataclass(frozen=True)
class Driver:
    style: Style
    name: str  # for people, such as "Lightning module" or "Keras model's fit"
    owner: Value | None = None  # the model, accelerator or session


def driver_of(program: Program, update: Node) -> Driver:
    """Who runs `update`, which is one of `updates`."""
    model = update.entry.result if update.entry.kind == "hooks" else None
    if model and (kind := program.kind(model)):
        return Driver("hooks", kind.title, model)
    if not isinstance(update, Call):
        return Driver("hand-written", "hand-written loop")
    owner = update.receiver
    kind = program.kind(owner) if owner else None
    traits = kind.traits if kind else frozenset()
    if Training.FITS in update.roles:
        return Driver("fit", f"{kind.title if kind else 'model'}'s {update.method}", owner)
    if (Is.MODEL in traits and Training.UPDATE in update.roles) or Training.RUN_COMPILED in update.roles:
        return Driver("built-in step", kind.title if kind else "compiled function", owner)
    if not update.roles.isdisjoint(RUN_ROLES):
        return Driver("built-in step", "TensorFlow 1 session", owner)
    if kind and Training.BACKWARD in update.roles and traits.isdisjoint({Is.TENSOR, Is.MODEL}):
        return Driver("accelerator", kind.title, owner)
    if Training.UPDATE in update.roles and update.argument("params", "state", "grads"):
        return Driver("functional", "functional update")
    return Driver("hand-written", "hand-written loop")


def trainer_does(program: Program, node: Node, role: Role) -> Answer:
    """Whether a trainer does what `role` names for the model in whose method `node` happens."""
    model = driven_model(node) or _model_with_trainer(node.entry.result if is_trainers_call(node) else None)
    if model is None or node.entry.kind == "script":  # a script that calls the method is its own trainer
        return NEVER
    if role not in _OPTIMIZING | _EVALUATING | _BY_SETTING:
        return NEVER
    by_hand = NEVER if role in _EVALUATING else optimizes_by_hand(program, model)
    if by_hand.possibly:
        return NEVER if by_hand.always else by_hand
    if node.entry.kind != "hooks":
        return maybe("unknown caller", node.entry)
    return maybe("unknown value", model) if role in _BY_SETTING else always(model)


def does_for_user(program: Program, driver: Driver, update: Node, role: Role) -> Answer:
    """Whether `driver`, which runs `update`, does what `role` names without a call by the user."""
    if driver.style in ("fit", "built-in step"):
        is_done = role in _OPTIMIZING or (driver.style == "fit" and role in _EVALUATING)
        return always(update) if is_done else NEVER
    if driver.style != "accelerator":
        return trainer_does(program, update, role)
    if role is Gradients.SKIPS_STEPS and (skipping := scopes(update, role)):
        count = batches_per_step(program, driver.owner)
        if count is None:  # the launcher can set it too
            return maybe("unknown value", skipping[0])
        return always(skipping[0]) if count > 1 else NEVER
    return always(update) if role is Gradients.DIVIDES and role in update.roles else NEVER


def batches_per_step(program: Program, owner: Value | None) -> int | None:
    """The count in `Accelerator(gradient_accumulation_steps=4)`, or in a Keras optimizer, if certain."""
    counts = {number(program, batches_setting(made)) for made in (objects(owner) if owner else ())}
    count = counts.pop() if len(counts) == 1 else None
    return count if isinstance(count, int) else None


def batches_setting(made: Value) -> Value | None:
    """What tells the accelerator or optimizer `made` how many batches to accumulate."""
    return made.argument("gradient_accumulation_steps") if isinstance(made, Call) else None


def is_trainers_call(node: Node) -> bool:
    """Whether `node` stands for what a trainer does after a hook, and so has no code of its own."""
    return node.entry.kind == "hooks" and node.frame is None


def driven_model(node: Node) -> Instance | None:
    """The model in one of whose methods `node` happens, if it is of a kind that a trainer runs."""
    owners = (next(iter(frame.call.arguments), None) for frame in frames_around(node))
    return next(filter(None, map(_model_with_trainer, owners)), None)


def _model_with_trainer(value: Value | None) -> Instance | None:
    is_driven = isinstance(value, Instance) and value.of.kind and Tracing.OWN_DRIVER in value.of.kind.traits
    return value if is_driven and isinstance(value, Instance) else None


def optimizes_by_hand(program: Program, model: Instance) -> Answer:
    """Whether `model` sets `automatic_optimization = False`, in a method or in its class."""
    in_class = member_of(model.of, _AUTOMATIC_ATTRIBUTE)
    switches = _automatic_switches(program).get(model) or ([in_class] if in_class else [])
    if off := next((switch for switch in switches if truth(program, switch) is False), None):
        return always(off)
    unknown = next((switch for switch in switches if truth(program, switch) is None), None)
    return maybe("unknown value", unknown) if unknown else NEVER


@remembered
def _automatic_switches(program: Program) -> dict[Value | None, list[Value]]:
    writes = program.events(Write)
    return grouped((write.owner, write.value) for write in writes if write.target == _AUTOMATIC_ATTRIBUTE)
