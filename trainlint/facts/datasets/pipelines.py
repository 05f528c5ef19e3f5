"""The stages of an input pipeline, and the training that reads from it."""

from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.api_names import CONVERTING_METHODS
from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import origins, reachable, uses
from trainlint.facts.graph_mode.graphs import runs
from trainlint.facts.objects.aliases import whole_of
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import calls_gradient_function, may_train, updates
from trainlint.findings import Place
from trainlint.frameworks.roles import Data, Is, Parameter, Pipeline, Python, Training
from trainlint.interpreter.alternatives import is_none, options, stands_for
from trainlint.interpreter.contexts import Frame, Loop, Node
from trainlint.interpreter.values import Call, Element, Function, Item, Value

_READERS = frozenset({Training.FITS, Training.PREDICT, Training.FORWARD})


@dataclass(frozen=True)
class Feed:
    """Training that reads a data set: through a loop of the program, or a call that is handed it."""

    update: Node
    loop: Loop | None = None


def _is_stage(program: Program, node: Node) -> bool:
    """Whether it is a method of a data set that gives another."""
    return (
        isinstance(node, Call)
        and program.is_a(node.receiver, Is.DATASET)
        and (program.is_a(node, Is.DATASET) or Pipeline.SPLITS in node.roles)
    )


def previous_stages(program: Program, dataset: Value) -> list[Value]:
    """What may come directly before it in its pipeline."""
    if alternatives := stands_for(dataset):
        return alternatives
    if isinstance(dataset, Item) and any(Pipeline.SPLITS in each.roles for each in options(dataset.base)):
        return [dataset.base]
    return (
        [dataset.receiver]
        if isinstance(dataset, Call) and dataset.receiver and _is_stage(program, dataset)
        else []
    )


def upstream(program: Program, dataset: Value, until: Pipeline | None = None) -> list[Value]:
    """Its stages and sources on any branch, last first. A stage with the role `until` ends the search."""
    found = reachable([dataset], lambda each: () if until in each.roles else previous_stages(program, each))
    return [each for each in found if stands_for(each) is None]


def first_sources(dataset: Value) -> list[Value]:
    """Where its chain of methods begins, whether or not they are known stages."""
    return [each for each in reachable([dataset], _taken_from) if not _taken_from(each)]


def _taken_from(value: Value) -> list[Value]:
    """The object that it is a part of, or whose method gave it."""
    if isinstance(value, Call) and value.method in CONVERTING_METHODS:
        return []
    whole = value.receiver if isinstance(value, Call) else whole_of(value)
    return stands_for(value) or ([whole] if whole else [])


def downstream(program: Program, dataset: Value) -> list[Call]:
    """The stages that are built on it."""

    def carries(node: Node) -> bool:
        return isinstance(node, Value) and bool(previous_stages(program, node))

    return [
        each
        for each in uses(program, dataset, carries)
        if isinstance(each, Call) and _is_stage(program, each)
    ]


def reshuffles(program: Program, stage: Value) -> bool:
    """Whether it certainly gives its rows in a new order on each pass."""
    if not isinstance(stage, Call) or stage.spread:
        return False
    if Pipeline.RESHUFFLES in stage.roles:
        return is_left_on(program, stage.argument("reshuffle_each_iteration"))
    if Pipeline.SHUFFLES_UNLESS_TOLD in stage.roles:
        return is_none(stage.argument("sampler")) and is_left_on(program, stage.argument("shuffle"))
    return Data.MAKES_LOADER in stage.roles and truth(program, stage.argument("shuffle")) is True


def is_left_on(program: Program, switch: Value | None) -> bool:
    """Whether an argument that is on by default is certainly on."""
    return is_none(switch) or truth(program, switch) is True


def feeds(program: Program, dataset: Value) -> list[Feed]:
    """The training that reads it, or a later stage of its pipeline."""
    return _feeds_by_source(program).get(dataset, [])


@remembered
def _feeds_by_source(program: Program) -> dict[Value, list[Feed]]:
    found: dict[Value, list[Feed]] = {}

    def note(data: Value | None, feed: Feed) -> None:
        for each in drawn_from(program, data) if data else ():
            found.setdefault(each, []).append(feed)

    for fit in program.calls(Training.FITS):
        note(fit.argument(Parameter.ROWS), Feed(fit))
    for loop in program.events(Loop):
        if loop.source and (trained := updates(program, loop)):
            note(loop.source, Feed(min(trained, key=calls_gradient_function), loop))
    for draw in program.calls(Data.NEXT_ITEM):
        if draw.loops and (trained := updates(program, draw.loops[-1])):
            reached = set(uses(program, draw.result or draw))
            if update := next(
                (each for each in trained if each in reached and not calls_gradient_function(each)), None
            ):
                note(draw.subject, Feed(update))
    for run in runs(program):
        if may_train(program, run) and (fetched := run.argument("fetches")):
            for each in origins([fetched], lambda value: not program.is_a(value, Is.DATASET)):
                if program.is_a(each, Is.DATASET):
                    note(each, Feed(run))
    return found


def drawn_from(program: Program, iterable: Value) -> list[Value]:
    """The data sets, stages and loaders that going over it reads."""
    return reachable([iterable], lambda each: previous_stages(program, each) or _wrapped(each))


def _wrapped(iterable: Value) -> list[Value]:
    if not isinstance(iterable, Call) or iterable.subject is None:
        return []
    if iterable.api == "builtins.zip":
        return iterable.arguments
    return [iterable.subject] if passed_on(iterable) or Data.FRESH_ITERATOR in iterable.roles else []


def passed_on(iterable: Value) -> Value | None:
    """What a wrapper such as `enumerate` or a progress bar goes through to its end."""
    if not isinstance(iterable, Call):
        return None
    return (
        iterable.subject
        if iterable.api == "builtins.enumerate" or Python.SAME_ITEMS in iterable.roles
        else None
    )


def is_only_evaluated(program: Program, dataset: Value) -> bool:
    """Whether a model is run on it, and none is trained on it."""
    if feeds(program, dataset):
        return False

    def carries(node: Node) -> bool:
        return isinstance(node, Element) or not (node.roles & _READERS)

    return any(not each.roles.isdisjoint(_READERS) for each in uses(program, dataset, carries))


def calls_made_by(program: Program, function: Function) -> list[Call] | None:
    """The calls under a function wherever it was first followed; none if it never was."""
    frame = _first_frames(program).get(function.definition)
    return program.events(Call, frame) if frame else None


@remembered
def _first_frames(program: Program) -> dict[object, Frame]:
    return {frame.function.definition: frame for frame in reversed(program.events(Frame))}


def method_place(stage: Call) -> Place:
    """A stage without the chain of calls before it, which may fill many lines."""
    callee = getattr(stage.syntax, "callee", None)
    if stage.receiver is None or not isinstance(callee, syntax.Attribute):
        return stage.place
    row, column = callee.span[2:]
    return Place(stage.context.path, (row, column - len(callee.name.encode()), *stage.syntax.span[2:]))
