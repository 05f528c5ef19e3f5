"""What it does: Finds a model with dropout or batch normalization that a hand-written step trains
without `training=True`, and such layers of `tf.layers` that are built without the flag. In MindSpore, it
finds such a model on which nothing calls `set_train`.

Why it is bad: The layers act as they do in inference. Dropout drops nothing, and batch normalization
neither normalizes by the batch nor updates its statistics.

Example:
    import keras
    import tensorflow as tf

    model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(1)])
    optimizer = keras.optimizers.SGD()
    for inputs, targets in batches:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(inputs) - targets) ** 2)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))

Use instead:
    import keras
    import tensorflow as tf

    model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(1)])
    optimizer = keras.optimizers.SGD()
    for inputs, targets in batches:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(inputs, training=True) - targets) ** 2)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables))

Fix safety: Unsafe, because training gives other numbers afterwards. There is no fix in a graph, which needs a
placeholder for the flag, in MindSpore, where evaluation may go through the same call, where a dropout layer
has a fixed `noise_shape` or a known rate of 1 or more, where a dropout or noise layer may get integers, as no
layer with weights comes before it, or where the model's own `call` takes or returns other things in
training.

Limits: Frozen layers, pretrained applications and models that the tape does not train are left alone.
"""

from collections.abc import Iterator

from trainlint.autofix.planning import Codemod
from trainlint.facts import Program, Report, step
from trainlint.registry import rule
from trainlint.rules.training.missing_training_flag.training_flags import (
    Unflagged,
    unflagged_models,
    unflagged_ops,
    unswitched_models,
)
from trainlint.rules.training.missing_training_flag.training_flags_fix import pass_training_flag


@rule("TL505", "missing-training-flag", frameworks=("TensorFlow", "Keras", "MindSpore"), fix="unsafe")
def check(program: Program) -> Iterator[Report]:
    for found in unflagged_models(program):
        fault = f"gets no `training` flag, so its `{program.label(found.layer)}`"
        yield _report(program, found, fault, "Pass `training=True`.", pass_training_flag(program, found))
    for found in unflagged_ops(program):
        advice = "Pass a `training` placeholder, and feed it `True` to train."
        yield _report(program, found, "gets no `training` flag, so it", advice)
    for found in unswitched_models(program):
        fault = f"is never put into training mode, so its `{program.label(found.layer)}`"
        yield _report(program, found, fault, "Call `set_train()` on it before the training steps.")


def _report(
    program: Program, found: Unflagged, fault: str, advice: str, fix: Codemod | None = None
) -> Report:
    return Report(
        found.call,
        f"`{program.label(found.call)}` {fault} acts as in inference while it is trained",
        advice,
        [
            step(found.training, "the model is trained here"),
            step(found.layer, "this layer has to be told so"),
            step(found.call, "but runs here without that"),
        ],
        fix=fix,
    )
