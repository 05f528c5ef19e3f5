"""Decide whether `cache()` can be moved to before a random stage."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.data import (
    callback_calls,
    downstream_stages,
    iterated_sources,
    reshuffles,
    upstream_stages,
    wrapped_iterable,
)
from trainlint.api.fixes import Codemod
from trainlint.api.flow import direct_uses, formats_or_prints
from trainlint.api.libraries import last_name, package_of, words
from trainlint.api.roles import Is, Parameter, Pipeline, Python, Reuse, Training
from trainlint.api.trace import Call, Container, Function, Loop, Tuple, Value, Write
from trainlint.api.training import updates
from trainlint.rules.batches.random_before_cache.call_earlier import CallEarlier

# Past `take` the cache would never be filled, and past `filter` the epochs might differ in length.
_KEEPS_LENGTH = {Pipeline.MAPS, Pipeline.RESHUFFLES, Pipeline.BATCHES, Pipeline.PREFETCHES, Pipeline.CACHES}
_STATELESS = {Training.FORWARD, Pipeline.RANDOM_OP, Python.NUMERIC, Python.COUNTS, Python.LENGTH}
_OP_PACKAGES = words("keras tensorflow tf_keras")
_SHAPE_METHODS = words("as_list get_shape set_shape")
_VARIABLE_SETTER_PREFIXES = ("assign", "scatter_add", "scatter_sub", "scatter_update")
_COLLECTORS = words("list sorted tuple", "builtins")


def cache_earlier(program: Program, cache: Call, random_stage: Call) -> Codemod | None:
    """Move `cache` before `random_stage`, if the stages that it passes can safely run in every epoch."""
    upstream = upstream_stages(program, cache)
    passed = upstream[1 : upstream.index(random_stage) + 1]
    if any(stage.context is not cache.context or not stage.roles & _KEEPS_LENGTH for stage in passed):
        return None
    if random_stage.receiver is None or Pipeline.CACHES in random_stage.receiver.roles:
        return None
    if _relies_on_replay(program, cache, passed):
        return None
    maps = [stage for stage in passed if isinstance(stage, Call) and Pipeline.MAPS in stage.roles]
    if not all(_can_run_again(program, stage) for stage in maps):
        return None
    return CallEarlier(
        safe=False,
        message=f"Move `{cache.method}` before `{random_stage.method}`",
        place=cache.place,
        before=random_stage.place,
    )


def _can_run_again(program: Program, stage: Call) -> bool:
    """Whether the callback of a `map` is known to consist of layers and tensor ops that keep no state."""
    callback = stage.argument(Parameter.CALLBACK)
    is_known = isinstance(callback, Function) or program.is_a(callback, Is.MODEL) or stage.callback_results
    return bool(callback and is_known) and all(map(_keeps_no_state, callback_calls(program, stage)))


def _keeps_no_state(call: Call) -> bool:
    if call.function or formats_or_prints(call):
        return True
    if Reuse.ACTS_ONCE_PER_RUN in call.roles or last_name(call).startswith(_VARIABLE_SETTER_PREFIXES):
        return False
    return (
        package_of(call) in _OP_PACKAGES or bool(call.roles & _STATELESS) or last_name(call) in _SHAPE_METHODS
    )


def _relies_on_replay(program: Program, cache: Call, passed: list[Value]) -> bool:
    """Whether two readings of `cache` must agree, as when it is split or its labels are read separately."""
    datasets = [cache, *downstream_stages(program, cache)]
    uses = [use for dataset in datasets for use in direct_uses(program, dataset)]
    holders = [use for use in uses if isinstance(use, (Tuple, Container))]
    uses += [use for holder in holders for use in direct_uses(program, holder)]
    calls = {use for use in uses if isinstance(use, Call)}
    if any(Pipeline.PAIRS in call.roles or call.api == "builtins.zip" for call in calls):
        return True
    keeping = set(filter(_may_keep_items, calls))
    loops = {loop for dataset in datasets for loop in _collecting_loops(program).get(dataset, ())}
    readings = [*keeping.difference(datasets), *loops]
    # One reading counts as several if a loop that does not train repeats it, say for each column.
    if len(readings) > 1 or any(not updates(program, loop) for reading in readings for loop in reading.loops):
        return True
    needs_order = any(call.roles & {Pipeline.SKIPS, Training.PREDICT} for call in keeping)
    return needs_order and any(reshuffles(program, stage) for stage in passed)


def _may_keep_items(call: Call) -> bool:
    """False for `fit`, `evaluate`, `len` and `print`, and for a wrapper such as `tqdm`."""
    if call.roles & {Training.FITS, Python.LENGTH} or call.method == "evaluate":
        return False
    is_wrapper = wrapped_iterable(call) is not None and call.api not in _COLLECTORS
    return not (is_wrapper or formats_or_prints(call) or call.is_discarded)


@remembered
def _collecting_loops(program: Program) -> dict[Value, list[Loop]]:
    """For each data set, the loops over it that train nothing and build a list."""
    return grouped(
        (dataset, loop)
        for loop in program.events(Loop)
        if loop.source and not updates(program, loop)
        if loop.kind == "comprehension"
        or any(write.kind == "append" for write in program.events(Write, loop))
        for dataset in iterated_sources(program, loop.source)
    )
