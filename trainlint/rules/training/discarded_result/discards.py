"""Find statements that compute a changed copy of something and drop it."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.api import Program
from trainlint.api.code import syntax
from trainlint.api.flow import direct_uses
from trainlint.api.objects import objects, objects_in
from trainlint.api.order import happens_after, is_later, scopes
from trainlint.api.roles import Effect, Python
from trainlint.api.trace import Attribute, Call, Constant, Exit, Item, Node, TryBody, Value
from trainlint.rules.training.discarded_result.callbacks import may_be_run_for_effect
from trainlint.rules.training.discarded_result.in_place import has_in_place_flag, has_in_place_keyword
from trainlint.rules.training.discarded_result.tensors import is_tensor

_ONLY_RETURNS = (Effect.ONLY_RETURNS, Effect.ONLY_RETURNS_FOR_TENSORS)


@dataclass(frozen=True)
class Discard:
    """A statement such as `x.float().to(device)`."""

    call: Call  # the last one
    original: Value  # `x`, which stays as it was
    code: syntax.Syntax  # how the statement spells `original`
    later_use: Node | None


def discards(program: Program) -> Iterator[Discard]:
    for call in program.calls(*_ONLY_RETURNS):
        if (
            not call.is_discarded
            or call.spread
            or may_test_for_failure(call)
            or _may_be_displayed(program, call)
            or may_be_run_for_effect(program, call)
            or (Python.CLASS_METHOD in call.roles and not call.receiver)  # it may only fill a cache
        ):
            continue
        if start := _start_of_chain(program, call):
            original, code = start
            later_use = _later_use(program, original, call)
            is_stored = isinstance(code, (syntax.Attribute, syntax.Subscript))
            # A tensor that is moved and never used again may be there to time the move.
            if later_use or is_stored or {Effect.NEVER_FOR_SHOW, Effect.ONLY_RETURNS} <= call.roles:
                yield Discard(call, original, code, later_use)


def may_test_for_failure(call: Call) -> bool:
    """Whether `call` is alone in a `try`, or in a block such as `with pytest.raises(...)`."""
    around = call.context.syntax
    is_tried = isinstance(call.context, TryBody) and isinstance(around, syntax.Try) and len(around.body) == 1
    return is_tried or bool(scopes(call, Python.EXPECTS_FAILURE))


def _may_be_displayed(program: Program, call: Call) -> bool:
    """A notebook displays a cell's last value, and scripts exported from one keep such lines."""
    if call.context is not call.entry:
        return False
    if Effect.NEVER_FOR_SHOW not in call.roles:
        return True
    source, last_row = program.read(call.context.path), call.statement.span[2]
    cell = source.cell_at(last_row)
    return cell is not None and all(
        line.lstrip()[:1] in ("", "#") for line in source.lines[last_row : cell.end_row - 1]
    )


def _start_of_chain(program: Program, call: Call) -> tuple[Value, syntax.Syntax] | None:
    """The value and the code of the `x` in `x.float().to(device)`, if no call on the way has an effect."""
    subject, code = call.subject, call.syntax
    if not (subject and isinstance(code, syntax.Call)) or call.roles.isdisjoint(_ONLY_RETURNS):
        return None
    if has_in_place_keyword(call) or (call.receiver is None and has_in_place_flag(call)):
        return None
    if call.receiver is None:
        written: syntax.Syntax | None = next(iter(code.arguments), None)
    else:
        written = code.callee.base if isinstance(code.callee, syntax.Attribute) else None
    if Effect.UPDATES_COPY in call.roles:  # JAX's `x.at[i].set(y)`
        match subject, written:
            case Item(base=Attribute(base=array)), syntax.Subscript(base=syntax.Attribute(base=array_code)):
                return array, array_code
        return None
    if isinstance(subject, Call) and subject.syntax is written:
        return _start_of_chain(program, subject)
    if not isinstance(written, (syntax.Name, syntax.Attribute, syntax.Subscript)) or isinstance(
        subject, Constant
    ):
        return None
    return (
        (subject, written) if Effect.ONLY_RETURNS in call.roles or is_tensor(program, subject, call) else None
    )


def _later_use(program: Program, original: Value, call: Call) -> Node | None:
    """A use or a `return` of `original` below `call`. One further up in a loop may get another object."""
    uses = [use for use in direct_uses(program, original) if use.statement is not call.statement]
    uses += [
        event
        for event in (program.events(Exit, call.frame) if call.frame else ())
        if event.value and not objects(original).isdisjoint(objects_in([event.value]))
    ]
    below = (use for use in uses if is_later(use, call) and use.entry is call.entry)
    return next((use for use in below if happens_after(program, use, call).possibly), None)
