"""Roles of layers, of the models that hold them, and of the losses that take their output."""

from enum import auto

from trainlint.frameworks.table import Kind, Role


class Layer(Role):
    RANDOM_WEIGHTS = auto()  # makes a layer whose weights have yet to be trained
    TAKES_TENSORS = auto()  # makes a layer that accepts no other object
    CHAINS = auto()  # a model that runs the layers that it is given, in order
    APPENDS = auto()  # gives such a model a further layer
    FROM_OUTPUTS = auto()  # a model defined by its `outputs`
    ENDS_IN_HEAD = auto()  # a ready-made model whose last part is an attribute named in `HEADS`
    SYMBOLIC_INPUT = auto()  # where a model of `FROM_OUTPUTS` starts
    TAKES_TRAINING_FLAG = auto()
    NEEDS_TRAINING_FLAG = auto()  # makes a layer that acts as in inference unless told otherwise
    NEEDS_TRAINING_MODE = auto()  # the same, where a method of the model has to tell it
    NEEDS_FLAG_IF_DROPOUT = auto()  # needs the flag only if it is given a `dropout` rate
    OP_NEEDS_TRAINING_FLAG = auto()  # builds a layer that needs the flag into a graph, and applies it
    SETS_GLOBAL_PHASE = auto()
    GRADIENT_OF = auto()  # differentiates its `target` by its `sources`
    PREDICTS_DATA_SET = auto()  # sets up an input pipeline on each call


class Holder(Role):
    """Traits of kinds of models."""

    NAMES_ON_ASSIGNMENT = auto()  # weights that join a container later get names that clash
    IGNORES_CONTAINERS = auto()  # it does not look for layers in lists, tuples and dicts


class Output(Role):
    """What a function gives, or the layer that a call makes."""

    SOFTMAX = auto()
    SIGMOID = auto()
    LINEAR = auto()  # unbounded scores, unless its `activation` argument says otherwise
    ACTIVATES = auto()  # whatever its `activation` argument says
    SAME_NUMBERS = auto()  # those of its input, in another shape or type
    KEEPS_LOGITS = auto()  # leaves them on its result, for the losses of its own framework


class Samples(Role):
    """What a call does to the number of samples in an array."""

    ADDS_AXIS = auto()  # at `axis`
    RESHAPES = auto()  # to `shape`
    PER_SAMPLE = auto()  # transforms each one


class Loss(Role):
    """What a loss function, or the loss object that a call makes, expects of a model's output."""

    TAKES_LOGITS = auto()
    TAKES_PROBABILITIES = auto()  # unless `from_logits` is true
    TAKES_LOG_PROBABILITIES = auto()
    RECOVERS_LOGITS = auto()  # with some back ends, it looks behind the framework's own activation
    IS_OBJECT = auto()  # the call makes a loss, which is called later
    PAIRS_WITH_MODEL = auto()  # its `loss` or `loss_fn` gets the output of its receiver or `network`


# For a kind of model, the class that registers the layers or the parameters of a plain list or dict.
CONTAINERS: dict[tuple[Kind, str], str] = {}

# The functions that a model finds from the name of a loss.
LOSSES_BY_NAME: dict[str, str] = {}

HEADS: set[str] = set()

OUTPUTS_BY_NAME = {"softmax": Output.SOFTMAX, "sigmoid": Output.SIGMOID, "linear": Output.LINEAR}

# Keywords of layers: false leaves one with nothing to train, or it gets its weights ready-made.
WEIGHT_SWITCHES = ("affine", "elementwise_affine", "trainable", "scale", "requires_grad")
GIVEN_WEIGHTS = ("weights", "_weight", "embedding_table")

# A model that overrides one of these may list its weights in a way of its own.
LISTS_WEIGHTS = frozenset(
    {"parameters", "named_parameters", "trainable_params", "get_parameters", "state_dict", "__setattr__"}
)

DROPOUT_KEYWORD = "dropout"  # of recurrent and attention layers
