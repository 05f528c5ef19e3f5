"""Layers, activations and what the losses expect."""

from trainlint.frameworks.mindspore.core import CELL, TENSOR, WEIGHTED_LAYERS
from trainlint.frameworks.roles import Layer, Loss, Output
from trainlint.frameworks.table import functions

functions("mindspore.nn", WEIGHTED_LAYERS, Layer.RANDOM_WEIGHTS)
functions("mindspore.nn", "SequentialCell", Layer.CHAINS)
functions("mindspore.nn", "BatchNorm1d BatchNorm2d BatchNorm3d Dropout", Layer.NEEDS_TRAINING_MODE)
CELL.methods("append", Layer.APPENDS)

functions("mindspore.nn", "Dense", Output.LINEAR)
functions("mindspore.nn mindspore.ops", "Softmax", Output.SOFTMAX)
functions("mindspore.nn mindspore.ops", "Sigmoid", Output.SIGMOID)
functions("mindspore.ops mindspore.mint.nn.functional", "softmax", Output.SOFTMAX)
functions("mindspore.ops mindspore.mint.nn.functional", "sigmoid", Output.SIGMOID)
TENSOR.methods("softmax", Output.SOFTMAX)
TENSOR.methods("sigmoid", Output.SIGMOID)
TENSOR.methods("reshape squeeze view", Output.SAME_NUMBERS)

for _role, _functions, _classes in (
    (Loss.TAKES_LOGITS, "cross_entropy", "CrossEntropyLoss SoftmaxCrossEntropyWithLogits"),
    (Loss.TAKES_LOGITS, "binary_cross_entropy_with_logits", "BCEWithLogitsLoss"),
    (Loss.TAKES_PROBABILITIES, "binary_cross_entropy", "BCELoss"),
    (Loss.TAKES_LOG_PROBABILITIES, "nll_loss", "NLLLoss"),
):
    functions("mindspore.ops", _functions, _role, signature="logits labels")
    functions("mindspore.nn", _classes, _role, Loss.IS_OBJECT)
functions("mindspore", "Model", Loss.PAIRS_WITH_MODEL, calls="network")
functions(
    "mindspore.nn", "WithLossCell", Loss.PAIRS_WITH_MODEL, signature="backbone loss_fn", calls="backbone"
)
