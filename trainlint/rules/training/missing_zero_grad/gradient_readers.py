"""What relies on stored gradients, and would fail or see nothing once `zero_grad` has set them to `None`."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import gradient_reads, loss_of
from trainlint.api.code import syntax, walk
from trainlint.api.flow import (
    ANYTHING,
    CONTENTS,
    PART_OF,
    formats_or_prints,
    formula_parts,
    inputs,
    is_none,
    sources_of,
    uses_of,
    varies_with,
)
from trainlint.api.libraries import (
    GRADIENT_ATTRIBUTES,
    GRADIENT_FLAG,
    is_from_absent_module,
    package_of,
    words,
)
from trainlint.api.networks import model_run_by
from trainlint.api.objects import Maker, identity, maker_of, objects
from trainlint.api.order import guards, in_order, innermost_loop, is_earlier, is_later, made_before, runs_with
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Choice,
    Element,
    Entry,
    Function,
    Item,
    Loop,
    Node,
    Value,
    Write,
)
from trainlint.api.training import OptimizerStep, backward_before, backwards, steps_of, weights_behind

# They give the very items of their arguments, in another collection.
_REGROUPING = words("""builtins.dict builtins.enumerate builtins.filter builtins.iter builtins.list
    builtins.next builtins.set builtins.sorted builtins.tuple builtins.zip itertools.chain""")


def _wholes(_: Program, value: Value) -> list[Value]:
    is_listing = isinstance(value, Call) and (Training.WEIGHTS_OF in value.roles or value.api in _REGROUPING)
    return inputs(value) if is_listing or isinstance(value, (Attribute, Item, Element)) else []


_TO_MODELS = CONTENTS.also(_wholes)  # from `list(model.head.parameters())` back to `model`


def gradient_readers(program: Program, step: OptimizerStep, backward: Call) -> list[Node]:
    """What may read the gradients that `backward` leaves: in its loops, after them, or at any time."""
    weights = weights_behind(program, step.optimizer, backward)
    holders = (call for owner in weights for call in _unknown_readers(program).get(owner, ()))
    in_same_run = [
        reader
        for reader in (*_readers_by_entry(program).get(backward.entry, ()), *holders)
        if reader.entry is backward.entry and not made_before(reader, backward.loops[0])
        if not _reads_newer_gradients(program, reader, backward)
    ]
    return [*in_same_run, *_readers_at_any_time(program)]


@remembered
def _readers_by_entry(program: Program) -> dict[Entry, list[Node]]:
    readers = [*gradient_reads(program), *program.calls(Gradients.CLIPS)]
    return grouped((reader.entry, reader) for reader in readers)


@remembered
def _readers_at_any_time(program: Program) -> list[Node]:
    """Those in functions with no known caller that compute no gradients themselves."""
    by_entry = _readers_by_entry(program)
    return [reader for entry in by_entry if not backwards(program, entry) for reader in by_entry[entry]]


def _reads_newer_gradients(program: Program, reader: Node, backward: Call) -> bool:
    """Whether `reader` lies in a later loop, after a `backward` of that loop."""
    if not reader.loops or reader.loops[0] is backward.loops[0]:
        return False
    return any(is_earlier(newer, reader) for newer in backwards(program, reader.loops[0]))


@remembered
def _unknown_readers(program: Program) -> dict[Value, list[Call]]:
    """For each object, the unknown calls that get it or its weights, or that may have kept them.

    After `watcher = acme.watch(model)`, both `watcher.report()` and `acme.flush()` may read gradients.
    """
    calls = [call for call in program.events(Call) if _may_read_gradients(program, call)]
    by_store = grouped((store, call) for call in calls for store in _stores(program, call))
    stored_in: dict[Value, set[Value | str]] = {}
    for call in calls:
        for source in sources_of(program, call.given, _TO_MODELS):
            for owner in objects(source):
                stored_in.setdefault(owner, set()).update(_stores(program, call))
    return {
        owner: in_order({call for store in stores for call in by_store[store]})
        for owner, stores in stored_in.items()
    }


def _may_read_gradients(program: Program, call: Call) -> bool:
    """Whether `call` runs unknown code. That includes a method that looks like logging: `tracker.log(x)`."""
    if call.function or program.kind(call.receiver or call.callee):
        return False
    is_method = not (call.api or isinstance(call.callee, Function))
    return maker_of(call) in Maker.UNFAMILIAR or (is_method and call.is_discarded and formats_or_prints(call))


def _stores(program: Program, call: Call) -> set[Value | str]:
    """Where the unknown `call` may keep things: in its result, its receiver or its package."""
    if call.api:
        return {call, package_of(call)}
    return {call, *map(identity, sources_of(program, [call.receiver or call.callee], PART_OF))}


def needs_a_gradient(reader: Node) -> bool:
    """Whether `reader` may use `.grad` without a test for `None`, as unknown code may."""
    if not isinstance(reader, Attribute):
        is_unknown = isinstance(reader, Call) and maker_of(reader) in Maker.UNKNOWN_CODE
        return is_unknown and Gradients.CLIPS not in reader.roles
    tested = formula_parts(guard.test for guard in guards(reader))
    return not any(identity(part) is identity(reader) for part in tested) and not any(
        isinstance(code, syntax.Operator)
        and code.symbol in ("is", "is not")
        and reader.syntax in code.operands
        for code in walk(reader.statement)
    )


def may_step_without(program: Program, backward: Call, update: Call) -> bool:
    """Whether an iteration may come to `update` without having run `backward`."""
    inner_loops = (loop for loop in backward.loops if loop not in update.loops)
    return not runs_with(program, backward, update).always or any(
        loop.source is None or any(varies_with(program, loop.source, outer).always for outer in loop.loops)
        for loop in inner_loops
    )


def may_miss_weights(program: Program, step: OptimizerStep, backward: Call) -> bool:
    """Whether `backward` may leave out weights that another iteration or another `backward` reaches."""
    layers = _layers_behind(program, backward)
    if any(isinstance(layer, Call) and is_from_absent_module(layer) for layer in layers):
        return True  # an unknown model may skip some of its own layers
    related = [
        *(backward_before(program, call, call.entry) for call in steps_of(program, step.optimizer)),
        *(other for layer in layers for other in _backwards_by_layer(program)[layer]),
    ]
    return may_vary_its_weights(program, backward) or any(
        _layers_behind(program, other) - layers
        for other in related
        if other and other.entry is backward.entry
    )


@remembered
def _backwards_by_layer(program: Program) -> dict[Value, list[Call]]:
    return grouped((layer, call) for call in backwards(program) for layer in _layers_behind(program, call))


@remembered
def _layers_behind(program: Program, backward: Call) -> set[Value]:
    loss, start = loss_of(backward), innermost_loop(backward) or backward.entry
    sources = sources_of(program, [loss] if loss else [], ANYTHING.since(start))
    return {identity(layer) for layer in map(_layer_run_by, sources) if layer}


def _layer_run_by(value: Value) -> Value | None:
    """The layer that the call `value` runs, or the unknown callable that may be one."""
    if isinstance(value, Call) and maker_of(value) in Maker.UNNAMED:
        return model_run_by(value) or value.callee
    return model_run_by(value)


def may_vary_its_weights(program: Program, backward: Call) -> bool:
    """Whether the weights that `backward` reaches may differ from one iteration to the next."""
    outermost = backward.loops[0]
    in_training = ANYTHING.since(outermost)
    frozen_or_thawed = [
        *(write.owner for write in program.events(Write, outermost) if write.target == GRADIENT_FLAG),
        *(call.receiver for call in program.calls(Training.FREEZES, inside=outermost)),
    ]
    if any(value and not _is_from_batch(program, value, backward.loops[-1]) for value in frozen_or_thawed):
        return True

    def varies(value: Value) -> bool:
        """Any call may give another answer in each iteration, as a random draw does."""
        return any(varies_with(program, value, loop).always for loop in backward.loops) or any(
            isinstance(source, Call) and outermost in source.loops
            for source in sources_of(program, [value], in_training)
        )

    def picks_weights(value: Value) -> bool:
        if isinstance(value, Choice):
            return value.test is None or varies(value.test)
        if (layer := _layer_run_by(value)) is None:
            return False
        tests = (guard.test for guard in guards(value, outermost) if not backward.is_inside(guard))
        return any(map(varies, tests)) or (isinstance(layer, (Item, Element)) and varies(layer))

    sources = sources_of(program, [*backward.given, backward.receiver or backward.callee], in_training)
    return any(picks_weights(source) for source in sources if outermost in source.loops)


def _is_from_batch(program: Program, value: Value, batches: Loop) -> bool:
    sources = sources_of(program, [value], ANYTHING.since(batches))
    return any(isinstance(source, Element) and source.loop is batches for source in sources)


@remembered
def loops_with_lasting_gradients(program: Program) -> set[Loop]:
    """The loops that rely on each gradient staying one tensor, which was made or taken before them."""
    found: set[Loop] = set()
    for read in gradient_reads(program):
        users = uses_of(program, [read], CONTENTS)
        found.update(loop for user in users for loop in user.loops if made_before(read, loop))
    for write in program.events(Write):
        if write.target in GRADIENT_ATTRIBUTES and not is_none(write.value):
            loops = (backward.loops[0] for backward in backwards(program, write.entry) if backward.loops)
            found.update(loop for loop in loops if is_later(loop, write))
    return found
