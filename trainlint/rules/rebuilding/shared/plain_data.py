"""Tell numbers and arrays from tensors: only the former can be fed to a graph."""

from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import inputs, origins
from trainlint.facts.graph_mode.graphs import RUN_ROLES, is_symbolic, runs
from trainlint.facts.libraries import is_standard_library
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Data, Host, Is, Python, Training
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.values import Api, Attribute, Call, Constant, Container, Position, Value

# Their results are numbers or arrays, though nothing else is known of them.
_DATA_READERS = words("json.load json.loads pickle.load time.time yaml.load yaml.safe_load")

_GIVE_DATA = frozenset(
    {
        *RUN_ROLES,
        Data.RANDOM,
        Host.ARRAY_FUNCTION,
        Python.COUNTS,
        Python.COUNTS_FOREVER,
        Python.LENGTH,
        Python.NUMERIC,
        Training.PREDICT,
    }
)
_KEEP_TYPE = ("builtins.abs", "builtins.max", "builtins.min")  # they may give a tensor back


def is_certainly_data(program: Program, value: Value) -> bool:
    """Whether `value` cannot be or hold a tensor, not even one from code that is out of sight."""
    fed = _fed(program)

    def is_data(each: Value) -> bool:
        if isinstance(each, Call) and not _hands_on(each):
            is_read = each.api in _DATA_READERS or program.is_a(each, Is.OPTIONS)
            return is_read or not each.roles.isdisjoint(_GIVE_DATA) or each in fed
        is_setting = isinstance(each, Api) and each.qualified.startswith(("absl.flags.", "math.", "numpy."))
        return is_setting or isinstance(each, (Constant, Position)) or identity(each) in fed

    def is_decided(each: Value) -> bool:
        return is_data(each) or not inputs(each) or (isinstance(each, Call) and not _hands_on(each))

    behind = list(origins([value], lambda each: not is_decided(each)))
    return not any(is_symbolic(program, each) for each in behind) and all(
        is_data(each) or isinstance(each, Container) or _is_helper(each)
        for each in filter(is_decided, behind)
    )


def _hands_on(call: Call) -> bool:
    """Whether its result is data if all that it is given is, as with `sum(x)` and `x.mean()`."""
    if call.api in _KEEP_TYPE:
        return True
    is_general = call.receiver is not None or (is_standard_library(call) and _is_helper(call.callee))
    return is_general and call.roles.isdisjoint(_GIVE_DATA) and call.row.returns is None


def _is_helper(value: Value) -> bool:
    return isinstance(value, Api) and value.qualified.startswith(
        ("builtins.", "copy.", "itertools.", "math.")
    )


@remembered
def _fed(program: Program) -> set[Value]:
    """What the program itself feeds, with the batches and data sets that this is taken from."""
    feeds = [feed for run in runs(program) if (feed := run.argument("feed_dict"))]
    values = [
        each for feed in feeds for one in options(feed) if isinstance(one, Container) for each in one.contents
    ]
    return set(map(identity, origins(values, lambda each: not isinstance(each, (Call, Attribute)))))
