"""The related places that explain a finding."""

from trainlint.facts.call_stack import frames_between
from trainlint.findings import Place, Step
from trainlint.interpreter.contexts import Context, Frame, Loop, Node

_MOST_CALLS_SHOWN = 8
_DRIVEN = {
    "epoch": "the framework calls this class each epoch",
    "step": "the framework calls this class on each training step",
    "evaluation step": "the framework calls this class on each evaluation step",
    "callbacks": "this call runs its callbacks again and again",
    "index": "the framework asks this class for each batch",
}


def step(at: Node | Place, message: str) -> Step:
    return Step(at if isinstance(at, Place) else at.place, message)


def route(start: Context | None, node: Node, about_start: str = "this loop repeats it") -> list[Step]:
    """The steps from a loop or scope, or from the entry, through each call on the way to `node`."""
    steps = []
    if start is not None:
        steps.append(
            step(start, _DRIVEN.get(start.kind, about_start) if isinstance(start, Loop) else about_start)
        )
    frames = frames_between(start, node)
    if len(frames) > _MOST_CALLS_SHOWN:
        frames = frames[: _MOST_CALLS_SHOWN // 2] + frames[-_MOST_CALLS_SHOWN // 2 :]
    return steps + list(map(_call_step, frames))


def call_into_other_file(path: str, node: Node) -> list[Step]:
    """The call by which the file at `path` runs `node`, if `node` lies in another file."""
    if node.context.path == path:
        return []
    return [_call_step(frame) for frame in frames_between(None, node) if frame.context.path == path][-1:]


def _call_step(frame: Frame) -> Step:
    return Step(frame.place, f"`{frame.function.definition.name}` is called here", is_call=True)
