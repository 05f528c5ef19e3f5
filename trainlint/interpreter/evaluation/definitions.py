"""`def`, `lambda` and `class`."""

from contextlib import AbstractContextManager, nullcontext

from trainlint import syntax
from trainlint.frameworks.roles import Python, Role
from trainlint.interpreter.evaluation.attributes import class_member, setter_of
from trainlint.interpreter.evaluation.lazy_definitions import run_deferring
from trainlint.interpreter.evaluation.machine import Activation, Machine, evaluates, executes
from trainlint.interpreter.values import Api, Call, Class, Function, Instance, Namespace, Partial, Value

_BINDINGS = {Python.PROPERTY: "property", Python.STATIC_METHOD: "static", Python.CLASS_METHOD: "class"}


@evaluates(syntax.Function)
def _make_function(machine: Machine, node: syntax.Function) -> Function:
    namespace = machine.activation.namespace
    closure = namespace.parent if namespace.being_defined and namespace.parent else namespace
    function = machine.stamp(Function(node, closure), node)
    for parameter in node.parameters:
        if parameter.default:
            function.defaults[parameter.name] = machine.evaluate(parameter.default)
    function.is_abstract = namespace.being_defined is not None and _only_raises(node)
    if namespace.module.path == machine.trace.path:
        machine.functions.append(function)
    return function


def _only_raises(node: syntax.Function) -> bool:
    return len(node.body) == 1 and isinstance(node.body[0], syntax.Leave) and node.body[0].keyword == "raise"


@executes(syntax.Function)
def _define_function(machine: Machine, node: syntax.Function) -> bool:
    namespace = machine.activation.namespace
    function = _make_function(machine, node)
    function.owner = namespace.being_defined
    if any(map(_adds_accessor, node.decorators)):  # the name stays with the property's getter
        if any(type(mark) is syntax.Attribute and mark.name == "setter" for mark in node.decorators):
            machine.memory.write(namespace.variables, setter_of(node.name), function)
        return True
    function.name = node.name
    function.decorated = function
    if node.decorators:
        with _defining(machine):
            function.decorated = _decorate(machine, function, node.decorators)
    machine.memory.write(namespace.variables, node.name, function.decorated)
    return True


def _defining(machine: Machine) -> AbstractContextManager[None]:
    """A definition in a function may be run any number of times, so it gets no budget of its own."""
    return nullcontext() if machine.activation.target else machine.budget.defining()


def _adds_accessor(decorator: syntax.Expression) -> bool:
    return type(decorator) is syntax.Attribute and decorator.name in ("setter", "deleter")


def _decorate(machine: Machine, function: Function, decorators: list[syntax.Expression]) -> Value:
    value: Value = function
    for expression in reversed(decorators):
        decorator = machine.evaluate(expression)
        roles = _roles_of(decorator)
        function.binding = next((word for role, word in _BINDINGS.items() if role in roles), function.binding)
        function.is_abstract |= Python.ABSTRACT in roles
        if Python.TRANSPARENT in roles:
            continue
        result = machine.call(decorator, [value], {}, expression)
        if isinstance(result, Call) and result.wrapped is None and result.result is None:
            result.wrapped = value  # an unknown decorator most likely still runs the function
        if result.name is None:
            result.name = function.name
        value = result
    return value


def _roles_of(decorator: Value) -> frozenset[Role]:
    return decorator.row.roles if isinstance(decorator, Api) else decorator.roles


@executes(syntax.Class)
def _define_class(machine: Machine, node: syntax.Class) -> bool:
    machine.memory.write(machine.activation.namespace.variables, node.name, _make_class(machine, node))
    return True


def _make_class(machine: Machine, node: syntax.Class) -> Class:
    bases = [
        machine.evaluate(base.base if isinstance(base, syntax.Subscript) else base) for base in node.bases
    ]
    bases = [base for base in bases if not (isinstance(base, Api) and base.qualified == "builtins.object")]
    made = machine.stamp(Class(node, machine.memory.new_cells(), bases), node)
    made.name = node.name
    ancestors = [ancestor for base in bases if isinstance(base, Class) for ancestor in base.mro]
    made.mro += reversed(dict.fromkeys(reversed(ancestors)))  # a shared ancestor comes after its subclasses

    foreign = made.foreign_bases
    rows = [base.row for base in foreign if isinstance(base, Api)]
    made.kind = next((row.returns for row in rows if row.returns), None)
    with _defining(machine):
        decorators = list(map(machine.evaluate, node.decorators))
    roles = {role for mark in (*foreign, *decorators) for role in _roles_of(mark)}
    made.is_enumeration = Python.ENUMERATION in roles
    made.has_fields = Python.HAS_FIELDS in roles or any(ancestor.has_fields for ancestor in ancestors)
    inherited = [name for ancestor in reversed(made.mro) for name in ancestor.fields]
    made.fields = list(dict.fromkeys([*inherited, *node.fields])) if made.has_fields else []

    around = machine.activation
    outer = around.namespace
    parent = outer.parent if outer.being_defined else outer
    machine.activation = Activation(Namespace(made.members, outer.module, parent, being_defined=made))
    is_followed = outer.module.path == machine.trace.path
    run_deferring(machine, node.body, {} if is_followed else node.declared)
    machine.activation = around
    if is_followed:
        machine.trace.classes.append(made)
    with _defining(machine):
        _announce(machine, made, node, decorators)
    return made


def _announce(machine: Machine, made: Class, node: syntax.Class, decorators: list[Value]) -> None:
    """Run the project's code that gets each new class, as a registry does. The name stays with the class."""
    if hook := class_member(machine, made.mro[1:], "__init_subclass__"):
        keywords = {name: machine.evaluate(value) for name, value in node.keywords if name != "metaclass"}
        machine.call(hook, [made], keywords, node)
    for decorator, expression in zip(reversed(decorators), reversed(node.decorators), strict=True):
        if type(decorator) in (Function, Instance, Partial):
            machine.call(decorator, [made], {}, expression)
