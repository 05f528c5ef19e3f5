"""Parts of a data set that are meant to have no row in common, and do."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import number
from trainlint.facts.datasets.pipelines import feeds, first_sources, is_left_on, reshuffles, upstream
from trainlint.facts.flow.dataflow import direct_uses, is_same_each_pass, uses
from trainlint.facts.graph_mode.graphs import is_graph_mode
from trainlint.facts.loops import innermost_loop, is_short, only_counts
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.repetition import runs_every_pass
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import code_at
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Is, Parameter, Pipeline, Python, Seeds, Training
from trainlint.interpreter.alternatives import identity, is_none
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call, Item, Value

_OWN_ORDER = frozenset({"generator", "random_state", "shuffle"})  # keywords that decide how a split is drawn
LOOKALIKE_PACKAGES = frozenset({"datasets", "grain", "torchdata", "webdataset"})


@dataclass(frozen=True)
class Leak:
    cuts: tuple[Call, ...]  # a `split`, or a `take` and a `skip`
    shuffle: Call  # the stage that reorders the rows; it may be the split itself
    seed_pins: bool  # a seed for the whole process would keep the parts apart


def leaks(program: Program) -> Iterator[Leak]:
    for split in program.calls(Pipeline.SPLITS):
        if split.receiver and not split.spread and _is_unpinned(program, split):
            shuffle = next(iter(_shuffles(program, split)), None)
            if is_left_on(program, split.argument("randomize")):
                shuffle = shuffle or split
            if shuffle:
                yield Leak((split,), shuffle, seed_pins=True)
    skips = program.calls(Pipeline.SKIPS)
    skips_after = grouped((shuffle, skip) for skip in skips for shuffle in _shuffles(program, skip))
    blamed = set()
    for take in program.calls(Pipeline.TAKES) if skips else ():
        for shuffle in _shuffles(program, take):
            later = skips_after.get(shuffle, ())
            skip = next((each for each in later if _is_rest(program, each, take)), None)
            if skip and shuffle not in blamed and _differs_between(program, shuffle, take, skip):
                blamed.add(shuffle)
                yield Leak((take, skip), shuffle, seed_pins=False)


def _shuffles(program: Program, cut: Call) -> list[Call]:
    stages = upstream(program, cut, until=Pipeline.CACHES)
    return [each for each in stages if isinstance(each, Call) and reshuffles(program, each)]


def _is_unpinned(program: Program, cut: Call) -> bool:
    """A caller that is out of sight may have set the seed, unless this is where training happens."""
    is_whole = cut.entry.caller_is_known or any(
        each.update.entry is cut.entry for each in feeds(program, cut)
    )
    if not is_whole or program.calls(Pipeline.PINS_ORDER):
        return False
    seeding = _first_unseen_seeding(program)
    return seeding is None or seeding.index >= cut.index


@remembered
def _first_unseen_seeding(program: Program) -> Call | None:
    return next((each for each in program.events(Call) if _may_seed(program, each)), None)


def _may_seed(program: Program, call: Call) -> bool:
    """Whether a function that is out of sight is given one number, and nothing is wanted back."""
    if not (call.is_opaque and call.is_discarded and call.receiver is None and len(call.given) == 1):
        return False
    return isinstance(number(program, call.given[0], or_default=True), int)


def _is_rest(program: Program, skip: Call, take: Call) -> bool:
    """Whether `skip` leaves out as many items as `take` keeps."""
    kept, skipped = take.argument("count"), skip.argument("count")
    if kept is None or skipped is None or are_exclusive(program, take, skip):
        return False
    if take in upstream(program, skip) or skip in upstream(program, take):
        return False
    return (
        identity(kept) is identity(skipped)
        or code_at(program, kept.place) == code_at(program, skipped.place)
        or number(program, kept) == number(program, skipped) is not None
    )


def _differs_between(program: Program, shuffle: Call, take: Call, skip: Call) -> bool:
    if all(_is_only_counted(program, each) for each in (take, skip)):
        return False
    makers = [each.api for each in first_sources(shuffle) if isinstance(each, Call) and each.api]
    if any(each.partition(".")[0] in LOOKALIKE_PACKAGES for each in makers):
        return False  # when another library's stream reshuffles is not known
    if is_graph_mode(program):  # there, iterators with one seed begin with one order
        return is_none(shuffle.argument(Parameter.SEED)) and not program.calls(*Seeds)
    # People often cut what they evaluate on in two without noticing that its source shuffles.
    return Pipeline.RESHUFFLES in shuffle.roles or bool(feeds(program, take) or feeds(program, skip))


def _is_only_counted(program: Program, part: Call) -> bool:
    calls = [each for each in direct_uses(program, part) if isinstance(each, Call)]
    return (
        bool(calls)
        and not (feeds(program, part) or escapes(program, part))
        and all(Python.LENGTH in each.roles for each in calls)
    )


def resplit_each_epoch(program: Program, split: Call) -> Loop | None:
    """The loop that draws a new split of the same rows on each pass, and goes on training one model on it."""
    loop = innermost_loop(split)
    if loop is None or not only_counts(loop) or is_short(program, loop) or not runs_every_pass(split, loop):
        return None
    if split.spread or split.keywords.keys() & _OWN_ORDER:
        return None
    if not all(is_same_each_pass(each, loop) for each in split.arguments[:1]):
        return None
    restarts = (
        Training.MAKES_WEIGHTS,
        Training.MAKES_OPTIMIZER,
        Training.LOADS_STATE,
        *Seeds,
    )
    if program.calls(*restarts, inside=loop):
        return None
    reached = set(uses(program, split))
    trained = [each for each in updates(program, loop) if isinstance(each, Call)]
    owners: list[Value] = [
        each.receiver
        for each in trained
        if each.receiver
        and (program.is_a(each.receiver, Is.MODEL) or program.is_a(each.receiver, Is.OPTIMIZER))
    ]
    keeps_training = owners and all(is_same_each_pass(each, loop) for each in owners)
    parts = [
        each for each in direct_uses(program, split) if isinstance(each, Item) and _is_read(program, each)
    ]
    uses_all = len(parts) >= max(2, 2 * (len(split.arguments) - (Pipeline.WRAPS in split.roles)))
    return loop if keeps_training and uses_all and not reached.isdisjoint(trained) else None


def _is_read(program: Program, part: Value) -> bool:
    return any(isinstance(each, Call) for each in uses(program, part))
