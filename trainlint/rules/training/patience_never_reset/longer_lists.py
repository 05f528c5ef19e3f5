"""Whether the lists that grow with the epochs, as with `losses.append(loss)`, may get longer."""

from trainlint.api import Program
from trainlint.api.data import RESHAPING, lists_filled_by, readers_of_lists
from trainlint.api.flow import ANYTHING, formats_or_prints, is_loop_variable, sources_of
from trainlint.api.libraries import last_name, words
from trainlint.api.roles import Python
from trainlint.api.trace import Call, Constant, Container, Loop, Node, Operation, Value, Write

_PAIRING = words("plot semilogy")  # their arguments must be equally long


def takes_more_entries(program: Program, loop: Loop) -> bool:
    """Whether all readers of the lists that `loop` fills are known to take longer ones."""
    readers = readers_of_lists(program, lists_filled_by(program, loop))
    lists = readers.same_length

    def grows_alike(value: Value) -> bool:
        """Whether `value` is one number or text, or has a length that follows from the iterations."""
        if isinstance(value, Constant) or formats_or_prints(value):
            return True
        sources = sources_of(program, [value], ANYTHING.stopping_at(lists.__contains__))
        return any(source in lists or is_loop_variable(source, loop) for source in sources)

    def takes_more(use: Node) -> bool:
        match use:
            case Write(sort="item", owner=Value() as table):
                return use.value not in lists or (isinstance(table, Container) and table.collection == "dict")
            case Operation() if not formats_or_prints(use):
                return all(map(grows_alike, use.operands))
            case Call() if last_name(use) in RESHAPING:
                return False
            case Call(method="index", arguments=[sought]):  # as in `scores.index(max(scores))`
                return sought in readers.uses or sought in readers.holders
            case Call() if Python.LENGTH in use.roles or use.api == "builtins.enumerate":
                return True
            case Call() if last_name(use) in _PAIRING and not all(map(grows_alike, use.arguments)):
                return False
        return readers.takes_any_length(use)

    return not readers.is_unpacked and all(map(takes_more, readers.uses))
