"""Where an event stands among the statements as they are written, including those that do not run."""

from trainlint import syntax
from trainlint.facts.program import N, Program, grouped, remembered
from trainlint.interpreter.contexts import Context, Frame, Guard, Loop, Node, Site
from trainlint.syntax.traversal import walk

SIMPLE_STATEMENTS = (syntax.Assign, syntax.Augment, syntax.Evaluate, syntax.Leave)


@remembered
def _events_by_code(program: Program, event_class: type[N]) -> dict[syntax.Syntax, list[N]]:
    return grouped((event.syntax, event) for event in program.events(event_class))


def events_of_same_code(program: Program, event: N) -> list[N]:
    """`event`, and the events that its code causes in other calls and in unrolled iterations."""
    return _events_by_code(program, type(event)).get(event.syntax, [event])


def events_at(program: Program, node_class: type[N], site: Site) -> list[N]:
    """The events of one class that the code at `site` causes, in all calls and unrolled iterations."""
    return _events_by_site(program, node_class).get(site, [])


@remembered
def _events_by_site(program: Program, node_class: type[N]) -> dict[Site, list[N]]:
    return grouped((event.site, event) for event in program.events(node_class))


def runs_with_its_statement(event: Node) -> bool:
    """Whether `event` is in a simple statement, outside any comprehension, lambda or conditional part."""
    return isinstance(event.statement, SIMPLE_STATEMENTS) and not any(
        event.syntax in walk(code) for code in walk(event.statement) if _picks_what_runs(code)
    )


def _picks_what_runs(code: syntax.Syntax) -> bool:
    is_short_circuit = isinstance(code, syntax.Operator) and code.symbol in ("and", "or")
    return is_short_circuit or isinstance(code, (syntax.Conditional, syntax.Comprehension, syntax.Function))


def is_whole_statement(call: Node) -> bool:
    """Whether `call` stands alone, as in `optimizer.step()`."""
    return isinstance(call.statement, syntax.Evaluate) and call.statement.value is call.syntax


def code_around(event: Node) -> syntax.Syntax:
    """The innermost loop or function that `event` is written in, or else its own statement."""
    for context in event.chain():
        if isinstance(context, Frame):
            return context.function.definition
        if isinstance(context, Loop) and isinstance(context.syntax, syntax.Repeat):
            return context.syntax
    return event.statement


def statements_after(event: Node) -> list[syntax.Statement]:
    """The statements that follow that of `event` in its block."""
    for code in walk(code_around(event)):
        for name in ("body", "otherwise", "final"):
            block = getattr(code, name, None)
            if isinstance(block, list) and event.statement in block:
                return block[block.index(event.statement) + 1 :]
    return []


def is_split_by_constant_if(program: Program, first: Node, last: Node, inside: Context) -> bool:
    """Whether an `if` with a constant test, such as `if DEBUG:`, may let only `first` or only `last` run.

    Such an `if` is not in the trace. Both events are in one function, and in the loop `inside`.
    """
    shown = {guard.syntax for guard in program.events(Guard, inside) if guard.kind == "branch"}
    for branch in walk(code_around(last)):
        if not isinstance(branch, syntax.If) or branch in shown:
            continue
        arms = [
            {code for statement in block for code in walk(statement)}
            for block in (branch.body, branch.otherwise)
        ]
        if any((first.statement in arm) != (last.statement in arm) for arm in arms):
            return True
        is_between = first.statement.number < branch.number < last.statement.number
        if is_between and any(isinstance(code, syntax.Leave) for arm in arms for code in arm):
            return True
    return False
