"""Whether a function works the same on tracers: the arrays without numbers that a compiler runs it with."""

from collections.abc import Iterable

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import receiver_code, syntax, walk
from trainlint.api.flow import (
    ANYTHING,
    COMPARISONS,
    carries_numbers,
    inputs,
    may_be_instance,
    options,
    sources_of,
)
from trainlint.api.libraries import HOST_SEEDS, last_name, package_of, words
from trainlint.api.networks import attribute_reads
from trainlint.api.objects import may_be_same, objects, unpacked
from trainlint.api.order import events_in, is_earlier, sets_outer_variable
from trainlint.api.roles import Host, Is, Training
from trainlint.api.trace import (
    Api,
    Assertion,
    Attribute,
    Call,
    Carried,
    Class,
    Constant,
    Container,
    Entry,
    Frame,
    Function,
    Guard,
    Item,
    Loop,
    Node,
    Operation,
    Removal,
    Slice,
    Tuple,
    Unknown,
    Value,
    Write,
    Yield,
)
from trainlint.rules.throughput.uncompiled_train_step.arguments import (
    TRACEABLE_METHODS,
    TRACED_PACKAGES,
    is_linen_module,
    is_unknown_object,
)
from trainlint.rules.throughput.uncompiled_train_step.variables import free_names

_SHAPE_FROM_DATA = words("""argwhere array_equal bincount compress delete device_get extract flatnonzero
    intersect1d nonzero setdiff1d trim_zeros union1d unique""")
# For each function, the arguments that set a shape. A method's receiver is the first.
_SHAPE_ARGUMENTS = {
    **dict.fromkeys(words("empty full identity ones zeros"), slice(1)),
    **dict.fromkeys(words("arange eye"), slice(3)),
    **dict.fromkeys(words("broadcast_to one_hot repeat reshape split tile top_k"), slice(1, None)),
    **dict.fromkeys(words("choice normal pad permutation randint uniform"), slice(1, 2)),
    "linspace": slice(2, 3),
}
_SHAPE_KEYWORDS = words("axis k length num num_classes num_segments shape size")
_MASK_MAKERS = words("bernoulli bool bool_ isfinite isin isnan logical_and logical_not logical_or")
_BUILTINS_FOR_TRACERS = words("abs dict enumerate isinstance len list reversed sum tuple zip")
_BUILTINS_FOR_NUMBERS = words("all any bool max min pow range round sorted")
_RUNS_LINEN_MODULE = words("apply apply_fn")
_ON_HOST = frozenset({Host.ARRAY_FUNCTION, Host.DRAWS, Host.READS_CLOCK, Host.SHOWS, Host.WAITS, *HOST_SEEDS})

# It stops where a mask is turned into numbers, as in `(x > 0).astype(int)`.
_MAY_STAY_MASK = ANYTHING.stopping_at(
    lambda value: isinstance(value, Call) and value.method == "astype" and not any(map(_is_mask, value.given))
)


class TracedBody:
    """One run of a function, in which a compiler replaces the values in `tracers`."""

    def __init__(
        self, program: Program, body: Frame | Entry, tracers: set[Value], wrapper: Call | None = None
    ) -> None:
        """For a training step, `wrapper` is the call that makes its gradient function."""
        self._program, self._body, self._tracers, self._wrapper = program, body, tracers, wrapper
        self._events = events_in(program, body)
        self._inside = ANYTHING.since(body).stopping_at(
            lambda value: value in tracers or not carries_numbers(program, value)
        )

    def works(self) -> bool:
        return not any(
            self._breaks(event) or any(map(self._changes_between_calls, inputs(event)))
            for event in self._events
        )

    def needs_numbers(self) -> bool:
        """A narrower question than `works`: is a tracer tested, misused as an index or sent to the host?"""
        return any(
            self._any_traced(inputs(event)) if event.roles & _ON_HOST else self._breaks(event)
            for event in self._events
            if event.roles & _ON_HOST or isinstance(event, (Guard, Assertion, Item))
        )

    def _breaks(self, event: Node) -> bool:
        match event:
            case Guard(test=test) | Assertion(test=test):
                return self._any_traced([test])
            case Loop(kind="while") | Yield():
                return True
            case Write(kind="variable"):
                return sets_outer_variable(event) or (event.is_augmented and self._changes_numpy_array(event))
            case Write(owner=Value() as owner) | Removal(owner=owner):
                return not all(changed.is_inside(self._body) for changed in objects(owner))
            case Operation(symbol="and" | "or" | "not" | "in" | "not in" | "format"):
                return self._any_traced(event.operands)
            case Item():
                return not self._can_index(event)
            case Call():
                return not self._can_call(event)
        return False

    def _any_traced(self, values: Iterable[Value]) -> bool:
        """Whether one of `values` would be a tracer. Shapes are not: a compiler knows them."""
        return any(
            source in self._tracers
            or (package_of(source) in TRACED_PACKAGES and not is_earlier(source, self._body))
            for source in sources_of(self._program, values, self._inside)
            if carries_numbers(self._program, source) and not isinstance(source, Api)
        )

    def _changes_numpy_array(self, write: Write) -> bool:
        """`weights -= step` changes the caller's NumPy array, but never a tracer."""
        previous = options(write.previous) if write.previous else []
        operands = (operand for form in previous if isinstance(form, Operation) for operand in form.operands)
        return any(
            Host.ARRAY_FUNCTION in array.roles
            for array in self._tracers.intersection(previous).union(operands)
        )

    def _can_index(self, item: Item) -> bool:
        """A tracer cannot bound a slice, be a mask, or index a list or a NumPy array."""
        keys = [key for key in unpacked(item.key) if self._any_traced([key])]
        if not keys:
            return True
        if any(isinstance(key, Slice) for key in keys) or any(
            map(_is_mask, sources_of(self._program, keys, _MAY_STAY_MASK))
        ):
            return False
        if may_be_instance(item.base, Tuple, Container):
            return False
        return self._program.is_a(item.base, Is.TENSOR) or (
            self._any_traced([item.base]) and not _indexes_global(item)
        )

    def _can_call(self, call: Call) -> bool:
        if call.roles & _ON_HOST:
            return False
        if call.function or call.callback_results is not None or call.wrapped:
            return True  # what runs inside is judged event by event
        if not all(
            self._callback_works(function) for function in call.given if isinstance(function, Function)
        ):
            return False
        if call.method in _RUNS_LINEN_MODULE and not _linen_modules_work(self._program):
            return False
        package, name = package_of(call), last_name(call)
        if package == "math" or (package == "builtins" and name in _BUILTINS_FOR_NUMBERS):
            return not self._any_traced(call.given)
        if package == "builtins":
            return name in _BUILTINS_FOR_TRACERS or call.result is not None
        if package in TRACED_PACKAGES or call.method in TRACEABLE_METHODS:
            # A call whose result is dropped is there for a side effect, such as saving.
            return not call.is_discarded and self._has_fixed_shape(call, name)
        return bool(call.result or call.roles & {Training.FORWARD, Training.UPDATE}) or self._is_optimizer(
            call.callee
        )

    def _is_optimizer(self, callee: Value) -> bool:
        """Whether `callee` is the `optimizer` in `grad(loss, None, optimizer.parameters)`."""
        weights = self._wrapper.argument("weights") if self._wrapper else None
        if isinstance(weights, Api) and isinstance(callee, Api):
            return weights.qualified.rpartition(".")[0] == callee.qualified
        return isinstance(weights, Attribute) and may_be_same(weights.base, callee)

    def _has_fixed_shape(self, call: Call, name: str) -> bool:
        if name in _SHAPE_FROM_DATA or (name == "where" and len(call.given) == 1):  # that is `nonzero`
            return False
        arguments = [call.receiver, *call.arguments] if call.receiver else call.arguments
        sizes = arguments[_SHAPE_ARGUMENTS.get(name, slice(0))]
        sizes += [size for keyword, size in call.keywords.items() if keyword in _SHAPE_KEYWORDS]
        if name in ("choice", "permutation"):  # they take a size or an array in the same place
            sizes = [size for size in sizes if not self._program.is_a(size, Is.TENSOR)]
        return not self._any_traced(sizes)

    def _callback_works(self, function: Function) -> bool:
        """A function that a library runs, as `tree_map` does, is followed as an entry of its own."""
        program = self._program
        if entries := _entries_by_function(program).get(function.definition):
            return all(
                TracedBody(program, entry, _unknowns(program, entry), self._wrapper).works()
                for entry in entries
            )
        return not any(
            isinstance(code, (syntax.Call, syntax.If, syntax.Conditional))
            for code in walk(function.definition)
        )

    def _changes_between_calls(self, value: Value) -> bool:
        """Whether `value` is from an outer scope and a loop changes it. A graph keeps the first value."""
        body = self._body
        while value not in self._tracers and isinstance(value, (Attribute, Item)) and value.is_inside(body):
            value = value.base
        if value in self._tracers or isinstance(value, (Constant, Api)) or isinstance(body, Entry):
            return False
        loops = set(body.loops).difference(body.function.loops)
        if isinstance(value, Carried):
            return value.loop in loops
        return not loops.isdisjoint(value.loops) and not value.is_inside(body)


@remembered
def _entries_by_function(program: Program) -> dict[syntax.Function, list[Entry]]:
    return grouped((entry.function.definition, entry) for entry in program.trace.entries if entry.function)


def _unknowns(program: Program, entry: Entry) -> set[Value]:
    """The parameters and other unknown values that `entry` uses."""
    used = (value for event in events_in(program, entry) for value in inputs(event))
    return {source for source in sources_of(program, used, ANYTHING) if isinstance(source, Unknown)}


@remembered
def _linen_modules_work(program: Program) -> bool:
    """Linen's `apply` is not followed, so the modules are judged in the files that define them."""
    calls = program.events(Call)
    applied = [call.receiver for call in calls if call.receiver and call.method in _RUNS_LINEN_MODULE]
    applied += [read.base for read in attribute_reads(program, *_RUNS_LINEN_MODULE)]
    if any(is_unknown_object(made) for module in applied for made in objects(module)):
        return False
    classes = {callee for call in calls for callee in options(call.callee) if isinstance(callee, Class)}
    paths = {ancestor.context.path for module in filter(is_linen_module, classes) for ancestor in module.mro}
    files = [program, *map(program.follow, sorted(paths - {program.path}))]
    return not any(_linen_method_needs_numbers(file, entry) for file in files for entry in file.trace.entries)


def _linen_method_needs_numbers(program: Program, entry: Entry) -> bool:
    """Only the parameter after `self` counts as a tracer. Later ones are mostly flags, such as `train`."""
    method = entry.function
    if not (method and method.owner and is_linen_module(method.owner)):
        return False
    names = [parameter.name for parameter in method.definition.parameters[1:2]]
    tracers = {unknown for unknown in _unknowns(program, entry) if unknown.name in names}
    return TracedBody(program, entry, tracers).needs_numbers()


def _indexes_global(item: Item) -> bool:
    """An array that is read by its global name is no tracer, even if it is also passed in."""
    base, frame = receiver_code(item), item.frame
    if frame is None or frame.function.namespace.function:
        return False
    return isinstance(base, syntax.Name) and base.name in free_names(frame.function.definition)


def _is_mask(value: Value) -> bool:
    if isinstance(value, Operation):
        return value.symbol in COMPARISONS
    named = value.callee if isinstance(value, Call) else value
    return isinstance(named, Api) and named.qualified.rpartition(".")[2] in _MASK_MAKERS
