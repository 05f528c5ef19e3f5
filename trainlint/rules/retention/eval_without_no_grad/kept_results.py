"""Whether something that is first computed without gradients may be kept, and used again in training."""

from collections.abc import Iterable

from trainlint import syntax
from trainlint.facts.api_names import FORWARD_NAME, UNNAMED_METHODS, words
from trainlint.facts.backprop.gradient_code import (
    all_code,
    dotted,
    may_need_gradients,
    mentioned_names,
    used_names,
    with_users,
)
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import names_in, parts_of, walk
from trainlint.interpreter.contexts import Loop

# Decorators that run the function anew on each call.
_PLAIN_DECORATORS = words("""abstractmethod classmethod contextmanager inference_mode no_grad override
    property setter staticmethod""")
_CACHE_MAKERS = frozenset({"cache", "cached", "cached_property", "lru_cache", "memoize"})
_STORING_METHODS = words("""__setattr__ append appendleft extend insert register_buffer setattr
    setdefault update""")
_CASTING_SCOPE = "autocast"
# These can turn it on without a block that shows where it ends.
_CASTING_SWITCHES = frozenset({"set_autocast_cpu_enabled", "set_autocast_enabled"})


def may_keep_results(program: Program, code: Iterable[syntax.Syntax]) -> bool:
    """Whether `code`, or a layer that it runs, may fill a cache."""
    wrapped = _names_leading_to_wrappers(program)
    return (
        _makes_cache(program)
        or _layers_store(program)
        or not UNNAMED_METHODS.isdisjoint(wrapped)
        or any(not wrapped.isdisjoint(_names_run(each)) for each in code)
    )


def may_share_cast_weights(program: Program, loop: Loop) -> bool:
    """Whether `autocast` may be on around the loop. It keeps the weights that it has cast until it ends."""
    names = mentioned_names(program) | {each.member for each in _imports(program)}
    if not _CASTING_SWITCHES.isdisjoint(names):
        return True
    return _CASTING_SCOPE in names and any(
        each.statement in _code_in_scopes(program) for each in (loop, *loop.chain()) if each.statement
    )


@remembered
def _code_in_scopes(program: Program) -> set[syntax.Syntax]:
    """The code under any `with` or decorator, since a scope can go by any name."""
    scopes = (
        each
        for each in all_code(program)
        if isinstance(each, syntax.With) or (isinstance(each, syntax.Function) and _is_wrapped(each))
    )
    return {part for scope in scopes for statement in scope.body for part in walk(statement)}


@remembered
def _makes_cache(program: Program) -> bool:
    """Whether a cache is set up other than by a decorator, so that what it covers has no name."""
    decorators = {part for each in _functions(program) for one in each.decorators for part in walk(one)}
    makers = _CACHE_MAKERS | {each.alias for each in _imports(program) if each.member in _CACHE_MAKERS}
    calls = (each for each in all_code(program) if isinstance(each, syntax.Call) and each not in decorators)
    return any(name in makers for each in calls for name in dotted(each.callee)[-1:])


@remembered
def _names_leading_to_wrappers(program: Program) -> set[str]:
    """Functions that a decorator may give a memory, properties that ask for gradients, and their users."""
    wrapped = {
        each.name
        for each in _functions(program)
        if _is_wrapped(each) or (each.decorators and may_need_gradients(program, each))
    }
    return with_users(wrapped, _users(program))


def _is_wrapped(function: syntax.Function) -> bool:
    names = (dotted(each.callee if isinstance(each, syntax.Call) else each) for each in function.decorators)
    return any(_PLAIN_DECORATORS.isdisjoint(each[-1:]) for each in names)


@remembered
def _layers_store(program: Program) -> bool:
    storing = {each.name for each in _functions(program) if each.name != "__init__" and _stores(each)}
    return FORWARD_NAME in with_users(storing, _users(program))


def _stores(function: syntax.Function) -> bool:
    """Whether it may put a tensor where it outlives the call."""
    assignments = parts_of(function, syntax.Assign)
    fresh = {
        target.name
        for each in assignments
        if isinstance(
            each.value, (syntax.Call, syntax.Comprehension, syntax.Display, syntax.Mapping, syntax.Operator)
        )
        for target in each.targets
        if isinstance(target, syntax.Name) and target.name not in function.outer_names
    }
    written = [(target, each.value) for each in assignments for target in each.targets]
    written += [(each.target, each.value) for each in parts_of(function, syntax.Augment)]
    holders: list[syntax.Expression] = []
    for whole, value in written:
        if isinstance(value, syntax.Constant):
            continue
        for target in whole.items if isinstance(whole, syntax.Display) else [whole]:
            if isinstance(target, (syntax.Attribute, syntax.Subscript)):
                holders.append(target.base)
            elif not names_in(target).isdisjoint(function.outer_names):
                return True
    for call in parts_of(function, syntax.Call):
        if not _STORING_METHODS.isdisjoint(dotted(call.callee)[-1:]):
            holders.append(call.callee.base if isinstance(call.callee, syntax.Attribute) else call.callee)
    return any(_variable_of(each) not in fresh for each in holders)


def _variable_of(holder: syntax.Expression) -> str | None:
    while isinstance(holder, (syntax.Attribute, syntax.Subscript)):
        holder = holder.base
    return holder.name if isinstance(holder, syntax.Name) else None


@remembered
def _users(program: Program) -> dict[str, list[str]]:
    return grouped((name, each.name) for each in _functions(program) for name in _names_run(each))


def _names_run(code: syntax.Syntax) -> set[str]:
    """What it calls, and the attributes that it reads, which may be properties."""
    callees = {each.callee for each in parts_of(code, syntax.Call)}
    return used_names(code) | {each.name for each in parts_of(code, syntax.Attribute) if each not in callees}


def _functions(program: Program) -> list[syntax.Function]:
    return [each for each in all_code(program) if isinstance(each, syntax.Function)]


@remembered
def _imports(program: Program) -> list[syntax.Import]:
    return [each for each in all_code(program) if isinstance(each, syntax.Import)]
