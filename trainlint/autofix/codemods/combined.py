"""Carry out several remedies as one fix."""

from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import Combined


@codemod(Combined)
def combined(remedy: Combined, draft: Draft) -> None:
    for each in remedy.remedies:
        draft.carry_out(each)
