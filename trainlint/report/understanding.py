"""The output of `trainlint explain`: training loops, and undecided checks by cause."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from trainlint.findings import LoopSummary, Obstacle, Place, Undecided
from trainlint.report.diagnostics import Location
from trainlint.report.json_list import json_place
from trainlint.report.terminal import Style, Terminal
from trainlint.report.text import counted, extent
from trainlint.rule_index import rule_index

T = TypeVar("T")

# Without `--all`, these keep the text of a large project to a few screens.
_MOST_LOOPS = 12
_MOST_CAUSES = 20
_MOST_IN_A_LINE = 3


@dataclass(frozen=True)
class Silence:
    """An undecided check, with one of its obstacles."""

    check: Undecided
    location: Location
    obstacle: Obstacle
    obstacle_location: Location


@dataclass
class Understanding:
    """What a run has made of the given files."""

    files: int = 0
    loops: list[tuple[Location, LoopSummary]] = field(default_factory=list)
    silences: list[Silence] = field(default_factory=list)

    def add(
        self, loops: Sequence[LoopSummary], checks: Sequence[Undecided], locate: Callable[[Place], Location]
    ) -> None:
        self.loops += [(locate(loop.place), loop) for loop in loops]
        self.silences += [
            Silence(check, locate(check.place), obstacle, locate(obstacle.place))
            for check in checks
            for obstacle in check.obstacles
        ]


def as_json(understanding: Understanding) -> str:
    loops = [
        {
            **json_place(location),
            "driver": loop.driver,
            "models": loop.models,
            "optimizers": loop.optimizers,
            "schedulers": loop.schedulers,
            "data": loop.data,
        }
        for location, loop in understanding.loops
    ]
    undecided = [
        {
            "code": silence.check.code,
            "name": rule_index()[silence.check.code].name,
            **json_place(silence.obstacle_location),
            "message": silence.obstacle.message,
            "help": silence.obstacle.help,
            "check": {**json_place(silence.location), "message": silence.check.suspicion or None},
        }
        for silence in understanding.silences
    ]
    return json.dumps(
        {"files": understanding.files, "training_loops": loops, "undecided": undecided}, indent=2
    )


def as_text(understanding: Understanding, terminal: Terminal, *, in_full: bool) -> Iterator[str]:
    def first(things: Sequence[T], most: int) -> Sequence[T]:
        return things if in_full else things[:most]

    def listed(words: Sequence[str]) -> str:
        shown = first(words, _MOST_IN_A_LINE)
        return ", ".join(shown) + (f" and {len(words) - len(shown)} more" if len(shown) < len(words) else "")

    def left_out(things: Sequence[object], most: int, noun: str) -> Iterator[str]:
        if not in_full and len(things) > most:
            yield f"{counted(len(things) - most, f'more {noun}')}; name their files, or pass --all."
            yield ""

    for location, loop in first(understanding.loops, _MOST_LOOPS):
        yield f"{terminal.text('Training loop', Style.STRONG)} {terminal.text(str(location))}"
        parts = {"model": loop.models, "optimizer": loop.optimizers, "scheduler": loop.schedulers}
        for title, words in {"driver": (loop.driver,), **parts, "data": loop.data}.items():
            yield terminal.text(f"  {title:<10} {listed(words) or 'none seen'}")
        yield ""
    yield from left_out(understanding.loops, _MOST_LOOPS, "training loop")

    causes = _by_cause(understanding.silences)
    for silences in first(causes, _MOST_CAUSES):
        obstacle = silences[0].obstacle
        yield f"{terminal.text('Undecided:', Style.WARNING)} {terminal.text(obstacle.message, Style.STRONG)}"
        places = list(dict.fromkeys(str(silence.obstacle_location) for silence in silences))
        yield f"  {terminal.text('-->', Style.FRAME)} {terminal.text(listed(places))}"
        for places_of_checks, codes in _by_places(silences).items():
            yield terminal.text(f"  {' '.join(codes)} at {listed(places_of_checks)}")
        if suspicion := next(filter(None, (silence.check.suspicion for silence in silences)), None):
            yield terminal.text(f"  possibly: {suspicion}")
        yield f"  {terminal.text('help:', Style.HELP)} {terminal.text(obstacle.help)}"
        yield ""
    yield from left_out(causes, _MOST_CAUSES, "cause")

    checks = len({silence.check for silence in understanding.silences})
    undecided = f"{counted(checks, 'check')} left undecided." if checks else "No check was left undecided."
    yield f"{extent(understanding.files, len(understanding.loops))} {undecided}"


def _by_cause(silences: Sequence[Silence]) -> list[list[Silence]]:
    """First the causes that may hide a particular fault, then those that hold up the most checks."""
    groups: dict[tuple[str, str], list[Silence]] = defaultdict(list)
    for silence in silences:
        groups[silence.obstacle.message, silence.obstacle.help].append(silence)
    return sorted(
        groups.values(),
        key=lambda group: (not any(silence.check.suspicion for silence in group), -len(group)),
    )


def _by_places(silences: Sequence[Silence]) -> dict[tuple[str, ...], list[str]]:
    """The rules' codes, with those that are undecided at the same places put together."""
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for silence in silences:
        places[silence.check.code][str(silence.location)] = None
    codes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for code in sorted(places):
        codes[tuple(places[code])].append(code)
    return codes
