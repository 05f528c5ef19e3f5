"""Cells, optimizers and gradient functions."""

from trainlint.frameworks.roles import Autograd, Holder, Is, Python, Rate, Tracing, Training
from trainlint.frameworks.table import EVERY_OBJECT, Kind, alias, functions, packages, training_words

packages("mindspore")
training_words("set_train TrainOneStepCell")
alias(
    "mindspore", "mindspore.train mindspore.model mindspore.serialization mindspore.context mindspore.common"
)
alias("mindspore.nn", "mindspore.nn.optim")

TENSOR = Kind("MindSpore tensor", Is.TENSOR).array()
functions("mindspore", "Tensor tensor", Python.HARMLESS, returns=TENSOR)
functions("mindspore.ops", "*", Python.HARMLESS)
EVERY_OBJECT.methods("asnumpy", Autograd.DETACHES, Python.HARMLESS)

CELL = Kind("mindspore.Cell", Is.MODEL, Holder.IGNORES_CONTAINERS, Holder.NAMES_ON_ASSIGNMENT)
CELL.evidence("trainable_params", "set_train")
STEP_CELL = Kind("MindSpore training cell", parent=CELL)
OPTIMIZER = Kind("MindSpore optimizer", Is.OPTIMIZER, Rate.IN_PARAMETER)
WEIGHTED_LAYERS = (
    "BatchNorm1d BatchNorm2d Conv1d Conv2d Conv2dTranspose Conv3d Dense Embedding GRU LSTM LayerNorm"
)
_STATEFUL = "Adadelta Adagrad Adam AdamWeightDecay FTRL Lamb Momentum RMSProp"

functions("mindspore.nn", "*", returns=CELL)
functions("mindspore.nn", WEIGHTED_LAYERS, Training.MAKES_WEIGHTS)
functions("mindspore.nn", "TrainOneStepCell TrainOneStepWithLossScaleCell", returns=STEP_CELL)
CELL.methods("__call__", Training.FORWARD, Python.HARMLESS, returns=TENSOR, forwards="construct")
CELL.methods("__init__ set_train set_grad to_float", Python.HARMLESS, gives="receiver")
CELL.methods("trainable_params get_parameters", Training.WEIGHTS_OF, Python.HARMLESS)
STEP_CELL.methods("__call__", Training.UPDATE)
functions("mindspore", "load_param_into_net", Training.LOADS_STATE)

functions(
    "mindspore.nn",
    f"{_STATEFUL} SGD",
    Training.MAKES_OPTIMIZER,
    returns=OPTIMIZER,
    signature="params learning_rate",
)
functions("mindspore.nn", _STATEFUL, Training.KEEPS_STATE)
functions("mindspore.nn", "SGD", Training.STATE_IF_MOMENTUM, signature="params learning_rate momentum")
OPTIMIZER.methods("__call__", Training.UPDATE, Python.HARMLESS)

functions("mindspore", "jit ms_function", Tracing.TRACES, wraps="result")
functions("mindspore mindspore.ops", "grad", Tracing.DIFFERENTIATES, wraps="other")
functions("mindspore mindspore.ops", "value_and_grad", Tracing.DIFFERENTIATES, wraps="result and gradient")

MODEL = Kind("MindSpore Model", Tracing.OWN_DRIVER)
functions("mindspore", "Model", returns=MODEL, signature="network loss_fn optimizer")
MODEL.methods("train fit", Training.UPDATE, Training.FITS, signature="epoch train_dataset")
MODEL.methods("eval predict", Training.PREDICT)
