"""What it does: Finds features and labels that are shuffled or sliced differently before they are paired.

Why it is bad: Each row is trained against the label of another. Nothing fails, and the model does no better
than chance.

Example:
    import keras
    import numpy as np

    model = keras.models.load_model("model.keras")
    x, y = np.load("x.npy"), np.load("y.npy")
    np.random.shuffle(x)
    model.fit(x, y, epochs=5)

Use instead:
    import keras
    import numpy as np

    model = keras.models.load_model("model.keras")
    x, y = np.load("x.npy"), np.load("y.npy")
    order = np.random.permutation(len(x))
    x, y = x[order], y[order]
    model.fit(x, y, epochs=5)

Limits: Shuffling only the labels is taken to be a test for chance if done to a copy or behind a switch.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.registry import rule
from trainlint.rules.batches.features_labels_misaligned.alignment import misalignments


@rule(
    "TL306",
    "features-labels-misaligned",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "NumPy"),
    yields_to=("TL301", "TL302", "TL304"),
)
def check(program: Program) -> Iterator[Report]:
    for found in misalignments(program):
        cause, other = found.cause, found.other
        if not found.is_shuffle and other:
            fault = f"does not keep in step with `{program.text(other)}`"
            advice = "Slice both with the same bounds."
        else:
            fault = (
                f"and `{program.text(other)}` draw different orders"
                if other
                else "reorders only one of the features and the labels"
            )
            advice = "Draw one order of the row numbers, and index both with it."
        witness = [step(cause, "this picks the rows of one")]
        witness += [step(other, "this picks the rows of the other")] if other else []
        yield Report(
            cause,
            f"`{program.text(cause)}` {fault}, so rows are paired with the wrong labels",
            advice,
            [*witness, step(found.pair.at, "they are paired here")],
        )
