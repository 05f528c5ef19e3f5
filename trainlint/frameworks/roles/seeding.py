"""Roles of the calls that use global random generators. `Seeds` and `Draws` have the same members."""

from enum import auto

from trainlint.frameworks.table import Role


class Seeds(Role):
    """Sets a generator from the argument `seed`. Each value is the call to recommend."""

    PYTHON = "random.seed"
    NUMPY = "numpy.random.seed"
    TORCH = "torch.manual_seed"
    TENSORFLOW = "tf.random.set_seed"
    KERAS = "keras.utils.set_random_seed"
    MINDSPORE = "mindspore.set_seed"


class Draws(Role):
    """Takes numbers from a generator, unless it is given one of `OWN_RANDOMNESS`.

    A loader does so on each pass, if `shuffle` is true.
    """

    PYTHON = auto()
    NUMPY = auto()
    TORCH = auto()
    TENSORFLOW = auto()
    KERAS = auto()
    MINDSPORE = auto()


class Chance(Role):
    RESTORES = auto()  # puts a generator back into an earlier state
    WHEN_RUN = auto()  # makes a layer that draws each time that it is run
    FIRST_WEIGHTS = auto()  # draws only to initialize
    DRIVES_LOADERS = auto()  # seeds the generator that the framework's loaders shuffle with
    NEW_GENERATOR = auto()  # seeded by the operating system unless it is given an argument


HOST_SEEDS = (Seeds.PYTHON, Seeds.NUMPY)  # of the generators that a trace cannot record
OWN_RANDOMNESS = ("generator", "random_state", "seed")
OWN_ORDER = frozenset({"generator", "random_state", "shuffle"})  # keywords that decide how a split is drawn
