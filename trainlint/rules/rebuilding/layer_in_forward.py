"""What it does: Finds a layer with weights that is made inside `forward`, `call` or `construct`.

Why it is bad: Each call gets a new layer with new random weights. The optimizer never sees them and
checkpoints do not hold them, so the layer never learns, and the same input gives a different output
each time.

Example:
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = torch.nn.Linear(4, 8)

        def forward(self, inputs):
            return torch.nn.Linear(8, 1)(self.hidden(inputs).relu())

Use instead:
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = torch.nn.Linear(4, 8)
            self.head = torch.nn.Linear(8, 1)

        def forward(self, inputs):
            return self.head(self.hidden(inputs).relu())

Limits: A layer that is made under a condition and kept is taken to be set up once. One whose weights are
read or set, as for a fixed filter, is not reported. Nor is TensorFlow's graph mode, where `call` runs once.
A layer of an unknown class is left undecided.
"""

from collections.abc import Iterator
from itertools import takewhile

from trainlint.api import Cause, Doubt, Program, Report, route, rule, step
from trainlint.api.code import syntax
from trainlint.api.flow import CONTENTS, reached_by, uses_of
from trainlint.api.graphs import is_graph_mode
from trainlint.api.libraries import last_name
from trainlint.api.networks import forward_around, untrained_weights
from trainlint.api.objects import Maker, by_receiver, maker_of
from trainlint.api.order import is_in_constructor, is_in_method_of, scopes, sets_local
from trainlint.api.roles import Python, Training
from trainlint.api.trace import Attribute, Call, Frame, Instance, Node, Partial, Value, Write


@rule("TL107", "layer-in-forward", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"))
def check(program: Program) -> Iterator[Report | Doubt]:
    if is_graph_mode(program):
        return
    yield from _unknown_layers(program)
    for layer in by_receiver(program.calls(Training.FORWARD)):
        forward = forward_around(layer)
        if not forward or not isinstance(layer, (Call, Instance)) or is_in_constructor(layer, forward):
            continue
        weights = untrained_weights(program, layer)
        if weights and weights.is_inside(forward) and _is_thrown_away(program, layer, forward):
            method = forward.function.definition.name
            yield Report(
                layer,
                f"`{program.label(layer)}` gets new weights on every call of `{method}`, so it never learns",
                "Make the layer once, in `__init__`, and keep it in an attribute.",
                [
                    step(forward.function, "this runs for every batch"),
                    *route(forward, layer)[1:],
                    step(layer, "the layer is made here"),
                ],
            )


def _unknown_layers(program: Program) -> Iterator[Doubt]:
    """Objects of unknown classes that a forward pass makes and calls. They may or may not have weights."""
    for run in program.events(Call):
        layer = run.callee if maker_of(run) is Maker.CALLABLE else None
        if not (
            isinstance(layer, Call) and maker_of(layer) in Maker.UNFAMILIAR and last_name(layer)[:1].isupper()
        ):
            continue
        forward = forward_around(layer)
        if (
            forward
            and not is_in_constructor(layer, forward)
            and not scopes(layer, Python.CACHES, until=forward)
        ):
            stores = (use for use in uses_of(program, [layer], CONTENTS) if isinstance(use, Write))
            if all(map(sets_local, stores)):
                suspicion = f"`{program.label(layer)}` gets new weights on every call, so it never learns"
                yield Doubt(layer, Cause("unknown result", layer), suspicion)


def _is_thrown_away(program: Program, layer: Value, forward: Frame) -> bool:
    """False if `layer` is made once and kept, or is used for more than running it, as to load weights."""
    if scopes(layer, Python.CACHES, until=forward):
        return False
    holders = set(reached_by(program, [layer], CONTENTS))
    for use in uses_of(program, [layer], CONTENTS):
        if use in holders or is_in_method_of(use, layer):
            continue
        if isinstance(use, Write):
            is_kept = not sets_local(use)
            if is_kept and not (_runs_on_every_call(layer, forward) and _runs_on_every_call(use, forward)):
                return False
        elif not _only_runs_or_moves(program, use):
            return False
    return True


def _runs_on_every_call(node: Node, forward: Frame) -> bool:
    """This reads the code, since the trace has no branch for `if self.head is None` on a first call."""
    frame = node.frame
    if frame is None:
        return False
    body = frame.function.definition.body
    earlier = list(takewhile(lambda statement: statement is not node.statement, body))
    if len(earlier) == len(body) or any(map(_may_return, earlier)):
        return False
    return frame is forward or _runs_on_every_call(frame.call, forward)


def _may_return(statement: syntax.Statement) -> bool:
    nested = [*statement.body, *statement.otherwise] if isinstance(statement, syntax.If) else []
    return any(isinstance(inner, syntax.Leave) and inner.keyword == "return" for inner in nested)


def _only_runs_or_moves(program: Program, use: Node) -> bool:
    """Whether `use` is like `layer(x)` or `layer.to(device)`, or reads such a method."""
    if isinstance(use, Partial):
        return isinstance(use.syntax, syntax.Call)  # the framework binds `forward` itself
    if isinstance(use, Attribute):
        row = program.catalogue.method(program.kind(use.base), use.attribute)
    elif isinstance(use, Call) and use.receiver:
        row = use.row
    else:
        return False
    return Training.FORWARD in row.roles or (
        row.gives == "receiver" and Training.LOADS_STATE not in row.roles
    )
