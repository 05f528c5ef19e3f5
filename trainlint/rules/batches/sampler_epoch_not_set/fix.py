"""Decide where `loader.sampler.set_epoch(epoch)` can be inserted."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.code import (
    events_of_same_code,
    is_plain_reference,
    place_of,
    runs_with_its_statement,
    syntax,
    written_arguments,
)
from trainlint.api.data import wrapped_iterable
from trainlint.api.fixes import Codemod, InsertStatement
from trainlint.api.flow import is_none, options
from trainlint.api.libraries import names_framework_member
from trainlint.api.objects import is_shared
from trainlint.api.order import (
    frames_between,
    is_earlier,
    iterated,
    range_bounds,
    sets_outer_variable,
    share_a_function,
)
from trainlint.api.roles import Data, Ranks, Training
from trainlint.api.trace import Call, Element, Frame, Loop, Node, Unrolled, Value, Write, Yield
from trainlint.rules.batches.sampler_epoch_not_set.order_dependence import may_rely_on_order
from trainlint.rules.batches.sampler_epoch_not_set.samplers import Replay

_IF_DISTRIBUTED = 'if {builtins.hasattr}({0}.sampler, "set_epoch"):\n    '


def set_epoch(program: Program, replay: Replay) -> Codemod | None:
    """Insert the call in the first function on the way to the batches that names the loader and the epoch."""
    epochs, given = replay.epochs, replay.loader.argument("sampler")
    if given is None or replay.sampler.made not in options(given) or not _counts_in_integers(epochs):
        return None
    if replay.stuck or any(
        is_shared(program, held).possibly for held in (replay.sampler.made, replay.loader)
    ):
        return None
    if isinstance(replay.batches, Yield) or may_rely_on_order(program, replay):
        return None
    frames = frames_between(epochs, replay.batches)
    sites: list[Call | Loop] = [*(frame.call for frame in frames), replay.batches]
    for frame, site in zip([None, *frames], sites, strict=True):
        epoch_name = _name_of_epoch(program, epochs, frame, site)
        loader_code = next(
            (code for code, value in _references(site) if replay.loader in options(value)), None
        )
        if not (epoch_name and loader_code) or site.statement is epochs.statement:
            continue
        samplers = _samplers_on_every_run(program, site, loader_code, epoch_name)
        if not samplers or not (isinstance(site, Loop) or runs_with_its_statement(site)):
            return None
        call = f"{{0}}.sampler.set_epoch({epoch_name})"
        are_all_distributed = all(sampler and Ranks.SAMPLER in sampler.roles for sampler in samplers)
        return InsertStatement(
            safe=_outer_loops_start_new_runs(program, replay),
            suits_every_run=True,
            message="Call `set_epoch` before each epoch",
            place=site.statement_place,
            template=call if are_all_distributed else _IF_DISTRIBUTED + call,
            parts=(place_of(loader_code, site),),
        )
    return None


def _counts_in_integers(epochs: Loop) -> bool:
    """The epoch goes into a seed, which must be a Python `int`. An item of `np.arange(n)` is not one."""
    source = iterated(epochs)
    return (
        isinstance(source, Call) and bool(range_bounds(source)) and not names_framework_member(source.callee)
    )


def _outer_loops_start_new_runs(program: Program, replay: Replay) -> bool:
    """If a loop around the epochs continues one run, its iterations would still repeat the same orders."""
    return all(
        loop in replay.sampler.made.loops or program.calls(Training.MAKES_OPTIMIZER, inside=loop)
        for loop in replay.epochs.loops
    )


def _samplers_on_every_run(
    program: Program, site: Call | Loop, loader_code: syntax.Syntax, epoch_name: str
) -> list[Value | None]:
    """The samplers of each loader that `loader_code` may be at `site`. Empty if the new call could fail."""
    if any(unrolled.syntax is site.syntax for unrolled in program.events(Unrolled)):
        return []  # in that run, the loop goes over a list or a tuple
    samplers: list[Value | None] = []
    for run in events_of_same_code(program, site):
        value = dict(_references(run)).get(loader_code)
        if value is None:
            return []
        for loader in options(value):
            if not (isinstance(loader, Call) and Data.MAKES_LOADER in loader.roles):
                return []
            given = loader.argument("sampler")
            own: list[Value | None] = [*options(given)] if given else [None]
            if not (all(map(is_none, own)) or _holds_epoch(program, run, epoch_name)):
                return []
            samplers += own
    return samplers


def _holds_epoch(program: Program, site: Node, name: str) -> bool:
    """Whether the variable `name` holds the counter of any loop around `site`."""
    return any(
        _name_of_epoch(program, loop, next(reversed(frames_between(loop, site)), None), site) == name
        for loop in filter(_counts_in_integers, site.loops)
    )


def _name_of_epoch(program: Program, epochs: Loop, frame: Frame | None, site: Node) -> str | None:
    """The variable of `epochs`, or the parameter of `frame`, that still holds the epoch at `site`."""

    def is_epoch(value: Value) -> bool:
        return isinstance(value, Element) and value.loop is epochs

    if frame is None:
        target = getattr(epochs.syntax, "target", None)
        # By convention, `_` is never read.
        name = target.name if isinstance(target, syntax.Name) and target.name != "_" else None
    else:
        parameters = frame.function.definition.parameters
        positional = (parameter.name for parameter in parameters if parameter.passing == "position")
        passed = dict(zip(positional, frame.call.arguments, strict=False)) | frame.call.keywords
        names = (parameter.name for parameter in parameters)
        name = next((name for name in names if name in passed and is_epoch(passed[name])), None)
    # Any branch counts here, since the inserted line must suit all of them.
    inner_loops = set(site.loops).difference(epochs.open_loops)
    is_rebound = any(
        write.kind == "variable" and write.target == name and not is_epoch(write.value)
        for write in program.events(Write, frame or epochs)
        if is_earlier(write, site) or inner_loops.intersection(write.loops)
        if share_a_function(write, site) or sets_outer_variable(write)
    )
    return None if is_rebound else name


def _references(site: Call | Loop) -> Iterator[tuple[syntax.Syntax, Value]]:
    """The plain references that `site` iterates over or passes, such as `loader` in `tqdm(loader)`."""
    written: list[tuple[syntax.Syntax, Value]] = []
    if isinstance(site, Loop) and isinstance(site.syntax, syntax.Repeat) and site.source:
        written = [(site.syntax.source, site.source)]
    elif isinstance(site, Call) and not site.spread:
        written += written_arguments(site)
    for code, value in written:
        if is_plain_reference(code):
            yield code, value
        elif isinstance(value, Call) and value.syntax is code and wrapped_iterable(value):
            yield from _references(value)
