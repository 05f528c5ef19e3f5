"""Models, layers, optimizers, callbacks and the backend."""

from trainlint.frameworks.roles import Graph, Is, Python, Rate, Reuse, Tracing, Training
from trainlint.frameworks.table import UNKNOWN_OBJECT, Kind, alias, functions, packages, training_words
from trainlint.frameworks.tensorflow.core import OPTIMIZER, SESSION, TENSOR, TENSORS

packages("keras tf_keras")
training_words("fit fit_generator train_on_batch")
alias(
    "keras",
    "tensorflow.keras tf_keras tensorflow.contrib.keras keras.src keras.api keras.models keras.engine",
)
alias("keras", "keras.training keras.topology")
alias(
    "keras.layers",
    "keras.layers.core keras.layers.convolutional keras.layers.normalization keras.layers.recurrent",
)
alias("keras.layers.Layer", "keras.Layer")
alias("keras.Input", "keras.layers.Input")
alias("keras.optimizers", "tensorflow.optimizers keras.optimizers.legacy keras.optimizers.experimental")
alias("keras.backend", "keras.backend.tensorflow_backend")
alias("keras.backend.clear_session", "keras.utils.clear_session")

LAYER = Kind("keras.Layer", Is.MODEL)
MODEL = Kind("keras.Model", parent=LAYER)
MODEL.evidence(
    "train_on_batch", "predict_on_batch", "fit_generator", "compile fit", "compile(loss)", "fit(epochs)"
)
WEIGHTED_LAYERS = """BatchNormalization Bidirectional Conv1D Conv2D Conv2DTranspose Conv3D Convolution2D Dense
    DepthwiseConv2D Embedding GRU LSTM LayerNormalization MultiHeadAttention PReLU SeparableConv2D
    SimpleRNN"""
functions("keras.layers", "*", excluding="add concatenate multiply average dot subtract", returns=LAYER)
functions("keras.layers", WEIGHTED_LAYERS, Training.MAKES_WEIGHTS)
functions("keras", "Model Sequential load_model clone_model model_from_json", returns=MODEL)
functions("keras", "load_model clone_model model_from_json", Training.MAKES_WEIGHTS)
functions("keras.applications", "**", Training.MAKES_WEIGHTS, excluding="preprocess_input", returns=MODEL)
functions("keras", "Input", returns=TENSOR)

LAYER.methods(
    "__call__", Training.FORWARD, Graph.ADDS_NODES, Python.HARMLESS, returns=TENSOR, forwards="call"
)
LAYER.methods("__init__ get_weights summary save save_weights add", Python.HARMLESS)
LAYER.methods("set_weights load_weights", Training.LOADS_STATE, Python.HARMLESS)
LAYER.methods("add_weight", Training.MAKES_WEIGHTS, returns=TENSOR)
LAYER.attributes("weights variables trainable_weights trainable_variables inputs outputs", TENSORS)
LAYER.attributes("input output", TENSOR)
LAYER.attributes("layers", Kind("list of layers").holding(LAYER))
MODEL.methods("get_layer", returns=LAYER)
MODEL.methods("compile", Training.USES_OPTIMIZER, signature="optimizer loss")
MODEL.methods(
    "fit fit_generator train_on_batch",
    Training.UPDATE,
    Graph.RUNS_IF_GRAPH_MODE,
    Graph.SOFT_SESSION,
    signature="x y",
)
MODEL.methods("fit", Training.FITS, signature="x y batch_size epochs")
MODEL.methods("fit_generator", Training.FITS, signature="x steps_per_epoch epochs")
MODEL.methods(
    "predict predict_on_batch evaluate test_on_batch",
    Training.PREDICT,
    Graph.RUNS_IF_GRAPH_MODE,
    signature="x",
)
UNKNOWN_OBJECT.methods("partial_fit", Training.UPDATE)

KERAS_OPTIMIZER = Kind("Keras optimizer", Rate.IN_ATTRIBUTE, parent=OPTIMIZER)
KERAS_OPTIMIZER.attributes("lr learning_rate iterations decay", TENSOR)
KERAS_OPTIMIZER.methods("apply", Training.UPDATE)
KERAS_OPTIMIZER.methods("set_weights", Training.LOADS_STATE)
KERAS_OPTIMIZER.methods(
    "get_gradients get_updates", Graph.TRAIN_OP, Graph.ADDS_NODES, Graph.SHOWS_GRAPH_MODE, returns=TENSORS
)
KERAS_OPTIMIZER.methods("get_updates", Reuse.HAS_STATE)  # each call makes new running averages
MODEL.attributes("optimizer", KERAS_OPTIMIZER)
_STATEFUL = "Adadelta Adafactor Adagrad Adam AdamW Adamax Ftrl Lamb Lion Nadam RMSprop"
functions(
    "keras.optimizers",
    f"{_STATEFUL} SGD",
    Training.MAKES_OPTIMIZER,
    returns=KERAS_OPTIMIZER,
    signature="learning_rate",
)
functions("keras.optimizers", _STATEFUL, Training.KEEPS_STATE)
functions("keras.optimizers", "SGD", Training.STATE_IF_MOMENTUM, signature="learning_rate momentum")

FUNCTION = Kind("Keras backend function")
functions("keras.backend", "function", Graph.ADDS_NODES, returns=FUNCTION)
FUNCTION.methods("__call__", Training.RUN_COMPILED, Graph.RUNS_IF_GRAPH_MODE, Python.HARMLESS)
functions(
    "keras.backend", "gradients", Graph.TRAIN_OP, Graph.ADDS_NODES, Graph.SHOWS_GRAPH_MODE, returns=TENSORS
)
functions("keras.backend", "eval get_value", Graph.RUNS_IF_GRAPH_MODE, Python.HARMLESS)
functions("keras.backend", "set_value", Python.HARMLESS)
functions("keras.backend", "clear_session", Graph.CLEARS_GRAPH)
functions("keras.backend", "get_session", Graph.SHOWS_GRAPH_MODE, Graph.SOFT_SESSION, returns=SESSION)

CALLBACK = Kind("Keras callback")
functions("keras.callbacks", "Callback", returns=CALLBACK)
CALLBACK.attributes("model", MODEL)
_FITS = (Training.UPDATE, Graph.RUNS_IF_GRAPH_MODE)
CALLBACK.hook("on_train_begin", "run")
CALLBACK.hook("on_epoch_begin", "epoch", then=_FITS)
CALLBACK.hook("on_batch_begin on_train_batch_begin on_batch_end on_train_batch_end", "step", then=_FITS)
CALLBACK.hook("on_epoch_end", "epoch", then=_FITS)
CALLBACK.hook("on_train_end", "run")

MODEL.hook("train_step", "step", inside=(Tracing.TRACES,))
MODEL.hook("test_step predict_step", "evaluation step", inside=(Tracing.TRACES,))

SEQUENCE = Kind("Keras sequence of batches", Is.LOADER)
functions("keras.utils keras.utils.data_utils", "Sequence PyDataset", returns=SEQUENCE)
SEQUENCE.hook("__getitem__", "index", then=(Training.UPDATE,))
SEQUENCE.hook("on_epoch_end", "epoch")

RESUMING_KEYWORD = "initial_epoch"  # of `fit`; `epochs` is then where to stop, and not a count
WEIGHTS_PREFIX = "trainable_"  # of the attributes that list the weights of a model
