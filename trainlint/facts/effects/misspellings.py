"""Assignments to attributes that no framework reads, where one that it does read was meant."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache

from trainlint import syntax
from trainlint.facts.frames import is_in_method_of
from trainlint.facts.objects.aliases import member_of, objects
from trainlint.facts.program import Program
from trainlint.facts.source_code import code_at, is_read_in, place_of
from trainlint.findings import Place
from trainlint.frameworks.roles import Is
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Api, Attribute, Call, Class, Element, Instance, Module, Value


@dataclass(frozen=True)
class Setting:
    """An attribute that a framework reads. Python lets any other name be set beside it."""

    name: str
    owner: str  # the name of a kind of object, or of a module
    is_distinctive: bool = False  # a name close to it means this one, whatever the object


@dataclass(frozen=True)
class Misplaced:
    """An attribute that means something elsewhere, but nothing on this kind of object."""

    name: str
    owner: str  # the name of a kind
    instead: str  # code, in which `{owner}` and `{value}` stand for the two sides of the assignment
    is_drop_in: bool = False  # that code is one statement that can take the assignment's place


_SETTINGS = (
    Setting("trainable", "keras.Layer"),
    Setting("stop_training", "keras.Model"),
    Setting("requires_grad", "torch.Tensor", is_distinctive=True),
    *(Setting(name, "torch.backends.cudnn") for name in ("benchmark", "deterministic", "enabled")),
)
_MISPLACED = (
    Misplaced("requires_grad", "keras.Layer", "{owner}.trainable = {value}", is_drop_in=True),
    *(
        Misplaced(name, "torch.Module", "{owner}.requires_grad_({value})", is_drop_in=True)
        for name in ("requires_grad", "requires_grad_", "trainable")
    ),
    *(
        Misplaced(name, "torch.Optimizer", 'for group in {owner}.param_groups: group["lr"] = {value}')
        for name in ("lr", "learning_rate")
    ),
)

# Ratios of `difflib`. One slip in a word of nine letters gives 0.89, and one in thirteen letters 0.92.
_CLOSE = 0.85
_VERY_CLOSE = 0.92


@dataclass(frozen=True)
class Misspelling:
    write: Write
    owner: Place  # the code before the dot
    meant: Setting | Misplaced


def misspellings(program: Program) -> Iterator[Misspelling]:
    for write in program.events(Write):
        code, owner = write.syntax, write.owner
        if not (owner and write.sort == "attribute" and isinstance(code, syntax.Attribute)):
            continue
        misplaced, close = _candidates(code.name)
        if not (misplaced or close) or _is_own(write):
            continue
        meant: Setting | Misplaced | None
        if meant := next((each for each in misplaced if _is_of_kind(program, owner, each.owner)), None):
            written = code_at(program, place_of(code.base, write))
            before = rf"\b{re.escape(written)}\."  # other objects rightly have this name
        else:
            meant = next((each for each, ratio in close if _fits(program, owner, each, ratio)), None)
            before = r"[.\"']"
        if meant and not _is_declared(program, owner, code.name) and not _is_read(program, write, before):
            yield Misspelling(write, place_of(code.base, write), meant)


@cache
def _candidates(name: str) -> tuple[list[Misplaced], list[tuple[Setting, float]]]:
    """A longer name that starts with a real one, such as `benchmark_limit`, is a word of its own."""
    close = [
        (setting, ratio)
        for setting in _SETTINGS
        if name != setting.name and name[0] == setting.name[0]
        if not (name.startswith(setting.name) and name[len(setting.name) :] not in ("s", "_"))
        if (ratio := SequenceMatcher(None, name.lower(), setting.name).ratio()) >= _CLOSE
    ]
    return [each for each in _MISPLACED if each.name == name], close


def _is_own(write: Write) -> bool:
    """An object may give itself any attribute, in a method or in a helper of one."""
    return write.owner is not None and is_in_method_of(write, write.owner)


def _is_declared(program: Program, owner: Value, name: str) -> bool:
    """Whether the owner's class is the project's, and knows the attribute."""
    instances = [each for each in objects(owner) if isinstance(each, Instance)]
    return any(member_of(each.of, name) for each in instances) or any(
        write.target == name and write.owner in instances and _is_own(write)
        for write in (program.events(Write) if instances else ())
    )


def _is_of_kind(program: Program, owner: Value, kind: str) -> bool:
    """By its origin: other frameworks have objects with the same methods."""
    found = objects(owner)
    return bool(found) and all(
        (own := program.kind(each)) is not None and own.is_a(kind) and _has_known_origin(each)
        for each in found
    )


def _has_known_origin(value: Value) -> bool:
    match value:
        case Attribute(base=whole) | Element(source=whole):
            return all(map(_has_known_origin, objects(whole)))
        case Call(receiver=Value() as receiver):
            return all(map(_has_known_origin, objects(receiver)))
    return isinstance(value, Instance) or (isinstance(value, Call) and value.row.returns is not None)


def _fits(program: Program, owner: Value, setting: Setting, ratio: float) -> bool:
    if isinstance(owner, Api) and owner.qualified == setting.owner:
        return True
    kind = program.kind(owner)
    if kind and kind.is_a(setting.owner):
        return True
    is_projects = any(
        isinstance(each, (Class, Module)) or (isinstance(each, Instance) and not kind)
        for each in objects(owner)
    )
    return (
        setting.is_distinctive
        and ratio >= _VERY_CLOSE
        and not is_projects
        and not program.is_a(owner, Is.OPTIONS)
    )


def _is_read(program: Program, write: Write, before: str) -> bool:
    paths = {program.path, write.context.path}
    return any(is_read_in(program, path, f"{before}{write.target}") for path in paths)
