"""How many findings each rule has."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from trainlint.registry import Rule
from trainlint.report.diagnostics import Diagnostic
from trainlint.report.terminal import Style, Terminal


def statistics_text(diagnostics: Sequence[Diagnostic], terminal: Terminal) -> Iterator[str]:
    rows = _tally(diagnostics)
    for rule, count, fixable in rows:
        mark = "[*]" if fixable == count else "[-]" if fixable else "[ ]"
        yield f"{count:>{len(str(rows[0][1]))}}\t{terminal.text(rule.code, Style.FAULT)}\t{mark} {rule.name}"


def statistics_json(diagnostics: Sequence[Diagnostic], _: Terminal) -> Iterator[str]:
    rows = [
        {
            "code": rule.code,
            "name": rule.name,
            "count": count,
            "fixable": fixable == count,
            "fixable_count": fixable,
        }
        for rule, count, fixable in _tally(diagnostics)
    ]
    yield json.dumps(rows, indent=2)


def _tally(diagnostics: Sequence[Diagnostic]) -> list[tuple[Rule, int, int]]:
    """Each rule with its findings and its safe fixes, the commonest first."""
    counts = Counter(diagnostic.rule for diagnostic in diagnostics)
    fixable = Counter(diagnostic.rule for diagnostic in diagnostics if diagnostic.fix and diagnostic.fix.safe)
    return [
        (rule, counts[rule], fixable[rule])
        for rule in sorted(counts, key=lambda rule: (-counts[rule], rule.code))
    ]
