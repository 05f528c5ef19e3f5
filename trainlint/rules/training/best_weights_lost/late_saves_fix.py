"""Move a save from where patience runs out to where the score improves."""

from itertools import takewhile

from trainlint import syntax
from trainlint.autofix.codemods import MoveStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.blocks import constant_parts_them, is_whole_statement
from trainlint.facts.constants import text_pieces
from trainlint.facts.experiments.improvement import record_write
from trainlint.facts.experiments.patience import carriers, early_stops
from trainlint.facts.flow.dataflow import is_text, origins
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.frames import frames_between, sets_outer_variable, share_a_function
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.conditions import conditions
from trainlint.facts.order.positions import events_between, events_in, inside_of, latest_before
from trainlint.facts.source_code import names_in
from trainlint.frameworks.roles import Parameter, Training, Weights
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.events import Exit, Reference, Write
from trainlint.interpreter.values import Api, Call, Carried, Operation, Value
from trainlint.rules.training.best_weights_lost.late_saves import LateSave

_OVERWRITING_KEYWORD = "overwrite"  # of a save; if false, it asks the user about a file that exists

LOADS = frozenset({Training.LOADS_STATE, Weights.RESTORES, Weights.RESTORES_SESSION})


def save_on_improvement(program: Program, late: LateSave) -> Codemod | None:
    record, loop = record_write(program, late.contest), late.contest.loop
    if record is None or not isinstance(record.statement, syntax.Assign) or not late.save.is_inside(loop):
        return None
    way = [*(frame.call for frame in frames_between(None, late.save)), late.save]
    site = next((each for each in way if share_a_function(record, each)), None)
    if site is None or not (is_whole_statement(site) and site.index > record.index):
        return None
    moved = _events_of(program, site)
    if not (
        all(varies_with(program, each, loop).never for each in (*site.given, *late.save.given))
        and all(map(_may_be_repeated, moved))
        and _waits_only_for_patience(program, site, record, late)
        and not _reads_what_is_set_later(program, record, moved, loop)
        and not _is_prepared_for(program, record, moved)
        and (_first_score_wins(late.contest.best) or not may_be_read_back(program, late.save))
    ):
        return None
    return MoveStatement(
        safe=False,
        message="Save on each improvement instead",
        place=site.statement_place,
        after=record.statement_place,
    )


def _events_of(program: Program, site: Call) -> list[Node]:
    """All that the statement of this call does, in order."""

    def is_part(event: Node) -> bool:
        return any(each.statement is site.statement for each in (event, *event.chain()))

    before = list(takewhile(is_part, latest_before(program.trace.events, site)))
    inside = events_in(program, inside_of(program, site)) if site.function else []
    return [*reversed(before), site, *inside]


def _may_be_repeated(event: Node) -> bool:
    """Whether it can run again and again in the midst of training, as moving the model or exiting cannot."""
    if isinstance(event, Call) and Weights.SAVES in event.roles:
        return _OVERWRITING_KEYWORD not in event.keywords
    if isinstance(event, Call):
        return bool(event.function) or Weights.VIEW in event.roles or _only_makes_text(event)
    if isinstance(event, Write):
        return event.sort == "variable" and not sets_outer_variable(event)
    return not (isinstance(event, Exit) and event.keyword == "raise")


def _only_makes_text(call: Call) -> bool:
    return is_text(call) or (call.api or "").startswith(("os.path.", "builtins.str"))


def _waits_only_for_patience(program: Program, site: Call, record: Write, late: LateSave) -> bool:
    """Whether the move takes it out of no other condition, and out of no `with` or `try`."""
    loop = late.contest.loop
    known = {late.contest.test, *(limit[0] for _, limit in early_stops(program))}
    shared = conditions(program, record)
    own = (each for each in site.chain(loop) if not record.is_inside(each))
    return (
        all(isinstance(each, Guard) and each.sort != "handler" for each in own)
        and all(each[0] in known or each in shared for each in conditions(program, site, loop))
        and not constant_parts_them(program, record, site, loop)
    )


def _reads_what_is_set_later(program: Program, record: Write, moved: list[Node], loop: Loop) -> bool:
    """Whether it names something that the pass sets after the new place, where the first pass may lack it."""
    statements = {each.statement for each in moved if each.statement}
    names = {name for each in statements for name in names_in(each)}
    return any(
        write.index > record.index and write.target in names and write.statement not in statements
        for write in program.events(Write, loop)
        if write.sort == "attribute" or share_a_function(write, record) or sets_outer_variable(write)
    )


def _is_prepared_for(program: Program, record: Write, moved: list[Node]) -> bool:
    """Whether anything on the way from the improvement to the save may be there for the save."""
    calls = (each for each in moved if isinstance(each, Call))
    needed = set(origins(each for call in calls for each in (call.callee, *call.given)))

    def prepares(event: Node) -> bool:
        if not isinstance(event, Call):
            is_import = isinstance(event, Reference) and event.is_import
            return is_import or (isinstance(event, Write) and event.value in needed)
        if event.function or _only_makes_text(event) or are_exclusive(program, event, moved[0]):
            return False
        return event.is_opaque or not record.is_inside(event.context.straight_from)

    return any(map(prepares, events_between(program, record, moved[0])))


def _first_score_wins(best: Value) -> bool:
    """Whether the best score starts at infinity or `None`, so that the file is certain to be written."""
    start = carriers(best)[-1].initial if isinstance(best, Carried) else best
    while isinstance(start, Operation) and start.symbol == "neg":
        start = start.operands[0]
    if isinstance(start, Call) and start.api == "builtins.float" and start.subject:
        start = start.subject
    spelt = start.qualified.rpartition(".")[2] if isinstance(start, Api) else getattr(start, "value", "")
    return is_none(start) or str(spelt).lower().lstrip("+-") in ("inf", "infinity")


def may_be_read_back(program: Program, save: Call) -> bool:
    """Whether a later call loads weights, or is given the path of the save."""
    path = save.argument(Parameter.PATH)
    pieces = set(text_pieces(program, path)) if path else set()
    return any(
        not call.roles.isdisjoint(LOADS)
        or any(each is path or not pieces.isdisjoint(text_pieces(program, each)) for each in call.given)
        for call in program.events(Call, save.entry)
        if call.index > save.index and not is_text(call)
    )
