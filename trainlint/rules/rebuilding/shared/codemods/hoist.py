"""Move what a loop keeps building to before the loop."""

from dataclasses import dataclass
from functools import partial

import libcst as cst

from trainlint.api import Span
from trainlint.api.cst import Line, Outline, Statement, bound_names, contains
from trainlint.api.fixes import Draft, require
from trainlint.rules.rebuilding.shared.codemods.adapting import Adapter
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Run
from trainlint.rules.rebuilding.shared.codemods.slicing import Piece, Slice


@dataclass(frozen=True, kw_only=True)
class Hoist(BuildOnce):
    """Build before a loop of the same function."""

    loop: Span
    passable: frozenset[Span] = frozenset()  # the `try` statements whose handlers are not there for it
    may_be_skipped: bool = False  # the loop may end without having built it
    starts_state: bool = False  # it makes the first value of something that the loop then carries
    slots_run: Run | None = None  # a run in the session that has to initialise new variables
    initializer: Span | None = None  # the run that initialises all variables before the loop

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.built[0])
        outline = file.outline
        loop = outline.statement(self.loop)
        is_async = getattr(loop, "asynchronous", None)
        require(isinstance(loop, cst.For | cst.While) and not is_async, "not a plain loop")
        is_given = partial(self._is_first_value, outline)
        sliced = Slice(outline, self, loop, is_given, may_be_rebound=self.starts_state)
        for piece in sliced.pieces:
            self._require_movable(outline, piece, loop)

        adapter = Adapter(file, self, sliced)
        lines: list[Line] = []
        for piece in sliced.pieces:
            name = file.fresh_name(sliced.name_for(piece)) if isinstance(piece, cst.BaseExpression) else ""
            if self.rate and sliced.piece_at(outline.expression(self.rate.span)) is piece:
                statement = outline.statement(piece)
                file.insert(adapter.setting_rate(self.rate, piece, name, statement), statement)
                if not (self.rate.has_default and self.rate.is_bound_before):
                    adapter.leave_out_rate(self.rate)
            lines += adapter.take(piece, name)
        adapter.feed_runs()

        initializer = self._initializer(outline, loop, sliced) if self.slots_run else None
        if self.slots_run and not initializer:
            lines = adapter.initialising(self.slots_run, lines, loop, loop)
        file.insert(lines, initializer or loop)

    def shows_earlier_value(self, outline: Outline, name: str) -> bool:
        """A closure may read `name` before the loop sets it, and so may the code after a skipped loop."""
        loop = outline.statement(self.loop)
        scope, start = outline.scope(loop), outline.start(loop)
        if not (self.tensorflow and any(outline.start(node) < start for node in outline.writes(name, scope))):
            return False
        return any(
            outline.scope(read) is not scope or (self.may_be_skipped and outline.start(read) > start)
            for read in set(outline.reads(name, scope)).difference(outline.reads(name, loop))
        )

    def _require_movable(self, outline: Outline, piece: Piece, loop: Statement) -> None:
        for outer in outline.between(piece, loop):
            require(not isinstance(outer, cst.With | cst.Match), "the block may decide how ops are built")
            is_passable = any(outline.statement(span) is outer for span in self.passable)
            require(is_passable or not getattr(outer, "handlers", None), "a handler may be there for it")
        require(not self.starts_state or isinstance(piece, Statement), "the state has no name to carry it")
        parent = outline.parent(piece)
        if isinstance(parent, cst.Assign) and not self.tensorflow:
            is_alias = all(isinstance(target.target, cst.Name) for target in parent.targets)
            require(not is_alias, "a line such as `opt = optimizer` would stay in the loop")

    def _is_first_value(self, outline: Outline, read: cst.Name) -> bool:
        """Whether `read` gives the weights that a state is started for, which the loop replaces later."""
        call = outline.expression(self.built[0].span)
        if not (self.starts_state and isinstance(call, cst.Call)):
            return False
        writes = outline.writes(read.value, outline.statement(self.loop))
        is_argument = any(argument.value is read and argument.star != "*" for argument in call.args)
        return is_argument and all(outline.start(write)[0] > outline.start(read)[0] for write in writes)

    def _initializer(self, outline: Outline, loop: Statement, sliced: Slice) -> Statement | None:
        """The statement that initialises all variables, if only plain values are set from there to `loop`."""
        block = outline.block(loop)
        statement = self.initializer and outline.statement(self.initializer)
        if not (isinstance(statement, cst.Expr) and outline.block(statement) is block):
            return None
        needed = {read.value for read in sliced.inputs()}.union(sliced.outputs())
        for between in block[outline.position(statement) + 1 : outline.position(loop)]:
            acts = contains(between, cst.Call, cst.Attribute, cst.Subscript)
            if acts or not isinstance(between, cst.Assign) or bound_names(between) & needed:
                return None
        return statement
