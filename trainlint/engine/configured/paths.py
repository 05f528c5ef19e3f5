"""Work out as much of a file's path as the code shows, as a glob such as `*/configs/*.yaml`."""

import glob
import re
from dataclasses import dataclass

from trainlint import syntax
from trainlint.engine.dynamic_imports import module_name
from trainlint.facts.constants import default_of
from trainlint.facts.libraries import last_name
from trainlint.facts.program import Program
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Attribute, Call, Constant, Operation, Unknown, Value

_JOINS = frozenset({"join", "joinpath", "Path", "PurePath", "PosixPath"})
# These give the same path, or the file or the text at it.
_KEEPS = frozenset(
    """str open read read_text read_bytes abspath realpath normpath expanduser resolve absolute as_posix
    fspath to_absolute_path""".split()  # noqa: SIM905
)
_MAX_PARTS = 60  # values looked at for one path


@dataclass(frozen=True)
class Pattern:
    """The end of a path. Where it starts, at the working folder or beside `__file__`, is left open."""

    glob: str
    is_default: bool  # the command line may give another

    @property
    def is_literal(self) -> bool:
        return bool(self.glob) and "*" not in self.glob


def pattern_of(program: Program, value: Value | None) -> Pattern:
    """What is known of the path that `value` is, or that it was opened or read from."""
    left, is_default = _MAX_PARTS, False

    def spell(part: Value | None) -> str:
        nonlocal left, is_default
        left -= 1
        if part is None or left < 0:
            return "*"
        if (possible := options(part)) != [part]:
            is_default |= len(possible) > 1
            return next((text for text in map(spell, possible) if text != "*"), "*")
        if default := default_of(program, part):
            is_default = True
            return spell(default)
        match part:
            case Constant(value=str(text)):
                return glob.escape(text.replace("\\", "/"))
            case Operation(syntax=syntax.Operator(symbol="%"), operands=[template, _]):
                return re.sub(r"%\w", "*", spell(template))
            case Operation(symbol="/" | "+" | "format" as symbol):
                return ("/" if symbol == "/" else "").join(map(spell, part.operands))
            case Attribute(attribute="stem", base=Call(arguments=[Unknown(name="__file__")])):
                return glob.escape(module_name(part.context.path))
            case Call(method="format"):
                return re.sub(r"\{\w*\}", "*", spell(part.receiver))
            case Call(method="with_name", arguments=[name]):
                return spell(name)
            case Call() if last_name(part) in _KEEPS:
                return spell(part.subject)
            case Call() if last_name(part) in _JOINS:
                return "/".join(map(spell, filter(None, [part.receiver, *part.arguments])))
        return "*"

    tail = f"/{spell(value)}".rpartition("/../")[2].removeprefix("/")
    tail = re.sub(r"^(\*+/)+", "", "/".join(name for name in tail.split("/") if name != "."))
    return Pattern(tail.rstrip("/"), is_default)
