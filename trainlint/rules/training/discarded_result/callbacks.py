"""Whether a call such as `dataset.map(function)` is made for what the function does on the way."""

from trainlint.api import Program
from trainlint.api.code import syntax, walk
from trainlint.api.flow import options
from trainlint.api.libraries import words
from trainlint.api.roles import Effect
from trainlint.api.trace import Call, Function

_CALLED_FOR_EFFECT = words("add append extend print save update write")


def may_be_run_for_effect(program: Program, call: Call) -> bool:
    """Whether the function may give no rows, or the result is kept elsewhere, so this call fills a cache."""
    if Effect.RUNS_CALLBACK not in call.roles:
        return False
    callback = call.argument(*call.row.signature[:1])
    if callback is None or not all(
        isinstance(function, Function) and _only_gives_rows(function.definition)
        for function in options(callback)
    ):
        return True
    kept = (other for other in program.calls(Effect.RUNS_CALLBACK) if not other.is_discarded)
    return any(callback in other.given for other in kept)


def _only_gives_rows(function: syntax.Function) -> bool:
    code = [part for statement in function.body for part in walk(statement)]
    callees = (part.callee for part in code if isinstance(part, syntax.Call))
    return (
        any(isinstance(part, syntax.Leave) and part.value is not None for part in code)
        and not function.outer_names
        and not any(_acts_outside(callee, code) for callee in callees)
    )


def _acts_outside(callee: syntax.Syntax, code: list[syntax.Syntax]) -> bool:
    """Whether `callee` is like `print` or `lengths.append`, where `code` does not make `lengths` itself."""
    match callee:
        case syntax.Attribute(base=syntax.Name(name=owner), name=method) if method in _CALLED_FOR_EFFECT:
            targets = (target for part in code if isinstance(part, syntax.Assign) for target in part.targets)
            return not any(isinstance(target, syntax.Name) and target.name == owner for target in targets)
    return getattr(callee, "name", None) in _CALLED_FOR_EFFECT
