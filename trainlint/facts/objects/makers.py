"""Whose code a call runs, and so who made a value."""

from enum import Flag, auto

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.libraries import is_standard_library, names_framework_member
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import taken_from
from trainlint.facts.order.positions import in_order
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Attribute, Call, Class, Element, Function, Item, Unknown, Value


class Maker(Flag):
    PROJECT = auto()  # code that was followed
    DESCRIBED = auto()  # a library call that has a row
    CALLER = auto()  # a parameter that no known call passes, or a name from a missing file
    HOLDER = auto()  # an attribute or an item that the followed code did not put there: `args.model`

    # Calls of which nothing is known, by what is called.
    UNFOLLOWED = auto()  # a function or class of the project
    STANDARD_LIBRARY = auto()
    FRAMEWORK = auto()  # a member, without a row, of a library that has rows
    OTHER_LIBRARY = auto()  # or a file that is absent from the project
    METHOD = auto()  # `env.reset()`
    CALLABLE = auto()  # `net(x)`: it may be a model, a loss or a transform

    UNNAMED = UNFOLLOWED | METHOD | CALLABLE  # not called by a name that a library gives it
    UNFAMILIAR = UNNAMED | OTHER_LIBRARY  # neither Python's nor a framework's own
    UNKNOWN_CODE = UNFAMILIAR | STANDARD_LIBRARY | FRAMEWORK
    UNKNOWN = UNKNOWN_CODE | CALLER


def maker_of(value: Value) -> Maker:
    """Who made exactly this value. To look through aliases and branches, use `made_by`."""
    if isinstance(value, Unknown):
        return Maker.CALLER
    if isinstance(value, (Attribute, Item, Element)):
        return Maker.HOLDER
    if not isinstance(value, Call) or value.function:
        return Maker.PROJECT
    if not value.is_opaque:
        return Maker.DESCRIBED
    if isinstance(value.callee, (Function, Class)):
        return Maker.UNFOLLOWED
    if value.api is None:
        return Maker.METHOD if value.receiver else Maker.CALLABLE
    if is_standard_library(value):
        return Maker.STANDARD_LIBRARY
    return Maker.FRAMEWORK if names_framework_member(value.callee) else Maker.OTHER_LIBRARY


def made_by(value: Value, makers: Maker) -> Answer:
    """Whether one of `makers` made the object. With `build() if resume else Net()`, that is a maybe."""
    candidates = in_order(objects(value))
    made = [candidate for candidate in candidates if maker_of(candidate) in makers]
    if not made:
        return NEVER
    return always(*made) if len(made) == len(candidates) else maybe("branch", value, *made)


def source_made_by(value: Value, makers: Maker) -> Value | None:
    """What one of `makers` made and `value` is taken from, as `load()` in `load().layers[0].output()`."""
    return next((source for source in taken_from(value) if maker_of(source) in makers), None)


def is_unknown_call(node: Node) -> bool:
    """A quick test for `Maker.UNKNOWN_CODE`, which the other primitives make at each step of a search."""
    return isinstance(node, Call) and node.is_opaque
