"""Roles that the analysis itself, and rules of every family, rely on."""

from enum import auto

from trainlint.frameworks.table import Role


class Is(Role):
    """Traits of kinds."""

    MODEL = auto()  # a network or a layer
    OPTIMIZER = auto()
    SESSION = auto()
    TENSOR = auto()
    AUTOGRAD_TENSOR = auto()  # can keep alive the graph that computed it
    GRAPH_TENSOR = auto()  # symbolic in graph mode
    GRAPH_STRUCTURE = auto()  # a list or dict of such tensors
    DATASET = auto()
    LOADER = auto()
    METADATA = auto()  # a shape, a type or a device: it says nothing of a tensor's numbers
    OPTIONS = auto()  # parsed command-line options


class Python(Role):
    HARMLESS = auto()  # neither keeps its arguments nor acts on them
    SAME_OBJECT = auto()  # the result stands for the receiver, or else for the first argument
    SAME_ITEMS = auto()  # iterating over the result iterates over the first argument
    ADDS_IN_PLACE = auto()
    TESTS_TYPE = auto()
    COPIES = auto()
    COUNTS = auto()  # `range` and its like
    COUNTS_FOREVER = auto()
    LENGTH = auto()  # the number of rows of the receiver, or else of the first argument
    NUMERIC = auto()  # a function of numbers, which `Row.note` names
    CACHES = auto()  # a wrapper that runs its function once
    TRANSPARENT = auto()  # a decorator that leaves what the function does as it is
    PROPERTY = auto()
    STATIC_METHOD = auto()
    CLASS_METHOD = auto()
    ABSTRACT = auto()
    HAS_FIELDS = auto()  # a base or decorator that makes a constructor from annotations
    ENUMERATION = auto()
    RUNS_ELSEWHERE = auto()  # another process or thread runs its `target`
    ASKS_USER = auto()
    EXITS = auto()
    EXPECTS_FAILURE = auto()  # a scope in which a test misuses an API on purpose
    DECLARES_OPTION = auto()


class Training(Role):
    FORWARD = auto()  # runs a model
    BACKWARD = auto()  # back-propagates from the receiver, or else from the first argument
    UPDATE = auto()  # changes weights: an optimizer step or a fit
    FITS = auto()  # an update that goes over a whole data set
    PREDICT = auto()  # runs a model through a high-level method
    RUN_COMPILED = auto()  # runs a compiled function, which may update weights
    MAKES_OPTIMIZER = auto()
    KEEPS_STATE = auto()  # an optimizer with running averages
    STATE_IF_MOMENTUM = auto()
    STARTS_STATE = auto()  # gives a functional optimizer's first state
    USES_OPTIMIZER = auto()  # hands an optimizer to the receiver for its later updates
    MAKES_WEIGHTS = auto()
    WEIGHTS_OF = auto()  # gives the weights of the receiver
    LOADS_STATE = auto()  # overwrites or resets the receiver's state, or else the first argument's
    FREEZES = auto()


class Autograd(Role):
    NO_GRAD = auto()  # a scope, or a switch, that stops recording
    SETS_GRAD_MODE = auto()  # the same if its first argument is false
    ENABLES_GRAD = auto()
    KEEPS_GRAPH = auto()  # the result is attached if an input is
    ALSO_INDICES = auto()  # the second item of the result holds indices
    DETACHES = auto()  # no gradient flows through it


class Tracing(Role):
    TRACES = auto()  # runs a function to record a graph, not once per call
    DIFFERENTIATES = auto()
    OWN_DRIVER = auto()  # of a kind: a trainer clears, steps and switches modes for it


class Graph(Role):
    ADDS_NODES = auto()  # in graph mode
    ADDS_NODES_IF_FETCHED = auto()  # a method that other libraries have too
    TRAIN_OP = auto()
    ASSIGNS = auto()
    INITIALIZES = auto()  # groups the initializers of all global, or all local, variables
    EAGER_WITH_STEP = auto()  # a summary that is written at once if it is given a `step`
    LOOKS_UP = auto()  # finds a tensor or variable by name
    RUNS = auto()
    RUNS_IF_GIVEN_TENSORS = auto()  # `run` on an object that may be a session
    RUNS_IF_GRAPH_MODE = auto()
    SHOWS_GRAPH_MODE = auto()
    SHOWS_EAGER_MODE = auto()
    NEW_GRAPH = auto()
    CLEARS_GRAPH = auto()
    ENTERS_GRAPH = auto()
    OPENS_SESSION = auto()
    SOFT_SESSION = auto()  # runs the graph with soft placement on
    SESSION_CONFIG = auto()
    DEVICE_SCOPE = auto()
    NAMES_GPU = auto()  # returns the name of one
    NO_GPU_KERNEL = auto()  # `Row.note` names the op


class Data(Role):
    SHUFFLES_IN_PLACE = auto()
    SHUFFLED = auto()  # the result is in random order
    RANDOM = auto()
    SHAPED = auto()  # makes an array whose shape is given by `size`, `shape`, or else its arguments
    ROW_WISE = auto()  # the result has the rows of the receiver, or else of the first argument
    MAKES_LOADER = auto()
    FRESH_ITERATOR = auto()  # starts at the first item of the receiver, or else of the first argument
    NEXT_ITEM = auto()
