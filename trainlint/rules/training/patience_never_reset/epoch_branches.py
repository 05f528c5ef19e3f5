"""Whether the branches that a longer run may reach, such as `if epoch == 50:`, only report and save."""

import libcst as cst

from trainlint.api import Program, remembered
from trainlint.api.code import FileVariables, variables_in
from trainlint.api.cst import KEYWORD_CONSTANTS
from trainlint.api.flow import are_equal, formats_or_prints, is_operation, number, sources_of, text_pieces
from trainlint.api.libraries import RECORDING_NAMES, SUMMARIES, last_name
from trainlint.api.order import conditions, exits_from, guards, outcomes, runs_with, sets_local
from trainlint.api.roles import Parameter, Python, Weights
from trainlint.api.trace import (
    Assertion,
    Call,
    Constant,
    Container,
    Element,
    Exit,
    Guard,
    Item,
    Operation,
    Value,
    Write,
)
from trainlint.rules.training.patience_never_reset.epochs import FORMULA, Epochs, takes_any_count
from trainlint.rules.training.shared.patience import Patience, in_each_loop

_FOLDER_MAKERS = frozenset({"makedirs", "mkdir"})
_TRACKING = (".add_scalar", ".add_text", ".close", ".finish", ".flush", ".log", ".log_metric", "tqdm.write")


def later_branches_only_report(program: Program, epochs: Epochs, patience: Patience) -> bool:
    """Whether each branch on the epoch only prints, or runs from the first epoch and reports or saves."""
    counters = set(in_each_loop(patience.counter))
    breaks = (stop for stop in exits_from(program, epochs.loop) if stop.keyword == "break")
    break_tests = {guard.test for stop in breaks for guard in guards(stop, epochs.loop)[:1]}

    def may_be_newly_reached(branch: Guard) -> bool:
        if patience.increment.is_inside(branch) or (branch.kind == "exit" and branch.test in break_tests):
            return False
        own = outcomes(branch.test, branch.holds)
        if patience.limit in (*conditions(program, branch), *own):
            return False
        parts = sources_of(program, [test for test, _ in own if test is not patience.check.test], FORMULA)
        return any(epochs.is_count(part) for part in parts if part not in counters)

    return all(
        _only_reports(program, branch)
        and (
            _is_so_in_first_epoch(program, branch.test, branch.holds, epochs) or _only_prints(program, branch)
        )
        for branch in filter(may_be_newly_reached, epochs.readers(Guard))
    )


def tells_tracker(call: Call) -> bool:
    """Whether `call` only reports to an experiment tracker or a progress bar."""
    return (call.api or f".{call.method}").endswith(_TRACKING)


def _is_so_in_first_epoch(program: Program, test: Value, holds: bool, epochs: Epochs) -> bool:
    """Whether `test` first comes out as `holds`: `epoch % k == 0` is true if the epochs count from 0."""
    match test:
        case Operation(symbol="or") if holds:
            return any(_is_so_in_first_epoch(program, operand, holds, epochs) for operand in test.operands)
        case Operation(
            symbol="==" | "!=", operands=[Operation(symbol="%", operands=[Element() as epoch, _]), rest]
        ):
            is_equal = epochs.start_at_zero and epochs.is_number(epoch) and number(program, rest) == 0
            return is_equal and holds == (test.symbol == "==")
    return False


def _only_reports(program: Program, branch: Guard) -> bool:
    return (
        all(_reports_or_saves(program, call) for call in program.events(Call, branch))
        and all(_sets_temporary(write, branch) for write in program.events(Write, branch))
        and not any(stop.keyword == "raise" for stop in program.events(Exit, branch))
        and not program.events(Assertion, branch)
    )


def _only_prints(program: Program, branch: Guard) -> bool:
    """Code that may never have run can hold any mistake, unless it just prints literals and bound names."""

    def is_plain_print(call: Call) -> bool:
        file = variables_in(program, call.context.path)
        code = program.node(call)
        if call.api != "builtins.print" or not isinstance(code, cst.Call):
            return False
        return all(not (arg.keyword or arg.star) and _always_prints(arg.value, file) for arg in code.args)

    return (
        all(map(is_plain_print, program.events(Call, branch)))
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


def _reports_or_saves(program: Program, call: Call) -> bool:
    if call.function or formats_or_prints(call):
        return True
    if Weights.SAVES in call.roles:
        path = call.argument(Parameter.PATH)
        return path is not None and _folder_exists(program, path, call)
    if last_name(call) in _FOLDER_MAKERS:
        return getattr(call.keywords.get("exist_ok"), "value", None) is True
    return (
        takes_any_count(call)
        or tells_tracker(call)
        or last_name(call) in RECORDING_NAMES | SUMMARIES
        or not call.roles.isdisjoint({Weights.VIEW, Python.LENGTH})
    )


def _sets_temporary(write: Write, branch: Guard) -> bool:
    """Whether `write` sets a helper's local, or gives a new name to a text, a path or a checkpoint."""
    if not sets_local(write):
        return False
    is_made_to_report = isinstance(write.value, (Call, Container)) or formats_or_prints(write.value)
    return write.frame is not branch.frame or (is_made_to_report and write.previous is None)


def _folder_exists(program: Program, path: Value, save: Call) -> bool:
    """Whether `path` is a plain file name, alone or in a folder that the program has made."""

    def is_made(folder: Value) -> bool:
        return any(
            are_equal(folder, made) and runs_with(program, call, save).always
            for call, made in _made_folders(program)
        )

    def is_name(pieces: list[Value]) -> bool:
        return all(
            (isinstance(piece, Constant) or piece.loops)
            and not any("/" in text or "\\" in text for text in text_pieces(program, piece))
            for piece in pieces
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
    return text.operands if is_operation(text, "format") else [text]


@remembered
def _made_folders(program: Program) -> list[tuple[Call, Value]]:
    return [
        (call, call.subject)
        for call in program.events(Call)
        if last_name(call) in _FOLDER_MAKERS and call.subject
    ]
