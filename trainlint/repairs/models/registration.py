"""Put layers in the container that their framework looks into."""

from trainlint.extract import syntax
from trainlint.facts.dataflow import direct_uses
from trainlint.facts.models.registration import Unregistered
from trainlint.facts.objects import contents_of
from trainlint.facts.program import Program
from trainlint.facts.source_code import place_of
from trainlint.frameworks.pytorch.layers import REFUSED_KEYS
from trainlint.frameworks.roles.core import Is
from trainlint.frameworks.roles.layers import CONTAINERS
from trainlint.link.events import Write
from trainlint.link.flow import options
from trainlint.link.values import Call, Constant, Container, Tuple, Value
from trainlint.remedies import Remedy
from trainlint.remedies.general import ReplaceText

_SHARED_METHODS = frozenset({"append", "extend", "insert", "items", "keys", "update", "values"})


def container_for(program: Program, found: Unregistered) -> str | None:
    kind = program.kind(found.write.owner) if found.write.owner else None
    shape = "dict" if found.collection == "dict" else "list"
    holds = (
        "parameters"
        if found.weights in found.contents and program.is_a(found.weights, Is.TENSOR)
        else "layers"
    )
    names = (CONTAINERS.get((each, f"{shape} of {holds}")) for each in (kind.lineage if kind else ()))
    return next(filter(None, names), None)


def register_layers(program: Program, found: Unregistered) -> Remedy | None:
    write, holder, container = found.write, found.holder, container_for(program, found)
    statement = write.statement
    if not (container and isinstance(statement, syntax.Assign) and statement.targets == [write.syntax]):
        return None
    if write.value is not holder or not _can_hold(program, holder) or not _is_used_alike(program, found):
        return None
    match statement.value:
        case syntax.Display(items=[]) | syntax.Mapping(entries=[]):
            argument = ""
        case _:
            argument = "[*{0}]" if found.collection == "tuple" else "{0}"
    return ReplaceText(
        place=place_of(statement.value, write),
        template=f"{{{container}}}({argument})",
        safe=False,
        message=f"Keep the layers in a `{container.rpartition('.')[2]}`",
    )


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
        and key.value not in _SHARED_METHODS
        and key.value not in REFUSED_KEYS
        for key in keys
    )


def _is_used_alike(program: Program, found: Unregistered) -> bool:
    """The new container is a copy, and lacks some of the methods of the plain one."""
    is_shared = found.holder.syntax is not getattr(found.write.statement, "value", None)
    for use in direct_uses(program, found.holder):
        if isinstance(use, Call) and use.receiver is found.holder:
            if use.method not in _SHARED_METHODS or (is_shared and use.index > found.write.index):
                return False
        elif isinstance(use, Write) and use.sort == "attribute" and use is not found.write:
            return False
    return not is_shared or all(each.index <= found.write.index for each in found.contents)
