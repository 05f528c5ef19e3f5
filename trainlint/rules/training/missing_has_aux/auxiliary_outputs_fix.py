"""Set `has_aux` on a gradient function, where the code that takes its result allows that."""

from trainlint import syntax
from trainlint.autofix.codemods import SetKeyword
from trainlint.autofix.planning import Codemod
from trainlint.facts.api_names import AUXILIARY_FLAG
from trainlint.facts.blocks import runs_of
from trainlint.facts.flow.dataflow import formula_parts, origins
from trainlint.facts.flow.gradient_way import ARITHMETIC
from trainlint.facts.program import Program
from trainlint.facts.tracing.compilation import calls_through
from trainlint.frameworks.roles import Gradient
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Call, Constant, Operation, Tuple, Value
from trainlint.rules.training.missing_has_aux.auxiliary_outputs import outputs_of


def set_has_aux(program: Program, wrapper: Call) -> Codemod | None:
    """The line may make gradient functions of several losses: it has to suit them all."""
    if not isinstance(wrapper.syntax, syntax.Call):
        return None
    roles = {Gradient.SUMS_OUTPUTS, Gradient.NEEDS_ONE_OUTPUT}
    made_here = [each for each in runs_of(program, wrapper) if each.roles & roles]
    calls = [call for each in made_here for call in calls_through(program, each)]
    if not all(_expects_extras(wrapper, call) for call in calls):
        return None
    if Gradient.NEEDS_ONE_OUTPUT in wrapper.roles and any(map(_starts_with_score, calls)):
        return None
    is_only_reading = _gives_value(wrapper) and not any(map(_may_end_with_loss, calls))
    parameters = wrapper.row.signature
    return SetKeyword(
        safe=Gradient.NEEDS_ONE_OUTPUT in wrapper.roles and is_only_reading,
        message="Pass `has_aux=True`",
        place=wrapper.place,
        name=AUXILIARY_FLAG,
        template="True",
        position=parameters.index(AUXILIARY_FLAG) if len(wrapper.arguments) > 1 and parameters else None,
    )


def _starts_with_score(call: Call) -> bool:
    """Whether the first output only counts hits, as an accuracy does, so that its gradient is zero."""
    first = outputs_of(call)[0]

    def is_smooth(value: Value) -> bool:
        return not isinstance(value, Operation) or value.symbol in ARITHMETIC

    return call.subject in set(origins([first])).difference(origins([first], is_smooth))


def _may_end_with_loss(call: Call) -> bool:
    """Whether a later output adds something to the first, as in `return error, error + penalty`."""
    first, *others = outputs_of(call)
    return any(isinstance(each, Operation) and first in formula_parts([each]) for each in others)


def _gives_value(wrapper: Call) -> bool:
    return wrapper.row.wraps == "result and gradient"


def _expects_extras(wrapper: Call, call: Call) -> bool:
    """Whether the code that takes the result suits the shape that it has with `has_aux`."""
    outputs = outputs_of(call)
    if not outputs or not all(
        isinstance(each, Tuple) for each in options((call.callback_results or [call])[0])
    ):
        return False
    if Gradient.SUMS_OUTPUTS in wrapper.roles:
        return _gives_value(wrapper)
    match call.statement:
        case syntax.Assign(targets=[syntax.Display(items=[first, _])], value=value) if value is call.syntax:
            if _gives_value(wrapper):
                return len(outputs) == 2 and isinstance(first, syntax.Display) and len(first.items) == 2
            # The pair may as well be the gradients of two arguments, or of two weights.
            by, weights = wrapper.argument("argnums") or Constant(0), options(call.subject or call)
            is_pair = any(
                isinstance(each, Tuple) or getattr(each, "collection", "") == "list" for each in weights
            )
            return len(outputs) == 2 and isinstance(by, Constant) and not is_pair
    return False
