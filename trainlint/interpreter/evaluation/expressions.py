"""Expressions other than names, calls, comprehensions and lambdas."""

from trainlint import syntax
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.evaluation.attributes import call_special, get_attribute
from trainlint.interpreter.evaluation.branches import choose_between
from trainlint.interpreter.evaluation.containers import add, add_all, any_item, known_item, listed, make_list
from trainlint.interpreter.evaluation.machine import Machine, evaluates
from trainlint.interpreter.evaluation.names import note_reference, set_variable
from trainlint.interpreter.evaluation.reflection import reflected_item
from trainlint.interpreter.evaluation.spelling import spelled
from trainlint.interpreter.events import Yield
from trainlint.interpreter.folding import fold, truth
from trainlint.interpreter.values import (
    Api,
    Constant,
    Container,
    Item,
    Operation,
    Slice,
    Tuple,
    Unknown,
    Value,
)

_MAX_TUPLE_ITEMS = 64  # repeating `t = t + t` would otherwise take exponential memory


@evaluates(syntax.Constant)
def _constant(machine: Machine, node: syntax.Constant) -> Value:
    constant = machine.stamp(Constant(node.value), node)
    if not machine.opened or constant.site not in machine.opened:
        return constant
    switch = machine.derive(Unknown(), node)
    switch.default = constant
    return switch


@evaluates(syntax.Attribute)
def _attribute(machine: Machine, node: syntax.Attribute, is_whole: bool = True) -> Value:
    inner = node.base
    base = _attribute(machine, inner, False) if type(inner) is syntax.Attribute else machine.evaluate(inner)
    value = get_attribute(machine, base, node.name, node)
    if is_whole and type(value) is Api:
        note_reference(machine, value, node)
    return value


@evaluates(syntax.Subscript)
def _subscript(machine: Machine, node: syntax.Subscript) -> Value:
    return get_item(machine, machine.evaluate(node.base), machine.evaluate(node.key), node)


def get_item(machine: Machine, base: Value, key: Value, at: syntax.Syntax) -> Value:
    """The value of `base[key]`."""
    return (
        known_item(machine, base, key, at)
        or reflected_item(machine, base, key, at)
        or call_special(machine, base, "__getitem__", [key], at)
        or machine.emit(Item(base, key), at)
    )


@evaluates(syntax.Slice)
def _slice(machine: Machine, node: syntax.Slice) -> Value:
    bounds = [machine.evaluate(bound) if bound else None for bound in (node.start, node.stop, node.step)]
    return machine.derive(Slice(*bounds), node)


@evaluates(syntax.Operator)
def _operator(machine: Machine, node: syntax.Operator) -> Value:
    if node.symbol in ("and", "or"):
        return _short_circuit(machine, node, node.operands)
    return apply(machine, node.symbol, [machine.evaluate(operand) for operand in node.operands], node)


def apply(machine: Machine, symbol: str, operands: list[Value], at: syntax.Syntax) -> Value:
    """The result of the operator `symbol` on `operands`, computed where they are constants."""
    if symbol == "/":
        numbers = (operand.value if type(operand) is Constant else None for operand in operands)
        symbol = machine.dialect.operator(symbol, numbers, at)
    if folded := fold(symbol, operands):
        folded.folded_from = operands
        return machine.stamp(folded, at)
    match symbol, operands:
        case "%" | "+", [Constant(value=str()) | Operation(symbol="format"), _]:
            symbol = "format"
        case "+", [Tuple(items=left), Tuple(items=right)] if len(left) + len(right) < _MAX_TUPLE_ITEMS:
            return machine.derive(Tuple(left + right), at)
        case ("+", [Container(collection="list"), _] | [_, Container(collection="list")]):
            joined = make_list(machine, "list", [], at)
            for operand in operands:
                add_all(machine, joined, operand, at)
            return joined
        case "*", [Container(collection="list") as repeated, _]:
            copies = make_list(machine, "list", [], at)
            copies.loose += repeated.contents
            return copies
    return machine.emit(Operation(symbol, operands), at)


def _short_circuit(machine: Machine, node: syntax.Operator, operands: list[syntax.Expression]) -> Value:
    first = machine.evaluate(operands[0])
    if len(operands) == 1:
        return first
    known = truth(first)
    if known is not None:
        return first if known == (node.symbol == "or") else _short_circuit(machine, node, operands[1:])
    rest = _short_circuit(machine, node, operands[1:])
    return machine.emit(Operation(node.symbol, [first, rest]), node)


@evaluates(syntax.Conditional)
def _conditional(machine: Machine, node: syntax.Conditional) -> Value:
    test = machine.evaluate(node.test)
    return choose_between(
        machine,
        test,
        lambda: machine.evaluate(node.then),
        lambda: machine.evaluate(node.otherwise),
        node.test,
    )


@evaluates(syntax.Display)
def _display(machine: Machine, node: syntax.Display) -> Value:
    if node.collection == "tuple" and syntax.Starred not in map(type, node.items):
        return machine.derive(Tuple([machine.evaluate(item) for item in node.items]), node)
    container = make_list(machine, node.collection, [], node)
    for item in node.items:
        if type(item) is syntax.Starred:
            add_all(machine, container, machine.evaluate(item.value), item)
        else:
            add(machine, container, machine.evaluate(item))
    return container


@evaluates(syntax.Mapping)
def _mapping(machine: Machine, node: syntax.Mapping) -> Value:
    container = make_list(machine, "dict", [], node)
    for key, item in node.entries:
        if key is None:
            add_all(machine, container, machine.evaluate(item), item)
        else:
            put(machine, container, machine.evaluate(key), machine.evaluate(item))
    return container


def put(machine: Machine, container: Container, key: Value, value: Value) -> None:
    """Add an entry to `container`, a dict that a display or a comprehension is building."""
    key = spelled(machine, key)
    if isinstance(key, Constant) and container.context.straight_from is machine.context.straight_from:
        machine.memory.write(container.entries, key.value, value)
    else:
        container.loose.append(value)
        container.loose_keys.append(key)


@evaluates(syntax.Starred)
def _starred(machine: Machine, node: syntax.Starred) -> Value:
    return machine.evaluate(node.value)


@evaluates(syntax.Walrus)
def _walrus(machine: Machine, node: syntax.Walrus) -> Value:
    return set_variable(machine, node.target.name, machine.evaluate(node.value), node.target).value


@evaluates(syntax.Yield)
def _yield(machine: Machine, node: syntax.Yield) -> Value:
    value = machine.evaluate(node.value) if node.value else Constant(None)
    if node.delegates:
        value = machine.any_of(listed(machine, value) or [any_item(machine, value, node)])
    event = machine.emit(Yield(value), node)
    generator, target = machine.activation.generator, machine.activation.target
    if generator and target:
        if not generator.yielded:
            generator.scopes = [
                context for context in event.chain(target.context) if isinstance(context, Scope)
            ][::-1]
        generator.yielded.append(value)
    return machine.unknown(node)
