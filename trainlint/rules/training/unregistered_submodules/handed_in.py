"""Lists that a constructor gets from a call which was past the limit on following."""

from collections.abc import Iterator

from trainlint.api import Program, grouped, remembered
from trainlint.api.flow import direct_uses
from trainlint.api.networks import untrained_weights
from trainlint.api.objects import Maker, contents_of, maker_of
from trainlint.api.order import is_in_constructor
from trainlint.api.roles import Is, Python
from trainlint.api.trace import Call, Container, Frame, Function, Instance, Tuple, Value, Write
from trainlint.rules.training.unregistered_submodules.containers import has_registering_method, plain_models


def new_layers_handed_in(program: Program) -> Iterator[tuple[Write, Value, bool]]:
    """Each `self.layers = list(layers)`, with a layer that a caller makes for it, and if that has weights."""
    models = set(plain_models(program))
    for write in program.events(Write) if models else ():
        model, frame, kept = write.owner, write.frame, write.value
        if not (write.kind == "attribute" and isinstance(model, Instance) and model in models and frame):
            continue
        given = kept.subject if isinstance(kept, Call) and Python.SAME_ITEMS in kept.roles else kept
        if given is None or maker_of(given) is not Maker.CALLER or not is_in_constructor(write):
            continue
        layers = [
            layer
            for call in _unfollowed(program).get(frame.function, ())
            for layer in _made_for(program, call, frame, given)
        ]
        if (
            layers
            and _is_only_kept(program, write, given)
            and not has_registering_method(program, model, write, frame)
        ):
            trained = next((layer for layer in layers if untrained_weights(program, layer)), None)
            yield write, trained or layers[0], trained is not None


@remembered
def _unfollowed(program: Program) -> dict[Function, list[Call]]:
    calls = (call for call in program.events(Call) if call.function is None)
    return grouped((call.callee, call) for call in calls if isinstance(call.callee, Function))


def _made_for(program: Program, call: Call, run: Frame, parameter: Value) -> list[Value]:
    """The layers in the list that `call` builds for `parameter`, as in `Stack([Block() for ...])`."""
    by_position = dict(zip(run.call.given, call.arguments, strict=False))
    given = call.keywords.get(parameter.name or "") or by_position.get(parameter)
    layers = contents_of(given) if isinstance(given, (Container, Tuple)) else []
    return [one for one in layers if one.statement is call.statement and program.is_a(one, Is.MODEL)]


def _is_only_kept(program: Program, write: Write, given: Value) -> bool:
    """Whether the constructor does nothing else with the list, which might register its layers."""
    uses = (use for value in {given, write.value} for use in direct_uses(program, value))
    return all(
        use is write or use is write.value or Python.LENGTH in use.roles or not is_in_constructor(use)
        for use in uses
        if not (isinstance(use, Write) and use.kind == "variable")
    )
