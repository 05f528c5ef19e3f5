"""The conditions and scopes that an event is under."""

from trainlint.frameworks.roles import Python, Role
from trainlint.interpreter.contexts import Context, Guard, Node, Scope
from trainlint.interpreter.values import Operation, Value


def guards(node: Node, until: Context | None = None) -> list[Guard]:
    """The conditions that it runs under, innermost first."""
    return [each for each in node.chain(until) if isinstance(each, Guard)]


def scopes(node: Node, *roles: Role, until: Context | None = None) -> list[Scope]:
    """The scopes around it that have any of these roles, innermost first."""
    return [
        each for each in node.chain(until) if isinstance(each, Scope) and not each.roles.isdisjoint(roles)
    ]


def is_type_test(test: Value) -> bool:
    if isinstance(test, Operation):
        return test.symbol in ("isinstance", "hasattr") or any(map(is_type_test, test.operands))
    return Python.TESTS_TYPE in test.roles
