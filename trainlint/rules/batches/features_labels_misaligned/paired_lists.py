"""A data set that shuffles one of two lists which `__getitem__` reads with the same index."""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, step
from trainlint.api.code import syntax, walk
from trainlint.api.data import methods_of
from trainlint.api.objects import known_changes, objects
from trainlint.api.order import frames_around, is_later, self_of
from trainlint.api.roles import Data
from trainlint.api.trace import Call, Class, Loop, Value, Write


def lists_shuffled_apart(program: Program) -> Iterator[Report | Doubt]:
    for shuffle in program.calls(Data.SHUFFLES_IN_PLACE):
        owners = filter(None, map(self_of, frames_around(shuffle)))
        owner = next((each for each in owners if _read_by_index(each.of)), None)
        if not (owner and shuffle.given):
            continue
        held = filter(None, map(owner.attributes.values.get, _read_by_index(owner.of)))
        lists = {each: not objects(each).isdisjoint(objects(shuffle.given[-1])) for each in held}
        own, others = ([each for each in lists if lists[each] is wanted] for wanted in (True, False))
        if not (own and others) or not all(_is_left_alone(program, each, shuffle) for each in others):
            continue
        message = (
            f"`{program.text(shuffle)}` reorders one of the lists that `{owner.of.name}` reads together, "
            "so rows are paired with the wrong labels"
        )
        fillings = _loops_that_fill(program, own[0])
        if shared := [
            loop for each in others for loop in _loops_that_fill(program, each) if loop in fillings
        ]:
            witness = [step(shared[0], "the lists are filled in step"), step(shuffle, "this reorders one")]
            yield Report(shuffle, message, "Shuffle the pairs, or leave it to the loader.", witness)
        else:  # two domains may be meant to be unpaired
            yield Doubt(shuffle, Cause("purpose", shuffle), message)


def _read_by_index(of: Class) -> list[str]:
    """`name`, for each `self.name[index]` in `__getitem__`."""
    getitem = methods_of(of).get("__getitem__")
    parameters = [parameter.name for parameter in getitem.parameters] if getitem else []
    names = []
    for code in walk(getitem) if getitem else ():
        match code:
            case syntax.Subscript(
                base=syntax.Attribute(base=syntax.Name() as own) as read, key=syntax.Name() as key
            ):
                names += [read.name] if [own.name, key.name] == parameters else []
    return names


def _is_left_alone(program: Program, rows: Value, shuffle: Call) -> bool:
    """Whether `rows` is complete before `shuffle`, and gets no order of its own."""
    made = objects(rows)
    shuffled = (each for call in program.calls(Data.SHUFFLES_IN_PLACE) for each in call.given)
    return all(made.isdisjoint(objects(each)) for each in shuffled) and not any(
        is_later(event, shuffle) for event in (*made, *known_changes(program, rows))
    )


def _loops_that_fill(program: Program, rows: Value) -> list[Loop]:
    changes = (change for change in known_changes(program, rows) if isinstance(change, Write))
    return [change.loops[-1] for change in changes if change.kind == "append" and change.loops]
