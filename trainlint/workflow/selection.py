"""Which rules run. The order of precedence is Ruff's."""

from collections.abc import Iterable
from dataclasses import dataclass

from trainlint.rule_index import rule_index
from trainlint.rules.meta import unreadable_file
from trainlint.workflow.errors import UserError, did_you_mean


@dataclass(frozen=True)
class Selector:
    """The rules that a code, prefix, name or `ALL` stands for."""

    codes: frozenset[str]
    specificity: int


@dataclass(frozen=True)
class Selection:
    """What one settings file, or the command line, says about rules."""

    select: tuple[Selector, ...] | None = None
    extend_select: tuple[Selector, ...] = ()
    ignore: tuple[Selector, ...] = ()


def selector_words() -> list[str]:
    rules = rule_index()
    return ["ALL", *rules, *(rule.name for rule in rules.values())]


def parse_selector(word: str) -> Selector:
    """The rules that `word` selects. Raises UserError if there are none."""
    rules = rule_index()
    if word.upper() == "ALL":
        return Selector(frozenset(rules), 0)
    prefix = next((code for code, rule in rules.items() if rule.name == word.lower()), word.upper())
    codes = frozenset(code for code in rules if code.startswith(prefix))
    if not codes or not prefix.startswith("TL"):
        hint = did_you_mean(word, selector_words()) or " `trainlint rule` lists the rules."
        raise UserError(f"Unknown rule `{word}`.{hint}")
    return Selector(codes, len(prefix))


def selected_codes(selections: Iterable[Selection], *, implied: bool = True) -> frozenset[str]:
    """The rules to run. A later selection wins, and within one the more specific selector.

    With `implied`, the rule for unreadable files outlasts a `select` that leaves it out.
    """
    codes = {code for code, rule in rule_index().items() if not rule.opt_in}
    for selection in selections:
        if selection.select is not None:
            codes &= {unreadable_file.CODE} if implied else set()
        changes = [(selector, False) for selector in (*(selection.select or ()), *selection.extend_select)]
        changes += [(selector, True) for selector in selection.ignore]
        for selector, ignored in sorted(changes, key=lambda change: change[0].specificity):
            codes = codes - selector.codes if ignored else codes | selector.codes
    return frozenset(codes)
