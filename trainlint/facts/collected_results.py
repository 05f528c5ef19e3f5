"""The lists that a loop fills, as with `losses.append(loss)`, and whether their readers take any length.

A fix that makes a loop run longer or shorter changes the length of these lists.
"""

from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.call_stack import running_function
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import direct_uses, formats_or_prints, is_alias
from trainlint.facts.flow.row_ways import ROW_BY_ROW
from trainlint.facts.flow.searches import reached_by, uses_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.libraries import last_name
from trainlint.facts.library_names import REDUCING, words
from trainlint.facts.loops import iterated
from trainlint.facts.objects.contents import contents_of, flattened
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Data, Pipeline, Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Frame, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Generator,
    Item,
    Operation,
    Slice,
    Tuple,
    Value,
)

RESHAPING = words("reshape view")
# They take a list with any number of entries, and their result does not show how many.
_TAKE_ANY_LENGTH = REDUCING | words("""append argmax argmin average clear dump dumps extend fmean format hist
    info median nanmean plot repr save savetxt savez semilogy std str var writerow""")
_TABLES = words("DataFrame Series")  # their columns must be equally long
_KEEP_ENTRIES = {Data.ROW_WISE, Python.SAME_ITEMS, Python.SAME_OBJECT, Python.COPIES, Pipeline.STACKS}


def lists_filled_by(program: Program, loop: Loop) -> list[Value]:
    """The lists that grow with each iteration, in `loop` itself or in a loop that it yields to."""
    if loop.kind == "callers":
        return []
    if loop.kind == "comprehension":
        return _containers_by_code(program).get((running_function(loop), loop.syntax), [])
    appended_to = (
        write.owner
        for filling in (loop, *loops_over(program, generators_running(program, loop)))
        for write in program.events(Write, filling)
        if write.kind == "append" and write.owner and filling not in write.owner.loops
    )
    return list(dict.fromkeys(appended_to))


def generators_running(program: Program, loop: Loop) -> list[Value]:
    """The generator object, if `loop` is written in a generator function that the program calls."""
    function = running_function(loop)
    result = function.call.result if isinstance(function, Frame) else None
    return [result] if isinstance(result, Generator) else []


def loops_over(program: Program, sources: list[Value]) -> list[Loop]:
    return [loop for source in sources for loop in _loops_by_source(program).get(source, ())]


def keeps_entries(node: Node) -> bool:
    """Whether `node` has the same entries as its input, as `list(x)` and `np.array(x)` have."""
    return isinstance(node, (Choice, Carried)) or not node.roles.isdisjoint(_KEEP_ENTRIES)


def is_only_a_divisor(program: Program, length: Call) -> bool:
    """Whether `length` is only shown, or used in a division such as `total / len(losses)`."""
    return all(
        not isinstance(use, (Call, Operation, Item, Slice))
        or formats_or_prints(use)
        or (isinstance(use, Operation) and use.symbol == "/")
        for use in direct_uses(program, length)
    )


@dataclass(frozen=True)
class ListReaders:
    """Where some lists go, as far as their length shows."""

    program: Program
    uses: list[Node]
    holders: set[Value]  # the values that have the length of a list, or hold one that has
    same_length: set[Value]  # the part of `holders` that has this length itself

    @property
    def is_unpacked(self) -> bool:
        """Whether an assignment such as `*full, last = results` takes one of the lists apart."""
        return not _unpacked(self.program).isdisjoint(self.same_length)

    def takes_any_length(self, use: Node) -> bool:
        if not isinstance(use, Call) or formats_or_prints(use):
            return True
        lists, name = self.same_length, last_name(use)
        if name in _TABLES:
            return all(
                isinstance(columns, Constant)
                or columns in lists
                or (isinstance(columns, Container) and lists.issuperset(contents_of(columns)))
                for columns in use.given
            )
        if Python.LENGTH in use.roles:
            return is_only_a_divisor(self.program, use)
        if Pipeline.JOINS in use.roles:  # as one of several parts, a list may have to match the others
            return any(given in lists or not lists.isdisjoint(options(given)) for given in use.given)
        if name in RESHAPING and all(number(self.program, size) != -1 for size in flattened(use.given)):
            return False
        return _shows_length(use) or name in _TAKE_ANY_LENGTH


def readers_of_lists(program: Program, lists: list[Value]) -> ListReaders:
    way = ANYTHING.stopping_at(lambda value: not _shows_length(value))
    holders = set(reached_by(program, lists, way))
    same_length = {*lists, *(value for value in holders if not isinstance(value, (Container, Tuple)))}
    return ListReaders(program, uses_of(program, lists, way), holders, same_length)


def _shows_length(value: Value) -> bool:
    """Whether `value` has an entry for each entry of its input, or holds its input."""
    if isinstance(value, Call):
        name = last_name(value)
        is_entry_by_entry = keeps_entries(value) or name in ROW_BY_ROW or name in RESHAPING
        return is_entry_by_entry and Pipeline.JOINS not in value.roles and name not in _TAKE_ANY_LENGTH
    return (isinstance(value, (Container, Tuple, Operation)) and not formats_or_prints(value)) or is_alias(
        value
    )


@remembered
def _unpacked(program: Program) -> set[Value]:
    subscripts = set(program.events(Item))
    parts = (item for item in program.trace.derived_by_class.get(Item, ()) if item not in subscripts)
    return {whole for part in parts if isinstance(part.key, Constant) for whole in options(part.base)}


@remembered
def _loops_by_source(program: Program) -> dict[Value, list[Loop]]:
    sources = ((iterated(loop), loop) for loop in program.events(Loop))
    return grouped((option, loop) for source, loop in sources if source for option in options(source))


@remembered
def _containers_by_code(program: Program) -> dict[tuple[Node, syntax.Syntax], list[Value]]:
    containers = program.trace.derived_by_class.get(Container, [])
    return grouped(((running_function(made), made.syntax), made) for made in containers)
