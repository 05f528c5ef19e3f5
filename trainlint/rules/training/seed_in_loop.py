"""What it does: Finds a global random generator that is set back to one seed while a model trains.

Why it is bad: After each reset the generator gives the same numbers again, so every epoch or step gets the
same batch order, dropout masks and noise. The reset often hides in a helper that draws a fixed preview:
`torch.manual_seed(0)` returns a generator, but it is the global one.

Example:
    import torch

    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(4):
        noise = torch.randn(8, 4)
        loss = (model(noise) - noise).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        preview = torch.randn(1, 4, generator=torch.manual_seed(0))

Use instead:
    import torch

    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(4):
        noise = torch.randn(8, 4)
        loss = (model(noise) - noise).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        preview = torch.randn(1, 4, generator=torch.Generator().manual_seed(0))

Limits: In a data set's `__getitem__` or `__iter__`, only a seed that is always set counts. Training must be
seen to draw from the generator. A PyTorch training loader that comes from an unknown caller,
or that a trainer runs, is taken to shuffle. Where unknown code may restore the generator, as a context
manager or a decorator around the seed may, the check is undecided.
"""

import re
from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, remembered, route, rule, step
from trainlint.api.code import names_in
from trainlint.api.data import fetches_of, global_draws, methods_of, readings_for_training, seeded_by
from trainlint.api.flow import (
    ANYTHING,
    OBJECT,
    constant,
    formula_parts,
    inputs,
    is_loop_variable,
    is_none,
    number,
    options,
    sources_of,
    stays_same_object,
    truth,
    varies_with,
)
from trainlint.api.libraries import last_name, words
from trainlint.api.objects import Maker, calls_on, identity, maker_of, unknown_calls
from trainlint.api.order import (
    guards,
    in_order,
    is_earlier,
    is_later,
    iterated,
    repeating_loops,
    runs_every_iteration,
)
from trainlint.api.roles import Chance, Data, Draws, Graph, Host, Is, Parameter, Python, Seeds, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Class,
    Element,
    Guard,
    Instance,
    Loop,
    Node,
    Operation,
    Scope,
    Unknown,
    Value,
    Write,
    Yield,
)
from trainlint.api.training import iteration_kind, updates

_STARTS_A_RUN = (
    Training.MAKES_WEIGHTS,
    Training.MAKES_OPTIMIZER,
    Training.STARTS_STATE,
    Training.LOADS_STATE,
    Graph.INITIALIZES,
)
# Fields that stay as they are, even on an object that a library runs.
_FIXED_FIELDS = words("args cfg config global_rank hparams local_rank process_index rank seed")
_COUNTERS = re.compile(r"epoch|step|iter")  # fields that a trainer advances
_GENERATOR_WORDS = re.compile(r"rng|seed|random_?state", re.I)


@rule("TL511", "seed-in-loop", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore", "NumPy"))
def check(program: Program) -> Iterator[Report | Doubt]:
    yield from _seeds_in_data_sets(program)
    reported = set()  # a helper that seeds three generators is one cause
    for seeding in program.calls(*Seeds):
        for loop in repeating_loops(program, seeding):
            if loop in reported or program.calls(Chance.RESTORES, inside=loop):
                break
            is_fixed = _resets_to_same_state(program, seeding, loop)
            if not is_fixed and (updates(program, loop) or _yields_forever(program, loop)):
                if _is_in_one_run(program, seeding, loop) and (seed := _open_seed(program, seeding, loop)):
                    yield Doubt(seeding, Cause("unknown value", seed), _message(program, seeding))
                break
            if not (is_fixed and _is_in_one_run(program, seeding, loop)):
                continue  # seeds that differ between previews may be the same ones in each epoch
            message = _message(program, seeding)
            if not (draw := _repeated_draw(program, seeding, loop)):
                if hidden := _unknown_ingredient(program, loop):
                    yield Doubt(seeding, Cause("unknown result", hidden), message)
            elif switch := _unlisted_switch(program, seeding, loop):
                yield Doubt(seeding, Cause("branch", switch), message)
                break
            elif restorer := _unknown_restorer(program, seeding, loop):
                yield Doubt(seeding, Cause("unknown result", restorer), message)
                break
            else:
                reported.add(loop)
                yield Report(
                    seeding,
                    message,
                    "Seed once before the loop, and give what needs fixed numbers a generator of its own.",
                    [
                        *route(loop, seeding, "this loop goes on while one model trains"),
                        step(seeding, "the seed is the same each time"),
                        step(draw, "training draws from the generator here"),
                    ],
                )
                break


def _message(program: Program, seeding: Call) -> str:
    return (
        f"`{program.text(seeding)}` resets the global generator during training, "
        "so the same random numbers come again and again"
    )


def _seeds_in_data_sets(program: Program) -> Iterator[Report | Doubt]:
    """A fixed seed before the draws of a training set's `__getitem__` or `__iter__`, which a loader runs."""
    for loader in program.calls(Data.MAKES_LOADER):
        rows = loader.argument(Parameter.ROWS)
        classes = [each.of for each in options(rows) if isinstance(each, Instance)] if rows else []
        classes = [of for of in classes if _mentions_seed(of)]  # following another file takes time
        reading = next(readings_for_training(program, loader), None) if classes else None
        for fetch in (fetch for of in classes for fetch in fetches_of(program, of)) if reading else ():
            home, frame = fetch.home, fetch.frame
            seedings = home.calls(*Seeds, inside=frame)
            if not (reading and seedings) or not all(
                _is_fixed_in_data_set(program, home, each) for each in seedings
            ):
                continue
            if frame.function.definition.name == "__iter__" and not reading.loops:
                continue  # one pass
            seeding = seedings[0]
            draws = global_draws(home, *(Draws[generator.name] for generator in seeded_by(seeding)))
            draw = next((each for each in draws if each.is_inside(frame) and is_later(each, seeding)), None)
            if draw is None or home.calls(Chance.RESTORES, inside=frame):
                continue
            if Data.SHUFFLES_IN_PLACE in draw.roles and not all(
                isinstance(each, Call) for each in draw.given
            ):
                continue  # one fixed shuffle of a lasting list still gives a new order each time
            if list(guards(seeding, frame)):
                yield Doubt(loader, Cause("branch", seeding), _message(home, seeding))
                continue
            witness = [
                step(loader, "this loader runs the data set"),
                step(seeding, "the seed is the same each time"),
                step(draw, "the rows are drawn here"),
                step(reading, "they are read for training here"),
            ]
            advice = "Remove the call, or make the seed depend on the epoch."
            yield Report(loader, _message(home, seeding), advice, witness, place=seeding.place)


def _mentions_seed(of: Class) -> bool:
    return any("seed" in name for method in methods_of(of).values() for name in names_in(method))


def _is_fixed_in_data_set(program: Program, home: Program, seeding: Call) -> bool:
    """Whether the seed is a number, or a `seed` that only a constructor sets."""
    seed = seeding.argument(Parameter.SEED)
    if isinstance(seed, (Attribute, Unknown)) and (last_name(seed) or seed.name) == "seed":
        return not any("seed" in home.summary(path).rebound for path in (program.path, seeding.context.path))
    return number(home, seed) is not None


def _open_seed(program: Program, seeding: Call, loop: Loop) -> Value | None:
    """The seed, if it may be the same in each iteration: it is made from no counter, clock or draw."""
    seeds = [call.argument(Parameter.SEED) for call in program.calls(*seeded_by(seeding), inside=loop)]
    seed = seeding.argument(Parameter.SEED)
    if seed is None or is_none(constant(program, seed, or_default=True) or seed):
        return None
    sources = sources_of(program, filter(None, seeds), ANYTHING.inside(loop))
    moves = any(
        is_loop_variable(source, loop)
        or (loop in source.loops and source.roles & {Data.RANDOM, Host.READS_CLOCK})
        or _COUNTERS.search(last_name(source))
        for source in sources
    )
    return None if moves else seed


def _unlisted_switch(program: Program, seeding: Call, loop: Loop) -> Guard | None:
    """A test that keeps `seeding` from running unless `**options`, whose keys are not known, turn it on."""
    for guard in guards(seeding, loop):
        is_unlisted = any(
            isinstance(part, Unknown) and part.default and loop in part.loops
            for part in formula_parts([guard.test])
        )
        by_default = constant(program, guard.test, or_default=True) if is_unlisted else None
        if by_default and bool(by_default.value) is not guard.holds:
            return guard
    return None


def _unknown_restorer(program: Program, seeding: Call, loop: Loop) -> Call | None:
    """Unknown code that may put the generator back: a scope around `seeding`, or a later call."""
    for scope in seeding.chain(loop):
        if isinstance(scope, Scope) and not updates(program, scope):
            for manager in options(scope.value):
                if isinstance(manager, Call) and maker_of(manager) in Maker.UNFAMILIAR:
                    return manager
    calls = unknown_calls(program, loop, by=Maker.UNFAMILIAR)
    snapshots = {call for call in calls if is_earlier(call, seeding) and not call.given}
    for call in calls:
        if call.is_discarded and is_later(call, seeding):
            held = (each for value in (call.receiver, *call.given) if value for each in options(value))
            if _GENERATOR_WORDS.search(last_name(call)) or not snapshots.isdisjoint(held):
                return call
    return None


def _resets_to_same_state(program: Program, seeding: Call, loop: Loop) -> bool:
    """Whether all seeds that `loop` gives this generator are fixed."""
    seedings = program.calls(*seeded_by(seeding), inside=loop)
    return all(_has_fixed_seed(program, call, loop) for call in (seeding, *seedings))


@remembered
def _has_fixed_seed(program: Program, seeding: Call, loop: Loop) -> bool:
    seed = seeding.argument(Parameter.SEED)
    if seed is None or is_none(constant(program, seed, or_default=True) or seed):
        return False
    if all(isinstance(part, Operation) or _is_setting(program, part) for part in formula_parts([seed])):
        return True
    way = ANYTHING.stopping_at(lambda value: is_earlier(value, loop) and not isinstance(value, Attribute))
    return varies_with(program, seed, loop).never and not any(
        _may_advance(program, source, loop) for source in sources_of(program, [seed], way)
    )


def _is_setting(program: Program, value: Value) -> bool:
    """Whether `value` is a constant, or is like `self.hparams.seed`, which unknown code leaves alone."""
    match value:
        case Attribute(base=Attribute(attribute=holder), attribute="seed"):
            return holder in _FIXED_FIELDS
    return constant(program, value) is not None


def _may_advance(program: Program, value: Value, loop: Loop) -> bool:
    """Whether `value` may be a clock, or a field that a library advances, such as `self.global_step`."""
    if isinstance(value, Call):
        return loop in value.loops and value.roles.isdisjoint({Python.NUMERIC, Python.COUNTS})
    if isinstance(value, Attribute) and not program.is_a(value.base, Is.OPTIONS):
        if value.attribute in _FIXED_FIELDS:
            return False
        is_run_by_library = loop.kind not in ("for", "while") or program.kind(value.base) is not None
        return is_run_by_library or any(loop in call.loops for call in calls_on(program, value.base))
    return False


def _is_in_one_run(program: Program, seeding: Call, loop: Loop) -> bool:
    """Whether `seeding` interrupts one run of training, and does not start a fold, a task or a trial."""
    inside = updates(program, loop)
    starts = program.calls(*_STARTS_A_RUN, inside=loop)
    if any(not inside or is_earlier(start, inside[-1]) or _always_reloads(start, loop) for start in starts):
        return False  # what is made only after the updates, such as a pipeline for previews, starts nothing
    if _yields_forever(program, loop):
        return True
    return any(_trains_same_weights(update, loop) for update in inside) and not (
        is_earlier(seeding, inside[0]) and iteration_kind(program, loop) == "run"
    )


def _always_reloads(call: Call, loop: Loop) -> bool:
    return Training.MAKES_WEIGHTS not in call.roles and runs_every_iteration(call, loop)


def _yields_forever(program: Program, loop: Loop) -> bool:
    """Whether `loop` is the `while True` of a generator of batches."""
    return loop.kind == "while" and truth(program, loop.test) is True and bool(program.events(Yield, loop))


def _trains_same_weights(update: Node, loop: Loop) -> bool:
    """Whether `update` goes on from the weights that the previous iteration of `loop` left."""
    match update:
        case Call(receiver=Value() as owner) if Training.BACKWARD not in update.roles:
            return stays_same_object(owner, loop).always
        case Write(kind="item", owner=Value() as owner):
            return stays_same_object(owner, loop).always
        case Write(value=Operation(operands=[weights, *_])):
            while isinstance(weights, Carried) and weights.loop is not loop:
                weights = weights.initial
            return isinstance(weights, Carried)
    return loop.kind not in ("for", "while")


def _repeated_draw(program: Program, seeding: Call, loop: Loop) -> Node | None:
    """A place in `loop` where training takes numbers from the generator that `seeding` resets."""
    ingredients = _ingredients(program, None if _yields_forever(program, loop) else loop)
    runs_model = any(Training.FORWARD in value.roles for value in ingredients)
    applied = {value.receiver for value in ingredients if isinstance(value, Call)}
    inner_loops = in_order({update.loops[-1] for update in updates(program, loop)} - {loop})
    loaders = {inner: loader for inner in inner_loops if (loader := iterated(inner))}

    def is_trained_on(draw: Call) -> bool:
        if Chance.WHEN_RUN in draw.roles:  # a layer, such as dropout
            return runs_model or draw in applied
        if Data.MAKES_LOADER in draw.roles:
            is_iterated = any(draw in sources_of(program, [loader], OBJECT) for loader in loaders.values())
            return is_iterated or draw in _cycled_sources(program, loop)
        if loop not in draw.loops:
            return False
        if Data.SHUFFLES_IN_PLACE in draw.roles and draw.arguments:
            # One fixed shuffle, applied to its own result, still gives a new order each time.
            return draw.arguments[0] in ingredients and not stays_same_object(draw.arguments[0], loop).always
        return draw in ingredients and Chance.FIRST_WEIGHTS not in draw.roles

    draws = global_draws(program, *(Draws[generator.name] for generator in seeded_by(seeding)))
    drawing: list[Node] = [*filter(is_trained_on, draws)]
    if Chance.DRIVES_LOADERS in seeding.roles:
        drawing += [inner for inner, loader in loaders.items() if _is_from_unknown_caller(loader)]
        drawing += updates(program, loop) if loop.kind == "epoch" else []  # the trainer's own loader
    return next(iter(drawing), None)


@remembered
def _cycled_sources(program: Program, loop: Loop) -> set[Value]:
    """What a generator goes through again and again, for the `next(batches)` that `loop` trains on."""
    sources = [
        item.source
        for item in sources_of(program, _ingredients(program, loop), OBJECT)
        if isinstance(item, Element) and any(_yields_forever(program, outer) for outer in item.loop.loops)
    ]
    return set(sources_of(program, sources, OBJECT))


def _unknown_ingredient(program: Program, loop: Loop) -> Call | None:
    """A call that the updates depend on and that may draw out of sight, such as an unknown model."""
    calls = unknown_calls(program, loop, by=Maker.CALLABLE | Maker.UNFOLLOWED | Maker.OTHER_LIBRARY)
    return next((call for call in calls if call in _ingredients(program, loop)), None)


@remembered
def _ingredients(program: Program, loop: Loop | None) -> set[Value]:
    """All that the updates in `loop`, or in the whole program, are computed from."""
    given = [value for update in updates(program, loop) for value in _inputs_of(update)]
    way = ANYTHING.stopping_at(
        lambda value: not (loop is None or loop in value.loops or isinstance(value, Carried))
    )
    found = set(sources_of(program, given, way))
    put_into_batch = [  # `batch.images = resize(batch.images, size)`
        write.value
        for write in program.events(Write, loop)
        if write.owner and loop in write.owner.loops and write.owner in found
    ]
    found.update(sources_of(program, put_into_batch, way))
    return found | {value.loop.source for value in found if isinstance(value, Element) and value.loop.source}


def _inputs_of(update: Node) -> list[Value]:
    if isinstance(update, Call) and Training.FITS in update.roles:  # without its validation data
        return [*update.arguments, *filter(None, map(update.argument, update.row.signature))]
    return [update] if isinstance(update, Value) else inputs(update)


def _is_from_unknown_caller(loader: Value) -> bool:
    """Whether `loader` is a parameter that no known call passes, or an attribute of one."""
    while isinstance(loader := identity(loader, at_first=True), Attribute):
        loader = loader.base
    return maker_of(loader) is Maker.CALLER
