"""Finish a trace with what is known only at its end: what loops leave unchanged, and inferred kinds."""

from collections import defaultdict
from itertools import filterfalse
from operator import attrgetter

from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.roles import Is, Python
from trainlint.frameworks.rows import NO_ROW, Kind
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Node, Scope
from trainlint.interpreter.events import Trace
from trainlint.interpreter.kinds import Kinds
from trainlint.interpreter.values import (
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


def finish_trace(trace: Trace, catalogue: Catalogue) -> Kinds:
    """Complete `trace` in place, and return the kinds of its values."""
    _drop_unchanged(trace)
    _link_late_attributes(trace)
    calls = [call for call in trace.events_of(Call) if call.function is None and type(call.callee) is not Api]
    kinds = Kinds(catalogue, _inferred_kinds(calls, catalogue))
    for call in calls:
        if call.result is None or call.row is NO_ROW:
            kinds.describe(call)
            if call.row.gives == "receiver":  # the result is already in use, so mark it as an alias
                call.roles |= {Python.SAME_OBJECT}
    for scope in trace.events_of(Scope):
        scope.roles = scope.roles or scope.value.roles
    return kinds


def _drop_unchanged(trace: Trace) -> None:
    """Replace each `Carried` whose loop never wrote its cell with the value from before the loop."""
    plain: dict[Value, Value] = {}
    for carried in trace.derived_by_class.get(Carried, ()):
        if carried.following:
            continue
        final = carried.cells.values.get(carried.key)
        if (
            carried.loop.kind == "callers"
            and final not in (None, carried.initial)
            and type(final) is not Lazy
        ):
            carried.following = final  # another entry writes it
        else:
            plain[carried] = plain.get(carried.initial, carried.initial)
    plain |= {read: plain.get(carried, carried) for read, carried in trace.corrections.items()}
    for read, first in trace.first_fields.items():
        if type(plain.get(read.base, read.base)) is not Carried:
            plain[read] = plain.get(first, first)
    if plain:
        for node_class, nodes in (*trace.events_by_class.items(), *trace.derived_by_class.items()):
            for link in node_class.LINKS:
                _relink(nodes, link, plain)


def _relink(nodes: list[Node], link: str, plain: dict[Value, Value]) -> None:
    """Replace values in one field of nodes of one class. Few need it, so built-ins do the search."""
    needs_nothing = plain.keys().isdisjoint
    fields = list(filter(None, map(attrgetter(link), nodes)))
    match fields:
        case [list(), *_]:
            for values in filterfalse(needs_nothing, fields):
                values[:] = map(plain.get, values, values)
        case [dict(), *_]:
            for named in fields:
                if not needs_nothing(named.values()):
                    named.update({key: plain[value] for key, value in named.items() if value in plain})
        case _ if not needs_nothing(fields):
            for node in nodes:
                if replacement := plain.get(getattr(node, link)):
                    setattr(node, link, replacement)


def _link_late_attributes(trace: Trace) -> None:
    """Link each read of an unset `self.x` to the value that another entry assigns to it."""
    for read in trace.derived_by_class.get(Attribute, ()):
        if type(read.base) is Instance:
            later = read.base.attributes.values.get(read.attribute)
            if later and later.entry is not read.entry:
                read.set_elsewhere = later


def _inferred_kinds(calls: list[Call], catalogue: Catalogue) -> dict[Value, Kind]:
    """Infer the kinds of objects of unknown origin from the methods that are called on them."""
    shown = {value: catalogue.kind_shown_by(frozenset(used)) for value, used in _uses(calls).items()}
    kinds = {value: kind for value, kind in shown.items() if kind}
    for call in reversed(calls):  # in `x.map(f).batch(8)`, the kind of the result is that of `x`
        kind = kinds.get(call)
        is_stage = kind and call.method and kind.method(call.method).returns is kind
        if kind and is_stage and Is.DATASET in kind.traits and call.receiver:
            for receiver in (call.receiver, *options(call.receiver)):
                kinds.setdefault(identity(receiver), kind)
    return kinds


def _uses(calls: list[Call]) -> dict[Value, list[str]]:
    """The methods that are called on each object, spelled as in the models' `evidence` tables."""
    uses: dict[Value, list[str]] = defaultdict(list)
    for call in calls:
        if call.result is None and call.method != "__call__" and type(call.callee) not in (Function, Class):
            uses[identity(call.callee)].append("__call__")
        if call.receiver and call.method:
            used = [call.method, *(f"{call.method}({keyword})" for keyword in call.keywords)]
            for receiver in (call.receiver, *options(call.receiver)):
                if type(receiver) not in (Constant, Container, Instance):
                    uses[identity(receiver)] += used
    return uses
