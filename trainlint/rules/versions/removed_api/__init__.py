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

from trainlint.api import Place, Program, Report, remembered, rule, step
from trainlint.api.trace import Api, Call, Write
from trainlint.api.versions import Declared, keras_model_makers, keras_package
from trainlint.rules.versions.removed_api.fix import call_successor
from trainlint.rules.versions.removed_api.removals import Removal, method_removals, name_removals
from trainlint.rules.versions.shared.references import allows_for_absence, references


@rule(
    "TL701",
    "removed-api",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "NumPy"),
    fix="safe or unsafe",
)
def check(program: Program) -> Iterator[Report]:
    for name, uses in references(program, name_removals().keys()).items():
        removal = name_removals()[name]
        declared = _declared_without(program, removal, program.path)
        if declared and name not in _patched_names(program):
            guarded = {use.site for use in uses if allows_for_absence(program, use)}
            if places := [use.place for use in uses if use.site not in guarded]:
                yield _report(min(places), name, removal, declared)
    for call, method, removal in _calls_of_removed_methods(program):
        declared = _declared_without(program, removal, call.context.path)
        if declared and not allows_for_absence(program, call):
            yield _report(call, method, removal, declared)


def _calls_of_removed_methods(program: Program) -> Iterator[tuple[Call, str, Removal]]:
    for call in program.events(Call):
        if call.receiver and call.method in method_removals() and call.function is None:
            packages = set(map(keras_package, keras_model_makers(call.receiver)))
            for package, removal in method_removals()[call.method].items():
                if packages == {package}:
                    yield call, call.method, removal


def _declared_without(program: Program, removal: Removal, path: str) -> Declared | None:
    """The declarations for the file at `path`, if no version that they allow has the API."""
    if removal.unless_declared and program.declarations.declared(removal.unless_declared, path):
        return None
    for distribution, versions in removal.missing_in:
        if declared := program.declarations.declared(distribution, path):
            return declared if declared.versions.within(versions) else None
    return None


@remembered
def _patched_names(program: Program) -> set[str]:
    """The names of libraries that the program sets itself, as in `np.float = float`."""
    return {
        f"{write.owner.written}.{write.target}"
        for write in program.events(Write)
        if isinstance(write.owner, Api) and write.kind == "attribute"
    }


def _report(use: Call | Place, name: str, removal: Removal, declared: Declared) -> Report:
    return Report(
        use,
        f"`{name}` does not exist with {declared}, so this raises an error",
        f"{removal.instead}, or declare a version that still has it.",
        [
            *(step(line.place, "this version is declared") for line in declared.declarations),
            step(use, "it does not have this"),
        ],
        fix=call_successor(use) if isinstance(use, Call) else None,
    )
