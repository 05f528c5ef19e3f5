"""Call a method's successor, keeping the layout and the comments of the call."""

from dataclasses import dataclass

import libcst as cst

from trainlint.api import Place
from trainlint.api.cst import contains, keyword_argument, without_argument
from trainlint.api.fixes import Codemod, Draft, expect, require


@dataclass(frozen=True, kw_only=True)
class CallSuccessor(Codemod):
    """Turn the method call at `place` into a call of `method`, whose parameters are in another order."""

    place: Place
    method: str
    positional: tuple[str, ...]  # the old parameters in order; only the first keeps its position
    renamed: tuple[tuple[str, str], ...] = ()
    dropped: tuple[str, ...] = ()

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        file.update(file.outline.call(self.place.span), self._successor)

    def _successor(self, call: cst.Call) -> cst.Call:
        method = expect(call.func, cst.Attribute, "the method is called under another name")
        successor = call.with_changes(
            func=method.with_changes(attr=cst.Name(self.method)),
            args=[self._renamed(argument, index) for index, argument in enumerate(call.args)],
        )
        for index, argument in reversed(list(enumerate(call.args))):
            if argument.keyword and argument.keyword.value in self.dropped:
                require(not contains(argument, cst.NamedExpr), "the argument binds a name")
                successor = without_argument(successor, index)
        return successor

    def _renamed(self, argument: cst.Arg, index: int) -> cst.Arg:
        if argument.keyword:
            name = argument.keyword.value
            return argument.with_changes(keyword=cst.Name(dict(self.renamed).get(name, name)))
        require(not argument.star and index < len(self.positional), "the argument cannot be named")
        if not index:
            return argument
        named = keyword_argument(self.positional[index], argument.value)
        return named.with_changes(comma=argument.comma, whitespace_after_arg=argument.whitespace_after_arg)
