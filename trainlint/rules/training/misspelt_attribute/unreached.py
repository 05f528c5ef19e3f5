"""Misspelt flags on weights, in code that the trace does not run: behind a parameter that is off, say."""

import re
from collections.abc import Iterator

from trainlint.api import Place, Program
from trainlint.api.code import names_in, parts_of, syntax
from trainlint.api.networks import WEIGHT_LISTINGS
from trainlint.api.trace import Frame, Write
from trainlint.rules.training.misspelt_attribute.misspellings import is_misspelt_flag, is_read_in

_ASSIGNED = re.compile(r"\.(req\w+)\s*=")  # a quick first look


def unreached_misspellings(program: Program) -> Iterator[tuple[Place, str]]:
    """Each `weight.require_grad = ...` in a loop over `parameters()`, with that name."""
    for path in sorted({program.path, *(frame.function.context.path for frame in program.events(Frame))}):
        yield from _unreached_in(program, path)


def _unreached_in(program: Program, path: str) -> Iterator[tuple[Place, str]]:
    names = set(filter(is_misspelt_flag, set(_ASSIGNED.findall(program.read(path).text))))
    if not names:
        return
    run = {write.syntax for write in program.events(Write) if write.target in names}
    for loop in (
        loop for statement in program.summary(path).body for loop in parts_of(statement, syntax.Repeat)
    ):
        if not loop.target or WEIGHT_LISTINGS.isdisjoint(names_in(loop.source)):
            continue
        for target in (target for assign in parts_of(loop, syntax.Assign) for target in assign.targets):
            if isinstance(target, syntax.Attribute) and target.name in names and target not in run:
                is_weight = isinstance(target.base, syntax.Name) and target.base.name in names_in(loop.target)
                if is_weight and not is_read_in(program, path, rf"[.\"']{target.name}"):
                    yield Place(path, target.span), target.name
