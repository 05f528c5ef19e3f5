"""Whether the code that reads stored tensors would work as well on Python numbers, after `.item()`."""

import re

from trainlint.api import Program, remembered
from trainlint.api.flow import (
    ANYTHING,
    OBJECT,
    direct_uses,
    formats_or_prints,
    formula_parts,
    is_alias,
    is_none,
    may_be_instance,
    number,
    options,
    readers_of,
    sources_of,
    uses_of,
)
from trainlint.api.libraries import RECORDING_NAMES, words
from trainlint.api.objects import held_by, objects
from trainlint.api.roles import Autograd, Host, Python
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Constant,
    Container,
    Exit,
    Item,
    Node,
    Operation,
    Position,
    Slice,
    Tuple,
    Value,
    Write,
    Yield,
)
from trainlint.rules.retention.shared.graph_readers import top_level_names

# They give the same answer for Python numbers as for tensors of one element, alone or in a list.
_NUMBER_FUNCTIONS = words(
    "abs bool enumerate float format int list max min reversed sorted str sum tuple zip", "builtins"
)
# Where a tensor gives `inf` or `nan`, the other operators raise for a Python number, or give a complex one.
_NUMBER_OPERATORS = words("< <= > >= == != + - * neg pos not and or format")
# They reach variables without the program naming them.
_NAME_LOOKUPS = words("eval exec globals locals", "builtins")
_FIELD_WITH_PART = re.compile(r"\{\w*[.\[]")  # as in "{0.shape}"

# What would change from a tensor to a number along with its input.
_CHANGES_TYPE = ANYTHING.stopping_at(
    lambda value: (
        Autograd.DETACHES in value.roles or (isinstance(value, Operation) and formats_or_prints(value))
    )
)


def number_readers(program: Program, write: Write) -> set[Node] | None:
    """All that reads what `write` stores, or `None` unless all of it is known to work on Python numbers."""
    if write.owner is not None and not all(isinstance(owner, Container) for owner in options(write.owner)):
        return None
    if may_be_instance(write.value, Tuple, Container):
        return None  # what is picked out of a record cannot be told from the value that went in
    if _has_alias(program, write) or _looks_up_names(program):
        return None
    stores = list(objects(write.owner)) if write.owner else []
    if isinstance(write.value, Operation) and write.value.statement is write.statement:
        stores.append(write.value)
    readers = readers_of(program, stores, _CHANGES_TYPE)
    if write.context.path != program.path and top_level_names(readers):
        return None  # whoever imports that other file may read them
    if not readers.isdisjoint(_returned_values(program)):
        return None
    formula = (part for part in formula_parts([write.value]) if isinstance(part, Operation))
    checked = {*readers, *(part for part in formula if part.statement is write.statement)} - {write}
    return readers if all(_takes_numbers(program, node, readers) for node in checked) else None


@remembered
def _returned_values(program: Program) -> set[Value]:
    results = [event.value for event in program.events(Exit) if event.value]
    return {*results, *(held for result in results for held in held_by(result))}


@remembered
def _looks_up_names(program: Program) -> bool:
    return any(call.api in _NAME_LOOKUPS for call in program.events(Call))


def _has_alias(program: Program, write: Write) -> bool:
    """Whether a total is kept elsewhere while it still grows. `+=` changes a tensor there, but no number."""
    if not (write.is_augmented and write.previous):
        return False
    earlier = sources_of(program, [write.previous], OBJECT)
    growing_in = {total.loop for total in earlier if isinstance(total, Carried)}
    return any(
        isinstance(use, (Write, Tuple, Container))
        and use not in (write, write.owner)
        and not growing_in.isdisjoint(use.loops)
        for use in direct_uses(program, write.value)
    )


def _takes_numbers(program: Program, node: Node, readers: set[Node]) -> bool:
    if _spells_out_type(node) and not (isinstance(node, Value) and _is_only_shown(program, node)):
        return False
    match node:
        case Operation(symbol="is" | "is not"):
            return any(map(is_none, node.operands))
        case Call(method="format", receiver=Value() as template) if not _has_plain_fields(template):
            return False
        case Call(receiver=Value() as receiver) if receiver in readers:
            return _is_collection(receiver) and "key" not in node.keywords
        case Call(subject=Value() as sized) if Python.LENGTH in node.roles:
            return _is_collection(sized)
        case Call() if Host.SHOWS in node.roles:
            return True
        case Call():
            is_plain = node.api in _NUMBER_FUNCTIONS or Host.ARRAY_FUNCTION in node.roles
            is_followed = node.receiver is not None and node.result is not None
            return (is_plain or is_followed) and "key" not in node.keywords  # a key function gets the items
        case Attribute() | Item() if not is_alias(node):
            return node.base not in readers or _is_collection(node.base)
        case Operation(symbol="/", operands=[_, divisor]):
            return _is_positive(program, divisor, readers)
        case Operation():
            return node.symbol in _NUMBER_OPERATORS
        case Write():
            return node.owner is None or _is_collection(node.owner)
    return not isinstance(node, Yield)


def _has_plain_fields(template: Value) -> bool:
    return all(
        isinstance(text, Constant) and not _FIELD_WITH_PART.search(str(text.value))
        for text in options(template)
    )


def _spells_out_type(node: Node) -> bool:
    """Whether `node` is `str(x)` or `"%s" % x`, which give `tensor(0.5)` where other formats give `0.5`."""
    match node:
        case Operation(symbol="format", operands=[Constant(value=template), *_]):
            return re.search("%[sr]", str(template)) is not None
    return isinstance(node, Call) and node.api == "builtins.str"


def _is_only_shown(program: Program, text: Value) -> bool:
    def builds_text(node: Node) -> bool:
        if isinstance(node, Operation):
            return node.symbol in ("+", "format")
        return is_alias(node) or (isinstance(node, Call) and node.method == "format")

    return all(
        builds_text(use)
        or formats_or_prints(use)
        or (isinstance(use, Write) and use.kind == "variable")
        or (isinstance(use, Call) and use.method in RECORDING_NAMES)
        for use in uses_of(program, [text], ANYTHING.stopping_at(lambda value: not builds_text(value)))
    )


def _is_positive(program: Program, divisor: Value, readers: set[Node]) -> bool:
    """Whether `divisor` is above zero once a step has run. The length of the data is taken to be."""
    match divisor:
        case Operation(symbol="+", operands=[Position(), other] | [other, Position()]):
            return _is_positive(program, other, readers)
        case Operation(symbol="+" | "*"):
            return all(_is_positive(program, operand, readers) for operand in divisor.operands)
        case Call(subject=Value() as sized) if Python.LENGTH in divisor.roles:
            return sized in readers or not any(map(_may_be_empty, options(sized)))
    return (number(program, divisor) or 0) > 0


def _may_be_empty(value: Value) -> bool:
    """Whether `value` is a list that the program fills, or a selection of rows."""
    return isinstance(value, Container) or (isinstance(value, Item) and not isinstance(value.key, Constant))


def _is_collection(value: Value) -> bool:
    return all(
        isinstance(option, (Container, Tuple))
        or (isinstance(option, Item) and isinstance(option.key, Slice) and _is_collection(option.base))
        for option in options(value)
    )
