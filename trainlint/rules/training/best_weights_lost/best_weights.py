"""Weights that a loop keeps as its best without copying them."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.experiments.improvement import Contest, improvement_around, may_have_contest
from trainlint.facts.experiments.patience import early_stops
from trainlint.facts.flow.dataflow import is_same_each_pass, origins, uses
from trainlint.facts.objects.aliases import is_holder_or_item
from trainlint.facts.order.conditions import conditions
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import trains, updates
from trainlint.frameworks.roles import Data, Is, Python, Weights
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Guard, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)

SHALLOW_METHODS = ("copy", "items", "values")  # of a dict; `copy` of one tensor copies its numbers


@dataclass(frozen=True)
class LiveReference:
    write: Write
    views: list[Value]  # what it keeps: models, or their weights
    contest: Contest
    use: Node | None  # where it is taken for the best weights, unless that is left to a caller


def live_references(program: Program) -> Iterator[LiveReference]:
    """Weights that an improvement keeps for later without copying them."""
    seen: set[Value] = set()
    for write in program.events(Write):
        if not isinstance(write.context.straight_from, Guard) or write.sort == "append":
            continue
        if write.value in seen or not may_have_contest(program, write):
            continue
        views = views_in(program, write.value)
        contest = improvement_around(program, write) if views else None
        if not (contest and trains(program, contest.loop).possibly):
            continue
        if not any(_keeps_changing(program, view, contest) for view in views):
            continue
        if _is_rewritten(program, write) or _is_set_up(write, contest):
            continue
        if reference := _kept(program, write, views, contest):
            seen.update((write.value, *(view for view in views if Weights.VIEW in view.roles)))
            yield reference


def views_in(program: Program, value: Value) -> list[Value]:
    """The models and live weights that it is or holds."""

    def holds_same(each: Value) -> bool:
        if isinstance(each, Call):
            is_shallow = each.method in SHALLOW_METHODS and not isinstance(each.receiver, (Element, Item))
            return is_shallow or not each.roles.isdisjoint({Weights.SHARES, Python.SAME_ITEMS})
        if isinstance(each, Element):
            return each.loop.sort == "comprehension"
        return isinstance(each, (Container, Tuple)) or (isinstance(each, Item) and not _is_key(each))

    if program.is_a(value, Is.MODEL) or value in _updated_in_place(program):
        return [value]
    return [each for each in origins([value], holds_same) if _is_view(program, each)]


@remembered
def _updated_in_place(program: Program) -> set[Value]:
    """The arrays that `weights -= ...` changes. A plain number would be replaced instead."""
    return {
        update.value
        for update in updates(program)
        if isinstance(update, Write) and update.is_augmented and update.sort != "item" and update.previous
        if Data.SHAPED in identity(update.previous, at_first=True).roles
    }


def _is_key(item: Item) -> bool:
    """The first of a pair, as in `for name, tensor in weights.items()`."""
    return isinstance(item.base, Element) and isinstance(item.key, Constant) and item.key.value == 0


def _is_view(program: Program, value: Value) -> bool:
    if isinstance(value, Attribute):
        return program.is_a(value.base, Is.MODEL) and program.is_a(value, Is.GRAPH_STRUCTURE)
    return Weights.VIEW in value.roles


def _keeps_changing(program: Program, view: Value, contest: Contest) -> bool:
    """Whether it shows a model that the next pass trains further."""
    if view in _updated_in_place(program):
        start = identity(view.operands[0], at_first=True) if isinstance(view, Operation) else view
        return contest.loop in view.loops and contest.loop not in start.loops
    model = view
    if _is_view(program, view):
        model = view.base if isinstance(view, Attribute) else getattr(view, "receiver", view)
        if not (program.is_a(model, Is.MODEL) or program.kind(model) is None):
            return False
        if contest.loop.sort not in ("for", "while"):
            return True
    if contest.loop.sort == "callers":
        return is_same_each_pass(model, contest.loop) and model.entry is not contest.test.entry
    return is_same_each_pass(model, contest.loop)


def _is_set_up(write: Write, contest: Contest) -> bool:
    """Whether it fills an object that the improvement has only just made, such as an evaluator."""
    return isinstance(write.owner, Instance) and write.owner.index > contest.test.index


def _is_rewritten(program: Program, write: Write) -> bool:
    """Whether its entries are replaced one by one, as they are by copies."""
    return any(
        each.sort == "item" and each.cells is None and each.owner is write.value
        for each in program.events(Write, write.context.straight_from)
    )


def _kept(program: Program, write: Write, views: list[Value], contest: Contest) -> LiveReference | None:
    is_new = write.value.index > contest.test.index and not program.is_a(write.value, Is.MODEL)
    holder = write.value if is_new else _merged(program, write)
    reached = list(uses(program, holder or write.value, is_holder_or_item))
    calls = [each for each in reached if isinstance(each, Call) and not _only_looks(each)]
    later = [each for each in calls if each.index > write.index and _follows_training(program, each, contest)]
    if holder is None:
        # The name was unbound before, so its uses are those of the model itself.
        later = [each for each in later if contest.loop not in each.loops]
        if write.sort != "attribute" and write.context is not write.context.straight_from:
            return None
        if any(improvement_around(program, each) for each in calls):
            return None
    if later:
        return LiveReference(write, views, contest, later[0])
    entry = write.entry
    is_returned = entry.sort == "function" and entry.result in (holder or write.value, *reached)
    is_left = write.sort == "attribute" and entry.sort != "script" and not (holder and calls)
    return LiveReference(write, views, contest, None) if is_returned or is_left else None


def _follows_training(program: Program, use: Call, contest: Contest) -> bool:
    """Whether more training may lie between an improvement and this use."""
    if contest.loop not in use.loops:
        return not improvement_around(program, use)
    own = set(conditions(program, use, contest.loop)) - set(conditions(program, contest.test, contest.loop))
    return not own or any(limit in own for _, limit in early_stops(program))


def _merged(program: Program, write: Write) -> Value | None:
    """What the cell holds after the branch, which tells the uses of this name from those of its value."""
    for each in uses(program, write.value, lambda _: False):
        if isinstance(each, Choice) and {each.then, each.otherwise} == {write.value, write.previous}:
            return each
    return None


def _only_looks(call: Call) -> bool:
    return (call.api or "").startswith("builtins.") or Python.SAME_OBJECT in call.roles
