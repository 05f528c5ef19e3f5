"""Calls into unknown libraries, which may build in the default graph or open a session on it."""

from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.graph_mode.graphs import graph_runs
from trainlint.facts.libraries import package_of
from trainlint.facts.library_names import words
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import taken_from
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Training
from trainlint.interpreter.values import Call, Value

# Libraries that are often used beside a graph, and never build or run one.
_GRAPHLESS_PACKAGES = words("""absl click cv2 gym gymnasium h5py imageio joblib librosa loguru matplotlib
    mlflow nltk numpy pandas PIL progressbar psutil scipy seaborn six skimage sklearn termcolor tqdm
    wandb yaml""")


def may_use_tensorflow(call: Call) -> bool:
    """Whether `call` runs an unknown library that may use TensorFlow, or a method of an object from one."""
    return maker_of(call) in Maker.UNKNOWN_CODE and any(
        maker_of(source) is Maker.OTHER_LIBRARY and package_of(source) not in _GRAPHLESS_PACKAGES
        for source in taken_from(call)
    )


def supplies_training_data(program: Program, call: Call) -> bool:
    """Whether the result of `call` goes into a feed or a `fit`, as that of `load_images()` does."""
    return call in _sources_of_data(program)


@remembered
def _sources_of_data(program: Program) -> set[Value]:
    data = [feed for run in graph_runs(program) if (feed := run.argument("feed_dict"))]
    data += [argument for fit in program.calls(Training.FITS) for argument in fit.arguments]
    return {holder for source in sources_of(program, data, ANYTHING) for holder in taken_from(source)}
