"""The models that a look-up by name may have given to a training loop, but that were not followed."""

from collections.abc import Iterator

from trainlint.engine.explaining.loops import models_of, place_of
from trainlint.engine.explaining.undecided import Open, rules_with_needs
from trainlint.engine.reach import entry_key
from trainlint.engine.verdicts import Verdicts
from trainlint.facts.call_stack import frames_around
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program
from trainlint.facts.training.loop import TrainingLoop
from trainlint.findings import Obstacle, Undecided
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.layout import folder_of
from trainlint.interpreter.values import Attribute, Call, Class, Function, Item, Module, Value


def models_passed_over(verdicts: Verdicts, loop: TrainingLoop) -> Iterator[Open]:
    """The checks that need the model of `loop`, for the files in which another choice of it may be."""
    program = loop.program
    codes = [rule.code for rule in rules_with_needs(verdicts, loop) if "model" in rule.needs]
    for call in _making_calls(loop) if codes else ():
        left_out = (
            options(call.callee) if call.is_opaque else program.trace.unfollowed_callees.get(call.syntax)
        )
        if homes := sorted({home for callee in left_out or () for home in _homes(callee)}):
            obstacles = (_obstacle(program, call),)
            for code in codes:
                yield (
                    Undecided(code, place_of(loop), obstacles, concerns=tuple(homes)),
                    entry_key(loop.at.entry),
                )


def _making_calls(loop: TrainingLoop) -> list[Call]:
    """The unknown calls that give the models of `loop`, and the calls inside which the others are made."""
    models = [made for model in models_of(loop) for made in objects(model)]
    calls = [made for made in models if type(made) is Call]
    for made in models:
        calls += [frame.call for frame in frames_around(made)]
        before = loop.program.trace.events[made.index - 1]  # an instance follows the call of its class
        if type(before) is Call and before.result is made:
            calls.append(before)
    return list(dict.fromkeys(calls))


def _homes(callee: Value) -> list[str]:
    """The file of `callee`, or the file or package that it is looked up in."""
    match callee:
        case Class() | Function():
            return [callee.context.path]
        case Call(wrapped=Value() as inner):
            return _homes(inner)
        case (
            Call(api="builtins.getattr", arguments=[Module() as module, *_])
            | Item(base=Attribute(base=Module() as module, attribute="__dict__"))
        ):
            folder = folder_of(module.path)
            return [module.path if folder is None else f"{folder}/"]
    return []


def _obstacle(program: Program, call: Call) -> Obstacle:
    message = (
        f"Which model `{program.label(call)}` makes depends on a name, and not every choice was followed."
    )
    advice = "Name it in the code, or in a configuration file that the code loads by a path that it shows."
    return Obstacle(call.place, message, advice)
