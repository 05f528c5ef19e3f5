"""Run rules on one program, and keep the verdicts that count."""

from collections.abc import Iterator, Sequence

from trainlint.engine.reach import entry_key
from trainlint.engine.results import FunctionKey
from trainlint.facts.call_stack import frames_between
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Python
from trainlint.interpreter.contexts import Entry, Node
from trainlint.interpreter.events import Trace
from trainlint.interpreter.layout import is_test_file
from trainlint.registry import Doubt, Report, Rule


class Verdicts:
    """What `rules` say of `program`. Each is run when it is first asked for.

    `is_partial` says that a cell of the file does not parse, and so may hold anything.
    """

    def __init__(self, program: Program, rules: Sequence[Rule], is_partial: bool) -> None:
        self.program = program
        self.rules = rules
        self._is_partial = is_partial
        self._given: dict[Rule, list[Report | Doubt]] = {}

    def on(self, other: Program) -> "Verdicts":
        """What the same rules say of another trace of the file."""
        return self if other is self.program else Verdicts(other, self.rules, self._is_partial)

    @property
    def answered(self) -> list[Rule]:
        """The rules that have run without an error."""
        return list(self._given)

    def reports(self, rule: Rule) -> list[Report]:
        return [found for found in self._of(rule) if isinstance(found, Report)]

    def doubts(self, rule: Rule) -> list[Doubt]:
        return [found for found in self._of(rule) if isinstance(found, Doubt)]

    def all_reports(self) -> Iterator[tuple[Rule, Report]]:
        return ((rule, report) for rule in self.rules for report in self.reports(rule))

    def _of(self, rule: Rule) -> list[Report | Doubt]:
        if rule not in self._given:
            self._given[rule] = [
                found
                for found in (rule.check(self.program) if rule.check else ())
                if _should_keep(found, self._is_partial) and not _is_up_to_a_test(self.program, rule, found)
            ]
        return self._given[rule]


def entry_of(report: Report) -> FunctionKey | None:
    """The function that was followed without a caller to find `report`, if one was."""
    return entry_key(report.at.entry) if isinstance(report.at, Node) else None


def reached_in(trace: Trace) -> set[tuple[FunctionKey, FunctionKey | None]]:
    """Each function that was followed in full, with its entry. A test overrules no verdict."""
    return {
        (key, entry_key(entry))
        for key, entries in trace.reached.items()
        for entry in entries
        if not is_test(trace, entry)
    }


def is_test(trace: Trace, entry: Entry) -> bool:
    return trace.holds_tests and entry.kind == "function"


def _is_up_to_a_test(program: Program, rule: Rule, report: Report | Doubt) -> bool:
    """Whether `report` comes from a unit test that supplies more than a loop around other code's training."""
    at = report.at
    if not (isinstance(at, Node) and is_test(program.trace, at.entry)):
        return False
    if isinstance(report, Doubt):
        return True
    called = [frame for frame in frames_between(None, at) if frame.path != program.path]
    is_elsewhere = called and report.shown_at.path != program.path and not is_test_file(report.shown_at.path)
    return not (rule.takes_loops_from_tests and is_elsewhere and updates(program, called[0]))


def _should_keep(report: Report | Doubt, is_partial: bool) -> bool:
    """Whether to keep `report`.

    An imported module's top level is reported when that module is checked, and tests may misuse an API on
    purpose.
    """
    at = report.at
    if isinstance(report, Report) and report.unless_imported and is_partial:
        return False
    return not isinstance(at, Node) or (at.entry.kind != "import" and not scopes(at, Python.EXPECTS_FAILURE))
