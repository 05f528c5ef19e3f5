"""Run an evaluation loop without gradients, where nothing in it needs them."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.backprop.autograd import attached_source
from trainlint.facts.backprop.steps import out_of_sight
from trainlint.facts.guards import scopes
from trainlint.facts.loops import updates
from trainlint.facts.models.modes import is_model_method, is_trained_through
from trainlint.facts.objects import objects
from trainlint.facts.source_code import skipped_calls
from trainlint.frameworks.roles.core import Training
from trainlint.link.contexts import Frame, Loop
from trainlint.link.events import Exit
from trainlint.link.values import Call, Generator
from trainlint.remedies import Remedy
from trainlint.remedies.general import WrapInScope


def stop_recording(program: Program, loop: Loop, forward: Call) -> Remedy | None:
    is_lazy = isinstance(loop.syntax, syntax.Comprehension) and loop.syntax.collection == "generator"
    runs = [
        each for each in program.calls(Training.FORWARD, inside=loop) if not scopes(each, Training.FORWARD)
    ]
    if (
        is_lazy
        or any(is_trained_through(program, each) for each in runs)
        or _may_train_for_others(program, loop)
    ):
        return None
    unseen = out_of_sight(program, objects(forward.receiver or forward), loop)
    return WrapInScope(
        place=loop.place,
        template="{torch.no_grad}()",
        safe=not unseen and not isinstance(loop.source, Generator) and loop.sort != "comprehension",
        message="Run the loop under `no_grad`",
    )


def _may_train_for_others(program: Program, loop: Loop) -> bool:
    """Whether another caller of its function could need gradients, through a flag or through the result."""
    function = loop.frame
    if function is None:
        return False
    helpers = [each for each in program.events(Frame, loop) if not is_model_method(each)]
    contexts: list[Loop | Frame] = [loop, *helpers]
    returned = [
        each.value for each in program.events(Exit, function) if each.leaves is function and each.value
    ]
    twins = [each for each in program.events(Loop) if each.syntax is loop.syntax]
    return (
        any(next(skipped_calls(program, each), None) for each in contexts)
        or any(attached_source(program, each) for each in returned)
        or any(updates(program, each) for each in twins)
    )
