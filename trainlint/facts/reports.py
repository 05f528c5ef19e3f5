"""What a rule gives back, and the witnesses that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from trainlint.autofix.planning import Codemod
from trainlint.facts.frames import frames_between
from trainlint.findings import Place, Step
from trainlint.interpreter.contexts import Context, Frame, Loop, Node

_MOST_CALLS_SHOWN = 8
_DRIVEN = {
    "epoch": "the framework calls this class each epoch",
    "step": "the framework calls this class on each training step",
    "evaluation step": "the framework calls this class on each evaluation step",
    "index": "the framework asks this class for each batch",
}


@dataclass(frozen=True)
class Report:
    at: Node | Place
    message: str  # what is wrong, and its consequence
    help: str  # what to do about it
    witness: Sequence[Step] = ()
    covers: Sequence[
        Node
    ] = ()  # further events that it explains; a rule that yields to this one keeps off them
    fix: Codemod | None = None
    place: Place | None = None  # where it is shown, if not at the place of `at`
    unless_imported: bool = False  # it rests on something missing, which an importing file could supply

    @property
    def own_place(self) -> Place:
        return self.at.place if isinstance(self.at, Node) else self.at

    @property
    def shown_at(self) -> Place:
        return self.place or self.own_place


def step(at: Node | Place, message: str) -> Step:
    return Step(at if isinstance(at, Place) else at.place, message)


def route(start: Context | None, node: Node, about_start: str = "this loop repeats it") -> list[Step]:
    """The steps from a loop or scope, or from the entry, through each call on the way to `node`."""
    steps = []
    if start is not None:
        steps.append(
            step(start, _DRIVEN.get(start.sort, about_start) if isinstance(start, Loop) else about_start)
        )
    frames = frames_between(start, node)
    if len(frames) > _MOST_CALLS_SHOWN:
        frames = frames[: _MOST_CALLS_SHOWN // 2] + frames[-_MOST_CALLS_SHOWN // 2 :]
    return steps + list(map(_call_step, frames))


def way_out(path: str, node: Node) -> list[Step]:
    """The call by which the file at `path` runs `node`, if that lies in another file."""
    if node.context.path == path:
        return []
    return [_call_step(frame) for frame in frames_between(None, node) if frame.context.path == path][-1:]


def _call_step(frame: Frame) -> Step:
    return Step(frame.place, f"`{frame.function.definition.name}` is called here", is_call=True)
