"""The tests and scopes that an event is under."""

from trainlint import syntax
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Python, Role
from trainlint.interpreter.contexts import Context, Guard, Node, Scope
from trainlint.interpreter.values import Api, Call, Carried, Choice, Constant, Operation, Value

Outcome = tuple[Value, bool]  # a test, and how it came out


def guards(node: Node, until: Context | None = None) -> list[Guard]:
    """The tests that `node` runs under, innermost first, up to the context `until`."""
    return [context for context in node.chain(until) if isinstance(context, Guard)]


def scopes(node: Node, *roles: Role, until: Context | None = None) -> list[Scope]:
    """The scopes around `node` that have any of `roles`, innermost first."""
    return [scope for scope in all_scopes(node, until) if not scope.roles.isdisjoint(roles)]


def all_scopes(node: Node, until: Context | None = None) -> list[Scope]:
    """The scopes around `node`, with or without roles, innermost first."""
    if until is None or not node.context.open_scopes:
        return list(node.context.open_scopes)
    return [context for context in node.chain(until) if isinstance(context, Scope)]


def scopes_opened_by(program: Program, manager: Value) -> list[Scope]:
    """The blocks of `with manager:`, in order."""
    return _scopes_by_manager(program).get(manager, [])


@remembered
def _scopes_by_manager(program: Program) -> dict[Value, list[Scope]]:
    return grouped((scope.value, scope) for scope in program.events(Scope))


def is_type_test(test: Value) -> bool:
    """Whether `test` uses `isinstance`, `hasattr`, `torch.is_tensor` or the like."""
    if isinstance(test, Operation):
        return test.symbol in ("isinstance", "hasattr") or any(map(is_type_test, test.operands))
    return Python.TESTS_TYPE in test.roles


def asks_for_tensor(test: Value) -> bool:
    """Whether `test` is `isinstance(x, torch.Tensor)` or `torch.is_tensor(x)`."""
    match test:
        case Operation(symbol="isinstance", operands=[_, Api(qualified=name)]):
            return name == "torch.Tensor"
    return isinstance(test, Call) and test.api == "torch.is_tensor"


def outcomes(test: Value, holds: bool) -> list[Outcome]:
    """The simple tests that help `test` to come out as `holds`, behind `not`, `and`, `or` and flags."""
    found, pending, seen = [], [(test, holds)], set()
    while pending:
        outcome = pending.pop()
        if outcome in seen:
            continue
        seen.add(outcome)
        value, wanted = outcome
        match value:
            case Constant():
                pass
            case Operation(symbol="not"):
                pending.append((value.operands[0], not wanted))
            case Operation(symbol="and" | "or"):
                pending += [(operand, wanted) for operand in value.operands]
            case Operation(symbol="is" | "==", operands=[flag, Constant(value=bool(truth))]):
                pending.append((flag, wanted == truth))
            case Call(api="builtins.bool", arguments=[flag]):
                pending.append((flag, wanted))
            case Carried(following=Value() as following):
                pending += [(following, wanted), (value.initial, wanted)]
            case Choice():
                pending += _outcomes_of_choice(value, wanted)
            case _:
                found.append(outcome)
    return found


def _outcomes_of_choice(choice: Choice, wanted: bool) -> list[Outcome]:
    then, otherwise = (_leaning(arm, wanted) for arm in (choice.then, choice.otherwise))
    picked = [(choice.test, then > otherwise)] if choice.test and then != otherwise else []
    return [*picked, (choice.then, wanted), (choice.otherwise, wanted)]


def _leaning(value: Value, wanted: bool) -> int:
    """1 if the truth of `value` is certainly `wanted`, -1 if it certainly is not, and else 0."""
    return (1 if bool(value.value) == wanted else -1) if isinstance(value, Constant) else 0


def conditions(program: Program, node: Node, until: Context | None = None) -> list[Outcome]:
    """The `outcomes` of the tests that lead to `node`, innermost first."""
    deciding = [guard for guard in guards(node, until) if not _follows_nested_exit(guard)]
    return [outcome for guard in deciding for outcome in _outcomes_once(program, guard.test, guard.holds)]


def _follows_nested_exit(guard: Guard) -> bool:
    """What follows `if a: if b: break` runs on both outcomes of each test."""
    return guard.kind == "exit" and isinstance(guard.test.syntax, syntax.Leave)


@remembered
def _outcomes_once(_: Program, test: Value, holds: bool) -> list[Outcome]:
    return outcomes(test, holds)
