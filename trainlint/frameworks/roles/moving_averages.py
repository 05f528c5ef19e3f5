"""Roles around the moving averages of batch norm in graph mode."""

from enum import auto

from trainlint.frameworks.table import Role


class Averages(Role):
    DEFERS_UPDATES = auto()  # a layer that leaves them in a collection, if `training` is true
    MAKES_LAYER = auto()  # an object that does so when it is called, or keeps them in `OWN_UPDATES`
    TRAINS_BY_DEFAULT = auto()  # one of `DEFERS_UPDATES` whose flag is true unless it is given
    NAMES_COLLECTION = auto()  # the key of that collection
    READS_COLLECTION = auto()  # gives a copy of the collection `key`
    RUNS_UPDATES = auto()  # a helper that makes its train op run them
    SETS_DEFAULTS = auto()  # a scope that may change any argument of a layer
    DEPENDS_ON = auto()  # a scope whose ops run its argument first
    RUNS_TRAIN_OP = auto()  # hands `train_op` to a loop that runs nothing else


TRAINING_FLAGS = ("training", "is_training")
COLLECTION_NAME = "update_ops"
OWN_UPDATES = ("updates", "get_updates_for")  # attributes of layers and models
SHARING_KEYWORD = "reuse"  # with it, a layer may use the averages of another
