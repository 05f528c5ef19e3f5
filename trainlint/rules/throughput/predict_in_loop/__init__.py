"""What it does: Finds Keras's `predict` called on one sample at a time in a loop.

Why it is bad: `predict` is made for whole data sets, and sets up an input pipeline and callbacks on each
call. For one sample of a small model, that takes many times as long as the model itself.

Example:
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    scores = []
    for sample in samples:
        scores.append(model.predict(sample[None], verbose=0))

Use instead:
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    scores = []
    for sample in samples:
        scores.append(model.predict_on_batch(sample[None]))

Fix safety: Safe if the input is known to be a plain array: `predict_on_batch` gives the same NumPy array, and
only the progress bar is gone. It refuses sparse rows and some data frames, so for an input of unknown make
there is only an unsafe fix, where it is reshaped and its uses rule out a sparse matrix. There is none for
other inputs, for a model that cannot be traced to Keras, for a call with callbacks or other settings, or for
one on `super()` or inside a model's own `predict`.

Limits: The code has to show that the input is one row. Graph mode has no such cost and is not reported, nor
is a loop of at most ten passes, a preview of each epoch, or code that looks written for Keras before
TensorFlow 2.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.versions.eras import keras_builds_graphs, suggests_old_keras
from trainlint.frameworks.roles import Layer
from trainlint.registry import rule
from trainlint.rules.throughput.predict_in_loop.predictions import predict_on_batch
from trainlint.rules.throughput.predict_in_loop.samples import sample_loop


@rule("TL604", "predict-in-loop", frameworks=("TensorFlow", "Keras"), fix="safe or unsafe")
def check(program: Program) -> Iterator[Report]:
    for call in program.calls(Layer.PREDICTS_DATA_SET):
        loop = sample_loop(program, call)
        if loop and not (keras_builds_graphs(program) or suggests_old_keras(program)):
            yield Report(
                call,
                f"`{program.label(call)}` sets up a whole input pipeline for each sample, which is slow",
                "Predict all the samples in one call, or use `predict_on_batch`.",
                [*route(loop, call), step(call, "one sample is predicted here")],
                fix=predict_on_batch(program, call),
            )
