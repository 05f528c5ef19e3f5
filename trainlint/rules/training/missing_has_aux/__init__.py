"""What it does: Finds a gradient function made without `has_aux=True` from a function that returns
further outputs beside the loss.

Why it is bad: MindSpore then differentiates the sum of all outputs, so the weights are also trained to
make the predictions small, and nothing says so. JAX raises `TypeError` on the first step.

Example:
    import mindspore

    network = mindspore.nn.Dense(4, 1)

    def forward(inputs, targets):
        predictions = network(inputs)
        return ((predictions - targets) ** 2).mean(), predictions

    differentiate = mindspore.value_and_grad(forward, None, network.trainable_params())
    (loss, predictions), gradients = differentiate(inputs, targets)

Use instead:
    import mindspore

    network = mindspore.nn.Dense(4, 1)

    def forward(inputs, targets):
        predictions = network(inputs)
        return ((predictions - targets) ** 2).mean(), predictions

    differentiate = mindspore.value_and_grad(forward, None, network.trainable_params(), has_aux=True)
    (loss, predictions), gradients = differentiate(inputs, targets)

Fix safety: Safe for JAX's `value_and_grad`, where the program could not run before. Unsafe if a later output
may be the loss, for `grad`, whose result could be meant as two gradients, and in MindSpore, where the
gradients change. There is no fix if the first output has no gradient, or unless the code that takes the
result suits the shape that `has_aux` gives it.

Limits: In MindSpore, outputs that the first one is not computed from are taken to be losses that are
summed on purpose.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.tracing.compilation import calls_through, function_name
from trainlint.frameworks.roles import Gradient
from trainlint.registry import rule
from trainlint.rules.training.missing_has_aux.auxiliary_outputs import by_product, lacks_has_aux, outputs_of
from trainlint.rules.training.missing_has_aux.auxiliary_outputs_fix import set_has_aux


@rule("TL516", "missing-has-aux", frameworks=("JAX", "MindSpore"), fix="safe or unsafe")
def check(program: Program) -> Iterator[Report]:
    for wrapper in program.calls(Gradient.SUMS_OUTPUTS, Gradient.NEEDS_ONE_OUTPUT):
        call = next(filter(outputs_of, calls_through(program, wrapper)), None)
        if call is None or not lacks_has_aux(program, wrapper):
            continue
        name = function_name(program, wrapper)
        if Gradient.NEEDS_ONE_OUTPUT in wrapper.roles:
            message = f"`{name}` returns more than the loss, so taking its gradient raises `TypeError`"
        elif extra := by_product(program, call):
            message = (
                f"`{program.name(extra)}` is differentiated along with the loss, so the gradients are wrong"
            )
        else:
            continue
        returned = [step(each, f"`{name}` returns several outputs") for each in call.callback_results or ()]
        yield Report(
            wrapper,
            message,
            "Pass `has_aux=True`, so that only the first output is differentiated.",
            [*returned, step(wrapper, "all of them are differentiated"), step(call, "when this is called")],
            fix=set_has_aux(program, wrapper),
        )
