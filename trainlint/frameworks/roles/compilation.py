"""Roles of calls that compile, trace or differentiate functions, and of what must stay out of a trace."""

from enum import auto

from trainlint.frameworks.table import Role


class Compiles(Role):
    EACH_WRAPPER = auto()  # a wrapper that compiles its function even if another has done so
    EACH_FUNCTION = auto()  # one that shares the work with other wrappers of the same function object
    EACH_DEFINITION = auto()  # one that also sees through bound methods and other wrappers
    EXPRESSION = auto()  # compiles its `outputs` at once
    EXPRESSION_ONCE = auto()  # compiles and runs its receiver, which remembers the result
    MODEL = auto()  # makes the receiver trace its steps again
    IN_GRAPH_MODE = auto()  # a wrapper that compiles where `SETS_MODE` has chosen that
    SETS_MODE = auto()  # with `mode`
    GRAPH_MODE = auto()  # a value of that argument, as is 0
    EAGER_MODE = auto()  # another, as is 1
    SWITCHED_OFF = auto()  # from here on, traced functions run as plain Python


class Traced(Role):
    FREEZES_PYTHON = auto()  # the function's Python code runs once, whatever the mode
    ITERATES = auto()  # and what it records runs again and again
    ON_NUMBERS = auto()  # a wrapper that traces again for each Python number that it is given
    ON_STATIC_ARGUMENTS = auto()  # one that does so for the arguments that it is told are static
    WHEN_FITTED = auto()  # runs a layer, whose code `FITS` will trace
    FITS = auto()


class Gradient(Role):
    SUMS_OUTPUTS = auto()  # a wrapper that differentiates all outputs together, unless `has_aux`
    NEEDS_ONE_OUTPUT = auto()  # one that refuses several outputs, unless `has_aux`
    BY_WEIGHTS = auto()  # one that differentiates by the weights of a model
    SLOW_UNCOMPILED = auto()  # `Row.note` names the wrapper that compiles it


class Host(Role):
    """What happens in the Python process, and not on the device."""

    ARRAY_FUNCTION = auto()  # works on plain numbers and arrays, and gives no tensor
    DRAWS = auto()
    MAKES_GENERATOR = auto()
    READS_CLOCK = auto()
    GIVES_NUMBER = auto()  # a Python number, whatever it is given
    NUMBER_WITHOUT_SIZE = auto()  # a draw that gives one unless it gets a `size`, or any unnamed argument
    KEEPS_NUMBER = auto()  # a Python number, if it is given nothing else
    COUNTS = auto()  # its items are Python numbers
    SHOWS = auto()  # prints or plots
    WAITS = auto()  # for the receiver, or else the first argument, and may copy it to the host
    WAITS_FOR_ALL = auto()
    FREES_CACHE = auto()
    UPLOADS = auto()  # copies the receiver, or else the first argument, to a device
    NAMES_DEVICE = auto()
