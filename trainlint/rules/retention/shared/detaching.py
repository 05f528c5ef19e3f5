"""The fix that detaches the tensors that a write stores, in the form that their later uses need."""

from collections.abc import Iterator

from trainlint.api import Program, remembered
from trainlint.api.autograd import attached_source
from trainlint.api.code import events_at, is_plain_reference, syntax
from trainlint.api.fixes import Codemod, Combined, ReplaceExpression
from trainlint.api.flow import direct_uses, is_alias, options, records_gradients
from trainlint.api.networks import tensor_changed_by
from trainlint.api.objects import contents_of, known_changes
from trainlint.api.order import called_context, is_later, made_before, running_function
from trainlint.api.roles import Python
from trainlint.api.trace import Call, Constant, Container, Frame, Node, Operation, Site, Tuple, Write
from trainlint.rules.retention.shared.graph_readers import top_level_names
from trainlint.rules.retention.shared.needed_graphs import (
    graph_readers,
    is_graph_needed,
    is_read_from_a_leak,
    needs_graph_of_argument,
)
from trainlint.rules.retention.shared.number_readers import number_readers
from trainlint.rules.retention.shared.pieces import Piece, stored_piece
from trainlint.rules.retention.shared.result_forms import (
    is_nested_tuple,
    is_tensor_tuple,
    may_lack_weights,
    returns_packed,
)
from trainlint.rules.retention.shared.stores import added_terms, operands_in
from trainlint.rules.retention.shared.tensor_forms import is_always_tensor, is_one_number, is_one_tensor

_ITEM = "{0}.item()"
_DETACH = "{0}.detach()"
_IF_TENSOR = "{0}.detach() if {torch.is_tensor}({0}) else {0}"
_EACH = "each.detach()"
_EACH_IF_TENSOR = "each.detach() if {torch.is_tensor}(each) else each"
_COPIES = {
    "tuple": "{builtins.tuple}(%s for each in {0})",
    "list": "[%s for each in {0}]",
    "dict": "{key: %s for key, each in {0}.items()}",
}


@remembered
def detach_stored(program: Program, site: Site) -> Codemod | None:
    """One fix for all runs of the write at `site`, since they share one finding."""
    if any(call.function and call.function.owner for call in events_at(program, Call, site)):
        return None  # in one run, `append` is a method of the project, which may take anything
    writes = events_at(program, Write, site)
    leaks = [write for write in writes if write.loops and not is_graph_needed(program, write)]
    if any(is_read_from_a_leak(program, write) for write in leaks):
        return None  # the fix belongs there, and may leave a plain number here
    pieces = {
        piece.place: piece
        for write in leaks
        if (stored := stored_piece(write))
        for piece in _pieces_to_detach(program, stored, write)
    }
    templates = {}
    for place, piece in sorted(pieces.items()):
        if not (template := _template_for_every_run(program, piece)):
            return None
        templates[place] = template
    if not templates:
        return None
    altered: set[Node] = set()
    for write in leaks:
        if _ITEM in templates.values():
            altered |= number_readers(program, write) or set()
        else:  # even a graph that `backward` has freed shows in `grad_fn`, which an importer may read
            altered |= graph_readers(program, write)
    is_number = set(templates.values()) == {_ITEM}
    edits = (ReplaceExpression(place=place, template=template) for place, template in templates.items())
    return Combined(
        codemods=tuple(edits),
        safe=True,
        message="Keep the number with `.item()`" if is_number else "Keep the tensor detached",
        suits_every_run=True,
        alters=top_level_names(altered),
    )


def _pieces_to_detach(program: Program, piece: Piece, write: Write) -> Iterator[Piece]:
    """The expressions to detach so that `piece` holds no graph: itself, its parts or a caller's argument."""
    terms = set(added_terms(program, write)) if piece.at is write else set()
    if terms and piece.value is write.value and piece.value.statement is not write.statement:
        return  # a helper works the total out
    if terms and piece.value is write.value and isinstance(piece.value, Container):
        return  # several totals at once
    operands = set(operands_in(program, piece.value, write)) if terms else set()
    if terms and operands.isdisjoint(terms):
        return  # the total so far, or a factor of it
    if not attached_source(program, piece.value):
        return
    parts = piece.parts()
    if isinstance(piece.value, Operation) and parts:
        if operands <= terms and _is_better_detached_whole(program, piece):
            parts = []
    elif (argument := piece.argument()) and not _is_graph_of_piece_needed(program, argument):
        parts = [argument]  # other callers may pass plain numbers
    if not parts:
        yield piece
    for part in parts:
        yield from _pieces_to_detach(program, part, write)


def _is_better_detached_whole(program: Program, formula: Piece) -> bool:
    """In `loss * weight`, a `weight` that is not known to be attached may be so all the same."""
    parts = formula.parts()
    others = [part.value for part in parts if not attached_source(program, part.value)]
    return (
        not all(isinstance(other, Constant) or Python.LENGTH in other.roles for other in others)
        and not any(part.argument() for part in parts)
        and is_always_tensor(program, formula.value, formula.at)
    )


def _is_graph_of_piece_needed(program: Program, piece: Piece) -> bool:
    if isinstance(piece.at, Write):
        return is_graph_needed(program, piece.at)
    if records_gradients(program, piece.at) is False:
        return False
    frame = called_context(program, piece.at) if isinstance(piece.at, Call) and piece.at.function else None
    return not isinstance(frame, Frame) or needs_graph_of_argument(program, frame, piece.code, piece.value)


def _template_for_every_run(program: Program, piece: Piece) -> str | None:
    """The form that suits every run of the code of `piece`, also those that store no graph."""

    templates: set[str | None] = set()
    for run in events_at(program, type(piece.at), piece.at.site):
        if isinstance(run, Call) and run.function is None and run.result is not None:
            continue  # it leads to another call at this place, as that of a class does to `__init__`
        same = piece.in_run(run)
        if same is None or _is_graph_of_piece_needed(program, same):
            return None
        templates.add(_template(program, same))
    if len(templates) == 1:
        return templates.pop()
    if templates <= {_ITEM, _DETACH, _IF_TENSOR}:
        return _IF_TENSOR if _IF_TENSOR in templates else _DETACH
    return None


def _template(program: Program, piece: Piece) -> str | None:
    value, at = piece.value, piece.at
    alternatives = options(value)
    if all(is_tensor_tuple(option) and not is_nested_tuple(option) for option in alternatives):
        calls = [option for option in alternatives if isinstance(option, Call)]
        if any(call.api or returns_packed(call) for call in calls):
            return None  # its items may have names
        return _COPIES["tuple"] % (_EACH_IF_TENSOR if any(map(may_lack_weights, calls)) else _EACH)
    if isinstance(value, (Tuple, Container)):
        return _template_for_copy(program, value, at)
    later = (use for use in direct_uses(program, value) if is_later(use, at) and not isinstance(use, Write))
    changes = [use for use in later if tensor_changed_by(use) is value]
    if any(isinstance(change, Call) for change in changes):
        return None  # a new shape, as from `unsqueeze_`, would not reach the detached tensor
    can_be_repeated = is_plain_reference(piece.code) or isinstance(piece.code, syntax.Constant)
    if not is_always_tensor(program, value, at) or (can_be_repeated and _comes_from_caller(piece)):
        attached = [option for option in alternatives if attached_source(program, option)]
        is_tensor = is_one_tensor(program, value) or all(is_one_tensor(program, one) for one in attached)
        return _IF_TENSOR if is_tensor and can_be_repeated else None
    if changes or not isinstance(at, Write) or not is_one_number(program, value):
        return _DETACH
    return _DETACH if number_readers(program, at) is None else _ITEM


def _comes_from_caller(piece: Piece) -> bool:
    """Whether `piece` is a parameter or a part of one. The next caller may well pass a plain number."""
    frame = piece.at.frame
    return frame is not None and any(
        made_before(option, frame) for option in options(piece.value) if not is_alias(option)
    )


def _template_for_copy(program: Program, whole: Tuple | Container, at: Node) -> str | None:
    """A copy of the tuple, list or dict `whole`, with its tensors detached."""
    collection, items = "tuple" if isinstance(whole, Tuple) else whole.collection, contents_of(whole)
    if collection not in _COPIES or (isinstance(whole, Container) and not _can_be_copied(program, whole, at)):
        return None
    if not all(is_one_tensor(program, item) for item in items if attached_source(program, item)):
        return None
    # Unless it is written out in the function that stores it, a caller decides what it holds.
    is_local = isinstance(whole.syntax, syntax.Display) and running_function(whole) is running_function(at)
    is_all_tensors = is_local and all(is_always_tensor(program, item, at) for item in items)
    return _COPIES[collection] % (_EACH if is_all_tensors else _EACH_IF_TENSOR)


def _can_be_copied(program: Program, whole: Container, at: Node) -> bool:
    """Whether `whole` is a plain list or dict, made anew in each step and complete when `at` stores it."""
    maker = getattr(whole.syntax.callee, "name", None) if isinstance(whole.syntax, syntax.Call) else None
    if maker not in (None, whole.collection) or whole.loops != at.loops:
        return False
    return not any(is_later(change, at) for change in known_changes(program, whole, at.entry))
