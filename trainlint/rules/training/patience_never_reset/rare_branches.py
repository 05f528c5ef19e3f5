"""Whether a branch that only a longer run may reach, or reach again, does no more than report and save."""

import libcst as cst

from trainlint.autofix.nodes.walking import KEYWORD_CONSTANTS
from trainlint.facts import Program
from trainlint.facts.api_names import RECORDING_NAMES, SUMMARIES
from trainlint.facts.constants import text_pieces
from trainlint.facts.flow.dataflow import is_text
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.libraries import last_name
from trainlint.facts.order.paths import runs_with
from trainlint.facts.program import remembered
from trainlint.facts.variables import FileVariables, variables_in
from trainlint.frameworks.roles import Parameter, Python, Weights
from trainlint.interpreter.alternatives import are_equal
from trainlint.interpreter.contexts import Guard
from trainlint.interpreter.events import Assertion, Exit, Write
from trainlint.interpreter.values import Call, Constant, Container, Item, Operation, Value

# The beginnings of the names of functions that accept a count of any size, or a path made from one.
TAKE_ANY_COUNT = (
    *(f"builtins.{name}" for name in ("abs", "dict", "float", "format", "int", "max", "min", "round", "str")),
    *("math.ceil", "math.cos", "math.floor", "math.sin", "os.makedirs", "os.path.join", "pathlib.Path"),
)
_FOLDER_MAKERS = frozenset({"makedirs", "mkdir"})
# The last words of functions and methods that only report to an experiment tracker or a progress bar.
REPORTING = (".add_scalar", ".add_text", ".close", ".finish", ".flush", ".log", ".log_metric", "tqdm.write")


def only_reports(program: Program, branch: Guard) -> bool:
    return (
        all(_is_report(program, each) for each in program.events(Call, branch))
        and all(_is_scratch(each, branch) for each in program.events(Write, branch))
        and not any(each.keyword == "raise" for each in program.events(Exit, branch))
        and not program.events(Assertion, branch)
    )


def only_prints(program: Program, branch: Guard) -> bool:
    """Code that may never have run can hold any slip, unless it just prints literals and bound names."""

    def is_plain_print(call: Call) -> bool:
        file = variables_in(program, call.context.path)
        code = program.node(call)
        if call.api != "builtins.print" or not isinstance(code, cst.Call):
            return False
        return all(not (arg.keyword or arg.star) and _always_prints(arg.value, file) for arg in code.args)

    return (
        only_reports(program, branch)
        and all(map(is_plain_print, program.events(Call, branch)))
        and not program.events(Write, branch)
        and not program.events(Item, branch)
    )


def _always_prints(code: cst.CSTNode, file: FileVariables) -> bool:
    match code:
        case cst.ConcatenatedString():
            return _always_prints(code.left, file) and _always_prints(code.right, file)
        case cst.FormattedString():
            return all(_always_prints(part, file) for part in code.parts)
        case cst.FormattedStringExpression(format_spec=None):
            return _always_prints(code.expression, file)
        case cst.Name():
            return code.value in KEYWORD_CONSTANTS or file.is_surely_bound(code)
    return isinstance(code, cst.SimpleString | cst.FormattedStringText | cst.BaseNumber)


def _is_report(program: Program, call: Call) -> bool:
    if call.function or is_text(call):
        return True
    if Weights.SAVES in call.roles:
        path = call.argument(Parameter.PATH)
        return path is not None and _has_a_folder(program, path, call)
    if last_name(call) in _FOLDER_MAKERS:
        return getattr(call.keywords.get("exist_ok"), "value", None) is True
    return (
        (call.api or "").startswith(TAKE_ANY_COUNT)
        or (call.api or f".{call.method}").endswith(REPORTING)
        or last_name(call) in RECORDING_NAMES | SUMMARIES
        or not call.roles.isdisjoint({Weights.VIEW, Python.LENGTH})
    )


def _is_scratch(write: Write, branch: Guard) -> bool:
    """Whether it sets a helper's local, or gives a new name to a text, a path or a checkpoint."""
    if write.sort != "variable" or sets_outer_variable(write):
        return False
    is_made_to_report = isinstance(write.value, (Call, Container)) or is_text(write.value)
    return write.frame is not branch.frame or (is_made_to_report and write.previous is None)


def _has_a_folder(program: Program, path: Value, save: Call) -> bool:
    """Whether it is a plain file name, alone or in a folder that the program has made."""

    def is_made(folder: Value) -> bool:
        return any(
            are_equal(folder, made) and runs_with(program, call, save).always
            for call, made in _folders(program)
        )

    def is_name(pieces: list[Value]) -> bool:
        return all(
            (isinstance(each, Constant) or each.loops)
            and not any("/" in text or "\\" in text for text in text_pieces(program, each))
            for each in pieces
        )

    match path:
        case (
            Call(api="os.path.join", arguments=[folder, name])
            | Operation(symbol="/", operands=[folder, name])
        ):
            return is_made(folder) and is_name(_pieces(name))
    match _pieces(path):
        case [Constant(value=str(start)), *rest] if "/" in start:
            return is_made(Constant(start.rpartition("/")[0])) and is_name(rest)
        case [folder, Constant(value=str(start)), *rest] if start.startswith("/"):
            return is_made(folder) and is_name([Constant(start[1:]), *rest])
        case pieces:
            return is_name(pieces)


def _pieces(text: Value) -> list[Value]:
    return text.operands if isinstance(text, Operation) and text.symbol == "format" else [text]


@remembered
def _folders(program: Program) -> list[tuple[Call, Value]]:
    calls = (each for each in program.events(Call) if last_name(each) in _FOLDER_MAKERS)
    return [(each, each.subject) for each in calls if each.subject]
