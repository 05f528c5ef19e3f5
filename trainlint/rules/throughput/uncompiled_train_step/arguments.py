"""What a compiled function can take and return: arrays, and the lists, tuples and dicts that hold them."""

from collections.abc import Callable

from trainlint.api import Program
from trainlint.api.flow import (
    Way,
    constant,
    direct_uses,
    first_sources_of,
    formats_or_prints,
    is_none,
    is_operation,
    is_string_literal,
    options,
    sources_of,
)
from trainlint.api.graphs import function_in
from trainlint.api.libraries import is_from_absent_module, package_of, words
from trainlint.api.objects import calls_on, container_of, contents_of, flattened
from trainlint.api.roles import Data, Host, Is, Python
from trainlint.api.trace import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Element,
    Frame,
    Instance,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)

TRACED_PACKAGES = words("chex equinox flax jax mindspore optax")
_ARRAY_PACKAGES = TRACED_PACKAGES | {"numpy", "sklearn"}  # a compiled function takes their results
# It does not take the objects of these.
_HOST_PACKAGES = words("cv2 matplotlib ml_collections mlflow omegaconf pandas PIL tqdm wandb yaml")
# Methods of arrays, dicts, optimizers, train states and Linen's modules.
TRACEABLE_METHODS = words("""add all any apply apply_fn apply_gradients argmax argmin argsort astype
    clip copy cumsum dot flatten get items keys max mean min multiply prod ravel repeat replace reshape
    round set squeeze std sum swapaxes take transpose update values var view""")
# With the attributes of arrays and of train states.
_TRACEABLE_MEMBERS = TRACEABLE_METHODS | words(
    "T at dtype ndim shape size batch_stats opt_state params step tx"
)
_GIVE_NUMPY_ARRAYS = words("as_numpy_iterator numpy to_numpy toarray")
_REARRANGE = words("enumerate reversed zip", "builtins")
_NOT_ARRAYS = (Is.MODEL, Is.OPTIMIZER, Is.OPTIONS, Is.METADATA, Is.LOADER)

# Unlike `CONTENTS`, it stops at `list(x)` and generators, which a compiler does not look into.
_TREE = Way(lambda _, value: contents_of(value) if isinstance(value, (Container, Tuple)) else [])
_OPERANDS = Way(lambda _, value: value.operands if isinstance(value, Operation) else [])
_JOINED = _TREE.also(lambda _, value: value.operands if is_operation(value, "*", "+") else [])


def traced_arguments(program: Program, run: Frame) -> set[Value]:
    """The arguments of `run`, with all that they may be or hold."""
    return set(sources_of(program, run.call.given, _TREE))


def takes_arrays(program: Program, run: Frame) -> bool:
    """Python integers do not count as arrays, since they may be shapes."""
    return not any(map(_is_unsupported_container, traced_arguments(program, run))) and all(
        _is_array(program, leaf, set()) and _is_used_as_array(program, leaf, run)
        for leaf in flattened(run.call.given)
    )


def returns_arrays(program: Program, run: Frame) -> bool:
    """Text and objects cannot be returned, and Python's numbers would come back as arrays."""
    returned, given = [run.call.result] if run.call.result else [], set(flattened(run.call.given))
    parts = sources_of(program, returned, _TREE)
    return not any(
        _is_unsupported_container(part) or _is_read_in_order(program, part) for part in parts
    ) and all(
        not _is_python_number(program, leaf) and (leaf in given or _is_array(program, leaf, set()))
        for leaf in flattened(returned)
        if not is_none(leaf)
    )


def is_linen_module(of: Class) -> bool:
    return any(isinstance(base, Api) and base.qualified == "flax.linen.Module" for base in of.foreign_bases)


def is_unknown_object(value: Value) -> bool:
    """Whether `value` comes from an unknown caller, or from a library that is no framework."""
    return isinstance(value, Unknown) or (isinstance(value, Call) and is_from_absent_module(value))


def _is_python_number(program: Program, value: Value) -> bool:
    """Whether `value` is computed from literals alone, as a rate that decays on each step is."""
    return all(
        isinstance(end, (Constant, Operation)) for end in first_sources_of(program, [value], _OPERANDS)
    )


def _is_read_in_order(program: Program, value: Value) -> bool:
    """A dict comes back from a compiled function with its keys sorted, which reorders its `values()`."""
    keys = list(map(str, value.by_key)) if isinstance(value, Container) and value.collection == "dict" else []
    return keys != sorted(keys) and any(call.method == "values" for call in calls_on(program, value))


def _is_unsupported_container(value: Value) -> bool:
    return isinstance(value, Container) and value.collection not in ("list", "tuple", "dict")


def _is_array(program: Program, value: Value, seen: set[Value]) -> bool:
    """Whether `value` is an array or a float, or is unknown with no sign of being anything else."""
    is_foreign = program.is_a(value, Is.AUTOGRAD_TENSOR, Is.GRAPH_TENSOR)
    if value in seen or (program.is_a(value, Is.TENSOR) and not is_foreign):
        return True
    seen.add(value)

    def are_arrays(*values: Value) -> bool:
        return all(_is_array(program, leaf, seen) for leaf in flattened(values))

    if literal := constant(program, value, or_default=True):
        return isinstance(literal.value, float)
    if function_in(value) or program.is_a(value, *_NOT_ARRAYS):
        return False
    match value:
        case Operation(symbol="/" | "format"):
            return value.symbol == "/"
        case Operation():
            return any(are_arrays(operand) for operand in value.operands if not isinstance(operand, Constant))
        case Attribute() | Item(key=Constant(value=str())) if is_unknown_object(value.base):
            return False  # a field of an unknown record may as well be a setting
        case Attribute(base=whole) | Item(base=whole) | Element(source=whole):
            return are_arrays(whole)
        case Call():
            return _gives_array(program, value, are_arrays)
    return isinstance(value, Unknown)


def _gives_array(program: Program, call: Call, are_arrays: Callable[..., bool]) -> bool:
    package = package_of(call)
    if Host.MAKES_GENERATOR in call.roles or _is_array_of_text(program, call):
        return False
    if call.roles & {Python.COUNTS, Python.LENGTH}:
        return package in _ARRAY_PACKAGES
    if call.roles & {Python.SAME_ITEMS, Data.NEXT_ITEM} or call.api in _REARRANGE:
        return are_arrays(call.receiver) if call.receiver else are_arrays(*call.arguments)
    if call.api == "builtins.float" or package in _ARRAY_PACKAGES:
        return True
    if package:
        return is_from_absent_module(call) and package not in _HOST_PACKAGES
    if call.receiver is None or call.method in _GIVE_NUMPY_ARRAYS or program.kind(call.receiver):
        return True
    is_linen = all(isinstance(made, Instance) and is_linen_module(made.of) for made in options(call.receiver))
    return (is_linen and call.method == "init") or are_arrays(call.receiver)


def _is_array_of_text(program: Program, call: Call) -> bool:
    """Whether `call` is like `np.array(["cat"] * 3 + ["dog"])`."""
    listed = [rows for rows in call.arguments[:1] if isinstance(rows, (Container, Tuple, Operation))]
    return Data.ROW_WISE in call.roles and any(
        formats_or_prints(item) or is_string_literal(item) for item in sources_of(program, listed, _JOINED)
    )


def _is_used_as_array(program: Program, argument: Value, run: Frame) -> bool:
    """False if `run` calls `argument`, reads other fields of it, or treats it as a table of settings."""
    for use in [] if program.is_a(argument, Is.TENSOR) else direct_uses(program, argument):
        match use if use.is_inside(run) else None:
            case Attribute(attribute=name) if name not in _TRACEABLE_MEMBERS:
                return False
            case Call(callee=callee) if callee is argument:
                return False
            case Item(key=Constant(value=str())) if is_unknown_object(container_of(argument) or argument):
                if not _is_differentiated(program, argument, run):
                    return False
    return True


def _is_differentiated(program: Program, argument: Value, run: Frame) -> bool:
    """Weights hold nothing but arrays, or their gradient could not be taken."""
    calls = (
        call for call in program.events(Call, run) if isinstance(call.callee, Call) and call.callee.wrapped
    )
    return any(argument in options(weights) for call in calls for weights in call.arguments[:1])
