"""Whether the code of a function works the same on the stand-ins that a compiler runs it with."""

from trainlint import syntax
from trainlint.facts.api_names import HOST_SEEDS, words
from trainlint.facts.flow.dataflow import inputs, origins
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.libraries import comes_from_outside, package_of
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.order.positions import events_in
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import walk
from trainlint.frameworks.roles import Host, Is, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Frame, Guard, Loop, Node
from trainlint.interpreter.events import Assertion, Removal, Write, Yield
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Class,
    Constant,
    Container,
    Function,
    Item,
    Operation,
    Slice,
    Tuple,
    Unknown,
    Value,
)
from trainlint.rules.throughput.uncompiled_train_step.array_trees import (
    ARRAY_PACKAGES,
    TRACEABLE_METHODS,
    is_linen_module,
)
from trainlint.rules.throughput.uncompiled_train_step.step_names import free_names

_SHAPE_FROM_DATA = words("""argwhere array_equal bincount compress delete device_get extract flatnonzero
    intersect1d nonzero setdiff1d trim_zeros union1d unique""")
_SELECTION = "where"  # with one argument it is `nonzero`
# For each function, the positions of the arguments that set a shape. A method's receiver is the first.
_FROM_SECOND = range(1, 32)
_STATIC_POSITIONS: dict[str, range] = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "identity"), range(1)),
    **dict.fromkeys(("arange", "eye"), range(3)),
    **dict.fromkeys(("reshape", "broadcast_to", "tile", "repeat", "split", "top_k", "one_hot"), _FROM_SECOND),
    **dict.fromkeys(("normal", "uniform", "randint", "pad", "permutation", "choice"), range(1, 2)),
    "linspace": range(2, 3),
}
_STATIC_KEYWORDS = frozenset({"axis", "k", "length", "num", "num_classes", "num_segments", "shape", "size"})
_MASK_MAKERS = words("bernoulli bool bool_ isfinite isin isnan logical_and logical_not logical_or")
# Built-ins that only arrange what they are given, and those that need its numbers.
_ARRANGING_BUILTINS = words("abs dict enumerate isinstance len list reversed sum tuple zip")
_COMPUTING_BUILTINS = frozenset({"all", "any", "bool", "max", "min", "pow", "range", "round", "sorted"})
_SIZE_OR_ARRAY = frozenset({"choice", "permutation"})  # they take either in the same place
_CAST_METHOD = "astype"
_RUNS_MODULE = frozenset({"apply", "apply_fn"})

_ON_HOST = frozenset({Host.ARRAY_FUNCTION, Host.DRAWS, Host.READS_CLOCK, Host.SHOWS, Host.WAITS, *HOST_SEEDS})
_NEEDS_TRUTH = frozenset({"and", "or", "not", "in", "not in", "format"})
_COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})


class TracedRun:
    """One run of a function, with `given` as the values that the compiler replaces by stand-ins."""

    def __init__(
        self, program: Program, run: Context, given: set[Value], wrapper: Call | None = None
    ) -> None:
        """`wrapper` makes the gradient function that it calls, if it is a step."""
        self._program, self._run, self._given, self._wrapper = program, run, given, wrapper
        self._events = events_in(program, run)

    def works(self) -> bool:
        return not any(self._breaks(event) or self._reads_changing(event) for event in self._events)

    def needs_numbers(self) -> bool:
        """Whether it tests a stand-in, picks by one or takes one to the host, whatever else it does."""
        return any(
            any(map(self._is_traced, inputs(event))) if event.roles & _ON_HOST else self._breaks(event)
            for event in self._events
            if event.roles & _ON_HOST or isinstance(event, (Guard, Assertion, Item))
        )

    def _breaks(self, event: Node) -> bool:
        match event:
            case Guard(test=test) | Assertion(test=test):
                return self._is_traced(test)
            case Loop():
                return event.sort == "while"
            case Write() if event.sort == "variable":
                return sets_outer_variable(event) or (event.is_augmented and self._is_host_argument(event))
            case Write(owner=Value() as owner) | Removal(owner=owner):
                return not all(each.is_inside(self._run) for each in objects(owner))
            case Yield():
                return True
            case Operation():
                return event.symbol in _NEEDS_TRUTH and any(map(self._is_traced, event.operands))
            case Item():
                return not self._can_index(event)
            case Call():
                return not self._can_call(event)
        return False

    def _is_traced(self, value: Value) -> bool:
        """Whether it is made from a stand-in, short of shapes, which a trace knows."""

        def is_numbers(part: Value) -> bool:
            return not self._program.is_a(part, Is.METADATA) and Python.LENGTH not in part.roles

        def is_inner(part: Value) -> bool:
            return part.index >= self._run.index and part not in self._given

        return any(
            each in self._given or (is_inner(each) and package_of(each) in ARRAY_PACKAGES)
            for each in origins([value], lambda part: is_numbers(part) and is_inner(part))
            if is_numbers(each) and not isinstance(each, Api)
        )

    def _is_host_argument(self, write: Write) -> bool:
        """`weights -= step` changes the caller's NumPy array, but never a stand-in."""
        previous = options(write.previous) if write.previous else []
        return any(each in self._given and Host.ARRAY_FUNCTION in each.roles for each in previous) or any(
            Host.ARRAY_FUNCTION in each.roles
            for one in previous
            if isinstance(one, Operation)
            for each in one.operands
        )

    def _can_index(self, item: Item) -> bool:
        """A stand-in cannot bound a slice, pick by a mask, or index a list or a NumPy array."""
        keys = item.key.items if isinstance(item.key, Tuple) else [item.key]
        for key in filter(self._is_traced, keys):
            if isinstance(key, Slice) or any(map(_is_mask, origins([key], _keeps_type))):
                return False
            is_listed = any(isinstance(each, (Tuple, Container)) for each in options(item.base))
            is_traced = self._is_traced(item.base) and not _is_from_around(item)
            if is_listed or not (is_traced or self._program.is_a(item.base, Is.TENSOR)):
                return False
        return True

    def _can_call(self, call: Call) -> bool:
        if call.roles & _ON_HOST:
            return False
        if call.function or call.callback_results is not None or call.wrapped:
            return True
        if not all(self._can_hand_over(each) for each in call.given if isinstance(each, Function)):
            return False
        if call.method in _RUNS_MODULE and not _modules_work(self._program):
            return False
        package, name = package_of(call), call.method or (call.api or "").rpartition(".")[2]
        if package in ("builtins", "math"):
            is_computing = package == "math" or name in _COMPUTING_BUILTINS
            if is_computing:
                return not any(map(self._is_traced, call.given))
            return name in _ARRANGING_BUILTINS or call.result is not None
        if package in ARRAY_PACKAGES or call.method in TRACEABLE_METHODS:
            # A call whose result is dropped is there for a side effect, such as saving.
            return not call.is_discarded and self._has_fixed_shape(call, name)
        if call.result is not None or call.roles & {Training.FORWARD, Training.UPDATE}:
            return True
        return self._is_optimizer(call.callee)

    def _is_optimizer(self, callee: Value) -> bool:
        """Whether the gradient is taken for its weights, as in `grad(loss, None, optimizer.parameters)`."""
        weights = self._wrapper.argument("weights") if self._wrapper else None
        if isinstance(weights, Api) and isinstance(callee, Api):
            return weights.qualified.rpartition(".")[0] == callee.qualified
        return isinstance(weights, Attribute) and may_be_same(weights.base, callee)

    def _has_fixed_shape(self, call: Call, name: str) -> bool:
        arguments = [call.receiver, *call.arguments] if call.receiver else call.arguments
        if name in _SHAPE_FROM_DATA or (name == _SELECTION and len(call.given) == 1):
            return False
        positions = _STATIC_POSITIONS.get(name, ())
        static = [each for position, each in enumerate(arguments) if position in positions]
        static += [each for keyword, each in call.keywords.items() if keyword in _STATIC_KEYWORDS]
        takes_array = name in _SIZE_OR_ARRAY
        return not any(
            self._is_traced(each) and not (takes_array and self._program.is_a(each, Is.TENSOR))
            for each in static
        )

    def _can_hand_over(self, function: Function) -> bool:
        """A function that a library runs, as `tree_map` does, is followed on its own."""
        entries = _entries(self._program).get(function.definition, [])
        for entry in entries:
            if not TracedRun(self._program, entry, _unknowns(self._program, entry), self._wrapper).works():
                return False
        return bool(entries) or not any(
            isinstance(each, (syntax.Call, syntax.If, syntax.Conditional))
            for each in walk(function.definition)
        )

    def _reads_changing(self, event: Node) -> bool:
        return any(map(self._is_changed_outside, inputs(event)))

    def _is_changed_outside(self, value: Value) -> bool:
        """Whether it comes from outside while a loop changes it. A trace keeps the first value."""
        run = self._run
        while value not in self._given and isinstance(value, (Attribute, Item)) and value.is_inside(run):
            value = value.base
        if value in self._given or isinstance(value, (Constant, Api)) or not isinstance(run, Frame):
            return False
        changing = set(run.loops).difference(run.function.loops)
        if isinstance(value, Carried):
            return value.loop in changing
        return not changing.isdisjoint(value.loops) and not value.is_inside(run)


@remembered
def _entries(program: Program) -> dict[syntax.Function, list[Context]]:
    return grouped((each.function.definition, each) for each in program.trace.entries if each.function)


def _unknowns(program: Program, entry: Context) -> set[Value]:
    read = origins(each for event in events_in(program, entry) for each in inputs(event))
    return {each for each in read if isinstance(each, Unknown)}


@remembered
def _modules_work(program: Program) -> bool:
    """Linen's `apply` is not followed, so the modules are judged in the files that define them."""
    if any(map(comes_from_outside, _applied_modules(program))):
        return False
    made = {each for call in program.events(Call) for each in options(call.callee) if isinstance(each, Class)}
    paths = {each.context.path for of in made if is_linen_module(of) for each in of.lineage}
    files = [program, *map(program.follow, sorted(paths - {program.path}))]
    return not any(_needs_numbers(file, entry) for file in files for entry in file.trace.entries)


def _needs_numbers(program: Program, entry: Entry) -> bool:
    """Whether it is a method of a Linen module whose first input cannot be a stand-in."""
    method = entry.function
    if not (method and method.owner and is_linen_module(method.owner)):
        return False
    first = [each.name for each in method.definition.parameters[1:2]]
    given = {each for each in _unknowns(program, entry) if each.name in first}
    return TracedRun(program, entry, given).needs_numbers()


def _applied_modules(program: Program) -> set[Value]:
    owners = [call.receiver for call in program.events(Call) if call.method in _RUNS_MODULE]
    reads = program.trace.derived_by_class.get(Attribute, ())
    owners += [each.base for each in reads if each.attribute in _RUNS_MODULE]
    return {each for owner in owners if owner for each in objects(owner)}


def _is_from_around(item: Item) -> bool:
    """An array stays as it is under an outer name, even if it is also passed in."""
    base, frame = getattr(item.syntax, "base", None), item.frame
    if frame is None or frame.function.namespace.function:
        return False
    return isinstance(base, syntax.Name) and base.name in free_names(frame.function.definition)


def _is_mask(value: Value) -> bool:
    if isinstance(value, Operation):
        return value.symbol in _COMPARISONS
    named = value.callee if isinstance(value, Call) else value
    return isinstance(named, Api) and named.qualified.rpartition(".")[2] in _MASK_MAKERS


def _keeps_type(value: Value) -> bool:
    """False where a mask is certainly turned into numbers, as by `(x > 0).astype(int)`."""
    if isinstance(value, Call) and value.method == _CAST_METHOD:
        return any(map(_is_mask, value.given))
    return True
