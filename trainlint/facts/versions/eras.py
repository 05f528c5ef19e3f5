"""Which generation of TensorFlow and Keras a program runs on, by its code or its declared versions."""

from trainlint.facts.graph_mode.graphs import is_also_eager, is_graph_mode
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles.core import Training
from trainlint.frameworks.versions import eras
from trainlint.link.events import Reference
from trainlint.link.values import Api, Call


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
    """The module through which the program reaches sessions and placeholders."""
    callees = (call.callee for call in program.events(Call))
    is_compatible = any(
        isinstance(each, Api) and each.written.startswith(eras.TENSORFLOW_V1) for each in callees
    )
    return eras.TENSORFLOW_V1 if is_compatible else eras.TENSORFLOW
