"""The changes that code needs in order to be built once, wherever it then goes."""

from collections import defaultdict
from collections.abc import Sequence

import libcst as cst

from trainlint.api.cst import (
    Comprehension,
    Line,
    Literal,
    Statement,
    assigned_name,
    bound_names,
    comments_in,
    expression_from,
    find_argument,
    free_reads,
    lines_from,
    read_names,
    walk,
    without_argument,
)
from trainlint.api.fixes import FileDraft, expect, require
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Feed, Run, Setting
from trainlint.rules.rebuilding.shared.codemods.slicing import Piece, Slice

_MAX_TO_KEEP_POSITION = 3  # among the parameters of a `Saver`
_ARITHMETIC = cst.Name | Literal | cst.BinaryOperation | cst.UnaryOperation
_REPEATING = cst.For | cst.If | cst.IfExp | cst.Lambda | Comprehension


class Adapter:
    """Puts placeholders in the pieces of `sliced` where values change between iterations."""

    def __init__(self, file: FileDraft, codemod: BuildOnce, sliced: Slice) -> None:
        self._file, self._outline, self._codemod = file, file.outline, codemod
        self.placeholders: list[str] = []
        self._making: dict[Piece, list[Line]] = defaultdict(list)  # the placeholders that a piece needs
        self._entries: dict[Run, list[cst.BaseDictElement]] = defaultdict(list)  # for a run's `feed_dict`
        for span in codemod.unused:
            file.replace(file.outline.expression(span), cst.Name("None"))
        for span in codemod.savers:  # one that lasts would delete old checkpoints, which new ones never did
            sliced.piece_at(call := file.outline.call(span))
            file.set_keyword(call, "max_to_keep", cst.Name("None"), _MAX_TO_KEEP_POSITION)
        for feed in codemod.feeds:
            node = file.outline.expression(feed.span)
            self._add_placeholder(feed, node, sliced.piece_at(node))

    def take(self, piece: Piece, target: str) -> list[Line]:
        """Remove `piece`, and give the lines that build it. An expression is replaced by `target`."""
        if not isinstance(piece, cst.BaseExpression):
            return [*self._making[piece], *self._file.take(piece)]
        lines = lines_from(f"{target} = {{0}}", self._file.take_expression(piece))
        self._file.replace(piece, expression_from(target))
        return [*self._making[piece], *lines]

    def setting_rate(self, rate: Setting, piece: Piece, target: str, at: Statement) -> list[Line]:
        """The statement that gives this iteration's `rate` to the optimizer that `piece` makes."""
        file, is_annotated = self._file, isinstance(piece, cst.AnnAssign)
        name = target or (next(iter(bound_names(piece)), None) if is_annotated else assigned_name(piece))
        optimizer = expression_from(expect(name, str, "the optimizer has no single name"))
        value, group = file.copy(self._outline.expression(rate.span)), cst.Name(file.fresh_name("group"))
        return file.lines(rate.template, [optimizer, value, group], at=at)

    def leave_out_rate(self, rate: Setting) -> None:
        """Make the optimizer without the `rate` that each iteration sets."""
        written = self._outline.expression(rate.span)
        argument = expect(self._file.tree.parent(written), cst.Arg, "the rate is part of something else")
        require(rate.has_default and argument.keyword, "the optimizer needs a rate before the loop has one")
        call = cst.ensure_type(self._outline.parent(written), cst.Call)
        self._file.update(call, lambda current: without_argument(current, call.args.index(argument)))

    def feed_runs(self) -> None:
        """A run may hold a piece, so call this after the pieces have been taken."""
        for run, entries in self._entries.items():
            self._feed(run, entries)

    def initialising(self, run: Run, lines: list[Line], anchor: Statement, scope: cst.CSTNode) -> list[Line]:
        """`lines`, and then a run of the initializers of the variables that they add, and of no others."""
        file, outline = self._file, self._outline
        variables = self._graph_name("global_variables", anchor)
        initializer = self._graph_name("variables_initializer", anchor)
        old, variable = file.fresh_name("old_variables"), file.fresh_name("variable")
        op = f"{initializer}([{variable} for {variable} in {variables}() if {variable} not in {old}])"
        running = lines_from(f"{op}.run()")
        if run.session:
            root = session = outline.expression(run.session)
            while isinstance(root, cst.Attribute):
                root = root.value
            writes = outline.writes(expect(root, cst.Name, "the session is looked up").value, scope)
            is_open = all(outline.start(write) <= outline.start(anchor) for write in writes)
            attribute = session.attr.value if isinstance(session, cst.Attribute) else ""
            require(is_open and f".{attribute}" not in self._codemod.rebound, "the session is not open yet")
            running = lines_from(f"{{0}}.run({op})", file.copy(session))
        return [*file.lines(f"{old} = {{builtins.set}}({variables}())", at=anchor), *lines, *running]

    def _graph_name(self, name: str, at: cst.CSTNode) -> str:
        """The file's spelling of `name` in the graph API."""
        return self._file.spell(f"{self._codemod.tensorflow}.{name}", at=at)

    def _add_placeholder(self, feed: Feed, node: cst.BaseExpression, piece: Piece) -> None:
        file, outline = self._file, self._outline
        require(node is not piece, "nothing would be left to build")
        repeats = any(isinstance(outer, _REPEATING) for outer in (*outline.between(node, piece), piece))
        require(not repeats or _is_outer_name(node, piece), "it may be evaluated often, or not at all")
        name = file.fresh_name(f"{feed.name.strip('_')}_input")
        making = f"{name} = {self._graph_name('placeholder', node)}({{0}})"
        self.placeholders.append(name)
        self._making[piece] += lines_from(making, self._dtype(feed, piece))
        value = self._value_at_runs(feed, node, piece)
        is_operand = isinstance(outline.parent(node), cst.BinaryOperation)
        file.replace(node, cst.Name(name), keep_brackets=not is_operand or bool(comments_in(node)))
        for run in feed.runs:
            self._entries[run] += _dict_from(f"{{{name}: {{0}}}}", value).elements

    def _dtype(self, feed: Feed, piece: Piece) -> cst.BaseExpression:
        if isinstance(feed.dtype, str):
            return expression_from(self._graph_name(feed.dtype, piece))
        tensor = self._outline.expression(feed.dtype)
        require(all(_is_outer_name(read, piece) for read in free_reads(tensor)), "the tensor is made later")
        return expression_from("{0}.dtype.base_dtype", self._file.copy(tensor))

    def _value_at_runs(self, feed: Feed, node: cst.BaseExpression, piece: Piece) -> cst.BaseExpression:
        """An expression that gives, at each run, the value that `node` had where it stood."""
        file, outline = self._file, self._outline
        statement = outline.statement(piece)
        rest = outline.block(statement)[outline.position(statement) :]
        chains = [set(outline.parents(outline.call(run.span))) for run in feed.runs]
        reached = [at for chain in chains for at, later in enumerate(rest) if later in chain]
        require(len(reached) == len(feed.runs), "it is also run where the value is not at hand")
        rebound = bound_names(*rest[: max(reached, default=0) + 1])
        is_arithmetic = all(isinstance(inner, _ARITHMETIC) for inner in walk(node))
        if reached == [0] or (is_arithmetic and rebound.isdisjoint(read_names(node))):
            return file.copy(node)
        name = file.fresh_name(f"{feed.name.strip('_')}_value")
        file.insert(lines_from(f"{name} = {{0}}", file.copy(node)), statement)
        return cst.Name(name)

    def _feed(self, run: Run, entries: list[cst.BaseDictElement]) -> None:
        file, call = self._file, self._outline.call(run.span)
        given = find_argument(call, "feed_dict", run.feed_position)
        match given and given.value:
            case cst.Dict(elements=[_, *_]) as display:
                file.update(display, lambda current: _extended(current, entries))
            case None | cst.Dict() | cst.Name("None"):
                file.set_keyword(call, "feed_dict", cst.Dict(entries), run.feed_position)
            case cst.BaseExpression() as other:
                file.replace(other, _extended(_dict_from("{**{0}}", file.copy(other)), entries))


def _is_outer_name(node: cst.BaseExpression, piece: Piece) -> bool:
    """Whether `node` is just a name from outside `piece`."""
    return isinstance(node, cst.Name) and node in free_reads(piece) and node.value not in bound_names(piece)


def _dict_from(template: str, part: cst.BaseExpression) -> cst.Dict:
    return cst.ensure_type(expression_from(template, part), cst.Dict)


def _extended(display: cst.Dict, entries: Sequence[cst.BaseDictElement]) -> cst.Dict:
    """`entries` go on the line of the last one, before any trailing comma."""
    *others, last = display.elements
    ending = [last.with_changes(comma=cst.MaybeSentinel.DEFAULT), *entries[:-1]]
    return display.with_changes(elements=[*others, *ending, entries[-1].with_changes(comma=last.comma)])
