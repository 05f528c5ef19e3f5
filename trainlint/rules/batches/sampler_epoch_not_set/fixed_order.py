"""Programs that count on a loader giving its rows in the same order in every epoch."""

from trainlint.facts.api_names import SAMPLER_PARAMETERS
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.datasets.pipelines import is_left_on
from trainlint.facts.flow.dataflow import (
    carries_numbers,
    changes_with,
    direct_uses,
    formula_parts,
    is_same_each_pass,
    is_text,
    origins,
    reachable,
)
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.program import Program
from trainlint.facts.training.steps import backwards
from trainlint.frameworks.roles import Data, Gradients, Is, Parameter, Pipeline, Python, Ranks
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Container,
    Element,
    Item,
    Position,
    Slice,
    Value,
)
from trainlint.rules.batches.sampler_epoch_not_set.batch_takers import (
    METRIC_MODULES,
    REDUCTIONS,
    keeps_batches_in_sight,
)
from trainlint.rules.batches.sampler_epoch_not_set.samplers import Replay


def may_rely_on_order(program: Program, replay: Replay) -> bool:
    """Whether something outside the loader may be matched with its batches by their position."""
    readers = (*direct_uses(program, replay.loader), *direct_uses(program, replay.sampler))
    if any(_is_zip(each) or (_reads_through(each) and each.index < replay.epochs.index) for each in readers):
        return True
    if any(Data.MAKES_LOADER in each.roles and each.syntax is not replay.loader.syntax for each in readers):
        return True
    if not _only_serves_its_loader(program, replay) or _has_a_twin(program, replay):
        return True
    losses = [loss for each in backwards(program, replay.epochs) if (loss := loss_of(each))]
    if _meets_another_sampler(replay, losses) or _keeps_rows_past_their_epoch(program, replay, set(losses)):
        return True
    if not keeps_batches_in_sight(program, replay, losses):
        return True
    batches = replay.batches
    if not isinstance(batches, Loop):
        return False
    picked = [(item.base, item.key) for item in program.events(Item, batches)]
    picked += [(each.owner, each.key) for each in program.events(Write, batches) if each.owner and each.key]
    return bool(program.calls(Data.NEXT_ITEM, inside=batches)) or any(
        is_same_each_pass(table, replay.epochs) and _is_place_in_epoch(key, batches, replay.epochs)
        for table, key in picked
    )


def _only_serves_its_loader(program: Program, replay: Replay) -> bool:
    """Whether no other code can draw the order from the sampler, under its own name or the loader's."""
    held = reachable(
        [replay.loader],
        lambda holder: [
            each
            for each in direct_uses(program, holder)
            if isinstance(each, Attribute) and each.attribute in SAMPLER_PARAMETERS
        ],
    )

    def is_harmless(use: Node) -> bool:
        if not isinstance(use, Call):
            return not isinstance(use, Element)
        asks_about_it = use.api in ("builtins.hasattr", "builtins.isinstance") or is_text(use)
        return asks_about_it or not use.roles.isdisjoint({Data.MAKES_LOADER, Python.LENGTH, Ranks.SETS_EPOCH})

    return all(is_harmless(use) for each in (replay.sampler, *held[1:]) for use in direct_uses(program, each))


def _has_a_twin(program: Program, replay: Replay) -> bool:
    """Whether another sampler shuffles the same rows, and so has given them in the same order."""

    def rows(sampler: Call) -> set[Value]:
        dataset = sampler.argument(Parameter.ROWS)
        whole = objects(dataset) if dataset else set()
        parts = (part for each in whole if isinstance(each, Call) for part in each.arguments)
        return whole | {
            each for each in parts if program.is_a(each, Is.TENSOR) or program.is_a(each, Is.DATASET)
        }

    own = rows(replay.sampler)
    return any(
        is_left_on(program, each.argument("shuffle")) and not own.isdisjoint(rows(each))
        for each in program.calls(Ranks.SAMPLER)
        if each is not replay.sampler and not are_exclusive(program, each, replay.sampler)
    )


def _meets_another_sampler(replay: Replay, losses: list[Value]) -> bool:
    """Whether the loss also takes rows from a second loader, which keeps in step only by the same seed."""
    own = options(replay.loader.argument("sampler") or replay.sampler)
    return any(Ranks.SAMPLER in each.roles and each not in own for each in origins(losses))


def _keeps_rows_past_their_epoch(program: Program, replay: Replay, losses: set[Value]) -> bool:
    """Whether results for single rows reach a later epoch, other than under the rows' own ids."""
    epochs = replay.epochs

    def has_rows(value: Value) -> bool:
        return value not in losses and carries_numbers(program, value) and not _sums_up(value)

    def come_from_loader(values: list[Value]) -> bool:
        return replay.loader in origins(values, has_rows)

    stored = [
        write.value
        for write in program.events(Write, epochs)
        if write.owner and write.sort != "attribute" and is_same_each_pass(write.owner, epochs)
        if not (write.key and come_from_loader([write.key]))
    ]
    carried = origins((each.following for each in epochs.carried if each.following), has_rows)
    gathered = [each for each in carried if isinstance(each, Container) or Pipeline.JOINS in each.roles]
    return come_from_loader([*stored, *gathered])


def _sums_up(value: Value) -> bool:
    """Whether it is one number or text for all the rows that go into it."""
    if is_text(value) or not value.roles.isdisjoint({Gradients.AVERAGES, Pipeline.COMPARES}):
        return True
    if not isinstance(value, Call):
        return False
    api = value.api or ""
    if api in ("builtins.float", "builtins.int"):
        return True
    has_no_axis = all(each is value.subject for each in value.given)
    return api.startswith(METRIC_MODULES) or (
        has_no_axis and (value.method or api.rpartition(".")[2]) in REDUCTIONS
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
