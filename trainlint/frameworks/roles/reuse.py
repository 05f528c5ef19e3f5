"""What matters when something that was built again and again is built once and reused."""

from enum import auto

from trainlint.frameworks.table import Role


class Reuse(Role):
    ONLY_READS = auto()  # changes nothing, and gives the same for the same arguments
    HAS_STATE = auto()  # a reused one goes on from where it was, or reports under another name
    ACTS_ONCE_PER_RUN = auto()  # two of them in one run act twice, but one that is fetched twice does not
    IS_USED_UP = auto()  # a reused one cannot do the work of a new one
    READS_COLLECTION = auto()  # takes in whatever the graph holds by then
    ADDS_TO_COLLECTION = auto()
    DELETES_CHECKPOINTS = auto()  # beyond `max_to_keep`, of those that it wrote itself
    MAKES_SLOTS = auto()  # if its optimizer keeps state
    FINALIZES_GRAPH = auto()
    SETS_VARIABLE = auto()  # an assignment that overwrites the whole value
    HASHABLE = auto()  # of a kind: it can be the key of a cache
    ZEROS = auto()
    ELEMENT_WISE = auto()  # the result has the shape of the tensors that it is given
    HOLDS_ARGUMENT = auto()  # a tensor that starts as its first argument
    MERGES_SUMMARIES = auto()
    SUMS_LOSSES = auto()  # all that the graph has collected
    TAKES_ANY_SHAPE = auto()  # it can be built on a tensor whose rank is unknown
    ADDS_DEPENDENCIES = auto()  # a scope whose ops make others run
    GIVES_VARIABLE = auto()  # a whole variable, as opposed to a slice or a tensor
    LISTS_VARIABLES = auto()


class Feeds(Role):
    """The arguments that a placeholder can stand for, whatever the graph's own types."""

    FLOATS = auto()  # `learning_rate`, `tensor` or `values`
    INTEGERS = auto()  # `indices`


class Rate(Role):
    """Where an optimizer keeps its learning rate."""

    IN_GROUPS = auto()
    IN_ATTRIBUTE = auto()
    IN_PARAMETER = auto()
