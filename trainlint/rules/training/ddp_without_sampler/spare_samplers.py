"""A distributed sampler that is made for the training data, and that its loader never gets."""

from trainlint.api import Program, Report, grouped, remembered, step
from trainlint.api.data import epoch_samplers, is_left_on, readings_for_training, samplers_of
from trainlint.api.flow import CONTENTS, formats_or_prints, options, uses_of
from trainlint.api.objects import is_left_to_others, objects
from trainlint.api.order import are_exclusive, first_of, guards
from trainlint.api.roles import Data, Parameter, Python, Ranks
from trainlint.api.trace import Call, Element, Instance, Node, Value
from trainlint.api.training import updates


def sampler_left_out(program: Program, loader: Call) -> Report | None:
    """A sampler for the data set of `loader` shows that this is whole, however it is made."""
    dataset = loader.argument(Parameter.ROWS)
    spare = (
        made
        for rows in (objects(dataset) if dataset else ())
        for made in _spare_samplers(program).get(rows, ())
    )
    # The caller that was followed may be the one for a single process, while a launcher makes the other call.
    sampler = first_of(
        made
        for made in spare
        if all(map(made.is_inside, guards(loader))) or not are_exclusive(program, made, loader)
    )
    if sampler is None:
        return None
    reading = next(readings_for_training(program, loader), None)
    told = _telling_of_epoch(program, sampler)
    if not told and (reading is None or is_left_to_others(program, sampler).possibly):
        return None
    return Report(
        loader,
        f"`{name_of_data(program, loader)}` never gets `{program.text(sampler)}`, "
        "so every rank goes over all the rows",
        "Pass it as `sampler`.",
        [
            step(sampler, "this would deal the rows out to the ranks"),
            step(loader, "this does not get it"),
            step(reading, "the batches are read for training here")
            if reading
            else step(told or sampler, "it is told the epoch here, to no effect"),
            *(step(each, "and trained on here") for each in updates(program, loader.entry)[:1]),
        ],
    )


def name_of_data(program: Program, data: Value) -> str:
    """For the `super().__init__(...)` in a subclass of a loader, the class."""
    owner = data.receiver if isinstance(data, Call) and Data.MAKES_LOADER in data.roles else None
    return (owner.of.name if isinstance(owner, Instance) else None) or program.name(data)


def _telling_of_epoch(program: Program, sampler: Call) -> Call | None:
    """A `set_epoch` in a loop, which shows that `sampler` is meant for training here."""
    if not is_left_on(program, sampler.argument("shuffle")):
        return None
    calls = (call for call in program.calls(Ranks.SETS_EPOCH) if call.loops and call.receiver)
    return next((call for call in calls if sampler in options(call.receiver or call)), None)


@remembered
def _spare_samplers(program: Program) -> dict[Value, list[Call]]:
    """For each data set, where distributed samplers are made for it that nothing draws from."""

    def may_draw(use: Node, sampler: Value) -> bool:
        if not isinstance(use, Call):
            return isinstance(use, Element)
        if use.frame and use.frame.call.arguments[:1] == [sampler]:  # as in its own `super().__init__()`
            return False
        is_followed = use.function or isinstance(use.result, Instance)
        only_asks = use.roles & {Ranks.SETS_EPOCH, Python.LENGTH, Python.TESTS_TYPE} or formats_or_prints(use)
        return not (is_followed or only_asks or use.api == "builtins.hasattr")

    passed = {
        sampler for loader in program.calls(Data.MAKES_LOADER) for sampler in samplers_of(program, loader)
    }
    return grouped(
        (rows, sampler.made)
        for sampler in epoch_samplers(program).values()
        if sampler.is_distributed and sampler.dataset and sampler not in passed
        if not any(may_draw(use, sampler.value) for use in uses_of(program, [sampler.value], CONTENTS))
        for rows in objects(sampler.dataset)
    )
