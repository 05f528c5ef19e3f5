"""Tell the configured traces that only set numbers and flags, so that the rules need not see them."""

from collections.abc import Hashable, Sequence

from trainlint.engine.configured.selections import Selection
from trainlint.facts.program import Program
from trainlint.interpreter.values import Call


class Judged:
    """The code of the traces that the rules have seen, beginning with the file's `own`."""

    def __init__(self, own: Program) -> None:
        self._traces: list[tuple[set[Hashable], set[Hashable]]] = [(set(), _calls(own))]

    def add(self, configured: Program, chosen: Sequence[Selection]) -> bool:
        """Note `configured` and give true, unless one trace has made the same choices and all its calls."""
        choices: set[Hashable] = {(one.keys, one.setting.text) for one in chosen}
        calls = _calls(configured)
        if any(choices == made and calls <= seen for made, seen in self._traces):
            return False
        self._traces.append((choices, calls))
        return True


def _calls(program: Program) -> set[Hashable]:
    return {
        (call.syntax.number, call.context.path, call.api, call.function and call.function.key, *call.keywords)
        for call in program.events(Call)
    }
