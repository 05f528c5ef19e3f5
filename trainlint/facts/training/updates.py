"""The events that train, and whether a loop has any."""

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import carries_numbers, inputs, is_pass_value, is_same_each_pass, origins
from trainlint.facts.graph_mode.graphs import is_graph_mode, runs
from trainlint.facts.libraries import is_from_absent_module
from trainlint.facts.loops import goes_over_things
from trainlint.facts.program import Program, remembered, those_inside
from trainlint.frameworks.roles import Graph, Parameter, Training
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Reference, Write
from trainlint.interpreter.values import Call, Carried, Item, Operation

_RESUMING_KEYWORD = "initial_epoch"  # of `fit`; `epochs` is then where to stop, and not a count
# Searches and solvers import these too, so they do not show that a loop trains.
_GENERAL_PACKAGES = frozenset({"numpy", "pandas", "scipy"})

_TAKE_DATA = frozenset({Training.BACKWARD, Training.FITS})


@remembered
def updates(program: Program, inside: Loop | None = None) -> list[Node]:
    """What trains: back-propagation, optimizer steps, fits, runs of a graph and hand-written updates."""
    builds_only = is_graph_mode(program)
    called = program.calls(Training.UPDATE, Training.BACKWARD, Training.RUN_COMPILED, inside=inside)
    found: list[Node] = [call for call in called if not (builds_only and Graph.TRAIN_OP in call.roles)]
    found += [run for run in runs(program, inside) if may_train(program, run)]
    found += those_inside(_updates_by_hand(program), inside)
    return sorted(dict.fromkeys(found), key=lambda event: event.index)


def may_train(program: Program, run: Call) -> bool:
    """Whether a run of a graph fetches a train op, or something out of sight along with a feed."""
    fetched = run.argument("fetches") or run.subject
    found = list(origins([fetched], lambda each: not isinstance(each, (Call, Operation)))) if fetched else []
    if any(not each.roles.isdisjoint({Graph.TRAIN_OP, Training.UPDATE}) for each in found):
        return True
    is_known = any(isinstance(each, (Call, Operation)) and program.kind(each) for each in found)
    return not is_known and run.argument("feed_dict") is not None


@remembered
def _updates_by_hand(program: Program) -> list[Write]:
    return [write for write in program.in_loops(Write) if _is_weight_update(program, write)]


def _is_weight_update(program: Program, write: Write) -> bool:
    """`weights -= rate * slope`, where the slope is worked out from the weights."""
    value = write.value
    if not (isinstance(value, Operation) and value.symbol in ("+", "-")):
        return False
    weights, change = value.operands
    if not (isinstance(change, Operation) and change.symbol in ("*", "/", "@")):
        return False
    if isinstance(weights, Item) and write.sort == "item":
        weights = weights.base
    elif not (isinstance(weights, Carried) and weights is write.previous):
        return False
    start = write.loops[0].index
    made_from = origins([change], lambda each: each.index > start and carries_numbers(program, each))
    return any(identity(each) is identity(weights) for each in made_from)


def training_loop(program: Program, node: Node) -> Loop | None:
    """The innermost loop around it that trains."""
    return next((loop for loop in reversed(node.loops) if updates(program, loop)), None)


def depth_of_updates(program: Program, loop: Loop) -> int:
    """0 if each pass is a step, 1 if it is an epoch, more if it is a whole run."""
    return min((len(event.loops) - len(loop.open_loops) for event in updates(program, loop)), default=0)


def has_data_of_its_own(program: Program, loop: Loop) -> bool:
    """Whether each pass trains on another data set, as with tasks, folds and clients."""
    if goes_over_things(loop):
        return True
    picked = [
        item
        for item in program.events(Item, loop)
        if item.loops[-1] is loop and is_pass_value(item.key, loop) and is_same_each_pass(item.base, loop)
    ]
    losses = [update for update in updates(program, loop) if not update.roles.isdisjoint(_TAKE_DATA)]
    behind = set(
        origins([each for update in losses for each in inputs(update)], lambda each: loop in each.loops)
    )
    return any(item in behind or not behind.isdisjoint(options(item)) for item in picked)


def loops_hidden_in(program: Program, update: Call) -> int:
    """How many loops a framework runs inside it: 0 for one step, 1 for one epoch and 2 for several."""
    if Training.FITS not in update.roles:
        return 0
    epochs = update.argument(Parameter.EPOCHS)
    is_resumed = _RESUMING_KEYWORD in update.keywords
    return 1 if is_resumed or (epochs is None and not update.spread) or number(program, epochs) == 1 else 2


def may_be_training(program: Program, loop: Loop) -> bool:
    """Whether it trains, or may do so in code that is out of sight or in the caller that it stands for."""
    if loop.sort not in ("for", "while") or updates(program, loop):
        return True
    unseen = [call for call in program.events(Call, loop) if call.is_opaque]
    return any(map(is_from_absent_module, unseen)) or (bool(unseen) and _imports_framework(program))


@remembered
def _imports_framework(program: Program) -> bool:
    packages = {each.api.qualified.partition(".")[0] for each in program.events(Reference) if each.is_import}
    return any(map(program.catalogue.is_framework, packages - _GENERAL_PACKAGES))
