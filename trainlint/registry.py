"""The catalogue of rules. A rule registers itself when its module is imported."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from trainlint.facts import Program, Report

    Check = Callable[[Program], Iterable[Report]]

Framework = Literal["TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"]
FixSafety = Literal["safe", "unsafe", "safe or unsafe"]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    explanation: str  # the docstring of the rule's module
    check: Check | None  # None where a stage other than the analysis reports the rule
    frameworks: tuple[Framework, ...] = ()
    opt_in: bool = False
    fix: FixSafety | None = None
    yields_to: tuple[str, ...] = ()  # rules that speak instead when they explain the same event


_RULES: dict[str, Rule] = {}


def register(entry: Rule) -> None:
    for other in _RULES.values():
        if entry.code == other.code or entry.name == other.name:
            raise ValueError(f"{entry.code} {entry.name} clashes with {other.code} {other.name}")
    _RULES[entry.code] = entry


def rule(
    code: str,
    name: str,
    *,
    frameworks: tuple[Framework, ...],
    opt_in: bool = False,
    fix: FixSafety | None = None,
    yields_to: tuple[str, ...] = (),
) -> Callable[[Check], Check]:
    def decorate(check: Check) -> Check:
        explanation = sys.modules[check.__module__].__doc__ or ""
        register(Rule(code, name, explanation, check, frameworks, opt_in, fix, yields_to))
        return check

    return decorate


@cache
def all_rules() -> Mapping[str, Rule]:
    """Every rule, by code, in order."""
    package = importlib.import_module("trainlint.rules")
    for module in pkgutil.walk_packages(package.__path__, "trainlint.rules."):
        importlib.import_module(module.name)
    return dict(sorted(_RULES.items()))
