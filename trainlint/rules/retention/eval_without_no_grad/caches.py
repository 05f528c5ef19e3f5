"""Whether something that is first computed without gradients may be kept, and used again in training."""

from collections.abc import Iterable

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import called_names, may_need_gradients, names_leading_to
from trainlint.api.code import dotted_names, named_functions, names_in, parts_of, project_code, syntax, walk
from trainlint.api.libraries import words
from trainlint.api.trace import Loop
from trainlint.rules.retention.eval_without_no_grad.implicit_code import IMPLICIT_METHODS, used_or_imported

# Decorators that run the function anew on each call.
_PLAIN_DECORATORS = words("""abstractmethod classmethod contextmanager inference_mode no_grad override
    property setter staticmethod""")
_CACHE_MAKERS = words("cache cached cached_property lru_cache memoize")
_STORING_METHODS = words("""__setattr__ append appendleft extend insert register_buffer setattr
    setdefault update""")
# These can turn `autocast` on without a block that shows where it ends.
_CASTING_SWITCHES = words("set_autocast_cpu_enabled set_autocast_enabled")
_NEW_OBJECTS = (syntax.Call, syntax.Comprehension, syntax.Display, syntax.Mapping, syntax.Operator)


def may_fill_cache(program: Program, code: Iterable[syntax.Syntax]) -> bool:
    """Whether `code`, or a layer that it runs, may keep a result for later calls."""
    cached = _names_leading_to_wrappers(program)
    return (
        _makes_cache(program)
        or _layers_store(program)
        or not IMPLICIT_METHODS.isdisjoint(cached)
        or any(not cached.isdisjoint(_names_run(part)) for part in code)
    )


def may_share_cast_weights(program: Program, loop: Loop) -> bool:
    """Whether `autocast` may be on around `loop`. It keeps the weights that it has cast until it ends."""
    names = used_or_imported(program)
    return not _CASTING_SWITCHES.isdisjoint(names) or (
        "autocast" in names
        and any(context.statement in _code_in_scopes(program) for context in (loop, *loop.chain()))
    )


@remembered
def _code_in_scopes(program: Program) -> set[syntax.Syntax]:
    """The code under any `with` or decorator, since a scope can go by any name."""
    blocks = [scope.body for scope in project_code(program, syntax.With)]
    blocks += [function.body for function in named_functions(program) if _is_wrapped(function)]
    return {part for block in blocks for statement in block for part in walk(statement)}


@remembered
def _makes_cache(program: Program) -> bool:
    """Whether a cache is set up by a call, as in `lru_cache()(f)`, so that what it covers has no name."""
    decorators = (decorator for function in named_functions(program) for decorator in function.decorators)
    decorating = {part for decorator in decorators for part in walk(decorator)}
    imports = project_code(program, syntax.Import)
    makers = _CACHE_MAKERS | {imported.alias for imported in imports if imported.member in _CACHE_MAKERS}
    calls = (call for call in project_code(program, syntax.Call) if call not in decorating)
    return any(name in makers for call in calls for name in dotted_names(call.callee)[-1:])


@remembered
def _names_leading_to_wrappers(program: Program) -> set[str]:
    """Functions that a decorator may cache, properties that ask for gradients, and their callers."""
    wrapped = {
        function.name
        for function in named_functions(program)
        if _is_wrapped(function) or (function.decorators and may_need_gradients(program, function))
    }
    return names_leading_to(wrapped, _callers(program))


def _is_wrapped(function: syntax.Function) -> bool:
    decorators = (code.callee if isinstance(code, syntax.Call) else code for code in function.decorators)
    return any(_PLAIN_DECORATORS.isdisjoint(dotted_names(decorator)[-1:]) for decorator in decorators)


@remembered
def _layers_store(program: Program) -> bool:
    functions = (function for function in named_functions(program) if function.name != "__init__")
    storing = {function.name for function in functions if _stores(function)}
    return "forward" in names_leading_to(storing, _callers(program))


def _stores(function: syntax.Function) -> bool:
    """Whether `function` may put a tensor where it outlives the call, as in `self.table = ...`."""
    assignments = parts_of(function, syntax.Assign)
    written = [(target, assignment.value) for assignment in assignments for target in assignment.targets]
    own_objects = {
        target.name
        for target, value in written
        if isinstance(target, syntax.Name) and isinstance(value, _NEW_OBJECTS)
    }.difference(function.outer_names)
    written += [(augment.target, augment.value) for augment in parts_of(function, syntax.Augment)]
    holders: list[syntax.Expression] = []
    for whole, value in written:
        if isinstance(value, syntax.Constant):
            continue
        for target in whole.items if isinstance(whole, syntax.Display) else [whole]:
            if isinstance(target, (syntax.Attribute, syntax.Subscript)):
                holders.append(target)
            elif not names_in(target).isdisjoint(function.outer_names):
                return True
    callees = (call.callee for call in parts_of(function, syntax.Call))
    holders += [callee for callee in callees if not _STORING_METHODS.isdisjoint(dotted_names(callee)[-1:])]
    return any(_first_name(holder) not in own_objects for holder in holders)


def _first_name(code: syntax.Expression) -> str | None:
    """The `a` of `a.b[c].d`."""
    while isinstance(code, (syntax.Attribute, syntax.Subscript)):
        code = code.base
    return code.name if isinstance(code, syntax.Name) else None


@remembered
def _callers(program: Program) -> dict[str, list[str]]:
    return grouped(
        (name, function.name) for function in named_functions(program) for name in _names_run(function)
    )


def _names_run(code: syntax.Syntax) -> set[str]:
    """What `code` calls, and the attributes that it reads, which may be properties."""
    callees = {call.callee for call in parts_of(code, syntax.Call)}
    return called_names(code) | {
        read.name for read in parts_of(code, syntax.Attribute) if read not in callees
    }
