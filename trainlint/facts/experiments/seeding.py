"""Global random generators: loops that seed them again, and what training draws from them."""

from collections.abc import Iterator

from trainlint.facts.api_names import OWN_RANDOMNESS
from trainlint.facts.constants import constant, truth
from trainlint.facts.flow.dataflow import inputs, is_same_each_pass, origins
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.loops import only_counts
from trainlint.facts.objects.aliases import calls_on, iterated
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import depth_of_updates, updates
from trainlint.frameworks.roles import Chance, Data, Draws, Graph, Is, Parameter, Python, Seeds, Training
from trainlint.interpreter.alternatives import identity, is_none, options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Write, Yield
from trainlint.interpreter.values import Attribute, Call, Carried, Element, Operation, Unknown, Value

_STARTS_A_RUN = (
    Training.MAKES_WEIGHTS,
    Training.MAKES_OPTIMIZER,
    Training.STARTS_STATE,
    Training.LOADS_STATE,
    Graph.INITIALIZES,
)


def seeded_by(call: Call) -> list[Seeds]:
    return [generator for generator in Seeds if generator in call.roles]


def has_fixed_seed(program: Program, call: Call, loop: Loop) -> bool:
    """Whether it certainly sets the same seed on each pass."""
    seed = call.argument(Parameter.SEED)
    if seed is None or is_none(seed) or is_none(constant(program, seed, or_default=True) or seed):
        return False
    if constant(program, seed):
        return True
    made_from = origins([seed], lambda each: each.index >= loop.index or isinstance(each, Attribute))
    return varies_with(program, seed, loop).never and not any(
        _may_move(program, each, loop) for each in made_from
    )


def _may_move(program: Program, value: Value, loop: Loop) -> bool:
    """A clock, or a field that its owner may advance out of sight."""
    if isinstance(value, Call):
        return loop in value.loops and Python.NUMERIC not in value.roles
    if isinstance(value, Attribute) and not program.is_a(value.base, Is.OPTIONS):
        is_driven = loop.sort not in ("for", "while") or program.kind(value.base) is not None
        return is_driven or any(loop in call.loops for call in calls_on(program, value.base))
    return False


def continues_one_run(program: Program, loop: Loop) -> bool:
    """Whether each pass trains further what the last one left, unlike a loop over runs or folds."""
    if program.calls(*_STARTS_A_RUN, inside=loop):
        return False
    return any(_carries_on(update, loop) for update in updates(program, loop))


def starts_a_stage(program: Program, seeding: Call, loop: Loop) -> bool:
    """Whether it comes before a whole stretch of training, such as a task or a fold, and not an epoch."""
    if seeding.index > min(each.index for each in updates(program, loop)):
        return False
    return depth_of_updates(program, loop) > only_counts(loop)


def yields_batches(program: Program, loop: Loop) -> bool:
    """Whether it is the endless loop of a generator."""
    is_endless = loop.sort == "while" and truth(program, loop.test) is True
    return is_endless and bool(program.events(Yield, loop)) and not program.calls(*_STARTS_A_RUN, inside=loop)


def _carries_on(update: Node, loop: Loop) -> bool:
    if isinstance(update, Call) and update.receiver and Training.BACKWARD not in update.roles:
        return is_same_each_pass(update.receiver, loop)
    if isinstance(update, Write) and update.owner and update.sort == "item":
        return is_same_each_pass(update.owner, loop)
    if isinstance(update, Write) and isinstance(update.value, Operation):
        weights = update.value.operands[0]
        while isinstance(weights, Carried) and weights.loop is not loop:
            weights = weights.initial
        return isinstance(weights, Carried)
    return loop.sort not in ("for", "while")


def is_undone(program: Program, seeding: Call, loop: Loop) -> bool:
    """Whether the loop also gives the generator its earlier state back, or a seed that changes."""
    others = [each for each in program.calls(*seeded_by(seeding), inside=loop) if each is not seeding]
    return bool(program.calls(Chance.RESTORES, inside=loop)) or not all(
        has_fixed_seed(program, each, loop) for each in others
    )


def repeated_draw(program: Program, seeding: Call, loop: Loop) -> Node | None:
    """A place in the loop where training takes numbers from the generator that was seeded."""
    roles = [Draws[generator.name] for generator in seeded_by(seeding)]
    learnt_from = _learnt_from(program, loop)
    runs_model = any(Training.FORWARD in each.roles for each in learnt_from)
    applied = {each.receiver for each in learnt_from if isinstance(each, Call)}
    loaders = {each for _, source in _batch_loops(program, loop) for each in options(source)}
    for draw in global_draws(program, *roles):
        if Chance.WHEN_RUN in draw.roles:
            if runs_model or draw in applied:
                return draw
        elif Data.MAKES_LOADER in draw.roles:
            if draw in loaders:
                return draw
        elif loop in draw.loops and _is_learnt_from(draw, learnt_from, loop):
            return draw
    if Chance.DRIVES_LOADERS in seeding.roles:
        return next((each for each, source in _batch_loops(program, loop) if _is_handed_in(source)), None)
    return None


@remembered
def global_draws(program: Program, *roles: Draws) -> list[Call]:
    return [draw for draw in program.calls(*roles) if _uses_global_generator(program, draw)]


def _uses_global_generator(program: Program, draw: Call) -> bool:
    own = [draw.keywords[name] for name in OWN_RANDOMNESS if name in draw.keywords]
    if draw.spread or any(not is_none(each) and each.roles.isdisjoint(Seeds) for each in own):
        return False
    return Data.MAKES_LOADER not in draw.roles or bool(truth(program, draw.argument("shuffle")))


def _learnt_from(program: Program, loop: Loop) -> set[Value]:
    """All that the loop's updates, or those that it yields batches to, are worked out from."""
    return _fed_in(program, None if yields_batches(program, loop) else loop)


@remembered
def _fed_in(program: Program, loop: Loop | None) -> set[Value]:
    values = [each for update in updates(program, loop) for each in _fed_to(update)]
    found = set(origins(values, lambda each: not loop or loop in each.loops or isinstance(each, Carried)))
    return found | {each.loop.source for each in found if isinstance(each, Element) and each.loop.source}


def _fed_to(update: Node) -> list[Value]:
    if isinstance(update, Call) and Training.FITS in update.roles:  # without its validation data
        return [*update.arguments, *filter(None, map(update.argument, update.row.signature))]
    return [update] if isinstance(update, Value) else inputs(update)


def _is_learnt_from(draw: Call, learnt_from: set[Value], loop: Loop) -> bool:
    if Data.SHUFFLES_IN_PLACE in draw.roles and draw.arguments:
        # One fixed shuffle, applied to its own result, still gives a new order each time.
        return draw.arguments[0] in learnt_from and not is_same_each_pass(draw.arguments[0], loop)
    return draw in learnt_from and Chance.FIRST_WEIGHTS not in draw.roles


def _batch_loops(program: Program, loop: Loop) -> Iterator[tuple[Loop, Value]]:
    for inner in program.events(Loop, loop):
        source = iterated(inner)
        if source and any(update.loops[-1] is inner for update in updates(program, inner)):
            yield inner, source


def _is_handed_in(source: Value) -> bool:
    while isinstance(source := identity(source, at_first=True), Attribute):
        source = source.base
    return isinstance(source, Unknown)
