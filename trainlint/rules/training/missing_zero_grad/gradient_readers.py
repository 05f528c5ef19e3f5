"""What relies on stored gradients, and would fail or see nothing once they have been set to `None`."""

from trainlint import syntax
from trainlint.facts.api_names import GRADIENT_ATTRIBUTES, GRADIENT_FLAG, words
from trainlint.facts.backprop.clearing import gradient_reads
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.flow.dataflow import (
    changes_with,
    formula_parts,
    is_stand_in,
    is_text,
    made_in,
    origins,
    uses,
)
from trainlint.facts.libraries import is_from_absent_module, package_of
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import is_or_holds, objects
from trainlint.facts.order.guards import guards
from trainlint.facts.order.paths import runs_with
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import walk
from trainlint.facts.training.optimizers import steps_of
from trainlint.facts.training.steps import OptimizerStep, backward_before, backwards
from trainlint.facts.training.weights import weights_behind
from trainlint.frameworks.roles import Gradients, Training
from trainlint.interpreter.alternatives import identity, is_none
from trainlint.interpreter.contexts import Entry, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Choice, Element, Function, Item, Value

# They give the very items of their arguments, in another collection.
_REGROUPING = words("""builtins.dict builtins.enumerate builtins.filter builtins.iter builtins.list
    builtins.next builtins.set builtins.sorted builtins.tuple builtins.zip itertools.chain""")


@remembered
def _readers_by_entry(program: Program) -> dict[Entry, list[Node]]:
    readers = [*gradient_reads(program), *program.calls(Gradients.CLIPS)]
    return grouped((each.entry, each) for each in readers)


@remembered
def _unseen_calls_by_argument(program: Program) -> dict[Value, list[Call]]:
    """For each object, the calls out of sight that are given it or its weights, or that may have kept them.

    What one call is given, the object that it makes and the other functions of its package may read later.
    """
    calls = [call for call in program.events(Call) if _is_unseen(program, call)]
    by_keeper = grouped((keeper, call) for call in calls for keeper in _keepers(call))
    given: dict[Value, set[Value | str]] = {}
    for call in calls:
        for each in origins(call.given, _leads_to_weights):
            for owner in objects(each):
                given.setdefault(owner, set()).update(_keepers(call))
    return {
        owner: sorted({call for each in keepers for call in by_keeper[each]}, key=lambda call: call.index)
        for owner, keepers in given.items()
    }


def _is_unseen(program: Program, call: Call) -> bool:
    if call.function or program.kind(call.receiver or call.callee):
        return False
    if call.api or isinstance(call.callee, Function):
        return call.is_opaque and (is_from_absent_module(call) or not call.api)
    return call.is_opaque or (call.is_discarded and is_text(call))


def _keepers(call: Call) -> set[Value | str]:
    """Where code out of sight may keep things: in the call's result, its receiver or its package."""
    if call.api:
        return {call, package_of(call)}
    wholes = origins(
        [call.receiver or call.callee], lambda each: isinstance(each, Attribute) or is_stand_in(each)
    )
    return {call, *map(identity, wholes)}


def _leads_to_weights(value: Value) -> bool:
    """Whether it holds, lists or is a part of what it is made from, and is not worked out from that."""
    if isinstance(value, Call) and (Training.WEIGHTS_OF in value.roles or value.api in _REGROUPING):
        return True
    return is_or_holds(value) or isinstance(value, (Attribute, Item, Element))


@remembered
def _entries_that_read_blindly(program: Program) -> list[Entry]:
    """Those that read gradients and compute none, so that they may run at any time."""
    return [entry for entry in _readers_by_entry(program) if not backwards(program, entry)]


def readers_of(program: Program, step: OptimizerStep, backward: Call) -> list[Node]:
    """What may read the gradients that this `backward` leaves, in its loops, after them or at any time."""
    start, entry = backward.loops[0].index, backward.entry
    unseen = _unseen_calls_by_argument(program)
    subjects = weights_behind(program, step.optimizer, backward)
    handed = (call for each in subjects for call in unseen.get(each, ()))
    own = [*_readers_by_entry(program).get(entry, ()), *handed]
    others = [_readers_by_entry(program)[each] for each in _entries_that_read_blindly(program)]
    return [
        *(
            each
            for each in own
            if each.entry is entry and each.index > start and not _reads_newer(program, each, backward)
        ),
        *(each for readers in others for each in readers),
    ]


def _reads_newer(program: Program, reader: Node, backward: Call) -> bool:
    """Whether it lies in a later loop, after a `backward` of that loop."""
    if not reader.loops or reader.loops[0] is backward.loops[0]:
        return False
    return any(each.index < reader.index for each in backwards(program, reader.loops[0]))


def needs_a_gradient(reader: Node) -> bool:
    """Whether it may read `.grad` without having asked whether there is one, as code out of sight may."""
    if not isinstance(reader, Attribute):
        return isinstance(reader, Call) and Gradients.CLIPS not in reader.roles and reader.is_opaque
    tested = formula_parts(guard.test for guard in guards(reader))
    is_tested = any(identity(each) is identity(reader) for each in tested)
    return not is_tested and not _is_in_test(reader)


def _is_in_test(read: Attribute) -> bool:
    return any(
        isinstance(code, syntax.Operator) and code.symbol in ("is", "is not") and read.syntax in code.operands
        for code in walk(read.statement)
    )


def may_miss_weights(program: Program, step: OptimizerStep, backward: Call) -> bool:
    """Whether it may leave out weights of the optimizer that another pass or another `backward` reaches."""
    own = _layers_behind(program, backward)
    related = [
        *(backward_before(program, call, call.entry) for call in steps_of(program, step.optimizer)),
        *(each for layer in own for each in _backwards_by_layer(program)[layer]),
    ]
    if any(isinstance(each, Call) and is_from_absent_module(each) for each in own):
        return True  # it may skip some of its own layers
    return picks_weights_by_pass(program, backward) or any(
        _layers_behind(program, each) - own for each in related if each and each.entry is backward.entry
    )


@remembered
def _backwards_by_layer(program: Program) -> dict[Value, list[Call]]:
    return grouped((layer, each) for each in backwards(program) for layer in _layers_behind(program, each))


@remembered
def _layers_behind(_: Program, backward: Call) -> set[Value]:
    loss = loss_of(backward)
    behind = made_in(innermost_loop(backward) or backward.entry, [loss] if loss else [])
    return {identity(layer) for each in behind if (layer := _layer_run_by(each))}


def _layer_run_by(value: Value) -> Value | None:
    """The layer that a call runs, or the unknown callable that may be one."""
    if not isinstance(value, Call):
        return None
    if Training.FORWARD in value.roles:
        return value.receiver
    return value.callee if value.is_opaque and not value.api else None


def picks_weights_by_pass(program: Program, backward: Call) -> bool:
    """Whether the weights that get a gradient may differ from one pass to the next."""
    outermost = backward.loops[0]
    switches = (write for write in program.events(Write, outermost) if write.target == GRADIENT_FLAG)
    switched = [
        *(write.owner for write in switches),
        *(call.receiver for call in program.calls(Training.FREEZES, inside=outermost)),
    ]
    if any(each and not _is_an_input(each, backward.loops[-1]) for each in switched):
        return True

    def varies(value: Value | None) -> bool:
        """Any call may give another answer on each pass, as a random draw does."""
        return value is not None and (
            any(changes_with(value, loop) for loop in backward.loops)
            or any(isinstance(each, Call) and outermost in each.loops for each in made_in(outermost, [value]))
        )

    def picks_weights(value: Value) -> bool:
        if isinstance(value, Choice):
            return value.test is None or varies(value.test)
        if (layer := _layer_run_by(value)) is None:
            return False
        own_guards = (guard for guard in guards(value, outermost) if not backward.is_inside(guard))
        return any(varies(guard.test) for guard in own_guards) or (
            isinstance(layer, (Item, Element)) and varies(layer)
        )

    behind = made_in(outermost, [*backward.given, backward.receiver or backward.callee])
    return any(picks_weights(each) for each in behind if outermost in each.loops)


def may_step_without(program: Program, backward: Call, update: Call) -> bool:
    """Whether a pass may come to the step, and this `backward` has not run."""
    own_loops = (loop for loop in backward.loops if loop not in update.loops)
    return not runs_with(program, backward, update).always or any(
        loop.source is None or any(changes_with(loop.source, outer) for outer in loop.loops)
        for loop in own_loops
    )


def _is_an_input(value: Value, batches: Loop) -> bool:
    """Whether it is made from the batch, and so is no weight."""
    return any(isinstance(each, Element) and each.loop is batches for each in made_in(batches, [value]))


@remembered
def loops_with_lasting_gradients(program: Program) -> set[Loop]:
    """The loops that rely on each gradient staying one tensor, which was made or taken before them."""
    found: set[Loop] = set()
    for read in gradient_reads(program):
        holders = uses(program, read, is_or_holds)
        found.update(loop for each in holders for loop in each.loops if loop.index >= read.index)
    for write in program.events(Write):
        if write.target in GRADIENT_ATTRIBUTES and not is_none(write.value):
            trained = (each for each in backwards(program, write.entry) if each.loops)
            found.update(each.loops[0] for each in trained if each.loops[0].index > write.index)
    return found
