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
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.graph_mode.graphs import is_graph_mode
from trainlint.registry import rule
from trainlint.rules.rebuilding.layer_in_forward.throwaway_layers import throwaway_layers


@rule("TL107", "layer-in-forward", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    if is_graph_mode(program):
        return
    for found in throwaway_layers(program):
        layer, forward = found.layer, found.forward.function
        method = forward.definition.name
        yield Report(
            layer,
            f"`{program.label(layer)}` gets new weights on every call of `{method}`, so it never learns",
            "Make the layer once, in `__init__`, and keep it in an attribute.",
            [
                step(forward, "this runs for every batch"),
                *route(found.forward, layer)[1:],
                step(layer, "the layer is made here"),
            ],
        )
