"""Roles of calls that change nothing, and the attributes that frameworks read from their objects."""

from dataclasses import dataclass
from enum import auto

from trainlint.frameworks.table import Kind, Role


class Effect(Role):
    ONLY_RETURNS = auto()  # gives a changed copy of the receiver, or else of the first argument
    ONLY_RETURNS_FOR_TENSORS = auto()  # other objects with such a method change in place
    NEVER_FOR_SHOW = auto()  # nobody calls it just to look at the result
    GIVES_SEVERAL = auto()  # the result may be more than that one copy
    KEEPS_FORM = auto()  # the copy has the shape and the type of elements that the original has
    MOVES = auto()  # to a device, unless it is given a type
    BATCHES = auto()
    TESTS_FOR_TENSOR = auto()
    UPDATES_COPY = auto()  # of the array in `array.at[index]`


@dataclass(frozen=True)
class Setting:
    """An attribute that a framework reads. Python lets any other name be set beside it."""

    name: str
    owner: Kind | str  # a kind of object, or a module
    is_distinctive: bool = False  # a name close to it means this one, whatever the object


@dataclass(frozen=True)
class Misplaced:
    """An attribute that means something elsewhere, but nothing on this kind of object."""

    name: str
    owner: Kind
    instead: str  # code, in which `{owner}` and `{value}` stand for the two sides of the assignment
    is_drop_in: bool = False  # that code is one statement that can take the assignment's place


IN_PLACE_SWITCHES = ("out", "inplace", "copy")  # keywords that may make a call change its input
SETTINGS: list[Setting] = []
MISPLACED: list[Misplaced] = []
