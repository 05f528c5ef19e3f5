"""Call a method's successor, keeping the layout and the comments of the call."""

import ast
import re
from dataclasses import dataclass

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.autofix.toolkit.splices import Splice, applied, joined
from trainlint.autofix.toolkit.tree import Tree
from trainlint.findings import Place


@dataclass(frozen=True, kw_only=True)
class CallSuccessor(Codemod):
    """Turn the method call at `place` into a call of `method`, whose parameters are in another order."""

    place: Place
    method: str
    positional: tuple[str, ...]  # the old parameters in order; only the first keeps its position
    renamed: tuple[tuple[str, str], ...] = ()
    dropped: tuple[str, ...] = ()

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        tree, call = editor.tree, editor.tree.call(self.place.span)
        method = call.func
        if not isinstance(method, ast.Attribute):
            raise Unfixable("the method is called under another name")
        has_star = any(isinstance(each, ast.Starred) for each in call.args)
        unpacks = has_star or any(keyword.arg is None for keyword in call.keywords)
        require(not unpacks and len(call.args) <= len(self.positional), "the arguments cannot be named")

        _, end = tree.offsets(method)
        splices = [Splice(end - len(method.attr), end, self.method)]
        for previous, argument, name in zip(call.args, call.args[1:], self.positional[1:], strict=False):
            start = _argument_start(tree, previous, argument)
            splices.append(Splice(start, start, f"{name}="))
        text = editor.source.text
        dropped: list[tuple[int, int]] = []
        for keyword in call.keywords:
            start, end = tree.offsets(keyword)
            if new := dict(self.renamed).get(keyword.arg or ""):
                splices.append(Splice(start, start + len(keyword.arg or ""), new))
            elif keyword.arg in self.dropped:
                require(
                    not any(isinstance(each, ast.NamedExpr) for each in ast.walk(keyword)), "it binds a name"
                )
                follows_another = dropped and text[dropped[-1][1] : start].strip() == ","
                dropped.append((dropped.pop()[0] if follows_another else start, end))
        splices += [_without(text, *each) for each in dropped]
        editor.replace(call, applied(text, *tree.offsets(call), joined(splices)))


def _argument_start(tree: Tree, previous: ast.expr, argument: ast.expr) -> int:
    """Where an argument starts, with any brackets around it."""
    start, end = tree.offsets(previous)[1], tree.offsets(argument)[0]
    separator = re.match(r"(?:[\s)]|#.*)*,(?:\s|#.*)*", tree.source.text[start:end])
    require(separator is not None, "the arguments are not separated by a comma alone")
    return start + (separator.end() if separator else 0)


def _without(text: str, start: int, end: int) -> Splice:
    """Remove a run of arguments with one comma, and their line if nothing else is on it."""
    line_start = text.rfind("\n", 0, start) + 1
    rest = re.compile(r"[ \t]*(,?)[ \t]*(\n?)").match(text, end)
    assert rest
    if not text[line_start:start].strip():
        return Splice(line_start if rest[2] else start, rest.end(), "")
    before = text[:start].rstrip(" \t")
    if before.endswith(","):
        return Splice(len(before) - 1, end, "")
    return Splice(start, rest.start(2), "")
