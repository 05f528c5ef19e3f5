"""Print changed nodes, and keep as edits only what differs from the file.

The module is never printed whole: LibCST would alter bytes elsewhere, such as a form feed.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import libcst as cst

from trainlint.autofix.errors import Unfixable, require
from trainlint.findings import Edit
from trainlint.sources import Source
from trainlint.sources.python2 import MARK, Respelt, tab_margins
from trainlint.sources.rewriting import RewriteError, as_written, edited_cells, splice
from trainlint.sources.tokens import comments, line_starts
from trainlint.syntax.trees import Tree
from trainlint.syntax.walking import indented


class Printed(NamedTuple):
    """The code of new nodes, and the stretch of the file that they take the place of.

    The offsets are into `Source.text`, as if that ended in a line feed.
    """

    start: int
    end: int
    code: str


def code_of(tree: Tree, nodes: Sequence[cst.CSTNode], at: cst.CSTNode) -> str:
    """`nodes` as they read in the block that holds `at`, in the file's own version of Python."""
    code = tree.respelt.as_written(_printed(tree, nodes, at))
    require(MARK not in code or not tree.respelt.respellings, "a Python 2 statement would lose its form")
    return code


def _printed(tree: Tree, nodes: Sequence[cst.CSTNode], at: cst.CSTNode) -> str:
    blocks = [outer for outer in tree.parents(at) if isinstance(outer, cst.IndentedBlock | cst.Match)]
    if not (blocks and nodes):
        return "".join(map(tree.module.code_for_node, nodes))
    indent = "".join(block.indent or tree.module.default_indent for block in reversed(blocks))
    first = blocks[0].cases[0] if isinstance(blocks[0], cst.Match) else blocks[0].body[0]
    row, column = tree.span(first)[:2]
    margin = tree.source.lines[row - 1][:column].rpartition("\f")[2]
    code = tree.module.code_for_node(indented(nodes, indent)).removeprefix("\n")
    if tree.respelt.has_new_margins and margin.expandtabs() == indent:
        starts = (start for start in line_starts(code) if code.startswith(indent, start))
        return splice(code, ((start, start + len(indent), margin) for start in starts))
    require(margin == indent, "the block mixes tabs and spaces in a way that LibCST cannot print")
    return code


def without_mixed_margins(tree: Tree, code: str) -> str:
    """`code` with spaces for the tabs in its margins, if the file mixes them as only Python 2 allows."""
    return Respelt(code, tab_margins(code)).text if tree.respelt.has_new_margins else code


def edits_from(source: Source, printed: Iterable[Printed], *, whole_words: bool) -> list[Edit]:
    """`whole_words` keeps each new word within one edit, so that it can still be renamed."""
    joined: list[Printed] = []
    for change in sorted(printed, key=lambda change: change[:2]):
        require(not joined or joined[-1].end <= change.start, "two changes overlap")
        if joined and joined[-1].end == change.start:
            joined[-1] = Printed(joined[-1].start, change.end, joined[-1].code + change.code)
        else:
            joined.append(change)
    old = Counter(comment for start, end, _ in joined for comment in comments(source.text[start:end]))
    new = Counter(comment for change in joined for comment in comments(change.code))
    require(old <= new, "a comment would be lost")
    narrow = (_narrowed(source.text, _within(source.text, change), whole_words) for change in joined)
    edits = [Edit(source.place(start, end), code) for start, end, code in narrow if code or start < end]
    try:
        edited_cells(source, edits)
        as_written(source, edits)
    except RewriteError as error:
        raise Unfixable(str(error)) from error
    return edits


def _narrowed(text: str, change: Printed, whole_words: bool) -> Printed:
    """Without what the old and the new code have in common at either end."""
    old, new = text[change.start : change.end], change.code
    head = _common_start(old, new, whole_words)
    tail = _common_start(old[head:][::-1], new[head:][::-1], whole_words)
    return Printed(change.start + head, change.end - tail, new[head : len(new) - tail])


def _common_start(one: str, other: str, whole_words: bool) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    length = next(differences, min(len(one), len(other)))
    while whole_words and length and f"_{one[length - 1]}".isidentifier():
        length -= 1
    return length


def _within(text: str, change: Printed) -> Printed:
    """Keep a file that ends without a line feed that way."""
    if change.end <= len(text):
        return change
    if change.start > len(text):
        return Printed(len(text), len(text), "\n" + change.code.removesuffix("\n"))
    if not change.code:
        return Printed(max(change.start - 1, 0), len(text), "")
    return Printed(change.start, len(text), change.code.removesuffix("\n"))
