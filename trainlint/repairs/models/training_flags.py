"""Tell a model that it is being trained."""

from trainlint.facts.frames import frames_around
from trainlint.facts.guards import guards
from trainlint.facts.models.training_flags import Unflagged
from trainlint.facts.program import Program
from trainlint.frameworks.keras.layers import TRAINING_FLAG
from trainlint.frameworks.roles.core import Training
from trainlint.frameworks.roles.layers import Layer
from trainlint.link.contexts import Scope
from trainlint.remedies import Remedy
from trainlint.remedies.general import SetKeyword


def pass_training_flag(program: Program, found: Unflagged) -> Remedy | None:
    """A call in a helper below the tape, or under a tape that may not be used, may also serve evaluation."""
    call, gradient = found.call, found.training
    tape = next(each for each in call.chain() if isinstance(each, Scope) and each.value is gradient.receiver)
    if any(frames_around(call, tape)):
        return None
    if any(guard.sort == "branch" for guard in guards(gradient, tape.context)):
        return None
    same_code = [each for each in program.calls(Training.FORWARD) if each.syntax is call.syntax]
    if len(same_code) > sum(each.syntax is gradient.syntax for each in program.calls(Layer.GRADIENT_OF)):
        return None
    return SetKeyword(
        place=call.place, name=TRAINING_FLAG, template="True", safe=False, message="Pass `training=True`"
    )
