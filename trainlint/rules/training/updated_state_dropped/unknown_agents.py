"""Objects of an unknown class whose `update` may return a new object, as agents in JAX do."""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program
from trainlint.api.code import dotted_names, syntax
from trainlint.api.flow import direct_uses
from trainlint.api.libraries import imported_packages, words
from trainlint.api.objects import unknown_calls
from trainlint.api.order import sets_local
from trainlint.api.trace import Constant, Item, Write

_JAX = words("equinox flax jax optax")


def unread_first_results(program: Program) -> Iterator[Doubt]:
    """Each `_, info = agent.update(batch)` in a loop."""
    if _JAX.isdisjoint(imported_packages(program)):
        return
    for call in unknown_calls(program):
        if not (call.loops and call.receiver and (call.method or "").startswith("update")):
            continue
        items = (use for use in direct_uses(program, call) if isinstance(use, Item))
        firsts = [item for item in items if isinstance(item.key, Constant) and item.key.value == 0]
        uses = (use for first in firsts for use in direct_uses(program, first))
        names = set(dotted_names(call.syntax.callee)) if isinstance(call.syntax, syntax.Call) else set()
        is_only_named = all(
            isinstance(use, Write) and sets_local(use) and use.target not in names for use in uses
        )
        if firsts and is_only_named:
            suspicion = f"The first result of `{program.label(call)}` is dropped, and may be the new state"
            yield Doubt(call, Cause("unknown result", call), suspicion)
