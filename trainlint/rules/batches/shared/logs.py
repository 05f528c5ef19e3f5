"""Which calls may use a file, and whether the program may read back what it has logged."""

from trainlint.api import Program, remembered
from trainlint.api.code import mentioned_names
from trainlint.api.libraries import last_name, words
from trainlint.api.order import happens_after, is_later
from trainlint.api.roles import Pipeline
from trainlint.api.trace import Call, Constant

_LOG_FILE_NAMES = frozenset({"FileHandler", "RotatingFileHandler", "redirect_stdout"})
# Between the underscores of a call's name, they show that it may read a file or a buffer.
_READING_WORDS = words("fromfile genfromtxt getline getvalue load loadtxt open read readline readlines seek")
_FILE_WORDS = ("dump", "file", "genfromtxt", "load", "memmap", "open", "read", "save", "write")


def may_be_read_back(program: Program, record: Call) -> bool:
    """Whether `record` may write to a file, and any file may be read afterwards."""
    reads = _file_reads(program)
    if not (reads and (may_use_file(record) or _logs_to_a_file(program))):
        return False
    # A read further down counts even under the opposite test, since the next run may take that branch.
    return is_later(reads[-1], record) or happens_after(program, reads, record).possibly


def may_use_file(call: Call) -> bool:
    is_named_so = any(word in last_name(call).lower() for word in _FILE_WORDS)
    return is_named_so or "file" in call.keywords or Pipeline.READS_FILES in call.roles


@remembered
def _logs_to_a_file(program: Program) -> bool:
    return not _LOG_FILE_NAMES.isdisjoint(mentioned_names(program)) or any(
        call.api == "logging.basicConfig" and "filename" in call.keywords for call in program.events(Call)
    )


@remembered
def _file_reads(program: Program) -> list[Call]:
    return [call for call in program.events(Call) if not call.function and _may_read(call)]


def _may_read(call: Call) -> bool:
    if call.api == "builtins.open":
        mode = call.keywords.get("mode") or next(iter(call.arguments[1:]), None)
        return not (isinstance(mode, Constant) and mode.value in ("w", "wb", "wt", "a", "ab", "at", "x"))
    return not _READING_WORDS.isdisjoint(last_name(call).split("_"))
