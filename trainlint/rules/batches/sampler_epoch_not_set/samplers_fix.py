"""Tell a distributed sampler which epoch it is."""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.autofix.codemods import InsertStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.blocks import runs_of, runs_with_its_statement
from trainlint.facts.datasets.pipelines import passed_on
from trainlint.facts.expressions import is_plain_reference, written_arguments
from trainlint.facts.frames import frames_between, sets_outer_variable, share_a_function
from trainlint.facts.libraries import names_framework_member
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.source_code import place_of
from trainlint.frameworks.roles import Data, Ranks, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Frame, Loop, Node, Unrolled
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Element, Value
from trainlint.rules.batches.sampler_epoch_not_set.fixed_order import may_rely_on_order
from trainlint.rules.batches.sampler_epoch_not_set.samplers import Replay

_IF_DISTRIBUTED = 'if {builtins.hasattr}({0}.sampler, "set_epoch"):\n    '


def set_epoch(program: Program, replay: Replay) -> Codemod | None:
    """Tell the sampler in the first function on the way that can name both the loader and the epoch."""
    epochs = replay.epochs
    given = replay.loader.argument("sampler")
    if given is None or replay.sampler not in options(given) or not _counts_in_integers(epochs):
        return None
    if may_rely_on_order(program, replay):
        return None
    frames = frames_between(epochs, replay.batches)
    sites: list[Call | Loop] = [*(each.call for each in frames), replay.batches]
    for frame, site in zip([None, *frames], sites, strict=True):
        epoch = _name_of_epoch(program, epochs, frame, site)
        code = next((code for code, value in _spelt(site) if replay.loader in options(value)), None)
        if not (epoch and code) or site.statement is epochs.statement:
            continue
        samplers = _samplers_on_every_run(program, site, code, epoch)
        if not samplers or not (isinstance(site, Loop) or runs_with_its_statement(site)):
            return None
        call = f"{{0}}.sampler.set_epoch({epoch})"
        is_certain = all(each and Ranks.SAMPLER in each.roles for each in samplers)
        return InsertStatement(
            safe=_is_outermost_repeat(program, replay),
            suits_every_run=True,
            message="Call `set_epoch` before each epoch",
            place=site.statement_place,
            template=call if is_certain else _IF_DISTRIBUTED + call,
            parts=(place_of(code, site),),
        )
    return None


def _counts_in_integers(epochs: Loop) -> bool:
    """The epoch goes into a seed, which must be a Python `int`, and so not an item of an array."""
    source = iterated(epochs)
    return (
        isinstance(source, Call) and bool(range_bounds(source)) and not names_framework_member(source.callee)
    )


def _is_outermost_repeat(program: Program, replay: Replay) -> bool:
    """Whether each loop further out starts a new run. If not, its passes would still share their orders."""
    return all(
        loop in replay.sampler.loops or program.calls(Training.MAKES_OPTIMIZER, inside=loop)
        for loop in replay.epochs.loops
    )


def _samplers_on_every_run(
    program: Program, site: Call | Loop, code: syntax.Syntax, epoch: str
) -> list[Value | None]:
    """The samplers of all that `code` stands for at this site; empty if some run cannot set the epoch."""
    if any(each.syntax is site.syntax for each in program.events(Unrolled)):
        return []  # that run goes over a list or a tuple
    samplers: list[Value | None] = []
    for run in runs_of(program, site):
        spelt = dict(_spelt(run)) if isinstance(run, (Call, Loop)) else {}
        loaders = options(spelt[code]) if code in spelt else []
        if not loaders or not all(Data.MAKES_LOADER in each.roles for each in loaders):
            return []
        own = [sampler for loader in loaders if isinstance(loader, Call) for sampler in _samplers_of(loader)]
        if not (all(map(is_none, own)) or _is_given_epoch(program, run, epoch)):
            return []
        samplers += own
    return samplers


def _samplers_of(loader: Call) -> list[Value | None]:
    given = loader.argument("sampler")
    return [*options(given)] if given else [None]


def _is_given_epoch(program: Program, run: Node, name: str) -> bool:
    return any(
        _name_of_epoch(program, loop, next(reversed(frames_between(loop, run)), None), run) == name
        for loop in run.loops
        if _counts_in_integers(loop)
    )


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
        if (write.index < site.index or _share_an_inner_loop(write, site, epochs))
        and (share_a_function(write, site) or sets_outer_variable(write))
    )
    return None if is_rebound else name


def _share_an_inner_loop(write: Write, site: Node, epochs: Loop) -> bool:
    return any(loop.index > epochs.index and loop in write.loops for loop in site.loops)


def _spelt(site: Call | Loop) -> Iterator[tuple[syntax.Syntax, Value]]:
    """What a loop goes over, or what a call is given, where that is written with no call in it."""
    written = site.syntax
    pairs: list[tuple[syntax.Syntax, Value]] = []
    if isinstance(site, Loop) and isinstance(written, syntax.Repeat) and site.source:
        pairs = [(written.source, site.source)]
    elif isinstance(site, Call) and not site.spread:
        pairs += written_arguments(site)
    for expression, value in pairs:
        if is_plain_reference(expression):
            yield expression, value
        elif isinstance(value, Call) and value.syntax is expression and passed_on(value):
            yield from _spelt(value)
