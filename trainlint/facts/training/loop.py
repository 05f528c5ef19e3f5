"""A training loop and its parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from trainlint.facts.answers import NEVER, Answer, always, any_of, maybe
from trainlint.facts.constants import number, truth
from trainlint.facts.flow.invariance import stays_same_object, varies_with
from trainlint.facts.gradients.losses import loss_of
from trainlint.facts.loops import is_counting_loop, iterated, iterates_over_items
from trainlint.facts.models.modes import outer_forwards
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.order.guards import guards, outcomes
from trainlint.facts.order.positions import in_order
from trainlint.facts.order.repetition import exits_from
from trainlint.facts.program import Program, grouped, remembered, those_inside
from trainlint.facts.training.accumulation import Accumulation, accumulation_for
from trainlint.facts.training.drivers import (
    Driver,
    batches_per_step,
    does_for_user,
    driver_of,
    is_trainers_call,
)
from trainlint.facts.training.evaluation import evaluation_loops_around
from trainlint.facts.training.grouping import innermost_place, updates_by_place
from trainlint.facts.training.optimizers import optimizers_of, schedulers_of
from trainlint.facts.training.steps import (
    OptimizerStep,
    backward_before,
    is_held_by_trainer,
    optimizer_steps,
    step_made_by,
    steps_after,
)
from trainlint.facts.training.updates import loops_hidden_in, only_computes_gradients, updates
from trainlint.facts.training.weights import models_of, weight_owners
from trainlint.frameworks.roles import Data, Gradients, Is, Parameter, Role, Schedule, Training
from trainlint.interpreter.contexts import Context, Guard, Loop, Node
from trainlint.interpreter.values import Api, Call, Item, Operation, Value

T = TypeVar("T")


@dataclass(eq=False)
class TrainingLoop:
    """The code that runs for each step of training. Its parts are worked out when first read."""

    program: Program
    # The loop of steps. Where none is visible, the entry that holds the step, or the call of `fit`.
    at: Context | Call
    updates: list[Node]  # its steps and gradient computations, in order

    @property
    def step_loop(self) -> Loop | None:
        """The loop with one optimizer step in each iteration, or in every few."""
        return self.at if isinstance(self.at, Loop) else None

    @property
    def body(self) -> Context:
        """The context to ask other questions in: the loop of steps, or else what holds the step."""
        return self.at if isinstance(self.at, Context) else self.at.context

    @cached_property
    def epoch_loop(self) -> Loop | None:
        """The loop that counts epochs. A loop over folds, or one that makes a new model, is not it."""
        if isinstance(self.at, Call) and loops_hidden_in(self.program, self.at) > 1:
            return None
        for outer in reversed(self.at.loops):
            if _makes_weights(self.program, outer):
                return None
            if not iterates_over_items(outer):
                return outer
        return None

    def calls(self, *roles: Role) -> list[Call]:
        """The calls in a step that have any of `roles`. Those of a nested training loop are its own."""
        if isinstance(self.at, Call):
            return [] if self.at.roles.isdisjoint(roles) else [self.at]
        return [call for call in self.program.calls(*roles, inside=self.at) if self._owns(call)]

    def _owns(self, node: Node) -> bool:
        return innermost_place(_by_place(self.program), node) is self.at and not is_trainers_call(node)

    @cached_property
    def driver(self) -> Driver:
        return driver_of(self.program, self._driven)

    @cached_property
    def _driven(self) -> Node:
        """The update that says most about the driver."""
        driven = (event for event in self.updates if driver_of(self.program, event).style != "hand-written")
        return next(driven, self.updates[0])

    def driver_does(self, role: Role) -> Answer:
        """Whether the driver does by itself what a call with `role` would, such as `Gradients.CLEARS`."""
        return does_for_user(self.program, self.driver, self._driven, role)

    @cached_property
    def data(self) -> list[Value]:
        """What the batches come from: what is fitted, iterated over, given to `next`, or sliced."""
        if isinstance(self.at, Call):
            return [data] if (data := self.at.argument(Parameter.ROWS)) else []
        loops = [loop for loop in self.updates[0].loops if loop not in self.at.loops]
        sources = [source for loop in loops if not is_counting_loop(loop) and (source := iterated(loop))]
        drawn = [call.subject for call in self.calls(Data.NEXT_ITEM) if call.subject]
        sliced = (
            item.base
            for loop in loops[:1]
            for item in self.program.events(Item, loop)
            if stays_same_object(item.base, loop).always and varies_with(self.program, item.key, loop).always
        )
        return list(dict.fromkeys(sources[:1] or drawn or sliced))

    @cached_property
    def models(self) -> list[Value]:
        """The models that its optimizers update, or where those are unknown, the ones that it runs."""
        if self.driver.owner and self.program.is_a(self.driver.owner, Is.MODEL):
            return in_order(objects(self.driver.owner))
        updated = {model for optimizer in self.optimizers for model in models_of(self.program, optimizer)}
        run = {model for forward in self.forwards if forward.receiver for model in objects(forward.receiver)}
        return in_order(updated or run)

    @cached_property
    def forwards(self) -> list[Call]:
        """The calls of models in a step, less those inside another model or an evaluation loop."""
        inside = [] if isinstance(self.at, Call) else those_inside(outer_forwards(self.program), self.at)
        evaluating = set(self.evaluation_loops)
        return [call for call in inside if self._owns(call) and evaluating.isdisjoint(call.loops)]

    @cached_property
    def backwards(self) -> list[Call]:
        """The user's calls that add to stored gradients."""
        return [call for call in self.calls(Training.BACKWARD) if Gradients.RETURNS not in call.roles]

    @property
    def backward(self) -> Call | None:
        """The only one of `backwards`. Where there are several, ask `backward_before`."""
        return _only(self.backwards)

    def backward_before(self, call: Call) -> Call | None:
        """The last of `backwards` that can run before `call` in the same step."""
        return backward_before(self.program, call, self.body)

    @cached_property
    def losses(self) -> list[Value]:
        """What is back-propagated, by the user or by a trainer, and before a scaler amplifies it."""
        calls = [call for call in self.updates if isinstance(call, Call) and Training.BACKWARD in call.roles]
        return [
            loss.given[0]
            if isinstance(loss, Call) and Gradients.AMPLIFIES in loss.roles and loss.given
            else loss
            for loss in filter(None, map(loss_of, calls))
        ]

    @cached_property
    def steps(self) -> list[OptimizerStep]:
        """The calls that update weights, each with its optimizer, in any framework."""
        found = [
            OptimizerStep(update, optimizer)
            for update in self.updates
            if isinstance(update, Call)
            for optimizer in optimizers_of(self.program, update)
        ]
        # Where no known optimizer takes the gradients, a `step()` of an unknown object is presumed to.
        # If this loop has no step at all, it may go over micro-batches, with the step after it.
        outer_loops = self.at.loops if self.at.loops and not found else None
        for backward in self.backwards:
            following = steps_after(self.program, backward)
            if not any(step.is_certain for step in following):
                found += [
                    step for step in following if self._owns(step.call) or step.call.loops == outer_loops
                ]
        return found

    @property
    def stored_gradient_steps(self) -> list[OptimizerStep]:
        """Those of `steps` that use the gradients that `backward` has stored, as in PyTorch."""
        return [step for step in self.steps if step_made_by(self.program, step.call)]

    @cached_property
    def optimizers(self) -> list[Value]:
        """Those of `steps`. For a trainer that holds them, those that the model's hooks make."""
        stepped = {made for step in self.steps for made in objects(step.optimizer)}
        if self.driver.style == "hooks" and all(map(is_held_by_trainer, stepped)):
            stepped = set(self.program.calls(Training.MAKES_OPTIMIZER, inside=self.at.entry)) or stepped
        return in_order(stepped)

    def optimizes(self, model: Value) -> bool:
        """Whether one of `optimizers` is made from the weights of `model`, or of a model that holds it."""
        owners = (owner for own in self.optimizers for owner in weight_owners(self.program, own))
        return any(objects(model) & held_by(owner) for owner in owners)

    @property
    def optimizer(self) -> Value | None:
        """The optimizer, if all steps have the same one. Otherwise ask each of `steps`."""
        stepped = {frozenset(objects(step.optimizer)): step.optimizer for step in self.steps}
        return _only(list(stepped.values()) or self.optimizers)

    @property
    def clearings(self) -> list[Call]:
        return self.calls(Gradients.CLEARS)

    @cached_property
    def scaler(self) -> Value | None:
        """The gradient scaler that amplifies the loss or makes the step, unless it is switched off."""
        steps = [step.call for step in optimizer_steps(self.program, self.body) if step.is_scaled]
        for call in (*self.calls(Gradients.AMPLIFIES), *filter(self._owns, steps)):
            makers = objects(call.receiver) if call.receiver else ()
            if not all(isinstance(made, Call) and self._scales_nothing(made) for made in makers):
                return call.receiver
        return None

    def _scales_nothing(self, scaler: Call) -> bool:
        switch = scaler.argument("enabled")
        for test, holds in outcomes(switch, True) if switch else ():
            match test:  # as in `dtype == torch.float16`, where `dtype` is `torch.bfloat16`
                case Operation(symbol="==" | "is" | "!=" | "is not", operands=[Api() as one, Api() as other]):
                    if (one.qualified == other.qualified) != (holds == (test.symbol in ("==", "is"))):
                        return True
        factor = number(self.program, scaler.argument("init_scale"))
        return truth(self.program, switch) is False or factor == 1

    @cached_property
    def accumulations(self) -> list[Accumulation]:
        """The steps that the user's own code makes once for several batches."""
        return [found for step in self.steps if (found := accumulation_for(self.program, step.call))]

    @cached_property
    def accumulates(self) -> Answer:
        """Whether a step takes the gradients of several batches, by hand or through the driver."""
        if self.accumulations:
            return always(self.accumulations[0].backward, self.accumulations[0].step.call)
        if (self.batches_per_step or 1) > 1 and self.driver.style != "accelerator":
            return always(self._driven)
        return any_of([self.driver_does(Gradients.SKIPS_STEPS), self._may_skip_steps()])

    def _may_skip_steps(self) -> Answer:
        steps = [update for update in self.updates if not only_computes_gradients(update)]
        steps = steps or [step.call for step in self.steps if self._owns(step.call)]
        if not steps:
            return maybe("unknown code", self.at)
        if (loop := self.step_loop) is None:
            return NEVER
        endings = {guard.test for end in exits_from(self.program, loop) for guard in guards(end, loop)[:1]}

        def may_skip(guard: Guard) -> bool:
            only_ends_loop = guard.kind == "exit" and guard.test in endings
            return not only_ends_loop and varies_with(self.program, guard.test, loop).always

        skipping = [next(filter(may_skip, guards(step, loop)), None) for step in steps if loop in step.loops]
        return maybe("branch", skipping[0]) if skipping and skipping[0] and all(skipping) else NEVER

    @cached_property
    def batches_per_step(self) -> int | None:
        """The number of batches that are accumulated, where the code gives it."""
        if self.accumulations:
            return self.accumulations[0].count
        counts = (batches_per_step(self.program, owner) for owner in (self.driver.owner, *self.optimizers))
        return next(filter(None, counts), None)

    @cached_property
    def schedulers(self) -> list[Value]:
        """The schedulers that were made for its optimizers."""
        return in_order({made for own in self.optimizers for made in schedulers_of(self.program, own)})

    @cached_property
    def scheduler_steps(self) -> list[Call]:
        """The calls that advance `schedulers`, in a step or in an epoch."""
        advancing = self.program.calls(Schedule.ADVANCES, inside=self.epoch_loop or self.body)
        return [call for call in advancing if call.receiver and objects(call.receiver) & {*self.schedulers}]

    @cached_property
    def evaluation_loops(self) -> list[Loop]:
        """The loops that evaluate a model between its steps or its epochs."""
        return those_inside(_evaluation_loops(self.program), self.epoch_loop or self.body)


def training_loops(program: Program) -> list[TrainingLoop]:
    """One for each loop of steps, each `fit`, and each entry that makes a step outside any loop."""
    return list(_by_place(program).values())


def training_loop_around(program: Program, node: Node) -> TrainingLoop | None:
    """The training loop in one of whose steps, or else epochs, `node` happens."""
    by_place, by_epoch_loop = _by_place(program), _by_epoch_loop(program)
    for place in (node, *reversed(node.loops), node.entry):
        if place in by_place:
            return by_place[place]
        if place in by_epoch_loop:
            return by_epoch_loop[place][0]
    return None


def iteration_kind(program: Program, loop: Loop) -> Literal["step", "epoch", "run"] | None:
    """What one iteration of `loop` is, if `loop` trains. A fold, a task or a trial counts as a run."""
    if not (inside := updates(program, loop)):
        return None
    if loop.kind not in ("for", "while", "comprehension"):
        return "epoch" if loop.kind == "epoch" else "step"
    training = training_loop_around(program, inside[0])
    if loop in _by_place(program) or training is None or loop not in training.at.loops:
        return "step"
    epochs = training.epoch_loop
    return "epoch" if epochs and loop not in epochs.loops else "run"


@remembered
def _by_place(program: Program) -> dict[Node, TrainingLoop]:
    return {at: TrainingLoop(program, at, own) for at, own in updates_by_place(program).items()}


@remembered
def _by_epoch_loop(program: Program) -> dict[Node | None, list[TrainingLoop]]:
    return grouped((loop.epoch_loop, loop) for loop in training_loops(program))


@remembered
def _makes_weights(program: Program, loop: Loop) -> bool:
    # An imported file's assignment may be followed where it is first read, with no loop around it.
    return any(call.loops[-1:] == (loop,) for call in program.calls(Training.MAKES_WEIGHTS, inside=loop))


@remembered
def _evaluation_loops(program: Program) -> list[Loop]:
    runs = (*outer_forwards(program), *program.calls(Training.PREDICT))
    innermost = (next(evaluation_loops_around(program, run), None) for run in runs)
    return in_order({found[0] for found in innermost if found})


def _only(things: list[T]) -> T | None:
    return things[0] if len(things) == 1 else None
