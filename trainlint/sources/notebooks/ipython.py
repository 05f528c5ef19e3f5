"""Turn a cell of IPython into plain Python, row for row."""

import ast
import re
import warnings
from dataclasses import dataclass

from trainlint.sources.nesting import too_deep_for_ast
from trainlint.sources.python2 import Respelt, old_syntax
from trainlint.sources.tokens import logical_line_end

# Their bodies run in the notebook's own namespace. That of `%%python` or `%%writefile` does not.
PYTHON_CELL_MAGICS = frozenset({"capture", "debug", "memit", "prun", "time", "timeit", "wandb"})

_CELL_MAGIC = re.compile(r"[ \t]*%%(\w*)")
_PROMPT = re.compile(r"(>>>|\.\.\.)( |$)|In \[\d+\]: | {3,}\.{3,}: ?")
_TARGETS = r"""(?:[\w.,*()\[\] \t]|"[^"]+"|'[^']+')+="""
_TIMER = re.compile(
    rf"(?P<targets>{_TARGETS}[ \t]*)?%(?:time|timeit|prun|memit)"
    r"(?:[ \t]+-(?:[nrplsvTD][ \t]*\w+|[a-z]+))*[ \t]+(?=[^-\s#!%])"
)
_ESCAPE = re.compile(r"[%!?,;/]|[\w.*\[\]]+\?\??[ \t]*$")
_CAPTURE = re.compile(rf"({_TARGETS})[ \t]*(?:!|%\w)")
# Those that IPython also takes without their percent sign, and that people write so.
MAGIC_NAMES = (
    "apt|autoreload|cat|cd|clear|conda|config|cp|env|history|less|ll|load|load_ext|ls|mamba|man|matplotlib"
    "|mkdir|more|mv|pip|pwd|pycat|pylab|reload_ext|reset|rm|rmdir|run|set_env|store|tensorboard"
    "|tensorflow_version|time|timeit|uv|who|whos"
)
_AUTOMAGIC = re.compile(rf"(?:{MAGIC_NAMES})[ \t]+(?!(?:and|if|in|is|not|or)\b|[-+*/%]*=)[-\w/~$\"'{{.*].*")
_ARITHMETIC = re.compile(r"\w+\s+(?:[*.]|-\s)")
_MAYBE_MAGIC = re.compile(
    rf"^[ \t\f]*(?:[%!?,;/]|(?:{MAGIC_NAMES})[ \t]+[^=\s])|=[ \t]*[%!]|\?[ \t]*$", re.MULTILINE
)


@dataclass(frozen=True)
class Translation:
    """A cell as plain Python."""

    lines: list[str]
    shifts: dict[int, int]  # by index of line: the characters dropped before its code


def translate(shown: list[str]) -> Translation:
    """The cell `shown` as Python. A magic becomes `pass`, the code that it times, or an unknown call."""
    lines = _without_margin(_without_cell_magics(shown))
    shifts = {
        index: len(before) - len(after)
        for index, (before, after) in enumerate(zip(shown, lines, strict=True))
        if after and before != after
    }
    text = "\n".join(lines).strip()
    if _AUTOMAGIC.fullmatch(text) and not (_ARITHMETIC.match(text) and parses(text)):
        return Translation([""] * len(lines), {})  # even `cd /data` and `ls -l`, which Python could parse
    python = without_line_magics(lines)
    for index, shift in python.shifts.items():
        shifts[index] = shifts.get(index, 0) + shift
    return Translation(python.lines, shifts)


def without_line_magics(lines: list[str]) -> Translation:
    python, text = Translation(list(lines), {}), "\n".join(lines)
    if _MAYBE_MAGIC.search(text):
        _replace_line_magics(text, python.lines, python.shifts)
    return python


def parses(code: str) -> bool:
    """Whether `code` is Python as it stands, in the running version or in Python 2."""
    return _parses(code) or _parses(Respelt(code, old_syntax(code)).text)


def _parses(code: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return not too_deep_for_ast(code) and bool(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _is_automagic(code: str, text: str, position: int) -> bool:
    """Whether the line `code`, at `position`, is like `pip install torch`. Python that parses is not."""
    return bool(_AUTOMAGIC.match(code)) and not parses(
        text[position : logical_line_end(text, position)].lstrip()
    )


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _without_margin(lines: list[str]) -> list[str]:
    """IPython takes the indentation that a cell starts with off every line, and pasted prompts too."""
    first = next((line for line in lines if _is_code(line)), "")
    margin = first[: len(first) - len(first.lstrip(" \t"))]
    lines = [line.removeprefix(margin) for line in lines]
    if first.lstrip().startswith((">>>", "In [")):
        lines = [line[prompt.end() :] if (prompt := _PROMPT.match(line)) else line for line in lines]
    return lines


def _without_cell_magics(lines: list[str]) -> list[str]:
    lines = list(lines)
    for index, line in enumerate(lines):
        if magic := _CELL_MAGIC.match(line):
            if magic[1] not in PYTHON_CELL_MAGICS:
                return [""] * len(lines)
            lines[index] = ""
        elif _is_code(line):
            break
    return lines


def _replace_line_magics(text: str, lines: list[str], shifts: dict[int, int]) -> None:
    """Only the start of a statement can be a magic: `% n` inside brackets or a string is not."""
    index = position = 0
    while index < len(lines):
        line = lines[index]
        code = line.lstrip(" \t\f")
        indent = line[: len(line) - len(code)]
        if timer := _TIMER.match(code):
            targets = timer["targets"]
            if targets:
                lines[index] = indent + targets.ljust(timer.end()) + code[timer.end() :]
            else:
                lines[index] = indent + code[timer.end() :]
                shifts[index] = timer.end()
        elif (capture := _CAPTURE.match(code)) or _ESCAPE.match(code) or _is_automagic(code, text, position):
            lines[index] = indent + (f"{capture[1]} get_ipython().getoutput()" if capture else "pass")
            position += len(line) + 1
            index += 1
            while line.endswith("\\") and index < len(lines):
                line, lines[index] = lines[index], ""
                position += len(line) + 1
                index += 1
            continue
        end = logical_line_end(text, position)
        index += text.count("\n", position, end) + 1
        position = end + 1
