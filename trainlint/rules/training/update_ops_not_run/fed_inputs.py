"""Whether the runs of an op supply all that some other ops need."""

from collections.abc import Sequence

from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import origins, uses
from trainlint.facts.graph_mode.graphs import is_symbolic, runs_fetching
from trainlint.facts.objects.aliases import objects, objects_in
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Reuse
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Choice, Container, Item, Unknown, Value

_PLACEHOLDERS = words("""keras.backend.placeholder keras.Input keras.layers.Input tensorflow.placeholder
    tensorflow.sparse.placeholder tensorflow.sparse_placeholder""")
_DEFAULTED_PLACEHOLDER = "tensorflow.placeholder_with_default"


def supplies_inputs(program: Program, op: Call, others: Sequence[Value]) -> bool:
    """Each of their placeholders is fed in every run of `op`, and `op` always reads their other inputs."""
    sources = {each for each in origins(others) if _is_source(each)}
    feeds = [_always_fed(program, run) for run in runs_fetching(program, op)]
    placeholders = {each for each in sources if _is_placeholder(each)} if feeds else set()
    if any(fed is None or not placeholders <= fed for fed in feeds):
        return False
    rest = sources - placeholders
    # A tensor that is fed cuts the op off from what that is made from.
    cuts = {each for fed in feeds for each in fed or () if isinstance(each, Call) and not _is_input(each)}
    if not rest.isdisjoint(origins(cuts)):
        return False
    forks = [
        options(each)
        for each in origins([op])
        if isinstance(each, (Choice, Item)) and is_symbolic(program, each)
    ]
    return not any(_is_optional(program, each, forks) for each in rest if isinstance(each, Call))


def _is_optional(program: Program, source: Call, forks: list[list[Value]]) -> bool:
    dependents = {source, *uses(program, source)} if forks else set()
    return any(len({each in dependents for each in fork}) > 1 for fork in forks)


def _is_placeholder(value: Value) -> bool:
    return isinstance(value, Call) and value.api in _PLACEHOLDERS


def _is_input(call: Call) -> bool:
    return _is_placeholder(call) or call.api == _DEFAULTED_PLACEHOLDER


def _is_source(value: Value) -> bool:
    return _is_placeholder(value) or Reuse.ACTS_ONCE_PER_RUN in value.roles or isinstance(value, Unknown)


def _always_fed(program: Program, run: Call) -> set[Value] | None:
    """The keys that its feed has on every path. None if the feed is out of sight."""
    given = run.argument("feed_dict")
    found = []
    for feed in options(given) if given else []:
        if is_none(feed):
            found.append(set[Value]())
        elif isinstance(feed, Container):
            found.append(set(objects_in(feed.loose_keys)) - _set_at_times(program, feed, run))
        else:
            return None
    return set.intersection(*found) if found else set()


def _set_at_times(program: Program, feed: Container, run: Call) -> set[Value]:
    shared = set(guards(run))
    return {
        key
        for write in program.events(Write)
        if write.key and write.owner and feed in objects(write.owner)
        if write.index > run.index or not shared.issuperset(guards(write))
        for key in objects(write.key)
    }
