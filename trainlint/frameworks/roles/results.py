"""The form of what a call returns."""

from enum import auto

from trainlint.frameworks.table import Role


class Returns(Role):
    ONE_NUMBER = auto()  # unless it is given more than the parameters in its signature
    ONE_TENSOR = auto()  # of a constructor: its layer gives one when called, unless it has `SEVERAL` too
    AS_LAST_PART = auto()  # of a constructor: its layer gives what its last argument does
    SEVERAL = auto()  # a tuple of tensors; of a constructor, when its layer is called
    PAIRED_STATE = auto()  # the same, but the second item is a pair
    OTHER_FORM = auto()  # may be something other than one tensor or a plain tuple of them
    JOINED = auto()  # one tensor from a sequence of them
