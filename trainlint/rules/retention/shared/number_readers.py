"""Whether the code that reads stored tensors would work as well on Python numbers."""

import re

from trainlint.facts.api_names import RECORDING_NAMES, words
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import direct_uses, formula_parts, is_stand_in, is_text, origins, uses
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Host, Python
from trainlint.interpreter.alternatives import is_none, options, stands_for
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Exit, Write, Yield
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Constant,
    Container,
    Item,
    Operation,
    Position,
    Slice,
    Tuple,
    Value,
)
from trainlint.rules.retention.shared.graph_readers import readers, top_level_names

# They give the same answer for Python numbers as for tensors of one element, alone or in a list.
_NUMBER_FUNCTIONS = words(
    """abs bool enumerate float format int list max min reversed sorted str sum
    tuple zip""",
    "builtins",
)
# They reach variables without the program naming them.
_NAME_LOOKUPS = frozenset({"builtins.eval", "builtins.exec", "builtins.globals", "builtins.locals"})

# Where a tensor gives `inf` or `nan`, the other operators raise for a Python number, or give a complex one.
_COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
_SAME_FOR_NUMBERS = _COMPARISONS | {"+", "-", "*", "neg", "pos", "not", "and", "or", "format"}
_FIELD_WITH_PART = re.compile(r"\{\w*[.\[]")  # as in "{0.shape}"


def number_readers(program: Program, write: Write) -> set[Node] | None:
    """All that reads what is stored, if it is in sight and works as well on Python numbers."""
    if write.owner is not None and not all(isinstance(each, Container) for each in options(write.owner)):
        return None
    if any(isinstance(each, (Tuple, Container)) for each in options(write.value)):
        return None  # what is picked out of a record cannot be told from the value that went in
    if _has_alias(program, write) or _looks_up_names(program):
        return None
    starts = list(objects(write.owner)) if write.owner else []
    if isinstance(write.value, Operation) and write.value.statement is write.statement:
        starts.append(write.value)
    reached = readers(program, starts, _passes_numbers_on)
    if write.context.path != program.path and top_level_names(reached):
        return None  # whoever imports that other file may read them
    formula = [each for each in formula_parts([write.value]) if each.statement is write.statement]
    checked = reached.union(each for each in formula if isinstance(each, Operation))
    is_fit = reached.isdisjoint(_returned(program)) and all(
        _takes_numbers(program, each, reached) for each in checked if each is not write
    )
    return reached if is_fit else None


@remembered
def _returned(program: Program) -> set[Value]:
    handed = [event.value for event in program.events(Exit) if event.value]
    return {*handed, *(held for each in handed for held in held_by(each))}


@remembered
def _looks_up_names(program: Program) -> bool:
    return any(call.api in _NAME_LOOKUPS for call in program.events(Call))


def _has_alias(program: Program, write: Write) -> bool:
    """Whether a total is kept elsewhere while it still grows. A tensor grows there too; a number does not."""
    if not (write.is_augmented and write.previous):
        return False
    earlier = origins([write.previous], is_stand_in)
    growing = {each.loop for each in earlier if isinstance(each, Carried)}
    return any(
        isinstance(each, (Write, Tuple, Container))
        and each not in (write, write.owner)
        and not growing.isdisjoint(each.loops)
        for each in direct_uses(program, write.value)
    )


def _passes_numbers_on(node: Node) -> bool:
    if isinstance(node, Operation):
        return node.symbol != "format"
    return not isinstance(node, Call) or Autograd.DETACHES not in node.roles


def _takes_numbers(program: Program, node: Node, reached: set[Node]) -> bool:
    if _spells_out(node) and not _is_only_shown(program, node):
        return False
    match node:
        case Operation(symbol="is" | "is not"):
            return any(map(is_none, node.operands))
        case Call(method="format", receiver=Value() as template) if not _has_plain_fields(template):
            return False
        case Call(receiver=Value() as receiver) if receiver in reached:
            return _is_collection(receiver) and "key" not in node.keywords
        case Call(subject=Value() as sized) if Python.LENGTH in node.roles:
            return _is_collection(sized)
        case Call():
            is_plain = node.api in _NUMBER_FUNCTIONS or Host.ARRAY_FUNCTION in node.roles
            is_described = is_plain or (node.receiver is not None and node.result is not None)
            return Host.SHOWS in node.roles or (
                is_described and "key" not in node.keywords
            )  # a key gets items
        case Attribute() | Item() if stands_for(node) is None:
            return node.base not in reached or _is_collection(node.base)
        case Operation(symbol="/", operands=[_, divisor]):
            return _is_positive(program, divisor, reached)
        case Operation():
            return node.symbol in _SAME_FOR_NUMBERS
        case Write():
            return node.owner is None or _is_collection(node.owner)
    return not isinstance(node, Yield)


def _has_plain_fields(template: Value) -> bool:
    return all(
        isinstance(each, Constant) and not _FIELD_WITH_PART.search(str(each.value))
        for each in options(template)
    )


def _spells_out(node: Node) -> bool:
    """Whether it gives `tensor(0.5)` for a tensor, where a format gives `0.5`."""
    if isinstance(node, Operation) and node.symbol == "format":
        template = node.operands[0]
        return isinstance(template, Constant) and re.search("%[sr]", str(template.value)) is not None
    return isinstance(node, Call) and node.api == "builtins.str"


def _is_only_shown(program: Program, text: Node) -> bool:
    def passes_on(node: Node) -> bool:
        if isinstance(node, Operation):
            return node.symbol in ("+", "format")
        return is_stand_in(node) or (isinstance(node, Call) and node.method == "format")

    return isinstance(text, Value) and all(
        passes_on(each)
        or is_text(each)
        or (isinstance(each, Write) and each.sort == "variable")
        or (isinstance(each, Call) and each.method in RECORDING_NAMES)
        for each in uses(program, text, passes_on)
    )


def _is_positive(program: Program, value: Value, reached: set[Node]) -> bool:
    """Whether a divisor is above zero once a step has run. The length of the data is taken to be."""
    match value:
        case Operation(symbol="+", operands=[Position(), other] | [other, Position()]):
            return _is_positive(program, other, reached)
        case Operation(symbol="+" | "*"):
            return all(_is_positive(program, each, reached) for each in value.operands)
        case Call(subject=Value() as sized) if Python.LENGTH in value.roles:
            return sized in reached or not any(map(_may_be_empty, options(sized)))
    return (number(program, value) or 0) > 0


def _may_be_empty(value: Value) -> bool:
    """Whether it is a list that the program fills, or a selection of rows."""
    return isinstance(value, Container) or (isinstance(value, Item) and not isinstance(value.key, Constant))


def _is_collection(value: Value) -> bool:
    return all(
        isinstance(each, (Container, Tuple))
        or (isinstance(each, Item) and isinstance(each.key, Slice) and _is_collection(each.base))
        for each in options(value)
    )
