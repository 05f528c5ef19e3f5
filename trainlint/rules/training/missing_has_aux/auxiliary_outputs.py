"""What a differentiated function returns beside its loss."""

from trainlint.facts.api_names import AUXILIARY_FLAG
from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.objects.aliases import contents_of
from trainlint.facts.order.positions import inside_of
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Autograd, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context
from trainlint.interpreter.values import Call, Container, Tuple, Value

_OUTPUT_WEIGHTS_FLAG = "sens_param"  # the caller weighs each output, so there may be several


def outputs_of(call: Call) -> list[Value]:
    """What the function inside a gradient function returns, if that is always several things."""
    returned = [each for result in call.callback_results or () for each in options(result)]
    listed = [
        contents_of(each)
        for each in returned
        if isinstance(each, Tuple) or (isinstance(each, Container) and each.collection == "list")
    ]
    return listed[0] if listed and len(listed) == len(returned) and min(map(len, listed)) > 1 else []


def lacks_has_aux(program: Program, wrapper: Call) -> bool:
    given = wrapper.argument(AUXILIARY_FLAG)
    if wrapper.spread or _OUTPUT_WEIGHTS_FLAG in wrapper.keywords:
        return False
    return given is None or truth(program, given) is False


def by_product(program: Program, call: Call) -> Value | None:
    """A further output that has a gradient, and that is a prediction or a part of the loss, not a loss."""
    loss, *others = outputs_of(call)
    scope = inside_of(program, call)

    def is_attached(value: Value) -> bool:
        return value.index > scope.index and Autograd.DETACHES not in value.roles

    parts = set(origins([loss], is_attached))
    for each in others:
        made_by_model = any(
            isinstance(part, Call)
            and is_attached(part)
            and (Training.FORWARD in part.roles or part.is_opaque)
            for part in origins([each], is_attached)
        )
        if is_attached(each) and each in parts and (made_by_model or _is_from_own_model(each, scope)):
            return each
    return None


def _is_from_own_model(value: Value, scope: Context) -> bool:
    return value.is_inside(scope) and any(Training.FORWARD in each.roles for each in value.chain(scope))
