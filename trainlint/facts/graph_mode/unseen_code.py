"""Calls into code out of sight, which may build in the default graph or open a session on it."""

from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.graph_mode.graphs import runs
from trainlint.facts.libraries import is_from_absent_module, is_standard_library, package_of
from trainlint.facts.objects.parts import taken_from
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Call, Container, Unknown, Value

# Libraries that are often used beside a graph, and never build or run one.
_GRAPHLESS_PACKAGES = words("""absl click cv2 gym gymnasium h5py imageio joblib librosa loguru matplotlib
    mlflow nltk numpy pandas PIL progressbar psutil scipy seaborn six skimage sklearn termcolor tqdm
    wandb yaml""")


def is_foreign(call: Call) -> bool:
    """Whether it runs a library that may use TensorFlow, or a method of an object that one made."""
    return call.is_opaque and any(
        isinstance(each, Call)
        and each.is_opaque
        and is_from_absent_module(each)
        and package_of(each) not in _GRAPHLESS_PACKAGES
        for each in taken_from(call)
    )


def is_of_unknown_object(call: Call) -> bool:
    """Whether it calls something that a caller out of sight handed over, or a method of that."""
    is_unknown = call.is_opaque and not is_standard_library(call)
    return is_unknown and any(isinstance(each, Unknown) for each in taken_from(call))


def gives_data(program: Program, call: Call) -> bool:
    """Whether its result goes into a feed or a fit, as that of a function which loads data does."""
    return call in _sources_of_data(program)


@remembered
def _sources_of_data(program: Program) -> set[Value]:
    feeds = (each for run in runs(program) if (feed := run.argument("feed_dict")) for each in options(feed))
    fed = [value for each in feeds for value in (each.contents if isinstance(each, Container) else [each])]
    fed += [each for fit in program.calls(Training.FITS) for each in fit.arguments]
    return {each for value in origins(fed) for each in taken_from(value)}
