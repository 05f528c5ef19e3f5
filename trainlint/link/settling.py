"""Finish a trace with what only its end shows: which cells never change, and what uses give away."""

from collections.abc import Sequence

from trainlint.frameworks import lookup
from trainlint.frameworks.roles.core import Is, Python
from trainlint.frameworks.table import NO_ROW, Kind
from trainlint.link.contexts import Node, Scope
from trainlint.link.events import Trace
from trainlint.link.flow import identity, options
from trainlint.link.kinds import Kinds
from trainlint.link.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Class,
    Constant,
    Container,
    Function,
    Instance,
    Lazy,
    Value,
)


def settle(trace: Trace) -> Kinds:
    _drop_unchanged(trace)
    _link_late_attributes(trace)
    calls = [call for call in trace.events_of(Call) if call.function is None and type(call.callee) is not Api]
    kinds = Kinds(_kinds_shown(calls))
    for call in calls:
        if call.result is None or call.row is NO_ROW:
            kinds.describe(call)
            if call.row.gives == "receiver":  # too late to hand that back, so the call stands for it
                call.roles |= {Python.SAME_OBJECT}
    for scope in trace.events_of(Scope):
        scope.roles = scope.roles or scope.value.roles
    return kinds


def _drop_unchanged(trace: Trace) -> None:
    """A loop seemed to carry each cell that it might have written. Put the plain value back in the others."""
    plain: dict[Value, Value] = {}
    for value in trace.derived:
        if type(value) is Carried and value.following is None:
            final = value.cells.values.get(value.key)
            if (
                value.loop.sort == "callers"
                and final
                and final is not value.initial
                and not isinstance(final, Lazy)
            ):
                value.following = final  # another entry writes it
            else:
                plain[value] = plain.get(value.initial, value.initial)
    if plain:
        _relink(trace.events, plain)
        _relink(trace.derived, plain)


def _link_late_attributes(trace: Trace) -> None:
    for value in trace.derived:
        if type(value) is Attribute and type(value.base) is Instance:
            later = value.base.attributes.values.get(value.attribute)
            if later and later.entry is not value.entry:
                value.set_elsewhere = later


def _relink(nodes: Sequence[Node], plain: dict[Value, Value]) -> None:
    has_none = set(plain).isdisjoint
    for node in nodes:
        for name in node.LINKS:
            held = getattr(node, name)
            if not held:
                continue
            if type(held) is list:
                if not has_none(held):
                    held[:] = map(plain.get, held, held)
            elif type(held) is dict:
                if not has_none(held.values()):
                    held.update({key: plain[each] for key, each in held.items() if each in plain})
            elif held in plain:
                setattr(node, name, plain[held])


def _kinds_shown(calls: list[Call]) -> dict[Value, Kind]:
    """The kinds of the objects whose origin is out of sight, from the methods that they get."""
    uses: dict[Value, set[str]] = {}
    for call in calls:
        if (
            call.result is None
            and call.method != "__call__"
            and not isinstance(call.callee, (Function, Class))
        ):
            uses.setdefault(identity(call.callee), set()).add("__call__")
        if call.receiver and call.method:
            for receiver in dict.fromkeys([call.receiver, *options(call.receiver)]):
                if not isinstance(receiver, (Constant, Container, Instance)):
                    used = uses.setdefault(identity(receiver), set())
                    used.add(call.method)
                    used.update(f"{call.method}({keyword})" for keyword in call.keywords)
    shown = {value: lookup.kind_shown_by(frozenset(used)) for value, used in uses.items()}
    kinds = {value: kind for value, kind in shown.items() if kind}
    for call in reversed(calls):  # what the end of a chain of methods shows holds for its start
        kind = kinds.get(call)
        is_stage = kind and call.method and lookup.method_row(kind, call.method).returns is kind
        if kind and is_stage and Is.DATASET in kind.traits and call.receiver:
            for receiver in (call.receiver, *options(call.receiver)):
                kinds.setdefault(identity(receiver), kind)
    return kinds
