"""Checkpoints that early stopping writes too late."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import text_pieces
from trainlint.facts.experiments.improvement import Contest, improvement_around
from trainlint.facts.experiments.patience import early_stops
from trainlint.facts.flow.dataflow import inputs
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.order.conditions import Outcome, conditions
from trainlint.facts.order.positions import events_between
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is, Parameter, Python, Training, Weights
from trainlint.interpreter.values import Call
from trainlint.rules.training.best_weights_lost.best_weights import views_in


@dataclass(frozen=True)
class LateSave:
    save: Call
    contest: Contest


def late_saves(program: Program) -> Iterator[LateSave]:
    """Checkpoints that are written when patience has run out, by a loop that keeps no earlier weights."""
    for contest, limit in early_stops(program) if program.calls(Weights.SAVES) else ():
        loop = contest.loop
        if loop.sort == "callers" or contest.better is None:
            continue
        outermost = loop.open_loops[0]
        saves = program.calls(Weights.SAVES, inside=contest.test.entry)
        later = (each for each in saves if each.index > outermost.index)
        save = next((each for each in later if _saves_model(program, each)), None)
        if save is None or not _is_late(program, save, contest, limit):
            continue
        before = (each for each in events_between(program, outermost, save) if each.entry is save.entry)
        others = {each for each in (*before, *program.events(Call, loop)) if isinstance(each, Call)} - {save}
        if not any(_may_keep_weights(program, each, contest) for each in others):
            yield LateSave(save, contest)


def _saves_model(program: Program, call: Call) -> bool:
    saved = call.subject if call.receiver is None else None
    if saved is None or views_in(program, saved):
        return True
    return maker_of(saved) in Maker.UNKNOWN and program.kind(saved) is None and not saved.loops


def _is_late(program: Program, save: Call, contest: Contest, limit: Outcome) -> bool:
    """A path that calls the checkpoint the best or the last one says what it is meant to hold."""
    path = save.argument(Parameter.PATH)
    words = " ".join(text_pieces(program, path)).lower() if path else ""
    if limit in conditions(program, save):
        return not any(word in words for word in ("last", "latest", "final"))
    return "best" in words and contest.loop not in save.loops


def _may_keep_weights(program: Program, call: Call, contest: Contest) -> bool:
    if not call.roles.isdisjoint({Weights.SAVES, Python.COPIES, Training.LOADS_STATE}):
        return True
    if call.function:
        return False
    touches_model = any(program.is_a(each, Is.MODEL) for each in (call.receiver, *call.given))
    if improvement_around(program, call) or contest.test in call.given:
        return touches_model or not call.keeps_nothing or Weights.VIEW in call.roles
    knows_score = call.index > contest.test.index or not set(call.given).isdisjoint(inputs(contest.test))
    return call.is_opaque and touches_model and knows_score
