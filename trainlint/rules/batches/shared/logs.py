"""Whether the program may read back what it has logged."""

from trainlint.facts.api_names import words
from trainlint.facts.libraries import last_name
from trainlint.facts.program import Program, remembered
from trainlint.facts.source_code import mentioned_names
from trainlint.interpreter.values import Call, Constant

_LOG_FILE_NAMES = frozenset({"FileHandler", "RotatingFileHandler", "redirect_stdout"})
# Between the underscores of a call's name, they show that it may read a file or a buffer.
_READING_WORDS = words("fromfile genfromtxt getline getvalue load loadtxt open read readline readlines seek")
FILE_WORDS = ("dump", "file", "genfromtxt", "load", "memmap", "open", "read", "save", "write")


def may_be_read_back(program: Program, record: Call) -> bool:
    """Whether it may write to a file, and any file is read after it, also in a later pass of a loop."""
    return _may_write(program, record) and any(
        each.index > record.index or any(loop in record.loops for loop in each.loops)
        for each in _file_reads(program)
    )


def _may_write(program: Program, call: Call) -> bool:
    return (
        "file" in call.keywords
        or any(word in last_name(call) for word in FILE_WORDS)
        or not _LOG_FILE_NAMES.isdisjoint(mentioned_names(program))
        or _logs_to_a_file(program)
    )


@remembered
def _logs_to_a_file(program: Program) -> bool:
    return any(
        each.api == "logging.basicConfig" and "filename" in each.keywords for each in program.events(Call)
    )


@remembered
def _file_reads(program: Program) -> list[Call]:
    return [each for each in program.events(Call) if not each.function and _may_read(each)]


def _may_read(call: Call) -> bool:
    if call.api == "builtins.open":
        mode = call.keywords.get("mode") or next(iter(call.arguments[1:]), None)
        return not (isinstance(mode, Constant) and mode.value in ("w", "wb", "wt", "a", "ab", "at", "x"))
    return not _READING_WORDS.isdisjoint(last_name(call).split("_"))
