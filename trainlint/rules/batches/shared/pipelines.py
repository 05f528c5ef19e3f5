"""Fixes for the order of a pipeline's stages, and for the order of its rows."""

from trainlint.autofix.codemods import InsertStatement, SetKeyword
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.api_names import CONVERTING_METHODS
from trainlint.facts.datasets.pipelines import (
    downstream,
    drawn_from,
    first_sources,
    passed_on,
    reshuffles,
    upstream,
)
from trainlint.facts.flow.dataflow import direct_uses, is_text
from trainlint.facts.libraries import last_name
from trainlint.facts.program import grouped, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Is, Parameter, Pipeline, Python, Reuse, Training
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Reference, Write
from trainlint.interpreter.values import Call, Container, Function, Tuple, Value
from trainlint.rules.batches.random_before_cache.randomness import calls_of_map
from trainlint.rules.batches.shared.call_earlier import CallEarlier
from trainlint.rules.batches.shared.splits import LOOKALIKE_PACKAGES, Leak

_SCORING_METHOD = "evaluate"
_SEED_SETTER = "mindspore.dataset.config.set_seed"  # what a fix calls to pin a split
# The packages whose data sets are those of `tf.data`, and others whose stages have the same names.
_PIPELINE_PACKAGES = frozenset({"tensorflow", "tensorflow_datasets", "keras"})
_OP_PACKAGES = ("keras", "tensorflow", "tf_keras")
_SHAPE_METHODS = frozenset({"as_list", "get_shape", "set_shape"})
_STATE_SETTERS = ("assign", "scatter_add", "scatter_sub", "scatter_update")  # how their names begin

_COLLECTING = ("builtins.list", "builtins.sorted", "builtins.tuple")
_KEEP_THE_COUNT = frozenset(
    {Pipeline.MAPS, Pipeline.RESHUFFLES, Pipeline.BATCHES, Pipeline.PREFETCHES, Pipeline.CACHES}
)


def cache_earlier(program: Program, cache: Call, stage: Call) -> Codemod | None:
    """The cache must go on being filled exactly when it was before, and with a finite pass."""
    between = upstream(program, cache)[1:]
    between = between[: between.index(stage)]
    if stage.context is not cache.context:
        return None
    if any(Pipeline.TAKES in each.roles or each.context is not cache.context for each in between):
        return None
    if any(each.roles.isdisjoint(_KEEP_THE_COUNT) for each in between):
        return None  # as with `filter`, passes might then differ in length
    if stage.receiver is None or Pipeline.CACHES in stage.receiver.roles:
        return None
    if _relies_on_replay(program, cache, [stage, *between]):
        return None
    maps = [each for each in (stage, *between) if isinstance(each, Call) and Pipeline.MAPS in each.roles]
    if not all(_can_run_again(program, each) for each in maps):
        return None
    return CallEarlier(
        safe=False,
        message=f"Move `{cache.method}` before `{stage.method}`",
        place=cache.place,
        before=stage.place,
    )


def _can_run_again(program: Program, stage: Call) -> bool:
    """Whether a `map` is made of layers and tensor ops alone, which use nothing up."""
    function = stage.argument(Parameter.CALLBACK)
    if function is None or not (
        isinstance(function, Function) or program.is_a(function, Is.MODEL) or stage.callback_results
    ):
        return False
    return all(map(_keeps_no_state, calls_of_map(program, stage)))


def _keeps_no_state(call: Call) -> bool:
    if call.function or is_text(call):
        return True
    if Reuse.ACTS_ONCE_PER_RUN in call.roles or (last_name(call) or "").startswith(_STATE_SETTERS):
        return False
    return (
        (call.api or "").partition(".")[0] in _OP_PACKAGES
        or not call.roles.isdisjoint(
            {Training.FORWARD, Pipeline.RANDOM_OP, Python.NUMERIC, Python.COUNTS, Python.LENGTH}
        )
        or last_name(call) in _SHAPE_METHODS
    )


def _relies_on_replay(program: Program, cache: Call, freed: list[Value]) -> bool:
    """Whether two passes over the cache must agree, as for a split, or for labels that are read apart."""
    later = [cache, *downstream(program, cache)]
    readers = [use for each in later for use in direct_uses(program, each)]
    holders = [each for each in readers if isinstance(each, (Tuple, Container))]
    readers += [use for each in holders for use in direct_uses(program, each)]
    if any(Pipeline.PAIRS in each.roles or getattr(each, "api", None) == "builtins.zip" for each in readers):
        return True
    calls = {each for each in readers if isinstance(each, Call) and not _only_feeds(each)}
    loops = {loop for each in later for loop in _loops_without_training(program).get(each, ())}
    passes = [*calls.difference(later), *loops]
    # A pass that a loop without training repeats, as for each column, counts as several.
    if len(passes) > 1 or any(not updates(program, outer) for each in passes for outer in each.loops):
        return True
    needs_order = {Pipeline.SKIPS, Training.PREDICT}
    return any(reshuffles(program, each) for each in freed) and any(
        not each.roles.isdisjoint(needs_order) for each in calls
    )


def _only_feeds(call: Call) -> bool:
    """Whether it keeps nothing of a pass, or hands the pass to a loop."""
    keeps_nothing = not call.roles.isdisjoint({Training.FITS, Python.LENGTH}) or is_text(call)
    is_wrapper = passed_on(call) is not None and call.api not in _COLLECTING
    return keeps_nothing or call.is_discarded or is_wrapper or call.method == _SCORING_METHOD


@remembered
def _loops_without_training(program: Program) -> dict[Value, list[Loop]]:
    """For each data set, the loops that go over it to collect something."""
    return grouped(
        (each, loop)
        for loop in program.events(Loop)
        if loop.source and not updates(program, loop)
        if loop.sort == "comprehension" or any(each.sort == "append" for each in program.events(Write, loop))
        for each in drawn_from(program, loop.source)
    )


def pin_order(program: Program, leak: Leak) -> Codemod | None:
    if leak.seed_pins:
        if leak.cuts[0].loops:
            return None  # each fold or trial would get the same parts
        return InsertStatement(
            safe=False,
            message="Set a seed; a new iterator for each epoch will then replay one order",
            place=leak.cuts[0].statement_place,
            template=f"{{{_SEED_SETTER}}}(0)",
        )
    if Pipeline.RESHUFFLES not in leak.shuffle.roles or not _is_from_tensorflow(program, leak.shuffle):
        return None
    return SetKeyword(
        safe=False,
        message="Keep the first order; the training part then needs a shuffle of its own",
        place=leak.shuffle.place,
        name="reshuffle_each_iteration",
        template="False",
        position=2,
    )


def _is_from_tensorflow(program: Program, shuffle: Call) -> bool:
    """Other libraries have `shuffle(buffer_size=...)`, `take` and `skip` too, but no such keyword."""
    sources = first_sources(shuffle)
    imported = {each.api.qualified.partition(".")[0] for each in program.events(Reference) if each.is_import}
    is_only_candidate = not imported.isdisjoint(_PIPELINE_PACKAGES) and imported.isdisjoint(
        LOOKALIKE_PACKAGES
    )
    return all(
        each.method in CONVERTING_METHODS or (each.api or "").partition(".")[0] in _PIPELINE_PACKAGES
        if isinstance(each, Call)
        else is_only_candidate
        for each in sources
    )
