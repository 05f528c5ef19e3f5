"""Tell numbers and arrays from tensors: only the former can be fed to a graph."""

from trainlint.api import Program, remembered
from trainlint.api.flow import ANYTHING, inputs, options, sources_of
from trainlint.api.graphs import RUN_ROLES, graph_runs, is_symbolic
from trainlint.api.libraries import words
from trainlint.api.objects import identity
from trainlint.api.roles import Data, Host, Is, Python, Training
from trainlint.api.trace import Api, Attribute, Call, Constant, Container, Position, Value

# Their results are numbers or arrays, though nothing else is known of them.
_DATA_READERS = words("json.load json.loads pickle.load time.time yaml.load yaml.safe_load")
_GIVE_DATA = RUN_ROLES | {
    Data.RANDOM,
    Host.ARRAY_FUNCTION,
    Python.COUNTS,
    Python.COUNTS_FOREVER,
    Python.LENGTH,
    Python.NUMERIC,
    Training.PREDICT,
}
_KEEP_TYPE = words("abs max min", "builtins")  # they may give a tensor back


def is_certainly_data(program: Program, value: Value) -> bool:
    """Whether `value` cannot be or hold a tensor, not even one from unknown code."""
    fed = _fed(program)

    def is_data(part: Value) -> bool:
        if isinstance(part, Call) and not _passes_data_on(part):
            is_read = part.api in _DATA_READERS or program.is_a(part, Is.OPTIONS)
            return is_read or not part.roles.isdisjoint(_GIVE_DATA) or part in fed
        is_setting = isinstance(part, Api) and part.qualified.startswith(("absl.flags.", "math.", "numpy."))
        return is_setting or isinstance(part, (Constant, Position)) or identity(part) in fed

    def is_source(part: Value) -> bool:
        return is_data(part) or not inputs(part) or (isinstance(part, Call) and not _passes_data_on(part))

    parts = sources_of(program, [value], ANYTHING.stopping_at(is_source))
    return not any(is_symbolic(program, part) for part in parts) and all(
        is_data(source) or isinstance(source, Container) or _is_generic_function(source)
        for source in filter(is_source, parts)
    )


def _passes_data_on(call: Call) -> bool:
    """Whether the result of `call` is data if all that it is given is, as with `sum(x)` and `x.mean()`."""
    is_generic = call.receiver is not None or _is_generic_function(call.callee)
    is_undescribed = call.roles.isdisjoint(_GIVE_DATA) and call.row.returns is None
    return call.api in _KEEP_TYPE or (is_generic and is_undescribed)


def _is_generic_function(value: Value) -> bool:
    return isinstance(value, Api) and value.qualified.startswith(
        ("builtins.", "copy.", "itertools.", "math.")
    )


@remembered
def _fed(program: Program) -> set[Value]:
    """What the program itself feeds, with the batches and data sets that this is taken from."""
    feeds = (
        option
        for run in graph_runs(program)
        if (feed := run.argument("feed_dict"))
        for option in options(feed)
    )
    values = [value for feed in feeds if isinstance(feed, Container) for value in feed.contents]
    taken_from = ANYTHING.stopping_at(lambda value: isinstance(value, (Call, Attribute)))
    return set(map(identity, sources_of(program, values, taken_from)))
