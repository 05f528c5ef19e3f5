"""Which of the project's code may need gradients, going by the names in it.

The trace cannot tell: it leaves out hooks, the layers of a `Sequential`, data sets and calls past the budget.
"""

from trainlint import syntax
from trainlint.facts.api_names import (
    BACKWARD_NAME,
    DATA_METHODS,
    FORWARD_NAME,
    GRADIENT_FLAG,
    GRAPH_NAMES,
    GRAPH_PROBES,
    PADDING_MASK_KEYWORD,
    UNNAMED_METHODS,
    words,
)
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import mentioned_names, names_in, parts_of, walk

_FORWARD_HOOK_SETTERS = words("""register_forward_hook register_forward_pre_hook
    register_module_forward_hook register_module_forward_pre_hook""")
# With this keyword and no gradients, these layers run one fused kernel. It takes every mask for a boolean
# one, and reads the weights of the layer's parts without calling them.
_FUSING_KEYWORD = "batch_first"
# Those that take several inputs may get a mask by position. A fully masked row then gives NaN.
_ATTENTION_LAYERS = frozenset({"MultiheadAttention", "TransformerDecoderLayer"})
_FUSED_LAYERS = _ATTENTION_LAYERS | {"Transformer", "TransformerEncoderLayer"}
_FUSED_MASKS = frozenset({PADDING_MASK_KEYWORD, "mask", "src_mask"})
_FUSED_PARTS = frozenset({"_ff_block", "_sa_block", "linear1", "linear2", "norm1", "norm2", "self_attn"})
# The attribute of a loss module that decides whether it gives one number.
_REDUCTION_ATTRIBUTE = "reduction"

_OWN_NAMES = GRAPH_NAMES | {GRADIENT_FLAG}
_LOOKUPS = frozenset({"getattr", "methodcaller"})


def uses_gradients(code: syntax.Syntax) -> bool:
    """Whether `code` itself back-propagates or looks at an autograd graph, on any branch."""
    return not _OWN_NAMES.isdisjoint(used_names(code))


def may_need_gradients(program: Program, code: syntax.Syntax) -> bool:
    """Whether `code` uses an autograd graph, or calls a function that may."""
    return not _names_needing_gradients(program).isdisjoint(used_names(code))


@remembered
def needs_gradients_unasked(program: Program) -> bool:
    """Whether running a model or reading a loader may use an autograd graph, in a hook, layer or data set."""
    if not UNNAMED_METHODS.isdisjoint(_names_needing_gradients(program)):
        return True
    hooks = _forward_hooks(program)
    if hooks and not GRAPH_PROBES.isdisjoint(mentioned_names(program)):
        return True
    return any(names_in(each) & _names_needing_gradients(program) for each in hooks)


def _forward_hooks(program: Program) -> list[syntax.Expression]:
    """The functions that are registered as hooks, or put in the place of a layer's `forward`."""
    hooks: list[syntax.Expression] = []
    for code in all_code(program):
        if isinstance(code, syntax.Call) and getattr(code.callee, "name", None) in _FORWARD_HOOK_SETTERS:
            hooks += [*code.arguments, *(each for _, each in code.keywords)]
        elif isinstance(code, syntax.Assign) and any(
            _is_attribute(each, FORWARD_NAME) for each in code.targets
        ):
            hooks.append(code.value)
    return hooks


def _is_attribute(code: syntax.Syntax, name: str) -> bool:
    return isinstance(code, syntax.Attribute) and code.name == name


@remembered
def may_change_reduction(program: Program) -> bool:
    """Whether any code may set the `reduction` of a loss module that is already made."""
    return any(
        _is_attribute(each, _REDUCTION_ATTRIBUTE)
        or (isinstance(each, syntax.Constant) and each.value == _REDUCTION_ATTRIBUTE)
        for each in all_code(program)
    )


@remembered
def has_fused_layers(program: Program) -> bool:
    """Whether it has a transformer layer that PyTorch computes in another way without gradients."""
    return _FUSING_KEYWORD in mentioned_names(program) and _names_any(program, _FUSED_LAYERS)


def _names_any(program: Program, classes: frozenset[str]) -> bool:
    imported = {each.member for each in all_code(program) if isinstance(each, syntax.Import)}
    return not classes.isdisjoint(mentioned_names(program) | imported)


@remembered
def may_adapt_fused_layers(program: Program) -> bool:
    """Whether any code names a mask or a part of such a layer, or derives a class from one."""
    if _names_any(program, _ATTENTION_LAYERS):
        return True
    classes = (each for each in all_code(program) if isinstance(each, syntax.Class))
    return not mentioned_names(program).isdisjoint(_FUSED_MASKS | _FUSED_PARTS) or any(
        names_in(base) & _FUSED_LAYERS for each in classes for base in each.bases
    )


def has_storing_hook(program: Program) -> bool:
    """Whether a forward hook may keep a tensor, because it does more than print."""
    hooks = _forward_hooks(program)
    functions = (each for statement in _statements(program) for each in parts_of(statement, syntax.Function))
    named = grouped((each.name, each) for each in functions) if hooks else {}
    for hook in hooks:
        code = [hook] if isinstance(hook, syntax.Function) else named.get(getattr(hook, "name", ""))
        if not (code and all(map(_only_prints, code))):
            return True
    return False


def _only_prints(function: syntax.Function) -> bool:
    return not any(
        isinstance(each, (syntax.Assign, syntax.Augment))
        or (isinstance(each, syntax.Call) and dotted(each.callee) != ["print"])
        for each in walk(function)
    )


@remembered
def passes_backward_on(program: Program) -> bool:
    """Whether `backward` is named without being called, as in `map(Tensor.backward, losses)`."""
    code = all_code(program)
    calls = [each for each in code if isinstance(each, syntax.Call)]
    plain = {each.callee for each in calls}
    plain.update(target for each in code if isinstance(each, syntax.Assign) for target in each.targets)
    looked_up = (each for call in calls if names_in(call.callee) & _LOOKUPS for each in call.arguments)
    return any(
        isinstance(each, syntax.Attribute) and each.name == BACKWARD_NAME and each not in plain
        for each in code
    ) or any(isinstance(each, syntax.Constant) and each.value == BACKWARD_NAME for each in looked_up)


@remembered
def data_set_calls(program: Program, packages: frozenset[str]) -> bool:
    """Whether reading a data set may call into these packages, also through helpers and stored objects."""
    code = all_code(program)
    imports = (each for each in code if isinstance(each, syntax.Import) and not each.level)
    found = {
        each.alias or each.member or package
        for each in imports
        if (package := each.module.partition(".")[0]) in packages
    }
    links: list[tuple[str, str]] = []  # a name, and another that leads to it when called
    for each in code:
        if isinstance(each, syntax.Function):
            calls = parts_of(each, syntax.Call)
            links += [(name, each.name) for call in calls for name in dotted(call.callee)]
        elif isinstance(each, syntax.Assign):
            made_by = dotted(each.value.callee if isinstance(each.value, syntax.Call) else each.value)
            links += [(name, held) for name in made_by for one in each.targets for held in dotted(one)[-1:]]
    return not DATA_METHODS.isdisjoint(with_users(found, grouped(links)))


def dotted(code: syntax.Syntax) -> list[str]:
    """The names of `a.b.c`, in order."""
    if isinstance(code, syntax.Attribute):
        return [*dotted(code.base), code.name]
    return [code.name] if isinstance(code, syntax.Name) else []


@remembered
def _names_needing_gradients(program: Program) -> set[str]:
    """PyTorch's own, and those of the functions that lead to one. Functions of one name count as one."""
    functions = [each for statement in _statements(program) for each in parts_of(statement, syntax.Function)]
    users = grouped((name, each.name) for each in functions for name in used_names(each))
    imports = [each for statement in _statements(program) for each in parts_of(statement, syntax.Import)]
    found = {*_OWN_NAMES, *(each.alias for each in imports if each.alias and each.member in GRAPH_NAMES)}
    return with_users(found, users)


def with_users(names: set[str], users: dict[str, list[str]]) -> set[str]:
    """These names, and all that lead to one of them."""
    found, pending = set(names), list(names)
    while pending:
        new = set(users.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def used_names(code: syntax.Syntax) -> set[str]:
    """The functions that it calls, and the attributes of graphs that it reads."""
    assigned = {target for each in parts_of(code, syntax.Assign) for target in each.targets}
    reads = (each for each in parts_of(code, syntax.Attribute) if each not in assigned)
    names = {each.name for each in reads if each.name in _OWN_NAMES}
    for call in parts_of(code, syntax.Call):
        match call.callee:
            case syntax.Attribute(name="train"):
                pass  # `model.train()` is not the project's `train`
            case syntax.Name(name=name) | syntax.Attribute(name=name):
                names.add(name)
    return names


@remembered
def all_code(program: Program) -> list[syntax.Syntax]:
    """Every part of the followed file and of those that it has drawn on."""
    return [part for statement in _statements(program) for part in walk(statement)]


def _statements(program: Program) -> list[syntax.Statement]:
    return [statement for summary in _summaries(program) for statement in summary.body]


@remembered
def _summaries(program: Program) -> list[syntax.Summary]:
    return [program.summary(path) for path in sorted({program.path, *program.trace.imported})]
