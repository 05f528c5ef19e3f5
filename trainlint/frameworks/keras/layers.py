"""Layers, activations and what the losses expect."""

from trainlint.frameworks.keras.core import LAYER, MODEL, WEIGHTED_LAYERS
from trainlint.frameworks.roles import Layer, Loss, Output, Python, Training
from trainlint.frameworks.table import Kind, functions
from trainlint.frameworks.tensorflow.core import TENSOR

_MORE_WEIGHTED = "Conv1DTranspose Conv3DTranspose ConvLSTM2D EinsumDense GroupNormalization SeparableConv1D"
functions("keras.layers", f"{WEIGHTED_LAYERS} {_MORE_WEIGHTED}", Training.MAKES_WEIGHTS)
# The weights of a wrapper are those of the layer that it is given.
functions(
    "keras.layers", f"{WEIGHTED_LAYERS} {_MORE_WEIGHTED}", Layer.RANDOM_WEIGHTS, excluding="Bidirectional"
)
functions("keras", "Sequential", Layer.CHAINS, signature="layers")
functions("keras", "Model", Layer.FROM_OUTPUTS, signature="inputs outputs")
functions("keras", "Input", Layer.SYMBOLIC_INPUT)
functions("keras.saving", "load_model", Training.MAKES_WEIGHTS, returns=MODEL)
LAYER.methods("add", Layer.APPENDS)
MODEL.methods("predict", Layer.PREDICTS_DATA_SET)

LAYER.methods("__call__", Layer.TAKES_TRAINING_FLAG, signature="inputs training")
functions("keras.layers", "BatchNormalization", Layer.NEEDS_TRAINING_FLAG)
functions(
    "keras.layers",
    "AlphaDropout Dropout GaussianDropout SpatialDropout1D SpatialDropout2D SpatialDropout3D",
    Layer.NEEDS_TRAINING_FLAG,
    signature="rate",
)
functions("keras.layers", "GRU LSTM MultiHeadAttention SimpleRNN", Layer.NEEDS_FLAG_IF_DROPOUT)
functions("keras.backend", "set_learning_phase learning_phase_scope", Layer.SETS_GLOBAL_PHASE)

functions("keras.layers", "Dense", Output.LINEAR, signature="units activation")
functions("keras.layers", "Conv1D Conv2D Conv2DTranspose Conv3D", Output.LINEAR)
functions("keras.layers", "Activation", Output.ACTIVATES, signature="activation")
functions("keras.layers", "Flatten Reshape", Output.SAME_NUMBERS)
functions("keras.layers", "Softmax", Output.SOFTMAX)
functions("keras.activations keras.backend keras.ops", "softmax", Output.SOFTMAX)
functions("keras.activations keras.backend keras.ops", "sigmoid", Output.SIGMOID)

functions(
    "keras.layers keras.activations",
    "Activation Conv1D Conv2D Conv3D Dense Softmax sigmoid softmax",
    Output.KEEPS_LOGITS,
)

LOSS = Kind("Keras loss")
LOSS.methods("__call__", Python.HARMLESS, returns=TENSOR, signature="y_true y_pred")
_ENTROPY = (Loss.TAKES_PROBABILITIES, Loss.RECOVERS_LOGITS)
functions(
    "keras.losses tensorflow.losses",
    "BinaryCrossentropy CategoricalCrossentropy SparseCategoricalCrossentropy",
    *_ENTROPY,
    Loss.IS_OBJECT,
    returns=LOSS,
    signature="from_logits",
)
_FUNCTIONS = "binary_crossentropy categorical_crossentropy sparse_categorical_crossentropy"
functions(
    "keras.losses tensorflow.losses",
    _FUNCTIONS,
    *_ENTROPY,
    signature="y_true y_pred from_logits",
)
MODEL.methods("compile", Loss.PAIRS_WITH_MODEL)

TRAINING_FLAG = "training"
FREEZING_SWITCH = "trainable"  # a keyword and an attribute
FORWARD_METHOD = "call"
IDLE_FOR_ONE_SAMPLE = ("batch_size", "verbose")  # keywords of `predict`
ADDING_METHOD = "add"  # gives a sequential model another layer
ACTIVATION_ATTRIBUTE = "activation"
PREDICT_METHOD = "predict"
SCORING_METHOD = "evaluate"
DROPOUT_LAYER = "Dropout"  # the names of its variants hold this too
DROPOUT_RATES = ("rate", "dropout", "recurrent_dropout")  # parameters of layers
NOISE_LAYER = "GaussianNoise"
MASK_SHAPE_KEYWORD = "noise_shape"  # its second parameter, which only training checks against the input
LIGHT_PREDICT_METHOD = "predict_on_batch"  # it sets up no input pipeline
LAYER_LIST = "layers"  # an attribute of a model
PREDICT_HOOK = "predict_step"  # only `predict` casts its input to `float32` first

FIXED_BATCH_KEYWORDS = frozenset({"batch_input_shape", "batch_shape", "stateful"})
BATCH_SIZE_KEYWORD = "batch_size"
WEIGHT_METHOD = "add_weight"  # of a layer
