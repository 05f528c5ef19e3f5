"""What it does: Finds an API that none of the versions declared for the file still has, such as
`tf.Session` under TensorFlow 2, `fit_generator` under Keras 3 or `np.float` under NumPy 1.24.

Each removed name is reported once per file. Code behind a version check, a `hasattr` or an `except` that
catches the error is left alone, and so is a project that declares no version.

Why it is bad: The line raises `AttributeError` or `ImportError` in every environment made from the
project's dependency files, perhaps only after hours of training.

Example:
    # requirements.txt
    keras>=3

    # train.py
    import keras
    import numpy as np

    def batches():
        while True:
            yield np.ones((8, 2)), np.ones((8, 1))

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    history = model.fit_generator(batches(), 5, epochs=2)

Use instead:
    # requirements.txt
    keras>=3

    # train.py
    import keras
    import numpy as np

    def batches():
        while True:
            yield np.ones((8, 2)), np.ones((8, 1))

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    history = model.fit(batches(), steps_per_epoch=5, epochs=2)

Fix safety: `fit_generator`, `evaluate_generator` and `predict_generator` become `fit`, `evaluate` and
`predict`, with the arguments named. That is safe, since the call could not run before. It is unsafe where
it drops `workers`, `use_multiprocessing` or `max_queue_size`, which Keras 3 takes on a `PyDataset` instead.
There is no fix for other arguments that Keras 3 lacks, or for a model that overrides the successor.

Limits: The table of removals is not complete, and removed arguments are not in it. A method is reported
only where the model can be traced to Keras. A version check or a patch such as `np.float = float` is not
seen from the modules that its file imports, so those need a suppression.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.interpreter.values import Call
from trainlint.registry import rule
from trainlint.rules.versions.removed_api.generator_calls import call_successor
from trainlint.rules.versions.removed_api.removals import removed_methods, removed_names


@rule(
    "TL701",
    "removed-api",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "NumPy"),
    fix="safe or unsafe",
)
def check(program: Program) -> Iterator[Report]:
    for found in (*removed_names(program), *removed_methods(program)):
        at, declared = found.at, found.declared
        yield Report(
            at,
            f"`{found.name}` does not exist with {declared}, so this raises an error",
            f"{found.removal.instead}, or declare a version that still has it.",
            [
                *(step(each.place, "this version is declared") for each in declared.declarations),
                step(at, "it does not have this"),
            ],
            fix=call_successor(at) if isinstance(at, Call) else None,
        )
