"""Whether a function, as in `dataset.map(function)`, is run for what it does on the way."""

from trainlint.api import Program
from trainlint.api.code import syntax, walk
from trainlint.api.flow import options
from trainlint.api.libraries import last_name, words
from trainlint.api.order import sets_local
from trainlint.api.roles import Autograd, Effect, Is
from trainlint.api.trace import Assertion, Call, Exit, Frame, Function, Value, Write
from trainlint.rules.training.discarded_result.in_place import has_in_place_flag, has_in_place_keyword

_CALLED_FOR_EFFECT = words("add append extend print save update write")
_UPDATING = words("batch_norm instance_norm")
_COMPUTING = words("astype clip nan_to_num pmean psum where zeros_like")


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


def has_no_effect(program: Program, run: Frame) -> bool:
    """Whether `run` only computes with tensors: it changes, stores and checks nothing."""
    writes, calls = program.events(Write, run), program.events(Call, run)
    return (
        not program.events(Assertion, run)
        and all(leaving.keyword != "raise" for leaving in program.events(Exit, run))
        and all(sets_local(write) and not isinstance(write.statement, syntax.Augment) for write in writes)
        and all(call.function or _gives_new_tensor(program, call) for call in calls)
    )


def _gives_new_tensor(program: Program, call: Call) -> bool:
    if call.method == "__call__" or last_name(call).endswith("_"):
        return False
    is_known = call.may_act_as(Autograd.KEEPS_GRAPH) or program.is_a(call, Is.METADATA)
    return is_known and not (call.is_discarded or has_in_place_keyword(call) or _may_update(call))


def _may_update(call: Call) -> bool:
    """Functional batch norm updates the statistics that it gets, and `relu(x, True)` its input."""
    return call.receiver is None and (has_in_place_flag(call) or last_name(call) in _UPDATING)


def only_computes(callback: Value | None) -> bool:
    """Whether `callback` is like `lambda old, new: 0.9 * old + 0.1 * new`, and so has no effect."""
    if not isinstance(callback, Function):
        return False
    match callback.definition.body:
        case [syntax.Leave(keyword="return", value=syntax.Syntax() as result)]:
            calls = [part for part in walk(result) if isinstance(part, syntax.Call)]
            is_computed = bool(calls) or isinstance(result, syntax.Operator)
            return is_computed and all(_callee_name(call) in _COMPUTING for call in calls)
    return False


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
