"""Tell a distributed sampler which epoch it is."""

from collections.abc import Iterator

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.datasets.pipelines import passed_on
from trainlint.facts.datasets.samplers import Replay
from trainlint.facts.frames import frames_between, share_a_function
from trainlint.facts.loops import iterated, range_bounds
from trainlint.facts.source_code import place_of
from trainlint.frameworks.roles.core import Data
from trainlint.link.contexts import Frame, Loop, Node
from trainlint.link.events import Write
from trainlint.link.flow import options
from trainlint.link.values import Call, Element, Value
from trainlint.remedies import Remedy
from trainlint.remedies.general import InsertStatement
from trainlint.repairs.expressions import written_arguments


def set_epoch(program: Program, replay: Replay) -> Remedy | None:
    """Tell the sampler in the first function on the way that can name both the loader and the epoch."""
    epochs = replay.epochs
    given = replay.loader.argument("sampler")
    if given is None or replay.sampler not in options(given) or not range_bounds(iterated(epochs)):
        return None
    frames = frames_between(epochs, replay.batches)
    sites: list[Call | Loop] = [*(each.call for each in frames), replay.batches]
    for frame, site in zip([None, *frames], sites, strict=True):
        epoch = _name_of_epoch(program, epochs, frame, site)
        found = next((each for each in _spelt(site) if replay.loader in options(each[1])), None)
        if not (epoch and found) or site.statement is epochs.statement:
            continue
        is_certain = options(given) == [replay.sampler] and options(found[1]) == [replay.loader]
        call = f"{{0}}.sampler.set_epoch({epoch})"
        return (
            InsertStatement(
                safe=True,
                message="Call `set_epoch` before each epoch",
                place=site.statement_place,
                template=call if is_certain else f'if hasattr({{0}}.sampler, "set_epoch"):\n    {call}',
                parts=(place_of(found[0], site),),
            )
            if _are_all_loaders(found[1])
            else None
        )
    return None


def _are_all_loaders(value: Value) -> bool:
    return all(Data.MAKES_LOADER in each.roles for each in options(value))


def _name_of_epoch(program: Program, epochs: Loop, frame: Frame | None, site: Node) -> str | None:
    """A variable of the loop's own function, or a parameter of `frame`, that holds the epoch at `site`."""

    def is_epoch(value: Value) -> bool:
        return isinstance(value, Element) and value.loop is epochs

    if frame is None:
        target = getattr(epochs.syntax, "target", None)
        name = target.name if isinstance(target, syntax.Name) and target.name != "_" else None
    else:
        positional = (
            each.name for each in frame.function.definition.parameters if each.passing == "position"
        )
        passed = {**dict(zip(positional, frame.call.arguments, strict=False)), **frame.call.keywords}
        own = {each.name for each in frame.function.definition.parameters}
        name = next((key for key, value in passed.items() if key in own and is_epoch(value)), None)
    is_rebound = any(
        write.sort == "variable" and write.target == name and not is_epoch(write.value)
        for write in program.events(Write, frame or epochs)
        if write.index < site.index and share_a_function(write, site)
    )
    return None if is_rebound else name


def _spelt(site: Call | Loop) -> Iterator[tuple[syntax.Syntax, Value]]:
    """What a loop goes over, or what a call is given, where that is written with no call in it."""
    written = site.syntax
    pairs: list[tuple[syntax.Syntax, Value]] = []
    if isinstance(site, Loop) and isinstance(written, syntax.Repeat) and site.source:
        pairs = [(written.source, site.source)]
    elif isinstance(site, Call) and not site.spread:
        pairs += written_arguments(site)
    for expression, value in pairs:
        if _has_no_call(expression):
            yield expression, value
        elif isinstance(value, Call) and value.syntax is expression and passed_on(value):
            yield from _spelt(value)


def _has_no_call(expression: syntax.Syntax) -> bool:
    match expression:
        case (
            syntax.Attribute(base=base) | syntax.Subscript(base=base, index=syntax.Name() | syntax.Constant())
        ):
            return _has_no_call(base)
    return isinstance(expression, syntax.Name)
