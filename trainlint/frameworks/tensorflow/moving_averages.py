"""Batch norm in graph mode, and the ways to run its updates."""

from trainlint.frameworks.roles import Averages
from trainlint.frameworks.table import functions
from trainlint.frameworks.tensorflow.core import GRAPH

_CONTRIB = "tensorflow.contrib"

functions("tensorflow.layers", "batch_normalization", Averages.DEFERS_UPDATES)
functions(
    f"{_CONTRIB}.layers {_CONTRIB}.slim", "batch_norm", Averages.DEFERS_UPDATES, Averages.TRAINS_BY_DEFAULT
)
functions(f"{_CONTRIB}.framework {_CONTRIB}.slim", "arg_scope", Averages.SETS_DEFAULTS)

functions("tensorflow.GraphKeys", "UPDATE_OPS", Averages.NAMES_COLLECTION)
functions("tensorflow", "get_collection", Averages.READS_COLLECTION, signature="key")
GRAPH.methods("get_collection", Averages.READS_COLLECTION, signature="key")
functions("tensorflow", "control_dependencies", Averages.DEPENDS_ON)

functions(f"{_CONTRIB}.slim.learning {_CONTRIB}.training", "create_train_op", Averages.RUNS_UPDATES)
functions(f"{_CONTRIB}.layers", "optimize_loss", Averages.RUNS_UPDATES)
functions(
    "tensorflow.estimator",
    "EstimatorSpec",
    Averages.RUNS_TRAIN_OP,
    signature="mode predictions loss train_op",
)
functions("keras.layers", "BatchNormalization", Averages.MAKES_LAYER)
