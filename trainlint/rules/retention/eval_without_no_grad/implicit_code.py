"""What a model or a loader runs without a call in the trace: hooks, data sets and fused kernels."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import GRAPH_NAMES, GRAPH_PROBES, names_leading_to, names_needing_gradients
from trainlint.api.code import (
    dotted_names,
    mentioned_names,
    named_functions,
    names_in,
    parts_of,
    project_code,
    syntax,
    walk,
)
from trainlint.api.flow import ANYTHING, UP_TO_COMPUTED, sources_of
from trainlint.api.libraries import DATA_METHODS, WEIGHT_ATTRIBUTES, words
from trainlint.api.objects import Maker, all_layers, flattened, held_by, maker_of, objects, unknown_calls
from trainlint.api.roles import Is, Training
from trainlint.api.trace import Api, Attribute, Call, Function, Partial, Reference, Value, Write
from trainlint.rules.retention.shared.graph_readers import (
    is_code_for_gradients,
    is_from_gradient_free_library,
    uses_graph,
)

IMPLICIT_METHODS = DATA_METHODS | {"forward", "__call__"}

_HOOK_SETTERS = words("""register_forward_hook register_forward_pre_hook register_module_forward_hook
    register_module_forward_pre_hook""")
# These add a hook that computes the layer's weight anew in each call.
_WEIGHT_HOOK_SETTERS = words("prune spectral_norm weight_norm")

# With `batch_first` and no gradients, these layers run one fused kernel. It takes every mask for a boolean
# one, and reads the weights of the layer's parts without calling them.
# The attention layers may get a mask by position. A fully masked row then gives NaN.
_ATTENTION_LAYERS = words("MultiheadAttention TransformerDecoderLayer")
_FUSED_LAYERS = _ATTENTION_LAYERS | {"Transformer", "TransformerEncoderLayer"}
# Without gradients, a transformer that is given this mask returns zeros at the padded positions.
_PADDING_MASK = "src_key_padding_mask"
_FUSED_MASKS = {_PADDING_MASK, "mask", "src_mask"}
_FUSED_PARTS = words("_ff_block _sa_block linear1 linear2 norm1 norm2 self_attn")


@remembered
def implicit_code_needs_gradients(program: Program) -> bool:
    """Whether calling a model or reading a loader may use an autograd graph, in a hook, layer or data set."""
    needing, hooks = names_needing_gradients(program), _forward_hooks(program)
    # As in `loader.collate_fn = attack`.
    plugged_in = flattened(write.value for write in program.events(Write) if write.owner)
    return (
        not IMPLICIT_METHODS.isdisjoint(needing)
        or (bool(hooks) and not GRAPH_PROBES.isdisjoint(mentioned_names(program)))
        or any(names_in(hook) & needing for hook in hooks)
        or any(
            isinstance(code, (Function, Partial)) and is_code_for_gradients(program, code)
            for code in plugged_in
        )
        or _data_set_calls_unknown_library(program)
    )


def _data_set_calls_unknown_library(program: Program) -> bool:
    """Whether reading a data set may call into one, also through helpers and stored objects."""
    apis = (reference.api for reference in program.events(Reference) if reference.is_import)
    unknown = {api.written.partition(".")[0] for api in apis if not is_from_gradient_free_library(api)}
    names = {
        imported.alias or imported.member or package
        for imported in project_code(program, syntax.Import)
        if not imported.level and (package := imported.module.partition(".")[0]) in unknown
    }
    links = [  # a name, and another that leads to it when called
        (name, function.name)
        for function in named_functions(program)
        for call in parts_of(function, syntax.Call)
        for name in dotted_names(call.callee)
    ]
    for assignment in project_code(program, syntax.Assign):
        maker = assignment.value.callee if isinstance(assignment.value, syntax.Call) else assignment.value
        holders = [name for target in assignment.targets for name in dotted_names(target)[-1:]]
        links += [(name, holder) for name in dotted_names(maker) for holder in holders]
    return not DATA_METHODS.isdisjoint(names_leading_to(names, grouped(links)))


@remembered
def gradients_through_hooks(program: Program) -> list[Call]:
    """The gradient computations that may go through a tensor that a hook has stored."""
    gradients = [
        call
        for call in program.events(Call)
        if uses_graph(call) or (call.api or "").rpartition(".")[2] in GRAPH_NAMES
    ]
    if _has_storing_hook(program):
        return gradients
    if _WEIGHT_HOOK_SETTERS.isdisjoint(mentioned_names(program)):
        return []
    return [call for call in gradients if any(map(is_named_weight, sources_of(program, [call], ANYTHING)))]


def is_named_weight(value: Value) -> bool:
    """Whether `value` is a weight that is reached by name, as in `model[0].weight`."""
    return isinstance(value, Attribute) and value.attribute in WEIGHT_ATTRIBUTES


def _forward_hooks(program: Program) -> list[syntax.Expression]:
    """The functions that are registered as hooks, or put in the place of a layer's `forward`."""
    hooks: list[syntax.Expression] = []
    for call in project_code(program, syntax.Call):
        if getattr(call.callee, "name", None) in _HOOK_SETTERS:
            hooks += [*call.arguments, *(given for _, given in call.keywords)]
    return hooks + [
        assignment.value
        for assignment in project_code(program, syntax.Assign)
        for target in assignment.targets
        if isinstance(target, syntax.Attribute) and target.name == "forward"
    ]


def _has_storing_hook(program: Program) -> bool:
    """Whether a forward hook may keep a tensor, because it does more than print."""
    by_name = grouped((function.name, function) for function in project_code(program, syntax.Function))
    for hook in _forward_hooks(program):
        functions = [hook] if isinstance(hook, syntax.Function) else by_name.get(getattr(hook, "name", ""))
        if not (functions and all(map(_only_prints, functions))):
            return True
    return False


def _only_prints(function: syntax.Function) -> bool:
    return not any(
        isinstance(code, (syntax.Assign, syntax.Augment))
        or (isinstance(code, syntax.Call) and dotted_names(code.callee) != ["print"])
        for code in walk(function)
    )


def may_be_hooked_by_library(program: Program, forward: Call) -> bool:
    """Whether a library that may want gradients, say for saliency maps, has the model of `forward`."""
    model = forward.receiver
    parts = {*held_by(model), *all_layers(program, model)} if model else ()
    return any(part in _given_to_libraries(program) and program.is_a(part, Is.MODEL) for part in parts)


@remembered
def _given_to_libraries(program: Program) -> set[Value]:
    """The arguments of such libraries, with all that they hold and all that they are a part of."""
    given = [
        argument
        for call in unknown_calls(program)
        if isinstance(call.callee, Api) and not is_from_gradient_free_library(call.callee)
        for argument in call.given
    ]
    return set[Value]().union(*map(held_by, given), *map(objects, sources_of(program, given, UP_TO_COMPUTED)))


def may_differ_when_fused(program: Program, calls: list[Call]) -> bool:
    """A transformer's fused kernel gives the same numbers only for a stock layer that gets just its input."""
    if any(Training.FORWARD in call.roles and _PADDING_MASK in call.keywords for call in calls):
        return True
    if "batch_first" not in mentioned_names(program) or _FUSED_LAYERS.isdisjoint(used_or_imported(program)):
        return False
    forwards = (
        call
        for call in calls
        if call.result is None
        and (Training.FORWARD in call.roles or maker_of(call) in Maker.CALLABLE | Maker.UNFOLLOWED)
    )
    return _may_adapt_fused_layers(program) or any(len(call.given) > 1 or call.spread for call in forwards)


@remembered
def _may_adapt_fused_layers(program: Program) -> bool:
    """Whether any code names a mask or a part of such a layer, or subclasses one."""
    bases = (base for defined in project_code(program, syntax.Class) for base in defined.bases)
    return (
        not _ATTENTION_LAYERS.isdisjoint(used_or_imported(program))
        or not mentioned_names(program).isdisjoint(_FUSED_MASKS | _FUSED_PARTS)
        or any(names_in(base) & _FUSED_LAYERS for base in bases)
    )


@remembered
def used_or_imported(program: Program) -> set[str]:
    """`mentioned_names`, and the `name` of each `from module import name as alias`."""
    imports = project_code(program, syntax.Import)
    return mentioned_names(program) | {imported.member for imported in imports if imported.member}
