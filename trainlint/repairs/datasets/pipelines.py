"""Fixes for the order of a pipeline's stages, and for the order of its rows."""

from trainlint.facts import Program
from trainlint.facts.datasets.pipelines import upstream
from trainlint.facts.datasets.splits import Leak
from trainlint.frameworks.mindspore.datasets import SEED_SETTER
from trainlint.frameworks.roles.datasets import Pipeline
from trainlint.link.values import Call
from trainlint.remedies import Remedy
from trainlint.remedies.general import CallEarlier, InsertStatement, SetKeyword


def cache_earlier(program: Program, cache: Call, stage: Call) -> Remedy | None:
    """The cache must go on being filled exactly when it was before, and with a finite pass."""
    between = upstream(program, cache)[1:]
    between = between[: between.index(stage)]
    if stage.context is not cache.context:
        return None
    if any(Pipeline.TAKES in each.roles or each.context is not cache.context for each in between):
        return None
    if stage.receiver is None or Pipeline.CACHES in stage.receiver.roles:
        return None
    return CallEarlier(
        safe=False,
        message=f"Move `{cache.method}` before `{stage.method}`",
        place=cache.place,
        before=stage.place,
    )


def pin_order(leak: Leak) -> Remedy | None:
    if leak.seed_pins:
        return InsertStatement(
            safe=False,
            message="Set a seed; a new iterator for each epoch will then replay one order",
            place=leak.cuts[0].statement_place,
            template=f"{{{SEED_SETTER}}}(0)",
        )
    if Pipeline.RESHUFFLES not in leak.shuffle.roles:
        return None
    return SetKeyword(
        safe=False,
        message="Keep the first order; the training part then needs a shuffle of its own",
        place=leak.shuffle.place,
        name="reshuffle_each_iteration",
        template="False",
        position=2,
    )
