"""Roles of data sets, the stages of input pipelines, samplers and iterators."""

from enum import auto

from trainlint.frameworks.table import Role


class Pipeline(Role):
    SOURCE = auto()  # makes a data set from something that is not one
    READS_FILES = auto()  # a source that reads as it goes, or a call that reads one file
    SHUFFLES_UNLESS_TOLD = auto()  # a source that reshuffles on each pass unless `shuffle` is false
    RESHUFFLES = auto()  # a stage that does so unless `reshuffle_each_iteration` is false
    WRAPS = auto()  # a data set or sampler that draws on its first argument
    PAIRS = auto()  # pairs up the rows of its arguments, or of the tuple that is its first
    MAPS = auto()
    SERIAL_BY_DEFAULT = auto()  # a stage that uses one thread unless it is given `num_parallel_calls`
    CACHES = auto()
    BATCHES = auto()  # by `batch_size`
    UNBATCHES = auto()
    REPEATS = auto()
    PREFETCHES = auto()
    NEEDS_PREFETCH = auto()  # of a kind: its stages run only when asked, unless one prefetches
    TAKES = auto()  # the first `count` items
    SKIPS = auto()
    SPLITS = auto()  # into parts that each draw their own order, unless a seed pins it
    PINS_ORDER = auto()  # sets that seed
    SPLITS_AT_RANDOM = auto()  # once, when it is called
    RANDOM_OP = auto()  # draws anew on each run of a traced function
    RANDOM_LAYER = auto()  # makes a layer that does so
    SHUFFLES_TOGETHER = auto()  # gives each of its arguments back, all in one new order
    VIEWS_ROWS = auto()  # the result has the rows of the subject, and may share its memory
    STACKS = auto()  # makes one array of a list of rows
    JOINS = auto()  # puts arrays end to end, so their lengths may differ
    COMPARES = auto()  # a loss, which takes predictions and targets row by row


class Iteration(Role):
    ONE_SHOT = auto()  # the result can be gone through only once
    LIMITED_EPOCHS = auto()  # the same if `num_epochs` is 1


class Ranks(Role):
    SHARES_GRADIENTS = auto()  # makes each process train a copy of one model on batches of its own
    SETS_MODE = auto()  # does that for the whole process, if `parallel_mode` says "data parallel"
    SAMPLER = auto()  # deals rows out to the ranks, in an order that `set_epoch` changes
    SETS_EPOCH = auto()
    MANAGES_LOADER = auto()  # shards the loaders that it is given, and sets their epoch
    JOINS = auto()  # makes the process one of the ranks
    IDENTIFIES = auto()  # its result or its arguments may differ from rank to rank
