"""Layers built into a graph, activations and what the losses expect."""

from trainlint.frameworks.roles import Layer, Loss, Output
from trainlint.frameworks.table import functions
from trainlint.frameworks.tensorflow.core import TAPE

TAPE.methods("gradient", Layer.GRADIENT_OF)
functions("tensorflow.layers", "dropout", Layer.OP_NEEDS_TRAINING_FLAG, signature="inputs rate")
functions("tensorflow.layers", "batch_normalization", Layer.OP_NEEDS_TRAINING_FLAG, signature="inputs")

functions("tensorflow.nn tensorflow.math", "softmax", Output.SOFTMAX)
functions("tensorflow tensorflow.nn tensorflow.math", "sigmoid", Output.SIGMOID)
functions("tensorflow.layers", "dense", Output.LINEAR, signature="inputs units activation")
functions("tensorflow.contrib.layers tensorflow.contrib.slim", "fully_connected", Output.ACTIVATES)
functions("tensorflow", "cast expand_dims identity reshape squeeze transpose", Output.SAME_NUMBERS)
functions(
    "tensorflow.nn",
    """sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits
    softmax_cross_entropy_with_logits_v2 sparse_softmax_cross_entropy_with_logits
    weighted_cross_entropy_with_logits""",
    Loss.TAKES_LOGITS,
    signature="labels logits",
)
functions(
    "tensorflow.losses",
    "sigmoid_cross_entropy softmax_cross_entropy sparse_softmax_cross_entropy",
    Loss.TAKES_LOGITS,
    signature="labels logits",
)
