"""What the findings say."""

from trainlint.api import Program, Step, step
from trainlint.api.roles import Draws
from trainlint.api.trace import Call, Loop, Node

ADVICE = "Seed once before the loop, and give what needs fixed numbers a generator of its own."


def message_for(program: Program, seeding: Call) -> str:
    return (
        f"`{program.text(seeding)}` resets the global generator during training, "
        "so the same random numbers come again and again"
    )


def draw_step(draw: Node) -> Step:
    if isinstance(draw, Loop):
        return step(draw, "a loader shuffles and seeds its workers from the generator")
    if draw.roles.isdisjoint(Draws):
        return step(draw, "training runs this, and any dropout, noise or shuffling in it uses the generator")
    return step(draw, "training draws from the generator here")
