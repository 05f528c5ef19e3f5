"""Follow a small program, and pick its events by their code."""

from pathlib import Path
from textwrap import dedent

from trainlint.engine.programs import program_of
from trainlint.engine.request import Request
from trainlint.engine.workspace import Workspace
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call


def follow(code, **modules):
    """The program of `train.py`, which holds `code`. Each keyword is another module of the project."""
    files = {f"{name}.py": dedent(text).encode() for name, text in {"train": code, **modules}.items()}
    request = Request(Path("absent"), tuple(sorted(files)), frozenset(files), frozenset(), overlays=files)
    return program_of(Workspace(request), "train.py")


def call(program, start, nth=0):
    """The call whose code begins with `start`."""
    return [event for event in program.events(Call) if program.text(event).startswith(start)][nth]


def value(program, name, nth=-1):
    """What is assigned to the variable or attribute `name`."""
    return [write.value for write in program.events(Write) if write.target == name][nth]


def verdict(answer):
    """The answer in words, such as "never" or "maybe: branch"."""
    return "always" if answer.always else "never" if answer.never else f"maybe: {answer.cause.reason}"
