"""Programs that count on a loader giving its rows in the same order in every epoch."""

from trainlint.facts.dataflow import changes_with, direct_uses, formula_parts, is_same_each_pass, uses
from trainlint.facts.datasets.samplers import Replay
from trainlint.facts.objects import is_or_holds
from trainlint.facts.program import Program
from trainlint.frameworks.roles.core import Data, Python
from trainlint.frameworks.roles.datasets import Pipeline
from trainlint.link.contexts import Loop, Node
from trainlint.link.events import Write
from trainlint.link.values import Call, Carried, Element, Item, Position, Slice, Value


def may_rely_on_order(program: Program, replay: Replay) -> bool:
    """Whether something outside the loader may be matched with its batches by their position."""
    readers = (*direct_uses(program, replay.loader), *direct_uses(program, replay.sampler))
    if any(_is_zip(each) or (_reads_through(each) and each.index < replay.epochs.index) for each in readers):
        return True
    batches = replay.batches
    if not isinstance(batches, Loop):
        return False
    picked = [(item.base, item.key) for item in program.events(Item, batches)]
    picked += [(each.owner, each.key) for each in program.events(Write, batches) if each.owner and each.key]
    return (
        _keeps_results_for_next_epoch(program, batches, replay.epochs)
        or bool(program.calls(Data.NEXT_ITEM, inside=batches))
        or any(
            is_same_each_pass(table, replay.epochs) and _is_place_in_epoch(key, batches, replay.epochs)
            for table, key in picked
        )
    )


def _keeps_results_for_next_epoch(program: Program, batches: Loop, epochs: Loop) -> bool:
    """Whether a list with an item for each batch outlives its epoch, to be compared with the next one."""

    def keeps_rows(node: Node) -> bool:
        return is_or_holds(node) or not node.roles.isdisjoint({Pipeline.STACKS, Data.ROW_WISE})

    lists = (each.owner for each in program.events(Write, batches) if each.sort == "append")
    return any(
        isinstance(use, Carried) and use.loop is epochs
        for each in lists
        if each and epochs in each.loops
        for use in uses(program, each, keeps_rows)
    )


def _is_zip(use: Node) -> bool:
    return isinstance(use, Call) and use.api == "builtins.zip"


def _reads_through(use: Node) -> bool:
    """A fresh iterator is there for a look at the first batch."""
    return isinstance(use, Element) or (
        Python.SAME_ITEMS in use.roles and Data.FRESH_ITERATOR not in use.roles
    )


def _is_place_in_epoch(key: Value, batches: Loop, epochs: Loop) -> bool:
    bounds = [each for each in (key.start, key.stop) if each] if isinstance(key, Slice) else [key]
    counts = any(
        isinstance(each, (Position, Carried)) and each.loop is batches for each in formula_parts(bounds)
    )
    return counts and not changes_with(key, epochs)
