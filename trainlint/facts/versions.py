"""Which generation of TensorFlow and Keras a program runs on, by its code or its declared versions."""

from functools import cache
from pathlib import Path

from trainlint.facts.graph_mode.graphs import is_also_eager, is_graph_mode
from trainlint.facts.libraries import row_of
from trainlint.facts.library_names import words
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.reading import read_toml
from trainlint.frameworks.roles import Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.events import Reference
from trainlint.interpreter.values import Api, Call, Constant, Instance, Value

TENSORFLOW = "tensorflow"
TENSORFLOW_V1 = "tensorflow.compat.v1"
_DISTRIBUTIONS = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu")
# Names that TensorFlow 1.0 renamed or dropped.
_GONE_IN_1_0 = words(
    """audio_summary batch_matmul complex_abs histogram_summary image_summary list_diff
    merge_all_summaries merge_summary mul neg nn.bidirectional_rnn nn.rnn pack scalar_summary select sub
    train.SummaryWriter unpack""",
    TENSORFLOW,
)


def declares_tensorflow(program: Program, versions: str) -> bool:
    """Whether all versions of TensorFlow that the project allows for this file lie in `versions`."""
    declared = [
        found for name in _DISTRIBUTIONS if (found := program.declarations.declared(name, program.path))
    ]
    return bool(declared) and all(distribution.versions.within(versions) for distribution in declared)


@cache
def only_in_tensorflow_1() -> frozenset[str]:
    """The names that `tf.compat.v1` keeps and `tf` lost in 2.0."""
    by_module = read_toml(Path(__file__).with_name("tensorflow_v1.toml"), dict[str, str])
    return frozenset(name for module, names in by_module.items() for name in words(names, module))


@remembered
def graph_api(program: Program) -> str:
    """The module from which a fix should take sessions and placeholders.

    That is `tf.compat.v1`, which releases since 1.13 have, unless the program is written for TensorFlow 1.
    """
    written = _library_names(program)
    if any(name.startswith(TENSORFLOW_V1) for name in written):
        return TENSORFLOW_V1
    uses_old_names = not written.isdisjoint(only_in_tensorflow_1()) and not declares_tensorflow(
        program, ">=2"
    )
    if uses_old_names or predates_tensorflow_1(program) or declares_tensorflow(program, "<2"):
        return TENSORFLOW
    return TENSORFLOW_V1


@remembered
def predates_tensorflow_1(program: Program) -> bool:
    """Whether the declared version, or an API that the code uses, is older than 1.0."""
    if declares_tensorflow(program, "<1") or not _library_names(program).isdisjoint(_GONE_IN_1_0):
        return True
    return any(  # the axis came first then: `tf.concat(1, tensors)`
        call.api == "tensorflow.concat" and call.arguments and isinstance(call.arguments[0], Constant)
        for call in program.events(Call)
    )


@remembered
def _library_names(program: Program) -> set[str]:
    """All that the program calls or names from outside the project, as it was imported."""
    called = [call.callee for call in program.events(Call)]
    named = [reference.api for reference in program.events(Reference)]
    return {name.written for name in (*called, *named) if isinstance(name, Api)}


@remembered
def keras_builds_graphs(program: Program) -> bool:
    """Whether Keras runs on TensorFlow's graph mode, by the code or else by the declared version."""
    return not is_also_eager(program) and (is_graph_mode(program) or declares_tensorflow(program, "<2"))


@remembered
def suggests_old_keras(program: Program) -> bool:
    """Whether the program imports Keras on its own, and uses it as was usual before TensorFlow 2."""
    packages = {reference.api.written.partition(".")[0] for reference in program.events(Reference)}
    return "keras" in packages and any(
        call.method == "fit_generator" or "lr" in call.keywords or "nb_epoch" in call.keywords
        for call in program.calls(Training.FITS, Training.MAKES_OPTIMIZER)
    )


def keras_package(written: str) -> str | None:
    """The Keras that the name `written` is spelt with, such as `tensorflow.keras` or `tf_keras`."""
    prefix, keras, _ = written.partition("keras.")
    return f"{prefix}keras" if keras else None


def keras_model_makers(model: Value) -> list[str]:
    """The Keras classes or functions that make `model`, as imported. Empty if anything else may make it."""
    makers: list[Value] = []
    for candidate in objects(model):
        if isinstance(candidate, Instance):
            makers += candidate.of.foreign_bases
        else:
            makers += options(candidate.callee) if isinstance(candidate, Call) else [candidate]
    kinds = (row_of(maker).returns for maker in makers)
    are_all_keras = all(kind and kind.name == "keras.Model" for kind in kinds)
    return [maker.written for maker in makers if are_all_keras and isinstance(maker, Api)]
