"""Which generation of TensorFlow and Keras a program runs on, by its code or its declared versions."""

from functools import cache
from pathlib import Path

from trainlint.facts.api_names import words
from trainlint.facts.graph_mode.graphs import is_also_eager, is_graph_mode
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.reading import read_toml
from trainlint.frameworks.roles import Training
from trainlint.interpreter.events import Reference
from trainlint.interpreter.values import Api, Call, Constant

_TENSORFLOW_DISTRIBUTIONS = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu")
GRAPH_BY_DEFAULT = "<2"
# From 2.4, Keras's activations leave `_keras_logits` on their result, and its losses use those.
_BEFORE_1_0 = "<1"
_EAGER_BY_DEFAULT = ">=2"
# Names that TensorFlow 1.0 renamed or dropped.
_GONE_IN_1_0 = words(
    """audio_summary batch_matmul complex_abs histogram_summary image_summary list_diff
    merge_all_summaries merge_summary mul neg nn.bidirectional_rnn nn.rnn pack scalar_summary select sub
    train.SummaryWriter unpack""",
    "tensorflow",
)
_AXIS_FIRST_BEFORE_1_0 = "tensorflow.concat"
TENSORFLOW = "tensorflow"
TENSORFLOW_V1 = "tensorflow.compat.v1"
_STANDALONE_KERAS = "keras"
_OLD_KERAS_METHODS = frozenset({"fit_generator"})
_OLD_KERAS_KEYWORDS = frozenset({"lr", "nb_epoch"})


def keras_package(written: str) -> str | None:
    """The Keras that a name is spelt with, such as `tensorflow.keras` or `tf_keras`."""
    prefix, keras, _ = written.partition("keras.")
    return f"{prefix}keras" if keras else None


@cache
def only_in_tensorflow_1() -> frozenset[str]:
    """The names that `tf.compat.v1` keeps and `tf` lost in 2.0."""
    by_module = read_toml(Path(__file__).with_name("tensorflow_v1.toml"), dict[str, str])
    return frozenset(name for module, names in by_module.items() for name in words(names, module))


def declares_tensorflow(program: Program, versions: str) -> bool:
    """Whether the project allows only such versions of TensorFlow for this file."""
    names = _TENSORFLOW_DISTRIBUTIONS
    declared = [each for name in names if (each := program.declarations.declared(name, program.path))]
    return bool(declared) and all(each.versions.within(versions) for each in declared)


@remembered
def keras_builds_graphs(program: Program) -> bool:
    """Whether Keras runs on TensorFlow's graph mode, by the code or else by the declared version."""
    return not is_also_eager(program) and (
        is_graph_mode(program) or declares_tensorflow(program, GRAPH_BY_DEFAULT)
    )


@remembered
def suggests_old_keras(program: Program) -> bool:
    """Whether it imports Keras on its own, and uses it as was usual before TensorFlow 2."""
    is_standalone = any(
        each.api.written.partition(".")[0] == _STANDALONE_KERAS for each in program.events(Reference)
    )
    calls = program.calls(Training.FITS, Training.MAKES_OPTIMIZER) if is_standalone else []
    return any(
        call.method in _OLD_KERAS_METHODS or _OLD_KERAS_KEYWORDS & call.keywords.keys() for call in calls
    )


@remembered
def graph_api(program: Program) -> str:
    """The module through which the program reaches sessions and placeholders.

    That is the compatibility module, which releases since 1.13 have, unless the program shows TensorFlow 1.
    """
    written = _outside_names(program)
    if any(name.startswith(TENSORFLOW_V1) for name in written):
        return TENSORFLOW_V1
    is_first = not written.isdisjoint(only_in_tensorflow_1()) and not declares_tensorflow(
        program, _EAGER_BY_DEFAULT
    )
    if is_first or predates_tensorflow_1(program) or declares_tensorflow(program, GRAPH_BY_DEFAULT):
        return TENSORFLOW
    return TENSORFLOW_V1


@remembered
def predates_tensorflow_1(program: Program) -> bool:
    """Whether the declared version, or an API that the code uses, is older than 1.0."""
    return (
        declares_tensorflow(program, _BEFORE_1_0)
        or not _outside_names(program).isdisjoint(_GONE_IN_1_0)
        or any(
            call.api == _AXIS_FIRST_BEFORE_1_0 and call.arguments and isinstance(call.arguments[0], Constant)
            for call in program.events(Call)
        )
    )


@remembered
def _outside_names(program: Program) -> set[str]:
    """All that the program calls or names from outside the project, as it was imported."""
    called = [call.callee for call in program.events(Call)]
    named = [each.api for each in program.events(Reference)]
    return {each.written for each in (*called, *named) if isinstance(each, Api)}
