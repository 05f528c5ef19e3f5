"""The configurations that were left unchecked, which `explain` gives as a cause."""

from dataclasses import dataclass
from typing import Literal

from trainlint.facts.flow.dataflow import inputs_if, reachable
from trainlint.interpreter.configuration import HYDRA_MAIN, short_name
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call, Value


@dataclass(frozen=True, eq=False)
class Gap:
    """Why what the call `load` may give was not checked, or not all of it."""

    load: Call
    reason: Literal["not found", "unreadable", "cycle", "limit"]
    path: str = ""  # the file, or the first of those past the limit
    has_others: bool = False  # some configuration was found for `load`
    is_aside: bool = False  # the models, losses and optimizers that it chooses have been checked


def comes_from(unknown: Node, load: Call) -> bool:
    """Whether the value `unknown` is built from what `load` gives."""
    sources = reachable([unknown], inputs_if(lambda _: True)) if isinstance(unknown, Value) else []
    if short_name(load) == HYDRA_MAIN:  # it hands the configuration to a function, and returns none
        return any(type(source) is Call and short_name(source).startswith("hydra.") for source in sources)
    return load in sources
