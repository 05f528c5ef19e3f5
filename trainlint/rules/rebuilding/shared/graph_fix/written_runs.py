"""The runs of a graph that a fix can edit, or take the session from."""

from trainlint.api import Program, Span
from trainlint.api.code import argument_syntax
from trainlint.api.graphs import graph_runs, runs_fetching
from trainlint.api.objects import may_be_same
from trainlint.api.order import conditions, is_earlier, last_of, running_function
from trainlint.api.roles import Weights
from trainlint.api.trace import Call, Loop, Operation, Value
from trainlint.rules.rebuilding.shared.codemods.build_once import Run


def written_run(run: Call, beside: Value) -> Run | None:
    """`run`, if `beside`'s function has it as `session.run(...)`, `op.run(...)` or `tensor.eval(...)`."""
    parameters = run.row.signature
    if running_function(run) is not running_function(beside) or "feed_dict" not in parameters:
        return None
    session = run.argument("session") if "session" in parameters else run.receiver
    written = session and argument_syntax(run, session)
    if not (run.receiver and argument_syntax(run, run.receiver)) or (session and not written):
        return None
    return Run(run.syntax.span, parameters.index("feed_dict"), written.span if written else None)


def run_beside(program: Program, op: Value, unit: Value, loop: Loop) -> Run | None:
    """A run in `loop`, written in the function of `unit`, that shows which session `op` runs in."""
    fetching = (run for run in runs_fetching(program, op) if loop in run.loops)
    usable = (written_run(run, unit) for run in fetching if not _tests_its_session(program, run, unit))
    return next(filter(None, usable), None)


def _tests_its_session(program: Program, run: Call, unit: Value) -> bool:
    """Whether `run` stands under a test such as `if session is not None`, and `unit` does not."""
    session = run.argument("session") or run.receiver
    tests = [test for test, _ in set(conditions(program, run)) - set(conditions(program, unit))]
    tests += [operand for test in tests if isinstance(test, Operation) for operand in test.operands]
    return session is not None and any(may_be_same(session, tested) for tested in tests)


def initializer_before(program: Program, loop: Loop) -> Span | None:
    """The last run written before `loop`, if it is like `session.run(tf.global_variables_initializer())`."""
    last = last_of(run for run in graph_runs(program) if is_earlier(run, loop))
    fetched = last and (last.argument("fetches") or last.receiver)
    if not (last and fetched and Weights.INITIALIZES_ALL in fetched.roles):
        return None
    is_built_there = argument_syntax(last, fetched) is fetched.syntax
    return last.syntax.span if is_built_there and running_function(last) is running_function(loop) else None
