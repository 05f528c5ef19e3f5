"""Changes in place, which work differently once a variable holds a copy of its tensor."""

from trainlint.api import Program, remembered
from trainlint.api.code import receiver_code
from trainlint.api.flow import (
    CONTENTS_OR_ITEMS,
    GRADIENT,
    Way,
    dependents_of,
    inputs,
    options,
    reached_by,
    sources_of,
    uses_of,
)
from trainlint.api.libraries import last_name, words
from trainlint.api.networks import is_weight, tensor_changed_by
from trainlint.api.objects import layers_of, objects
from trainlint.api.order import is_earlier, those_between
from trainlint.api.roles import Autograd, Is, Training
from trainlint.api.trace import Call, Constant, Item, Node, Value, Write

# The result may be the tensor itself, or a view of it.
_MAY_SHARE_MEMORY = words("""chunk contiguous cpu cuda dropout expand flatten float narrow permute
    reshape split squeeze T t to transpose unbind unsqueeze view view_as""")


def has_in_place_keyword(call: Call) -> bool:
    """Whether `call` has a keyword that may make it change its input."""
    return bool(call.argument("out") or call.keywords.keys() & {"inplace", "copy"})


def has_in_place_flag(call: Call) -> bool:
    """Whether `call` is like `relu(x, True)` or `ReLU(True)`, which give `inplace` by position."""
    return any(isinstance(argument, Constant) and argument.value is True for argument in call.arguments)


def is_changed_later(program: Program, tensor: Value, copying: Call, later: list[Node]) -> bool:
    """Whether `tensor` itself is changed after `copying`. Autograd may have saved the copy for `backward`."""
    if program.kind(tensor) and not program.is_a(tensor, Is.AUTOGRAD_TENSOR):
        return False
    if Autograd.KEEPS_GRAPH in copying.roles:
        later = [*later, *those_between(program.events(Write, copying.frame), copying, None)]
    calls = [use for use in later if isinstance(use, Call)]
    calls += [layer for call in calls for layer in objects(call.receiver or call) if isinstance(layer, Call)]
    return tensor in map(tensor_changed_by, later) or any(map(has_in_place_keyword, calls))


def is_output_overwritten(program: Program, tensor: Value, later: list[Node]) -> bool:
    """Whether `tensor` comes from a model, and it or a view reaches code or a layer that works in place."""
    sources = sources_of(program, [tensor], GRADIENT)
    if not any(Training.FORWARD in source.roles or is_weight(program, source) for source in sources):
        return False
    way = Way(lambda _, value: inputs(value) if _may_be_view(value) else [])
    first_views = [use for use in later if isinstance(use, Value) and _may_be_view(use)]
    views = {tensor, *reached_by(program, first_views, way)}
    uses = {*later, *uses_of(program, first_views, way)}
    calls = [use for use in uses if isinstance(use, Call)]
    models = [call.receiver for call in calls if call.receiver and call.receiver not in views]
    calls += [layer for layer in layers_of(program, models) if isinstance(layer, Call)]
    changed = map(tensor_changed_by, (*uses, *program.events(Write, tensor.frame)))
    return not views.isdisjoint(changed) or any(
        has_in_place_keyword(call) or has_in_place_flag(call) for call in calls
    )


def _may_be_view(value: Value) -> bool:
    return isinstance(value, Item) or last_name(value) in _MAY_SHARE_MEMORY


def is_changed_through_view(program: Program, tensor: Value, copying: Call, variable: str | None) -> bool:
    """Whether a view or alias from before `copying` is changed, which the copy in `variable` would miss."""
    originals = options(tensor)
    derived = dependents_of(program, originals, CONTENTS_OR_ITEMS)
    views = {view for view in derived if is_earlier(view, copying)}
    return any(
        name != variable and not views.isdisjoint(options(changed))
        for name, changed in _changes_in_place(program)
    )


@remembered
def _changes_in_place(program: Program) -> list[tuple[str | None, Value]]:
    """For each `x[key] = ...` and `x.add_(...)`, the last name in the code of `x`, and its value."""
    return [
        (getattr(receiver_code(event), "name", None), changed)
        for event in (*program.events(Write), *program.events(Call))
        if (changed := tensor_changed_by(event))
    ]
