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
    results = [part.value for part in code if isinstance(part, syntax.Leave) and part.value]
    dropped = [part.value for part in code if isinstance(part, syntax.Evaluate)]
    dropped += [result for result in results if _callee_name(result) in _CALLED_FOR_EFFECT]  # in a lambda
    targets = (target for part in code if isinstance(part, syntax.Assign) for target in part.targets)
    own = {target.name for target in targets if isinstance(target, syntax.Name)}
    return (
        bool(results)
        and not function.outer_names
        and all(_is_method_of(call, own) for call in dropped if isinstance(call, syntax.Call))
    )


def _callee_name(code: syntax.Syntax) -> str | None:
    return getattr(code.callee, "name", None) if isinstance(code, syntax.Call) else None


def _is_method_of(call: syntax.Call, variables: set[str]) -> bool:
    match call.callee:
        case syntax.Attribute(base=syntax.Name(name=owner)):
            return owner in variables
    return False
