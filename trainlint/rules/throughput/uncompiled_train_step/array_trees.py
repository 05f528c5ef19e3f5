"""What a compiled function can take and give: arrays, and the lists, tuples and dicts that hold them."""

from collections.abc import Callable

from trainlint.facts.api_names import words
from trainlint.facts.constants import constant
from trainlint.facts.flow.dataflow import direct_uses, is_stand_in, is_text, origins
from trainlint.facts.libraries import comes_from_outside, is_from_absent_module, package_of
from trainlint.facts.objects.aliases import calls_on, flattened, whole_of
from trainlint.facts.program import Program
from trainlint.facts.tracing.compilation import function_in
from trainlint.frameworks.roles import Data, Host, Is, Python
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)

ARRAY_PACKAGES = frozenset({"jax", "optax", "flax", "equinox", "mindspore", "chex"})  # their calls are traced
_ARGUMENT_PACKAGES = ARRAY_PACKAGES | {
    "numpy",
    "sklearn",
}  # their results may be passed to a compiled function
# Libraries that are known to need real numbers, and whose objects are no arrays to a compiler.
_HOST_PACKAGES = words("cv2 matplotlib ml_collections mlflow omegaconf pandas PIL tqdm wandb yaml")
# With those of dicts, optimizers, train states and Linen's modules.
TRACEABLE_METHODS = words("""add all any apply apply_fn apply_gradients argmax argmin argsort astype
    clip copy cumsum dot flatten get items keys max mean min multiply prod ravel repeat replace reshape
    round set squeeze std sum swapaxes take transpose update values var view""")
_ARRAY_ATTRIBUTES = frozenset({"T", "at", "dtype", "ndim", "shape", "size"})
_TRAIN_STATE_ATTRIBUTES = frozenset({"apply_fn", "batch_stats", "opt_state", "params", "step", "tx"})
_CONVERTING_METHODS = words("as_numpy_iterator numpy to_numpy toarray")  # they give NumPy's arrays
_MODULE_BASE = "flax.linen.Module"
_MAKES_WEIGHTS = "init"

_NO_ARRAYS = (Is.MODEL, Is.OPTIMIZER, Is.OPTIONS, Is.METADATA, Is.LOADER)
_REARRANGES = ("builtins.zip", "builtins.enumerate", "builtins.reversed")
_KNOWN_ATTRIBUTES = _ARRAY_ATTRIBUTES | _TRAIN_STATE_ATTRIBUTES | TRACEABLE_METHODS


def takes_arrays(program: Program, run: Frame) -> bool:
    """Python integers do not count, since they may be shapes."""
    given = run.call.given
    return not any(map(_is_odd_container, passed_to(run))) and all(
        _is_array(program, each, set()) and _is_used_as_array(program, each, run) for each in flattened(given)
    )


def gives_arrays(program: Program, run: Frame) -> bool:
    """Text and objects cannot be returned, and Python's numbers would come back as arrays."""
    returned = [run.call.result] if run.call.result else []
    given = set(flattened(run.call.given))
    holders = [each for each in origins(returned, _is_group) if isinstance(each, Container)]
    return not any(_is_odd_container(each) or _is_read_in_order(program, each) for each in holders) and all(
        is_none(each) or (not _is_python_value(each) and (each in given or _is_array(program, each, set())))
        for each in flattened(returned)
    )


def _is_python_value(value: Value) -> bool:
    """Whether it is worked out from literals alone, as a rate that decays on each step is."""

    def is_formula(each: Value) -> bool:
        return isinstance(each, Operation) or is_stand_in(each)

    return all(is_formula(each) or isinstance(each, Constant) for each in origins([value], is_formula))


def passed_to(run: Frame) -> set[Value]:
    """The arguments, with all that they may be or hold."""
    return set(origins(run.call.given, _is_group))


def is_linen_module(of: Class) -> bool:
    return any(isinstance(each, Api) and each.qualified == _MODULE_BASE for each in of.foreign_bases)


def _is_group(value: Value) -> bool:
    return isinstance(value, (Container, Tuple)) or is_stand_in(value)


def _is_read_in_order(program: Program, table: Container) -> bool:
    """A dict comes back with its keys sorted."""
    keys = list(map(str, table.entries.values)) if table.collection == "dict" else []
    return keys != sorted(keys) and any(call.method == "values" for call in calls_on(program, table))


def _is_odd_container(value: Value) -> bool:
    return isinstance(value, Container) and value.collection not in ("list", "tuple", "dict")


def _is_array(program: Program, value: Value, seen: set[Value]) -> bool:
    """Whether it is an array or a float, or comes from out of sight with no sign of being anything else."""
    if value in seen or (program.is_a(value, Is.TENSOR) and not _is_of_other_framework(program, value)):
        return True
    seen.add(value)

    def are_arrays(values: list[Value]) -> bool:
        return all(_is_array(program, each, seen) for each in flattened(values))

    if fixed := constant(program, value, or_default=True):
        return isinstance(fixed.value, float)
    if function_in(value) or any(program.is_a(value, each) for each in _NO_ARRAYS):
        return False
    match value:
        case Operation():
            variable = [each for each in value.operands if not isinstance(each, Constant)]
            return value.symbol == "/" or (
                value.symbol != "format" and any(are_arrays([each]) for each in variable)
            )
        case Attribute() | Item(key=Constant(value=str())) if comes_from_outside(value.base):
            return False  # a field of an unknown record may as well be a setting
        case Attribute(base=whole):
            return are_arrays([whole])
        case Item() | Element():
            return are_arrays([whole_of(value) or value])
        case Call():
            return _gives_array(program, value, are_arrays)
    return isinstance(value, Unknown)


def _is_of_other_framework(program: Program, tensor: Value) -> bool:
    return program.is_a(tensor, Is.AUTOGRAD_TENSOR) or program.is_a(tensor, Is.GRAPH_TENSOR)


def _gives_array(program: Program, call: Call, are_arrays: Callable[[list[Value]], bool]) -> bool:
    package = package_of(call)
    if Host.MAKES_GENERATOR in call.roles or _is_made_of_text(call):
        return False
    if Python.COUNTS in call.roles or Python.LENGTH in call.roles:
        return package in _ARGUMENT_PACKAGES
    if Python.SAME_ITEMS in call.roles or Data.NEXT_ITEM in call.roles or call.api in _REARRANGES:
        return are_arrays([call.receiver] if call.receiver else call.arguments)
    if call.api == "builtins.float" or package in _ARGUMENT_PACKAGES:
        return True
    if package:
        return is_from_absent_module(call) and package not in _HOST_PACKAGES
    if call.method in _CONVERTING_METHODS or _makes_linen_weights(call):
        return True
    return call.receiver is None or program.kind(call.receiver) is not None or are_arrays([call.receiver])


def _makes_linen_weights(call: Call) -> bool:
    modules = options(call.receiver) if call.receiver and call.method == _MAKES_WEIGHTS else []
    return bool(modules) and all(isinstance(each, Instance) and is_linen_module(each.of) for each in modules)


def _is_made_of_text(call: Call) -> bool:
    listed = [each for each in call.arguments[:1] if isinstance(each, (Container, Tuple, Operation))]
    parts = origins(listed, lambda each: _is_group(each) or getattr(each, "symbol", "") in ("*", "+"))
    return Data.ROW_WISE in call.roles and any(
        is_text(each) or (isinstance(each, Constant) and isinstance(each.value, str)) for each in parts
    )


def _is_used_as_array(program: Program, value: Value, run: Frame) -> bool:
    """What has fields, is called, or is a table of settings from elsewhere may hold anything."""
    for use in direct_uses(program, value):
        if not use.is_inside(run) or program.is_a(value, Is.TENSOR):
            continue
        if isinstance(use, Attribute) and use.attribute not in _KNOWN_ATTRIBUTES:
            return False
        if isinstance(use, Call) and use.callee is value:
            return False
        is_by_name = (
            isinstance(use, Item) and isinstance(use.key, Constant) and isinstance(use.key.value, str)
        )
        if (
            is_by_name
            and comes_from_outside(whole_of(value) or value)
            and not _is_differentiated(program, value, run)
        ):
            return False
    return True


def _is_differentiated(program: Program, value: Value, run: Frame) -> bool:
    """Weights hold nothing but arrays, or their gradient could not be taken."""
    return any(
        isinstance(call.callee, Call)
        and call.callee.wrapped
        and call.arguments
        and value in options(call.arguments[0])
        for call in program.events(Call, run)
    )
