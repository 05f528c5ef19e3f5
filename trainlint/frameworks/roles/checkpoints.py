"""Roles of the calls that keep, save, restore and initialize weights."""

from enum import auto

from trainlint.frameworks.table import Role


class Weights(Role):
    VIEW = auto()  # the result shares its numbers with the receiver's weights
    COPYABLE_VIEW = auto()  # and a deep copy of it can be loaded back
    SHARES = auto()  # the result holds the very tensors of the receiver, or else of the first argument
    READS = auto()  # gives a copy of them
    SAVES = auto()  # writes to `path`
    RESTORES = auto()  # loads trained values into the receiver, or else into the first argument
    RESTORES_SESSION = auto()  # loads them into the variables of the session `sess`
    RESTORES_BACKEND_SESSION = auto()  # in graph mode, loads them into the session that the library keeps
    BACKEND_SESSION = auto()  # gives that session, or else makes its argument that session
    INITIALIZES_ALL = auto()  # an op that gives every variable its first value
    INITIALIZES_GIVEN = auto()  # the same for the variables in its first argument
    ALL_VARIABLES = auto()
    GROUPS = auto()  # an op that runs all its arguments
    INITIALIZES_IN_PLACE = auto()  # overwrites the receiver, or else the first argument
    COPIES_IN = auto()  # overwrites the receiver with the numbers of its argument
    SETS_DATA = auto()  # initializes the receiver if its argument is made by a call with `FIRST_VALUES`
    FIRST_VALUES = auto()
    VISITS_PARTS = auto()  # gives every layer or weight of the receiver, or runs a function on each


class Selection(Role):
    IS_BETTER = auto()  # whether its first argument improves on its second
    STOPS = auto()  # asks a framework to end training
    CHANGES_RATE = auto()  # may set a learning rate


# Searches and solvers import these too, so they do not show that a loop trains.
GENERAL_PACKAGES = frozenset({"numpy", "pandas", "scipy"})
