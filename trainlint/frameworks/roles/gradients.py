"""Roles for the life of gradients: how they are computed, kept, cleared and used."""

from enum import auto

from trainlint.frameworks.table import Role


class Gradients(Role):
    CLEARS = auto()  # those of the receiver's weights
    RETURNS = auto()  # gives gradients as its result, and leaves none on the weights
    DIVIDES = auto()  # back-propagates, and divides the loss by the number of accumulated batches
    GIVES_OPTIMIZERS = auto()  # those that a trainer holds, the same at each call
    NEW_TENSOR = auto()  # copies numbers into a tensor with no history
    LEAVES_TENSORS = auto()  # gives the receiver's numbers outside the framework
    DETACHES_IN_PLACE = auto()
    DISCRETE = auto()  # gives indices, labels, counts or draws, which have no gradient in any form
    RESCALES = auto()  # scales or clips the receiver in place
    CLIPS = auto()  # reads and limits the stored gradients of some weights
    SKIPS_STEPS = auto()  # a scope in which `step` and `zero_grad` act only on every few passes
    WATCHES = auto()  # asks for the receiver's gradient, and fails if that is detached
    SEVERAL_TENSORS = auto()  # gives a tuple of them
    CLIPS_VALUES = auto()  # clips each number by itself, and raises if no weight has a gradient
    AVERAGES = auto()  # gives a mean over the batch, unless `reduction` says otherwise
    AMPLIFIES = auto()  # scales a loss by a factor that is taken out of the gradients again


class Schedule(Role):
    MAKES = auto()
    ADVANCES = auto()


class Recurrent(Role):
    """Layers, by the form of their state."""

    GIVES_STATE = auto()  # the result is the state
    GIVES_OUTPUT_AND_STATE = auto()
    GIVES_ONE_TENSOR = auto()  # as the layers do that a cell is written from
    PAIR = auto()  # the state is two tensors


class Mode(Role):
    EVALUATION = auto()  # puts the receiver in evaluation mode
    SETS = auto()  # training mode, unless `mode` is false
    MATTERS = auto()  # a layer or network that acts differently in the two modes
