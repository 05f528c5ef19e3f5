"""The changes that code needs in order to be built once, wherever it then goes."""

from collections import defaultdict
from collections.abc import Sequence

import libcst as cst

from trainlint.autofix.drafts.file import FileDraft
from trainlint.autofix.errors import Unfixable, expect, require
from trainlint.autofix.nodes.arguments import positional_arguments, without_argument
from trainlint.autofix.nodes.templates import expression_from, lines_from
from trainlint.autofix.nodes.variables import bound_names, free_reads
from trainlint.autofix.nodes.walking import Comprehension, Line, Literal, Statement, comments_in, walk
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

    def feed_runs(self) -> None:
        """A run may hold a piece, so call this after the pieces have been taken."""
        for run, entries in self._entries.items():
            self._feed(run, entries)

    def initialising(self, run: Run, lines: list[Line], anchor: Statement, scope: cst.CSTNode) -> list[Line]:
        """`lines`, and then a run of the initializers of the variables that they add, and of no others."""
        file, outline = self._file, self._outline
        variables = self.graph_name("global_variables", anchor)
        initializer = self.graph_name("variables_initializer", anchor)
        old, variable = file.fresh_name("old_variables"), file.fresh_name("variable")
        op = f"{initializer}([{variable} for {variable} in {variables}() if {variable} not in {old}])"
        running = lines_from(f"{op}.run()")
        if run.session:
            root = session = outline.expression(run.session)
            while isinstance(root, cst.Attribute):
                root = root.value
            writes = outline.bindings_in(scope).get(
                expect(root, cst.Name, "the session is looked up").value, ()
            )
            is_set_later = any(outline.start(write) > outline.start(anchor) for write in writes)
            is_rebound = (
                isinstance(session, cst.Attribute) and f".{session.attr.value}" in self._codemod.rebound
            )
            require(not is_set_later and not is_rebound, "the session is not open yet")
            running = lines_from(f"{{0}}.run({op})", file.copy(session))
        return [*file.lines(f"{old} = {{builtins.set}}({variables}())", at=anchor), *lines, *running]

    def graph_name(self, name: str, at: cst.CSTNode) -> str:
        """The file's spelling of `name` in the graph API."""
        return self._file.spell(f"{self._codemod.tensorflow}.{name}", at=at)

    def _add_placeholder(self, feed: Feed, node: cst.BaseExpression, piece: Piece) -> None:
        file, outline = self._file, self._outline
        require(node is not piece, "nothing would be left to build")
        repeats = any(isinstance(outer, _REPEATING) for outer in (*outline.between(node, piece), piece))
        require(not repeats or _is_outer_name(node, piece), "it may be evaluated often, or not at all")
        name = file.fresh_name(f"{feed.name.strip('_')}_input")
        making = f"{name} = {self.graph_name('placeholder', node)}({{0}})"
        self.placeholders.append(name)
        self._making[piece] += lines_from(making, self._dtype(feed, piece))
        value = self._value_at_runs(feed, node, piece)
        is_operand = isinstance(outline.parent(node), cst.BinaryOperation)
        file.replace(node, cst.Name(name), keep_brackets=not is_operand or bool(comments_in(node)))
        for run in feed.runs:
            self._entries[run] += _dict_from(f"{{{name}: {{0}}}}", value).elements

    def _dtype(self, feed: Feed, piece: Piece) -> cst.BaseExpression:
        if isinstance(feed.dtype, str):
            return expression_from(self.graph_name(feed.dtype, piece))
        tensor = self._outline.expression(feed.dtype)
        require(
            all(_is_outer_name(read, piece) for read in free_reads(tensor)), "the tensor does not exist yet"
        )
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
        if reached == [0] or (is_arithmetic and rebound.isdisjoint(read.value for read in free_reads(node))):
            return file.copy(node)
        name = file.fresh_name(f"{feed.name.strip('_')}_value")
        file.insert(lines_from(f"{name} = {{0}}", file.copy(node)), statement)
        return cst.Name(name)

    def _feed(self, run: Run, entries: list[cst.BaseDictElement]) -> None:
        file, call = self._file, self._outline.call(run.span)
        given = positional_arguments(call)[run.feed_position : run.feed_position + 1]
        given += [
            argument for argument in call.args if argument.keyword and argument.keyword.value == "feed_dict"
        ]
        require(not any(argument.star for argument in given), "`*` may pass the feeds")
        match [argument.value for argument in given]:
            case [cst.Dict(elements=[_, *_]) as display]:
                file.update(display, lambda current: _extended(current, entries))
            case [] | [cst.Dict() | cst.Name(value="None")]:
                file.set_keyword(call, "feed_dict", cst.Dict(entries), run.feed_position)
            case [other]:
                file.replace(other, _extended(_dict_from("{**{0}}", file.copy(other)), entries))


def rate_lines(file: FileDraft, rate: Setting, optimizer: str, at: Statement) -> list[Line]:
    """The statement that gives the reused `optimizer` the learning rate of this iteration."""
    value = file.copy(file.outline.expression(rate.span))
    return file.lines(
        rate.template, [expression_from(optimizer), value, cst.Name(file.fresh_name("group"))], at=at
    )


def leave_out_rate(file: FileDraft, rate: Setting) -> None:
    """Make the optimizer without the `rate` that each iteration sets."""
    written = file.outline.expression(rate.span)
    argument, call = file.tree.parent(written), file.outline.parent(written)
    if not (
        rate.has_default and isinstance(argument, cst.Arg) and argument.keyword and isinstance(call, cst.Call)
    ):
        raise Unfixable("the optimizer needs a learning rate before the loop has one")
    file.update(call, lambda current: without_argument(current, call.args.index(argument)))


def assigned_name(piece: Piece) -> str:
    match piece:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))]):
            return name
        case cst.AnnAssign(target=cst.Name(value=name)):
            return name
    raise Unfixable("it has no single name")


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
