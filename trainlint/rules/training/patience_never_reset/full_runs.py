"""Whether a program still works when its early stop never comes."""

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.collected_results import takes_more_entries
from trainlint.facts.experiments.patience import Patience, carriers
from trainlint.facts.flow.dataflow import is_text
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.order.conditions import conditions
from trainlint.facts.order.repetition import exits_from
from trainlint.facts.source_code import walk
from trainlint.frameworks.roles import Python, Selection, Weights
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Exit, Write
from trainlint.interpreter.values import Call, Constant, Tuple, Unknown, Value
from trainlint.rules.training.best_weights_lost.late_saves_fix import LOADS, may_be_read_back
from trainlint.rules.training.patience_never_reset.later_epochs import (
    holds_in_later_epochs,
    later_branches_only_report,
)
from trainlint.rules.training.patience_never_reset.rare_branches import REPORTING

_EXITS = ("sys.exit", "builtins.exit", "builtins.quit")


def may_run_to_the_end(program: Program, patience: Patience) -> bool:
    """Whether its loops end without the stop, and nothing later needs what is done only at the stop."""
    loops = [each.loop for each in carriers(patience.cell) if each.loop.sort in ("for", "while")]
    if not loops:
        return True  # the loop is a framework's or an unknown caller's

    def is_at_stop(event: Call | Write | Exit) -> bool:
        return patience.limit in conditions(program, event)

    outermost = loops[-1]
    return (
        all(_ends_by_itself(program, each, patience) for each in loops)
        and all(holds_in_later_epochs(program, each) and takes_more_entries(program, each) for each in loops)
        and all(later_branches_only_report(program, each, patience) for each in loops)
        and all(
            _may_be_left_out(program, each) for each in program.events(Call, outermost) if is_at_stop(each)
        )
        and all(
            _has_a_value_already(program, each, patience)
            for each in program.events(Write, outermost)
            if is_at_stop(each)
        )
        and all(
            _is_like_the_end(program, each, loop)
            for loop in loops
            for each in exits_from(program, loop)
            if is_at_stop(each)
        )
    )


def _ends_by_itself(program: Program, loop: Loop, patience: Patience) -> bool:
    fallback = (code for each in getattr(loop.syntax, "otherwise", ()) for code in walk(each))
    if any(isinstance(code, syntax.Leave) and code.keyword == "raise" for code in fallback):
        return False
    if source := iterated(loop):
        is_bounded = Python.COUNTS_FOREVER not in source.roles
    else:
        is_bounded = not (
            loop.test is None or isinstance(loop.test, Constant) or loop.test is patience.limit[0]
        )
    return is_bounded or any(
        patience.limit not in conditions(program, each) for each in exits_from(program, loop)
    )


def _may_be_left_out(program: Program, call: Call) -> bool:
    """A result matters only where it is stored, and the body of a followed call is judged by itself."""
    if Weights.SAVES in call.roles:
        return not may_be_read_back(program, call)
    is_optional = (
        call.keeps_nothing or not call.roles.isdisjoint({*LOADS, Selection.STOPS}) or call.api in _EXITS
    )
    only_reports = is_text(call) or (call.api or f".{call.method}").endswith(REPORTING)
    return is_optional or only_reports or bool(call.function) or not call.is_discarded


def _has_a_value_already(program: Program, write: Write, patience: Patience) -> bool:
    """Whether it replaces a usable value, or is a local of a function that is called at the stop."""
    is_in_helper = write.frame is not None and patience.limit in conditions(program, write.frame.call)
    if is_in_helper and write.sort == "variable" and not sets_outer_variable(write):
        return True
    if isinstance(write.value, Constant) and write.value.value is True and write.sort == "attribute":
        return True  # a request to stop
    return write.previous is not None and not any(
        is_none(each) or isinstance(each, Unknown) for each in options(write.previous)
    )


def _is_like_the_end(program: Program, stop: Exit, loop: Loop) -> bool:
    """Whether the function gives the same sort of result after the loop as it does at the stop."""
    if stop.keyword != "return" or stop.value is None or is_none(stop.value):
        return True
    later = [
        each.value
        for each in program.events(Exit, stop.leaves)
        if each.leaves is stop.leaves and each.index > stop.index and not each.is_inside(loop)
    ]
    return bool(later) and all(
        each and not is_none(each) and _width(each) == _width(stop.value) for each in later
    )


def _width(result: Value) -> int | None:
    return len(result.items) if isinstance(result, Tuple) else None
