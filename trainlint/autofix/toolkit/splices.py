"""Turn an editor's replacements into the edits of a fix, and check that the result parses."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.toolkit.tree import Tree
from trainlint.findings import Edit
from trainlint.sources import parse_text
from trainlint.sources.notebooks.ipython import translate
from trainlint.sources.rewriting import RewriteError, edited_cells, splice


class Splice(NamedTuple):
    """Offsets are into `Source.text`, as if that ended in a line feed."""

    start: int
    end: int
    text: str
    rank: int = 0  # orders insertions at one offset


def joined(splices: Iterable[Splice]) -> list[Splice]:
    """In order, with those that touch made one."""
    result: list[Splice] = []
    for each in sorted(splices, key=lambda each: (each.start, each.end, each.rank)):
        require(not result or result[-1].end <= each.start, "two edits overlap")
        if result and result[-1].end == each.start:
            result[-1] = Splice(result[-1].start, each.end, result[-1].text + each.text)
        else:
            result.append(each)
    return result


def applied(text: str, start: int, end: int, splices: Iterable[Splice]) -> str:
    """A stretch of the text after splices that lie within it, which come in order."""
    whole = text[start:end] + "\n" * (end > len(text))
    return splice(whole, ((each.start - start, each.end - start, each.text) for each in splices))


def checked_edits(tree: Tree, splices: Iterable[Splice], *, whole_words: bool) -> list[Edit]:
    """`whole_words` keeps each new word within one edit, so that it can still be renamed."""
    source = tree.source
    changes = joined(splices)
    narrow = (_narrowed(source.text, _within(source.text, each), whole_words) for each in changes)
    edits = [
        Edit(source.place(each.start, each.end), each.text)
        for each in narrow
        if each.text or each.start < each.end
    ]
    try:
        if source.cells:
            for lines in edited_cells(source, edits).values():
                parse_text("\n".join(translate(lines).lines))
        elif not all(_parses_alone(tree, each) for each in changes):
            for code in _changed_statements(tree, changes):
                parse_text(code)
    except (SyntaxError, RewriteError) as error:
        raise Unfixable(str(error)) from error
    return edits


def _narrowed(text: str, each: Splice, whole_words: bool) -> Splice:
    """Without what the old and the new text have in common at either end."""
    old, new = text[each.start : each.end], each.text
    head = _common_start(old, new, whole_words)
    tail = _common_start(old[head:][::-1], new[head:][::-1], whole_words)
    return Splice(each.start + head, each.end - tail, new[head : len(new) - tail])


def _common_start(one: str, other: str, whole_words: bool) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    length = next(differences, min(len(one), len(other)))
    while whole_words and length and f"_{one[length - 1]}".isidentifier():
        length -= 1
    return length


def _within(text: str, each: Splice) -> Splice:
    """Keep a file that ends without a line feed that way."""
    if each.end <= len(text):
        return each
    if each.start > len(text):
        return Splice(len(text), len(text), "\n" + each.text.removesuffix("\n"))
    if not each.text:
        return Splice(max(each.start - 1, 0), len(text), "")
    return Splice(each.start, len(text), each.text.removesuffix("\n"))


def _parses_alone(tree: Tree, change: Splice) -> bool:
    """A quick proof for new lines and for an edit within one statement, however long the code around is."""
    text, lines = tree.source.text, change.text
    try:
        if not (lines.endswith("\n") and text[change.start - 1 : change.start] in ("", "\n")):
            start, end = tree.offsets(tree.statement(tree.source.span(change.start, change.start)))
            require(start <= change.start and change.end <= end, "the edit is not within one statement")
            lines = applied(text, start, end, [change])
        parse_text(f"if _:\n{lines}" if lines[:1].isspace() else lines)
    except (SyntaxError, Unfixable):
        return False
    return True


def _changed_statements(tree: Tree, changes: list[Splice]) -> Iterator[str]:
    """The new code of each run of top-level statements that is edited. A big file is not parsed anew."""
    starts = tree.top_level_starts
    runs: list[tuple[int, int, list[Splice]]] = []
    for each in changes:
        start, end = (
            starts[max(bisect_left(starts, each.start) - 1, 0)],
            starts[bisect_right(starts, each.end)],
        )
        inside = [each]
        if runs and start < runs[-1][1]:
            start, _, earlier = runs.pop()
            inside = earlier + inside
        runs.append((start, end, inside))
    for start, end, inside in runs:
        yield applied(tree.source.text, start, end, inside)
