"""What it does: Finds a model that is put in evaluation mode to be evaluated, and then trained further in it.

Why it is bad: From the first evaluation on, dropout is off and batch normalisation stops learning its
statistics. Nothing fails, but the model trains differently from how it was designed.

Example:
    import torch

    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(inputs).mean())

Use instead:
    import torch

    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        model.train()
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(inputs).mean())

Limits: A switch that no evaluation follows is taken to freeze the model's statistics on purpose, as is one
of a part of the trained model.
"""

from collections.abc import Iterator

from trainlint.api import NEVER, Answer, Program, Report, always, any_of, maybe, remembered, route, rule, step
from trainlint.api.code import receiver_place
from trainlint.api.flow import ANYTHING, Way, direct_uses, inputs, number, sources_of, stays_same_object
from trainlint.api.libraries import DROPOUT_KEYWORD, MODE_ATTRIBUTE, row_of
from trainlint.api.networks import (
    call_from_outside,
    is_trained_through,
    mode_switches_before,
    outer_forwards,
    starts_evaluation,
)
from trainlint.api.objects import (
    Maker,
    by_receiver,
    calls_on,
    held_by,
    is_method_shared,
    made_by,
    maker_of,
    may_be_same,
    objects,
    overlap,
    taken_from,
    unknown_calls,
    unknown_iterators,
)
from trainlint.api.order import (
    ControlPath,
    are_exclusive,
    guards,
    happens_between,
    in_order,
    is_in_state,
    is_later,
    path_to_next,
    scopes,
    separating_generator,
    those_between,
)
from trainlint.api.roles import Data, Is, Mode, Python, Training, Weights
from trainlint.api.trace import (
    Api,
    Attribute,
    Call,
    Class,
    Container,
    Element,
    Entry,
    Exit,
    Function,
    Instance,
    Node,
    Tuple,
    Value,
    Write,
)
from trainlint.api.training import backwards, models_behind, models_of, training_loops


@rule("TL504", "eval-mode-not-restored", frameworks=("PyTorch", "MindSpore"), needs=("caller", "model"))
def check(program: Program) -> Iterator[Report]:
    for switch in program.calls(Mode.EVALUATION, Mode.SETS):
        model = switch.receiver
        if model is None or not starts_evaluation(program, switch):
            continue
        way = path_to_next(program, switch, _training_runs(program, model, switch.entry))
        if (
            way
            and (evaluations := _evaluations(program, model, way))
            and _is_updated(program, model, way)
            and _stays_in_evaluation_mode(program, model, way, evaluations)
            and not _is_frozen_on_purpose(program, model, way)
            and _makes_a_difference(program, model, way)
        ):
            yield Report(
                switch,
                f"`{program.text(receiver_place(switch) or model)}` stays in evaluation mode when training "
                "goes on, so its dropout and batch normalisation no longer train",
                "Switch back to training mode after the evaluation, or before each round of training.",
                [
                    step(call_from_outside(way.end), "the model is trained here"),
                    *route(way.loop, switch),
                    step(switch, "nothing undoes this switch before that"),
                ],
            )


# Below, `way` leads from the switch to evaluation mode to the next call of the model that is trained through.


def _stays_in_evaluation_mode(
    program: Program, model: Value, way: ControlPath[Call], evaluations: list[Call]
) -> bool:
    """Whether nothing on `way` switches `model` back, or only some results of the evaluation do."""
    switch, region = way.start, way.loop or way.start.entry
    if is_method_shared(program, model, Mode.SETS).possibly:
        return False
    unknown = unknown_calls(program, region, on=model, doing=Mode.SETS)
    if any(way.includes(call) or call in unknown_iterators(region) for call in unknown):
        return False
    nearby = (
        event
        for event in _mode_setters(program)
        if way.includes(event) or separating_generator(event, switch)
    )
    restores = [event for event in nearby if _may_start_training(event, model)]
    restored = happens_between(program, switch, way.end, restores, around=way.loop)
    return restored.never or (
        restored.on_some_path and len(restores) == 1 and _depends_on_score(program, restores[0], evaluations)
    )


def _is_frozen_on_purpose(program: Program, model: Value, way: ControlPath[Call]) -> bool:
    """Whether training begins straight after an `eval()`, or an `if` chooses between the two modes."""
    switches = program.calls(Mode.SETS, inside=way.loop or way.start.entry)
    if any(are_exclusive(program, other, way.start) for other in switches):
        return True
    to_training, to_evaluation = mode_switches_before(program, model, way.end)
    earlier_runs = those_between(_runs(program, model, way.end.entry), None, way.end)
    return is_in_state(
        program, way.end, entered_by=to_evaluation, left_by=[*to_training, *earlier_runs]
    ).always


def _makes_a_difference(program: Program, model: Value, way: ControlPath[Call]) -> bool:
    """Whether the mode matters to `model`. One with unknown layers must have trained before the switch."""
    depends = _depends_on_mode(program, model)
    if not depends.maybe or way.loop:
        return depends.possibly
    to_training, to_evaluation = mode_switches_before(program, model, way.start)
    return is_in_state(program, way.start, to_training, to_evaluation, initially=False).on_some_path


def _evaluations(program: Program, model: Value, way: ControlPath[Call]) -> list[Call]:
    """The calls on `way` that run `model` without training it."""
    runs = filter(way.includes, _runs(program, model, way.start.entry))
    predictions = filter(way.includes, program.calls(Training.PREDICT))
    return [
        *(run for run in runs if not is_trained_through(program, run)),
        *(call for call in predictions if may_be_same(call.receiver or call, model)),
    ]


def _is_updated(program: Program, model: Value, way: ControlPath[Call]) -> bool:
    """Whether a loop around the end of `way` steps an optimizer of this same `model`, and of all of it."""
    if way.loop and not stays_same_object(model, way.loop).always:
        return False
    steps = [update for loop in training_loops(program) if loop.at in way.end.loops for update in loop.steps]
    if any(objects(model) & models_of(program, update.optimizer) for update in steps):
        return True
    # Where an optimizer's weights are unknown, the losses show what is trained.
    trained = {run for call in backwards(program, way.end.loops[0]) for run in models_behind(program, call)}
    has_unknown_weights = any(
        update.is_certain and not models_of(program, update.optimizer) for update in steps
    )
    return has_unknown_weights and bool(trained) and trained <= held_by(model)


def _depends_on_score(program: Program, restore: Node, evaluations: list[Call]) -> bool:
    """As in `if accuracy > best: save(model); model.train()`, where training goes on either way."""
    tests = [
        guard.test for guard in guards(restore) if guard.kind == "branch" and is_later(guard, evaluations[0])
    ]
    return any(
        source in evaluations or any(scope.value in evaluations for scope in scopes(source, Training.FORWARD))
        for source in sources_of(program, tests, ANYTHING)
        if isinstance(source, Call)
    ) and not any(are_exclusive(program, leaving, restore) for leaving in program.events(Exit, restore.entry))


@remembered
def _runs(program: Program, model: Value, entry: Entry) -> list[Call]:
    """The calls in `entry` of `model` or of a part of it, less those inside each other."""
    by_model = _runs_by_model(program)
    return in_order({run for part in held_by(model) for run in by_model.get(part, ()) if run.entry is entry})


@remembered
def _runs_by_model(program: Program) -> dict[Value, list[Call]]:
    return by_receiver(outer_forwards(program))


@remembered
def _training_runs(program: Program, model: Value, entry: Entry) -> list[Call]:
    return [run for run in _runs(program, model, entry) if run.loops and is_trained_through(program, run)]


@remembered
def _mode_setters(program: Program) -> list[Node]:
    """Each `x.train()` and `x.training = ...`, whatever `x` is."""
    calls = (call for call in program.events(Call) if call.may_act_as(Mode.SETS))
    return [
        *(call for call in calls if call.receiver and not starts_evaluation(program, call)),
        *(
            write
            for write in program.events(Write)
            if write.kind == "attribute" and write.target == MODE_ATTRIBUTE
        ),
    ]


def _may_start_training(setter: Node, model: Value) -> bool:
    """Whether `setter` may act on `model` or on a part of it, as in `for net in nets: net.train()`."""
    if not (isinstance(setter, Call) and setter.receiver):
        return True
    targets = objects(setter.receiver)
    if made_by(setter.receiver, Maker.CALLER).possibly:  # the layer that `model.apply(...)` passes
        visits = (scope.value for scope in scopes(setter, Weights.VISITS_PARTS))
        targets.update(
            *(objects(call.receiver) for call in visits if isinstance(call, Call) and call.receiver)
        )
    return any(map(_may_be_any_model, targets)) or overlap(targets, objects(model))


def _may_be_any_model(target: Value) -> bool:
    """Whether `target` comes from a loop, from `next(...)` or from unknown code."""
    if isinstance(target, Element) or (isinstance(target, Call) and not target.api):
        return True
    return any(Data.NEXT_ITEM in source.roles for source in taken_from(target))


def _depends_on_mode(program: Program, model: Value) -> Answer:
    """Whether `model` holds dropout, batch normalisation or the like. Maybe if it has an unknown layer."""
    parts = {part for source in sources_of(program, objects(model), Way(_parts)) for part in objects(source)}
    return any_of(_acts_by_mode(program, part) for part in in_order(parts))


def _parts(program: Program, holder: Value) -> list[Value]:
    """What `holder` is made from, and what it is given outside forward passes, as in `layers.append(x)`."""
    calls = (call for call in calls_on(program, holder) if Training.FORWARD not in call.roles)
    added = [given for call in calls if not scopes(call, Training.FORWARD) for given in call.given]
    return [part for value in (*(_contents(program, holder) or ()), *added) for part in objects(value)]


def _contents(program: Program, holder: Value) -> list[Value] | None:
    """What a model, a layer or a collection holds. `None` for anything else."""
    match holder:
        case Instance():
            return list(holder.attributes.values.values())
        case Container() | Tuple():
            return inputs(holder)
        case Call(api=str(api)) if (
            api.startswith(("builtins.", "collections.")) or Python.COPIES in holder.roles
        ):
            return holder.given
        case Call() if maker_of(holder) is Maker.DESCRIBED and program.is_a(holder, Is.MODEL):
            return holder.given
    return None


def _acts_by_mode(program: Program, part: Value) -> Answer:
    """Whether `part` itself, without what it holds, acts differently in the two modes."""
    if isinstance(part, Instance):
        reads = (user for user in direct_uses(program, part) if isinstance(user, Attribute))
        if any(read.attribute == MODE_ATTRIBUTE and scopes(read, Training.FORWARD) for read in reads):
            return always(part)
        bases = map(row_of, part.of.foreign_bases if part.of.kind else ())
        is_unknown = any(base.returns is None or Mode.MATTERS in base.roles for base in bases)
        return maybe("unknown code", part) if is_unknown else NEVER
    if isinstance(part, Call) and (Mode.MATTERS in part.roles or DROPOUT_KEYWORD in part.keywords):
        rate = (
            part.argument("p", DROPOUT_KEYWORD)
            if Mode.MATTERS in part.roles
            else part.keywords[DROPOUT_KEYWORD]
        )
        if number(program, rate) != 0:
            return always(part)
    is_unknown = _contents(program, part) is None and _may_be_layer(program, part)
    return maybe("unknown value", part) if is_unknown else NEVER


def _may_be_layer(program: Program, part: Value) -> bool:
    """Whether the unknown `part` is used as a layer: called, or made for a model that holds layers."""
    if program.is_a(part, Is.MODEL):
        return True
    if isinstance(part, (Api, Class, Function)) or maker_of(part) is Maker.DESCRIBED:
        return False
    calls = (user for user in direct_uses(program, part) if isinstance(user, Call))
    return any(
        call.callee is part or (isinstance(part, Call) and program.is_a(call, Is.MODEL)) for call in calls
    )
