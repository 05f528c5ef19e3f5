"""Move one call of a chain of methods, keeping a layout of one call to a line."""

from dataclasses import dataclass

import libcst as cst

from trainlint.api import Place
from trainlint.api.cst import comments_in, shape
from trainlint.api.fixes import Codemod, Draft, expect, require


@dataclass(frozen=True, kw_only=True)
class CallEarlier(Codemod):
    """Move the method call at `place`, which has no arguments, to just before the one at `before`."""

    place: Place
    before: Place

    def apply(self, draft: Draft) -> None:
        require(self.place.path == self.before.path, "the calls are in different files")
        file = draft.file(self.place)
        moved, anchor = file.outline.call(self.place.span), file.outline.call(self.before.span)
        require(not moved.args, "the arguments may mean nothing there")
        method = _method(moved)

        file.update(anchor, lambda call: _with_call_before(call, method.attr))
        statement = file.outline.parent(moved)
        stored = [shape(target.target) for target in getattr(statement, "targets", ())]
        if isinstance(statement, cst.Assign) and stored == [shape(method.value)]:
            # `data = data.cache()` has nothing left to do.
            file.rewrite(statement, lambda lines: comments_in(*lines))
        else:
            file.update(moved, lambda call: _method(call).value)


def _with_call_before(call: cst.Call, name: cst.Name) -> cst.Call:
    """`a.name().b()` for the call `a.b()`. A comment after `a` stays there."""
    method = _method(call)
    gap = method.dot.whitespace_before
    if isinstance(gap, cst.ParenthesizedWhitespace):
        gap = cst.ParenthesizedWhitespace(indent=gap.indent, last_line=gap.last_line)
    earlier = cst.Call(cst.Attribute(method.value, name, method.dot))
    return call.with_changes(func=method.with_changes(value=earlier, dot=cst.Dot(whitespace_before=gap)))


def _method(call: cst.Call) -> cst.Attribute:
    return expect(call.func, cst.Attribute, "the method is called under another name")
