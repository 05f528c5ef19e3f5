"""The ways from data set to batch that one run can take, where the code has several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from trainlint.api import Program
from trainlint.api.flow import Way, constant, reachable
from trainlint.api.libraries import SAMPLER_PARAMETERS
from trainlint.api.objects import identity
from trainlint.api.order import Outcome, is_type_test, outcomes
from trainlint.api.roles import Parameter
from trainlint.api.trace import Call, Choice, Value
from trainlint.rules.training.ddp_without_sampler.several_ranks import is_about_ranks, outcome_at, outcome_of

_MOST_CASES = 8


@dataclass(frozen=True)
class Case:
    """Settings that have nothing to do with ranks, and that pick one sampler or data set of a loader."""

    assumed: tuple[Outcome, ...] = ()

    def way(self, program: Program, loader: Call, starts: list[Value], way: Way) -> Way:
        """`way`, less the arms that several ranks, the tests around `loader` or these settings rule out."""

        def behind(value: Value) -> Sequence[Value]:
            if isinstance(value, Choice) and (holds := self._outcome(program, value, loader)) is not None:
                return [value.then if holds else value.otherwise]
            return way.behind(program, value)

        kept = set(reachable(starts, behind))
        return way.stopping_at(lambda value: value not in kept)

    def _outcome(self, program: Program, choice: Choice, loader: Call) -> bool | None:
        if not (test := choice.test):
            return None
        found = (
            *(holds for other, holds in self.assumed if identity(other) is identity(test)),
            outcome_at(program, test, loader),
            outcome_of(program, test),
        )
        return next((holds for holds in found if holds is not None), None)

    def split(self, program: Program, value: Value | None, loader: Call) -> Iterator["Case"]:
        if not (isinstance(value, Choice) and value.test):
            yield self
        elif (known := self._outcome(program, value, loader)) is not None:
            yield from self.split(program, value.then if known else value.otherwise, loader)
        elif is_about_ranks(program, [value.test]):
            yield self
        else:
            for holds, arm in ((True, value.then), (False, value.otherwise)):
                # A data set that passes a test of its type is a stream, which deals out its own rows.
                if not any(passes and is_type_test(test) for test, passes in outcomes(value.test, holds)):
                    yield from Case((*self.assumed, (value.test, holds))).split(program, arm, loader)


def cases_of(program: Program, loader: Call) -> list[Case]:
    """None, unless a setting picks among the loader's samplers, or among its data sets if it has none."""
    parts: list[Value | None] = [
        part for part in map(loader.argument, SAMPLER_PARAMETERS) if isinstance(part, Choice)
    ]
    cases = [Case()]
    for part in parts or [loader.argument(Parameter.ROWS)]:
        cases = list(
            islice((each for case in cases for each in case.split(program, part, loader)), _MOST_CASES)
        )
    return [case for case in cases if case.assumed]


def hold_by_default(program: Program, tests: Sequence[Outcome]) -> bool:
    defaults = ((constant(program, test, or_default=True), holds) for test, holds in tests)
    return bool(tests) and all(known and bool(known.value) is holds for known, holds in defaults)
