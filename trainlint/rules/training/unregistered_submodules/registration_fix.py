"""Put layers in the container that their framework looks into."""

from trainlint import syntax
from trainlint.autofix.codemods import ReplaceExpression
from trainlint.autofix.planning import Codemod
from trainlint.facts.api_names import words
from trainlint.facts.constants import truth
from trainlint.facts.effects.freezing import gradient_readers
from trainlint.facts.flow.dataflow import direct_uses, origins
from trainlint.facts.models.known_weights import have_known_weights
from trainlint.facts.objects.aliases import calls_on, contents_of, member_of, row_of
from trainlint.facts.objects.escapes import is_shared_with_library
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.paths import happens_before
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import is_read_in, place_of
from trainlint.frameworks.roles import Holder, Is, Layer, Training, Weights
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Class, Constant, Container, Tuple, Value
from trainlint.rules.training.unregistered_submodules.holder_uses import HolderUse, holder_uses
from trainlint.rules.training.unregistered_submodules.registration import Unregistered
from trainlint.rules.training.unregistered_submodules.weight_readers import takes_more_weights

_OPTIONAL_WEIGHT = "bias"  # a keyword and an attribute, which is `None` in a layer without one
_CHECKPOINT_READER = "torch.load"
_STRICT_LOADER = "load_state_dict"
# A module's own members hide a child of the same name, so a dict of modules refuses them as keys.
_MODULE_MEMBERS = words("""add_module apply bfloat16 buffers children compile cpu cuda double eval float
    forward half modules parameters state_dict to train training type zero_grad""")
_REFUSED_KEYS = _MODULE_MEMBERS | {"clear", "items", "keys", "pop", "update", "values"}
_CHILD_LISTS = ("children", "named_children", "_modules")  # a new container shows up in these
# For a kind of model, the class that registers the layers or the parameters of a plain list or dict.
_CONTAINERS = {
    ("mindspore.Cell", "list of layers"): "mindspore.nn.CellList",
    ("torch.Module", "list of layers"): "torch.nn.ModuleList",
    ("torch.Module", "dict of layers"): "torch.nn.ModuleDict",
    ("torch.Module", "list of parameters"): "torch.nn.ParameterList",
    ("torch.Module", "dict of parameters"): "torch.nn.ParameterDict",
}


def container_for(program: Program, found: Unregistered) -> str | None:
    kind = program.kind(found.write.owner) if found.write.owner else None
    shape = "dict" if found.collection == "dict" else "list"
    holds = (
        "parameters"
        if found.weights in found.contents and program.is_a(found.weights, Is.TENSOR)
        else "layers"
    )
    names = (_CONTAINERS.get((name, f"{shape} of {holds}")) for name in (kind.ancestry if kind else ()))
    return next(filter(None, names), None)


def register_layers(program: Program, found: Unregistered) -> Codemod | None:
    write, holder, container = found.write, found.holder, container_for(program, found)
    statement = write.statement
    if not (container and isinstance(statement, syntax.Assign) and statement.targets == [write.syntax]):
        return None
    if write.value is not holder or not _can_hold(program, holder) or not _is_used_alike(program, found):
        return None
    if not _is_in_own_method(found):
        return None
    if not _can_adopt(program, found) or not takes_more_weights(program, found):
        return None
    if not have_known_weights(program, found.contents):
        return None
    if is_shared_with_library(program, found.model.of.instances).possibly:
        return None
    match statement.value:
        case syntax.Display(items=[]) | syntax.Mapping(entries=[]):
            argument = ""
        case _:
            argument = "[*{0}]" if found.collection == "tuple" else "{0}"
    return ReplaceExpression(
        place=place_of(statement.value, write),
        template=f"{{{container}}}({argument})",
        safe=False,
        # An importer that loads a checkpoint may have one without the new weights.
        alters=frozenset({write.target or "", _STRICT_LOADER}),
        file_reader=_CHECKPOINT_READER,
        message=f"Keep the layers in a `{container.rpartition('.')[2]}`",
    )


def _is_in_own_method(found: Unregistered) -> bool:
    """A helper that is given the model may also be given an object that needs the plain container."""
    frame = found.write.frame
    return frame is not None and frame.function.owner in found.model.of.lineage


def _can_hold(program: Program, holder: Container | Tuple) -> bool:
    """Whether it holds only layers or only parameters, and under no key but a plain word."""
    items = contents_of(holder)
    each_item = [each for item in items for each in options(item)]
    if not any(all(program.is_a(each, trait) for each in each_item) for trait in (Is.MODEL, Is.TENSOR)):
        return False
    if isinstance(holder, Tuple) or holder.collection == "list":
        return True
    keys: list[Value] = [*holder.loose_keys, *(Constant(key) for key in holder.entries.values)]  # type: ignore[arg-type]
    return holder.collection == "dict" and all(
        isinstance(key, Constant)
        and isinstance(key.value, str)
        and key.value.isidentifier()
        and key.value not in _REFUSED_KEYS
        for key in keys
    )


def _can_adopt(program: Program, found: Unregistered) -> bool:
    """Whether the model is ready for a child of this name."""
    write, model = found.write, found.model
    name = write.target or ""
    if name in _MODULE_MEMBERS or member_of(model.of, name):
        return False
    if any(Layer.CHAINS in row_of(base).roles for base in model.of.foreign_bases):
        return False
    if _may_trip_a_visitor(program, found):
        return False
    return any(
        call.function is None
        and (call.method or call.api or "").endswith("__init__")
        and call.subject is model
        and happens_before(program, call, write).always
        for call in program.events(Call, found.construction)
    )


def _may_trip_a_visitor(program: Program, found: Unregistered) -> bool:
    """Code that goes over all its parts now meets a container, a missing bias or an unused layer."""
    model = found.model
    if any(use.owner for each in _CHILD_LISTS for use in _uses_on(program, model.of, each)):
        return True
    if any(call.method in _CHILD_LISTS for call in calls_on(program, model)):
        return True
    if any(model in origins([weight]) and weight.loops for _, weight in gradient_readers(program)):
        return True
    layers = [each for held in found.contents for each in all_layers(program, held)]
    switches = [each.keywords.get(_OPTIONAL_WEIGHT) for each in layers if isinstance(each, Call)]
    return (
        any(each and not truth(program, each) for each in switches)
        and any(
            Weights.VISITS_PARTS in each.roles and Training.WEIGHTS_OF not in each.roles
            for each in calls_on(program, model)
        )
        and is_read_in(program, program.path, rf"\.{_OPTIONAL_WEIGHT}")
    )


def _is_used_alike(program: Program, found: Unregistered) -> bool:
    """The new container is a copy, takes only layers, and can do little more than be gone over."""
    write = found.write
    if any(
        isinstance(use, Write) and use.sort == "attribute" and use is not write
        for use in direct_uses(program, found.holder)
    ):
        return False
    is_shared = found.holder.syntax is not getattr(write.statement, "value", None)
    if is_shared and any(each.index > write.index for each in found.contents):
        return False
    building = {
        each.function.definition.name
        for each in (found.construction, *program.events(Frame, found.construction))
    }
    can_grow = not is_shared and not program.is_a(found.model, Holder.NAMES_ON_ASSIGNMENT)
    return all(
        use.sort == "goes over"
        or (use.sort == "adds" and can_grow and use.function in building and use.owner)
        or (use.sort == "sets" and _never_replaces(program, use, found))
        for use in _uses_on(program, found.model.of, write.target or "")
    )


def _never_replaces(program: Program, use: HolderUse, found: Unregistered) -> bool:
    """A model refuses a plain list in place of a child, so other assignments must not come after this one."""
    own = found.write
    writes = [
        each
        for each in program.events(Write, found.construction)
        if each.target == own.target and (each.place.path, each.place.span[0]) == (use.path, use.row)
    ]
    return bool(writes) and all(
        each.frame is own.frame and (each.index <= own.index or are_exclusive(program, each, own))
        for each in writes
    )


def _uses_on(program: Program, of: Class, attribute: str) -> list[HolderUse]:
    """Those that may concern an instance: unrelated classes have their own attributes of that name."""
    related = {ancestor for each in (of, *_heirs(program).get(of, ())) for ancestor in each.lineage}
    names = {each.definition.name for each in related if each.definition}
    paths = {program.path, *_followed_paths(program), *(each.context.path for each in related)}
    uses = (use for path in sorted(paths) for use in holder_uses(program, path, attribute))
    return [use for use in uses if use.owner is None or use.owner in names]


@remembered
def _followed_paths(program: Program) -> set[str]:
    return {each.path for each in program.events(Frame) if each.root.sort != "import"}


@remembered
def _heirs(program: Program) -> dict[Class, list[Class]]:
    return grouped((ancestor, each) for each in program.trace.classes for ancestor in each.lineage)
