"""Detach the tensors that a write keeps, in the form that their later uses need."""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.autofix.codemods import Combined, ReplaceExpression
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program, remembered
from trainlint.facts.api_names import IN_PLACE_SUFFIX
from trainlint.facts.backprop.autograd import attached_source
from trainlint.facts.blocks import calls_by_site
from trainlint.facts.flow.dataflow import direct_uses, origins
from trainlint.facts.flow.gradient_way import records_gradients
from trainlint.facts.frames import running_function
from trainlint.facts.objects.aliases import may_be_same
from trainlint.facts.order.positions import inside_of
from trainlint.facts.program import grouped
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import options, stands_for
from trainlint.interpreter.contexts import Frame, Node, Site
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import Call, Constant, Container, Operation, Tuple, Value
from trainlint.rules.retention.shared.graph_readers import top_level_names
from trainlint.rules.retention.shared.needed_graphs import (
    is_graph_needed,
    is_read_from_a_leak,
    is_used_up,
    needs_graph_of_argument,
    stored_readers,
)
from trainlint.rules.retention.shared.number_readers import number_readers
from trainlint.rules.retention.shared.pieces import Piece, passed_by, same_piece, stored_piece, written_parts
from trainlint.rules.retention.shared.result_settings import may_lack_weights
from trainlint.rules.retention.shared.stores import accumulated
from trainlint.rules.retention.shared.tensor_forms import (
    gives_packed,
    is_always_tensor,
    is_nested_tuple,
    is_one_number,
    is_one_tensor,
    is_tensor_tuple,
)

_ITEM = "{0}.item()"
_DETACH = "{0}.detach()"
_IF_TENSOR = "{0}.detach() if {torch.is_tensor}({0}) else {0}"
_EACH_IF_TENSOR = "each.detach() if {torch.is_tensor}(each) else each"
_COPIES = {
    "tuple": "{builtins.tuple}(%s for each in {0})",
    "list": "[%s for each in {0}]",
    "dict": "{key: %s for key, each in {0}.items()}",
}


def detach_stored(program: Program, write: Write) -> Codemod | None:
    """One fix for every way to this statement, since they share one finding."""
    return _detach_at(program, write.site)


@remembered
def _detach_at(program: Program, site: Site) -> Codemod | None:
    writes = _writes_by_site(program)[site]
    if any(_is_own_method(call) for call in calls_by_site(program).get(site, ())):
        return None  # on that run it stores nothing, and the method may take anything
    leaking = [each for each in writes if each.loops and not is_graph_needed(program, each)]
    if any(is_read_from_a_leak(program, each) for each in leaking):
        return None  # the fix belongs there, and may leave a plain number here
    pieces = {
        piece.place: piece
        for write in leaking
        if (stored := stored_piece(write))
        for piece in _attached(program, stored, write)
    }
    chosen = {at: _template_for_every_run(program, piece) for at, piece in sorted(pieces.items())}
    if not chosen or None in chosen.values():
        return None
    altered: set[Node] = set()
    for write in leaking:
        if _ITEM in chosen.values():
            altered |= number_readers(program, write) or set()
        elif attached_source(program, write.value) and not is_used_up(program, write):
            altered |= stored_readers(program, write)
    message = f"Keep the {'number with `.item()`' if set(chosen.values()) == {_ITEM} else 'tensor detached'}"
    edits = (
        ReplaceExpression(place=at, template=each or "", safe=True, message=message)
        for at, each in chosen.items()
    )
    return Combined(
        codemods=tuple(edits),
        safe=True,
        message=message,
        suits_every_run=True,
        alters=top_level_names(altered),
    )


def _is_own_method(call: Call) -> bool:
    return call.function is not None and call.function.owner is not None


@remembered
def _writes_by_site(program: Program) -> dict[Site, list[Write]]:
    return grouped((each.site, each) for each in program.events(Write))


def _template_for_every_run(program: Program, piece: Piece) -> str | None:
    """The form that suits all the times that an expression runs, also those that store no graph."""
    runs = _writes_by_site(program) if isinstance(piece.at, Write) else calls_by_site(program)
    templates: set[str | None] = set()
    for run in runs[piece.at.site]:
        if isinstance(run, Call) and run.function is None and run.result is not None:
            continue  # it leads to another call at this place, as that of a class does to `__init__`
        same = same_piece(piece, run)
        if same is None or _is_needed(program, same):
            return None
        templates.add(_template(program, same))
    if len(templates) == 1:
        return templates.pop()
    if templates <= {_ITEM, _DETACH, _IF_TENSOR}:
        return _IF_TENSOR if _IF_TENSOR in templates else _DETACH
    return None


def _is_needed(program: Program, piece: Piece) -> bool:
    if isinstance(piece.at, Write):
        return is_graph_needed(program, piece.at)
    if records_gradients(program, piece.at) is False:
        return False
    frame = inside_of(program, piece.at) if isinstance(piece.at, Call) and piece.at.function else None
    return not isinstance(frame, Frame) or needs_graph_of_argument(program, frame, piece.code, piece.value)


def _attached(program: Program, piece: Piece, write: Write) -> Iterator[Piece]:
    """The expressions to detach so that `piece` holds no graph."""
    terms = accumulated(write)
    if terms and piece.at is write and set(_operands(piece.value, write)).isdisjoint(terms):
        return  # the total so far, or a factor of it
    if not attached_source(program, piece.value):
        return
    parts = written_parts(piece)
    if isinstance(piece.value, Operation) and parts:
        holds_total = (
            bool(terms) and piece.at is write and not set(_operands(piece.value, write)) <= set(terms)
        )
        others = [each for each in parts if not attached_source(program, each.value)]
        # What is not known to be attached may be so all the same, so the whole is detached where possible.
        if not (
            holds_total
            or all(_is_python_number(each.value) for each in others)
            or any(map(passed_by, parts))
            or not is_always_tensor(program, piece.value, piece.at)
        ):
            parts = []
    elif (argument := passed_by(piece)) and not _is_needed(program, argument):
        parts = [argument]
    if not parts:
        yield piece
    for part in parts:
        yield from _attached(program, part, write)


def _operands(value: Value, write: Write) -> list[Value]:
    """What the statement of the write computes it from."""

    def is_computed(each: Value) -> bool:
        return (
            isinstance(each, Operation) and each.statement is write.statement and each is not write.previous
        )

    return [each for each in origins([value], is_computed) if not is_computed(each)]


def _is_python_number(value: Value) -> bool:
    return isinstance(value, Constant) or Python.LENGTH in value.roles


def _template(program: Program, piece: Piece) -> str | None:
    value, at = piece.value, piece.at
    ways = options(value)
    if all(is_tensor_tuple(each) and not is_nested_tuple(each) for each in ways):
        calls = [each for each in ways if isinstance(each, Call)]
        if any(each.api or gives_packed(each) for each in calls):
            return None  # its items may have names
        may_hold_none = any(map(may_lack_weights, calls))
        return _COPIES["tuple"] % (_EACH_IF_TENSOR if may_hold_none else "each.detach()")
    if isinstance(value, (Tuple, Container)):
        return _template_for_copy(program, value, at)
    changes = _changes_in_place(program, piece)
    if any(isinstance(each, Call) for each in changes):
        return None  # a new shape would not reach the detached tensor
    if not is_always_tensor(program, value, at) or _comes_from_a_caller(piece):
        attached = [each for each in ways if attached_source(program, each)]
        is_tensor = is_one_tensor(program, value) or all(is_one_tensor(program, each) for each in attached)
        return _IF_TENSOR if is_tensor and _is_plain_read(piece.code) else None
    if changes or not isinstance(at, Write) or not is_one_number(program, value):
        return _DETACH
    return _DETACH if number_readers(program, at) is None else _ITEM


def _changes_in_place(program: Program, piece: Piece) -> list[Node]:
    """What changes the tensor after it is stored, as `loss /= steps` does."""
    later = [each for each in direct_uses(program, piece.value) if each.index > piece.at.index]
    return [
        each
        for each in later
        if (
            isinstance(each, Operation)
            and isinstance(each.syntax, syntax.Augment)
            and each.operands[0] is piece.value
        )
        or (
            isinstance(each, Call)
            and each.receiver is piece.value
            and (each.method or "").endswith(IN_PLACE_SUFFIX)
        )
    ]


def _is_plain_read(code: syntax.Syntax) -> bool:
    """Whether it may be written three times, and run twice."""
    match code:
        case syntax.Attribute():
            return _is_plain_read(code.base)
        case syntax.Subscript():
            return _is_plain_read(code.base) and _is_plain_read(code.index)
    return isinstance(code, (syntax.Name, syntax.Constant))


def _template_for_copy(program: Program, whole: Tuple | Container, at: Node) -> str | None:
    """A copy with its tensors detached. It would miss what is done to the original later."""
    collection, items = (
        ("tuple", whole.items) if isinstance(whole, Tuple) else (whole.collection, whole.contents)
    )
    if collection not in _COPIES or (isinstance(whole, Container) and not _can_be_copied(program, whole, at)):
        return None
    attached = [each for each in items if attached_source(program, each)]
    if not all(is_one_tensor(program, each) for each in attached):
        return None
    is_all_tensors = _is_made_beside(whole, at) and all(is_always_tensor(program, each, at) for each in items)
    return _COPIES[collection] % ("each.detach()" if is_all_tensors else _EACH_IF_TENSOR)


def _can_be_copied(program: Program, whole: Container, at: Node) -> bool:
    """Whether it is a plain list or dict, made anew in each step and complete by now."""
    maker = getattr(whole.syntax.callee, "name", None) if isinstance(whole.syntax, syntax.Call) else None
    if maker not in (None, whole.collection) or whole.loops != at.loops:
        return False
    changes: tuple[Write | Removal, ...] = (
        *program.events(Write, at.entry),
        *program.events(Removal, at.entry),
    )
    return not any(
        each.index > at.index and each.owner and may_be_same(each.owner, whole) for each in changes
    )


def _is_made_beside(whole: Value, at: Node) -> bool:
    """Whether it is written out in the function that stores it, so that no caller decides what it holds."""
    return isinstance(whole.syntax, syntax.Display) and running_function(whole) is running_function(at)


def _comes_from_a_caller(piece: Piece) -> bool:
    """Whether it is a parameter or a part of one. The next caller may well pass a plain number."""
    function = running_function(piece.at)
    made = [each for each in options(piece.value) if stands_for(each) is None]
    is_given = isinstance(function, Frame) and any(each.index <= function.index for each in made)
    return is_given and _is_plain_read(piece.code)
