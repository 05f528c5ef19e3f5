"""Python values that a loop keeps changing, and that make a traced function trace again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.flow.dataflow import direct_uses, origins
from trainlint.facts.objects.aliases import with_contents
from trainlint.facts.order.positions import inside_of
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program
from trainlint.facts.tracing.compilation import calls_through, function_in, is_switched_off, is_traced
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Is, Traced
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call, Choice, Constant, Item, Partial, Value
from trainlint.rules.rebuilding.retrace_on_python_value.python_numbers import NumberCounter

_STATIC_KEYWORDS = ("static_argnums", "static_argnames", "static_broadcasted_argnums")
# With one of these, `tf.function` turns Python numbers into tensors.
_SIGNATURE_KEYWORDS = frozenset({"input_signature", "experimental_follow_type_hints"})

_MANY_VALUES = 10


@dataclass(frozen=True)
class Retracing:
    call: Call
    wrapper: Call
    argument: Value
    loop: Loop

    @property
    def named(self) -> Value:
        """The argument, or for one that branches have set in several ways, a form of it that has a name."""
        forms = origins([self.argument], lambda each: isinstance(each, Choice))
        return next((each for each in forms if each.name), self.argument)


def retracings(program: Program) -> Iterator[Retracing]:
    for wrapper in program.calls(Traced.ON_NUMBERS, Traced.ON_STATIC_ARGUMENTS):
        for call in calls_through(program, wrapper):
            if call.loops and not is_traced(call) and not is_switched_off(program):
                found = (
                    Retracing(call, wrapper, argument, loop)
                    for argument in _static_arguments(wrapper, call)
                    for loop in repeating_loops(program, call)
                    if loop not in wrapper.loops and _takes_many_values(program, argument, call, loop)
                )
                if first := next(found, None):
                    yield first


def _static_arguments(wrapper: Call, call: Call) -> list[Value]:
    if Traced.ON_NUMBERS in wrapper.roles:
        has_signature = wrapper.spread or len(wrapper.arguments) > 1
        if has_signature or wrapper.keywords.keys() & _SIGNATURE_KEYWORDS:
            return []
        return list(with_contents(call.given))
    function = function_in(wrapper)
    names = [each.name for each in function.definition.parameters] if function else []
    if isinstance(wrapper.wrapped, Partial):
        names = names[len(wrapper.wrapped.arguments) :]
    static = set()
    for keyword in _STATIC_KEYWORDS:
        listed = [wrapper.keywords[keyword]] if keyword in wrapper.keywords else []
        found = with_contents(listed)
        static |= {each.value for each in found if isinstance(each, Constant)}
    static |= {each for pair in enumerate(names) if static.intersection(pair) for each in pair}
    return [value for slot, value in (*enumerate(call.arguments), *call.keywords.items()) if slot in static]


def _takes_many_values(program: Program, argument: Value, call: Call, loop: Loop) -> bool:
    count = NumberCounter(program, loop).values_of(argument, ())
    if count is None or count < _MANY_VALUES:
        return False
    if math.isfinite(count):
        return True
    # A loop of unknown length may go over a few agents or layers, which the number picks.
    scope = inside_of(program, call)
    picks = any(
        isinstance(each, Item) and each.is_inside(scope) and not program.is_a(each.base, Is.TENSOR)
        for each in direct_uses(program, argument)
    ) or any(
        item.key is argument and not program.is_a(item.base, Is.TENSOR)
        for item in program.events(Item, scope)
    )
    return not picks and bool(updates(program, loop))
