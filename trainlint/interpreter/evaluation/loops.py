"""Loops and comprehensions. A body is followed once, or once per item if there are a few known items."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trainlint import syntax
from trainlint.frameworks.roles import Python
from trainlint.interpreter.contexts import Loop, Unrolled
from trainlint.interpreter.evaluation.attributes import call_special
from trainlint.interpreter.evaluation.branches import branch, guards_rest, merge_jumps
from trainlint.interpreter.evaluation.containers import (
    add,
    containers_in,
    layer_holders_in,
    listed,
    make_list,
)
from trainlint.interpreter.evaluation.dispatch import own_iterator
from trainlint.interpreter.evaluation.expressions import apply, put
from trainlint.interpreter.evaluation.machine import Machine, Target, evaluates, executes
from trainlint.interpreter.evaluation.names import assign
from trainlint.interpreter.folding import truth
from trainlint.interpreter.values import Call, Constant, Element, Item, Namespace, Position, Tuple, Value

# Unrolling tells apart the items of `for phase in ("train", "val", "test")` or of a GAN's optimizers. It
# multiplies the events of the body, so longer loops are followed once.
_MAX_UNROLLED_ITEMS = 4
_MAX_UNROLLED_TOTAL = 16  # over all the loops that are being unrolled inside each other


@executes(syntax.Repeat)
@guards_rest
def _repeat(machine: Machine, node: syntax.Repeat) -> bool:
    if node.target is None:
        with repeating(machine, Loop("while"), node.assigned, node) as loop:
            loop.test = machine.evaluate(node.source)
            if truth(loop.test) is not False:
                _run_iteration(machine, lambda: machine.run(node.body), loop)
    else:
        source = machine.evaluate(node.source)
        _for_each(
            machine, Loop("for"), node.target, source, lambda: machine.run(node.body), node.assigned, node
        )
    if node.otherwise:
        branch(machine, machine.unknown(node), lambda: machine.run(node.otherwise), None, node)
    return True


@contextmanager
def repeating(machine: Machine, loop: Loop, assigned: frozenset[str], at: syntax.Syntax) -> Iterator[Loop]:
    """Record the events of the `with` block as the body of `loop`, which binds the names in `assigned`."""
    machine.memory.begin_loop(loop, machine.activation.namespace.variables, assigned)
    with machine.inside(loop, at):
        yield loop
    machine.memory.end_loop()


def _run_iteration(machine: Machine, body: Callable[[], bool], loop: Loop | None) -> None:
    """Follow one iteration of `body`. `loop` is None if the loop is unrolled."""
    around = machine.context
    target = Target(around, machine.memory.mark())
    machine.activation.loops.append(target)
    is_reached = body()
    machine.activation.loops.pop()
    machine.context = around
    is_reached |= bool(merge_jumps(machine, target, "continue", is_reached))
    if loop:
        machine.memory.end_iteration()
    merge_jumps(machine, target, "break", is_reached)


def _for_each(
    machine: Machine,
    loop: Loop,
    target: syntax.Expression,
    source: Value,
    body: Callable[[], bool],
    assigned: frozenset[str],
    at: syntax.Syntax,
) -> None:
    items = _few_items(machine, source, at)
    if items and machine.unrolled * len(items) <= _MAX_UNROLLED_TOTAL:
        machine.unrolled *= len(items)
        for item in items:
            assign(machine, target, item)
            with machine.inside(Unrolled(), at):
                _run_iteration(machine, body, None)
        machine.unrolled //= len(items)
        return
    loop.source = source = own_iterator(machine, source, at) or source
    with repeating(machine, loop, assigned, at):
        assign(machine, target, _element(machine, source, loop, at))
        _run_iteration(machine, body, loop)


def _few_items(machine: Machine, source: Value, at: syntax.Syntax) -> list[Value] | None:
    """The items of `source`, if a loop over them should be unrolled.

    A loop over numbers is not: it counts, or tries out settings, so its iterations are alike.
    """
    items: list[Value] | None
    match source:
        case Call(api="builtins.enumerate", arguments=[inner]) if not source.keywords:
            inside = _few_items(machine, inner, at) or []
            items = [machine.derive(Tuple([Constant(n), item]), at) for n, item in enumerate(inside)]
        case Call(api="builtins.zip", spread=False):
            columns = [_few_items(machine, column, at) or [] for column in source.arguments]
            items = [machine.derive(Tuple(list(row)), at) for row in zip(*columns, strict=False)]
        case Call(method="items" | "values" | "keys"):
            items = listed(machine, source)
        case _:
            items = listed(machine, source)
            if items and all(
                isinstance(item, Constant) and not isinstance(item.value, str) for item in items
            ):
                return None
    return items if items and len(items) <= _MAX_UNROLLED_ITEMS else None


def _element(machine: Machine, source: Value, loop: Loop, at: syntax.Syntax) -> Value:
    """The value of the loop variable, seeing through `enumerate`, `zip` and `items`."""
    match source:
        case Call(api="builtins.enumerate", arguments=[inner, *_]):
            position: Value = machine.stamp(Position(loop), at)
            if start := source.argument("start"):
                position = apply(machine, "+", [position, start], at)
            return machine.derive(Tuple([position, _element(machine, inner, loop, at)]), at)
        case Call(api="builtins.zip", spread=False):
            return machine.derive(
                Tuple([_element(machine, column, loop, at) for column in source.arguments]), at
            )
        case Call(arguments=[inner, *_]) if Python.SAME_ITEMS in source.roles:
            return _element(machine, inner, loop, at)
        case Call(method="items" | "values", receiver=Value() as mapping) if containers_in(
            mapping
        ) or layer_holders_in(mapping):
            key = machine.derive(Element(mapping, loop), at)
            item = machine.derive(Item(mapping, key), at)
            return item if source.method == "values" else machine.derive(Tuple([key, item]), at)
    if source is not loop.source:
        source = own_iterator(machine, source, at) or source
    return call_special(machine, source, "__next__", [], at) or machine.derive(Element(source, loop), at)


@evaluates(syntax.Comprehension)
def _comprehension(machine: Machine, node: syntax.Comprehension) -> Value:
    made = make_list(machine, node.collection, [], node)
    activation = machine.activation
    around = activation.namespace
    activation.namespace = Namespace(machine.memory.new_cells(), around.module, around, around.function)

    def collect(clauses: list[syntax.Clause], conditions: list[syntax.Expression]) -> bool:
        if conditions:
            test = machine.evaluate(conditions[0])
            branch(machine, test, lambda: collect(clauses, conditions[1:]), None, conditions[0])
        elif clauses:
            first, *rest = clauses
            source, loop = machine.evaluate(first.source), Loop("comprehension")
            _for_each(
                machine,
                loop,
                first.target,
                source,
                lambda: collect(rest, first.conditions),
                frozenset(),
                node,
            )
        elif node.key:
            put(machine, made, machine.evaluate(node.key), machine.evaluate(node.item))
        else:
            add(machine, made, machine.evaluate(node.item))
        return True

    collect(node.clauses, [])
    activation.namespace = around
    return made
