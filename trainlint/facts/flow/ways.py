"""The senses in which one value can come from another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from trainlint.facts.flow.dataflow import carries_numbers, inputs
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Gradients, Is, Pipeline, Python, Role, Weights
from trainlint.interpreter.alternatives import direct_options
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Container,
    Generator,
    Item,
    Operation,
    Tuple,
    Value,
)

FlowStep = Callable[[Program, Value], Sequence[Value]]


@dataclass(frozen=True)
class Way:
    """`step` gives the inputs that a value takes after: for `a + b`, perhaps `[a, b]`.

    A step never sees a choice, a loop variable or an item of a known container. For an item of a call's
    result it may give arguments of that call. Where it gives nothing for a call to unknown code,
    `comes_from` answers maybe, and the lists go on only if the way `crosses_unknown_code`.
    What a step gives is remembered, so it must depend on nothing but its arguments.
    """

    step: FlowStep
    crosses_unknown_code: bool = False
    stops: tuple[Callable[[Value], bool], ...] = ()

    def also(self, step: FlowStep) -> "Way":
        """This way, and `step` wherever that gives anything."""
        return replace(self, step=lambda program, value: step(program, value) or self.step(program, value))

    def stopping_at(self, test: Callable[[Value], bool]) -> "Way":
        """A value that passes `test` comes from nothing, though others may come from it."""
        return Way(self.step, self.crosses_unknown_code, (*self.stops, test))

    def only_through(self, test: Callable[[Value], bool]) -> "Way":
        """Stop at every value that fails `test`, even at a choice or a loop variable."""
        return self.stopping_at(lambda value: not test(value))

    def since(self, event: Node) -> "Way":
        """Stop at the values that were made before `event`."""
        return self.stopping_at(lambda value: is_earlier(value, event))

    def inside(self, context: Context) -> "Way":
        """Stop at the values that are made outside `context`, before or after it."""
        return self.stopping_at(lambda value: not value.is_inside(context))

    def in_one_iteration(self, loop: Loop) -> "Way":
        """Stop at the variables that `loop` carries from one iteration to the next."""
        return self.stopping_at(lambda value: isinstance(value, Carried) and value.loop is loop)

    def stops_at(self, value: Value) -> bool:
        for test in self.stops:  # noqa: SIM110 (searches spend much of their time here)
            if test(value):
                return True
        return False

    def behind(self, program: Program, value: Value) -> Sequence[Value]:
        """What `value` may come from directly."""
        if self.stops and self.stops_at(value):
            return ()
        taken = program.steps_taken[self.step]
        if (found := taken.get(value)) is None:
            found = taken[value] = direct_options(value) or self.step(program, value)
        return found or (inputs(value) if self.crosses_unknown_code and is_unknown_call(value) else ())


def through_calls(*roles: Role) -> FlowStep:
    """The step from a call with any of `roles` to its receiver, or else to its first argument."""

    def step(_: Program, value: Value) -> list[Value]:
        subject = value.subject if isinstance(value, Call) and not value.roles.isdisjoint(roles) else None
        return [subject] if subject else []

    return step


def _contents(_: Program, value: Value) -> list[Value]:
    return inputs(value) if isinstance(value, (Container, Tuple, Generator)) else []


def _known_inputs(_: Program, value: Value) -> list[Value]:
    return [] if is_unknown_call(value) else inputs(value)


def _numeric_inputs(program: Program, value: Value) -> list[Value]:
    return _known_inputs(program, value) if carries_numbers(program, value) else []


OBJECT = Way(through_calls(Python.SAME_OBJECT))
CONTENTS = OBJECT.also(_contents).also(through_calls(Python.SAME_ITEMS))
# Also from `Sequential([flip, rotate])` to its layers.
STACKED_LAYERS = CONTENTS.also(lambda program, model: inputs(model) if program.is_a(model, Is.MODEL) else [])
SAME_NUMBERS = CONTENTS.also(
    through_calls(
        Python.COPIES, Weights.SHARES, Pipeline.VIEWS_ROWS, Gradients.LEAVES_TENSORS, Gradients.NEW_TENSOR
    )
)
PART_OF = Way(lambda _, part: [part.base] if isinstance(part, (Attribute, Item)) else [])
NUMBERS = Way(_numeric_inputs, crosses_unknown_code=True)
ANYTHING = Way(_known_inputs, crosses_unknown_code=True)
UP_TO_CALLS = ANYTHING.stopping_at(lambda value: isinstance(value, Call))
# From `x.view(-1).t()` to `x`. The result of a method may share memory with its receiver.
METHOD_CHAIN = ANYTHING.stopping_at(lambda value: isinstance(value, Call) and value.receiver is None)
CONTENTS_OR_ITEMS = CONTENTS.also(lambda _, value: inputs(value) if isinstance(value, Item) else [])
# From an attribute, item or container back to the result of a call or an operator.
UP_TO_COMPUTED = ANYTHING.stopping_at(lambda value: isinstance(value, (Call, Operation)))
