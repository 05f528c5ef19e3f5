"""Find the constants that keep a branch from running, as in `FULL_BATCH = False`.

Findings are about the program as it stands. A fix has to hold when its user flips such a switch too, so for
fixes a file is followed again with these constants unknown.
"""

from dataclasses import dataclass, field

from trainlint import syntax
from trainlint.interpreter.contexts import Entry, Site
from trainlint.interpreter.values import Constant, Value


@dataclass(slots=True)
class Decision:
    """The outcomes of one branch's test, over all the times that it was evaluated."""

    entry: Entry
    outcomes: set[bool | None] = field(default_factory=set)  # `None` where both sides were followed
    constants: list[tuple[Constant, syntax.Syntax]] = field(default_factory=list)  # with their statements

    @property
    def is_one_sided(self) -> bool:
        """Whether the same side was taken each time."""
        return self.outcomes in ({True}, {False})


Decisions = dict[syntax.Syntax, Decision]


def switches(decisions: Decisions) -> set[Site]:
    """The literals that send some test the same way each time.

    One that also serves a test which goes both ways is left out: with `phase` in `("train", "val")`, an
    `elif phase == "val"` is always true, and yet every phase has been followed.
    """
    found: set[Site] = set()
    varied: set[Site] = set()
    for at, decision in decisions.items():
        literals = [
            literal for test, statement in decision.constants for literal in _literals(test, statement)
        ]
        if not decision.is_one_sided:
            varied.update(literal.site for literal in literals)
        else:
            # `if history is None: history = []` only supplies a default.
            hides_code = not isinstance(at, syntax.If) or bool(skipped_block(at, decision))
            found.update(literal.site for literal in literals if hides_code or literal.value is not None)
    return found - varied


def skipped_block(branch: syntax.If, decision: Decision) -> list[syntax.Statement]:
    """The side of `branch` that was never followed."""
    if not decision.is_one_sided:
        return []
    return branch.otherwise if True in decision.outcomes else branch.body


def _literals(test: Constant, statement: syntax.Syntax) -> list[Constant]:
    """The literals that `test` was computed from. Any outside `statement` take precedence."""
    leaves: list[Value] = []
    pending: list[Value] = [test]
    seen = set(pending)
    while pending:
        value = pending.pop()
        if isinstance(value, Constant) and value.folded_from:
            pending += [operand for operand in value.folded_from if operand not in seen]
            seen.update(value.folded_from)
        else:
            leaves.append(value)
    elsewhere = [leaf for leaf in leaves if leaf.statement is not statement]
    return [
        leaf
        for leaf in elsewhere or leaves
        if isinstance(leaf, Constant) and isinstance(leaf.syntax, syntax.Constant)
    ]
