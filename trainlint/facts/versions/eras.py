"""Which generation of TensorFlow and Keras a program runs on, by its code or its declared versions."""

from trainlint.facts.graph_mode.graphs import is_also_eager, is_graph_mode
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles.core import Training
from trainlint.frameworks.versions import eras
from trainlint.frameworks.versions.tensorflow_v1 import ONLY_IN_V1
from trainlint.interpreter.events import Reference
from trainlint.interpreter.values import Api, Call, Constant

_ONLY_IN_V1 = frozenset(f"{module}.{name}" for module, names in ONLY_IN_V1.items() for name in names.split())


def declares_tensorflow(program: Program, versions: str) -> bool:
    """Whether the project allows only such versions of TensorFlow for this file."""
    names = eras.TENSORFLOW_DISTRIBUTIONS
    declared = [each for name in names if (each := program.declarations.declared(name, program.path))]
    return bool(declared) and all(each.versions.within(versions) for each in declared)


@remembered
def keras_builds_graphs(program: Program) -> bool:
    """Whether Keras runs on TensorFlow's graph mode, by the code or else by the declared version."""
    return not is_also_eager(program) and (
        is_graph_mode(program) or declares_tensorflow(program, eras.GRAPH_BY_DEFAULT)
    )


@remembered
def suggests_old_keras(program: Program) -> bool:
    """Whether it imports Keras on its own, and uses it as was usual before TensorFlow 2."""
    is_standalone = any(
        each.api.written.partition(".")[0] == eras.STANDALONE_KERAS for each in program.events(Reference)
    )
    calls = program.calls(Training.FITS, Training.MAKES_OPTIMIZER) if is_standalone else []
    return any(
        call.method in eras.OLD_KERAS_METHODS or eras.OLD_KERAS_KEYWORDS & call.keywords.keys()
        for call in calls
    )


def keras_keeps_logits(program: Program) -> bool:
    """Whether every declared version lets Keras's losses look behind its own activations."""
    return declares_tensorflow(program, eras.KEEPS_LOGITS)


@remembered
def graph_api(program: Program) -> str:
    """The module through which the program reaches sessions and placeholders.

    That is the compatibility module, which releases since 1.13 have, unless the program shows TensorFlow 1.
    """
    written = _outside_names(program)
    if any(name.startswith(eras.TENSORFLOW_V1) for name in written):
        return eras.TENSORFLOW_V1
    is_first = not written.isdisjoint(_ONLY_IN_V1) and not declares_tensorflow(program, eras.EAGER_BY_DEFAULT)
    if is_first or predates_tensorflow_1(program) or declares_tensorflow(program, eras.GRAPH_BY_DEFAULT):
        return eras.TENSORFLOW
    return eras.TENSORFLOW_V1


@remembered
def predates_tensorflow_1(program: Program) -> bool:
    """Whether the declared version, or an API that the code uses, is older than 1.0."""
    return (
        declares_tensorflow(program, eras.BEFORE_1_0)
        or not _outside_names(program).isdisjoint(eras.GONE_IN_1_0)
        or any(
            call.api == eras.AXIS_FIRST_BEFORE_1_0
            and call.arguments
            and isinstance(call.arguments[0], Constant)
            for call in program.events(Call)
        )
    )


@remembered
def _outside_names(program: Program) -> set[str]:
    """All that the program calls or names from outside the project, as it was imported."""
    called = [call.callee for call in program.events(Call)]
    named = [each.api for each in program.events(Reference)]
    return {each.written for each in (*called, *named) if isinstance(each, Api)}
