"""Pick out of a loop or a function the code that builds something, with the statements that it needs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache

import libcst as cst

from trainlint.api import Span
from trainlint.api.cst import (
    Comprehension,
    Outline,
    Statement,
    bindings,
    by_name,
    free_reads,
    is_constant_item,
    mutations,
    statements_in,
    targets,
    walk,
)
from trainlint.api.fixes import Unfixable, require
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce

Piece = Statement | cst.BaseExpression

_MOVABLE = cst.Assign | cst.AnnAssign | cst.AugAssign | cst.Expr | cst.For | cst.If | cst.Pass
_UNMOVABLE = cst.NamedExpr | cst.Yield | cst.Await
_CONDITIONAL = cst.Lambda | cst.IfExp | cst.BooleanOperation | Comprehension


class Slice:
    """`pieces` are whole statements, and expressions that leave their statement behind.

    `region` is the loop or function that repeats them. `is_given` accepts the reads of names that are bound
    in `region` and yet need not come along. With `may_be_rebound`, only the first write of a name does.
    """

    def __init__(
        self,
        outline: Outline,
        codemod: BuildOnce,
        region: Statement,
        is_given: Callable[[cst.Name], bool],
        *,
        may_be_rebound: bool = False,
    ) -> None:
        self._outline, self._codemod, self._region = outline, codemod, region
        self._is_given, self._may_be_rebound = is_given, may_be_rebound
        self._writers = _writers_in(region)
        self._bound = outline.bindings_in(region).keys()
        # Arguments that `adapting` replaces: what they read or call does not matter.
        replaced = [*codemod.unused, *(value.span for value in (*codemod.feeds, codemod.rate) if value)]
        self._replaced = {node for span in replaced for node in walk(outline.expression(span))}
        self._pieces: set[Piece] = set()
        self._names: set[str] = set()  # those that the pieces make
        built = {outline.expression(place.span) for place in codemod.built}
        for node in sorted({self._whole(node, built) for node in built}, key=outline.start):
            self._add(node)
        outermost = (piece for piece in self._pieces if not self._is_within_piece(piece))
        self.pieces = sorted(outermost, key=outline.start)
        left_behind = (read for read in self.inputs() if read.value in self._bound and not is_given(read))
        require(not any(left_behind), "it reads a name that stays behind")
        self._require_nothing_shared()

    def inputs(self) -> list[cst.Name]:
        """The reads of what the pieces do not make themselves."""
        return [read for piece in self.pieces for read in self._reads(piece) if read.value not in self._names]

    def outputs(self) -> list[str]:
        """The names that the pieces bind and that other code reads."""
        made = self._bound & self._names
        return sorted(name for name in made if not all(map(self._is_within_piece, self._reads_of(name))))

    def name_for(self, piece: Piece) -> str:
        """The name that is wanted for the expression `piece`."""
        return self._own_names.get(piece, self._codemod.name)

    @cached_property
    def _own_names(self) -> dict[cst.CSTNode, str]:
        return {self._outline.expression(span): name for span, name in self._codemod.own_names}

    def piece_at(self, node: cst.CSTNode) -> Piece:
        found = next((outer for outer in (node, *self._outline.parents(node)) if outer in self.pieces), None)
        if not isinstance(found, Piece):
            raise Unfixable("what changes is not among what moves")
        return found

    def _require_nothing_shared(self) -> None:
        """Ops that are run together, and lists that are changed afterwards, have to stay separate."""
        unbroken = set(map(self._outline.statement, self._codemod.unbroken))
        for piece in self.pieces:
            left = self._outline.parents(piece)
            require(unbroken.isdisjoint(left), "each iteration of an inner loop needs its own")
        for filling in self._codemod.fillings:
            is_along = filling.change is not None and self._covers(filling.change)
            require(is_along or not self._covers(filling.made), "each iteration changes what it gets")

    def _covers(self, span: Span) -> bool:
        spans = map(self._outline.tree.span, self.pieces)
        return any(outer[:2] <= span[:2] and span[2:] <= outer[2:] for outer in spans)

    def _reads(self, piece: Piece) -> Iterator[cst.Name]:
        return (read for read in free_reads(piece) if read not in self._replaced)

    def _reads_of(self, name: str) -> list[cst.CSTNode]:
        return self._outline.reads(name, self._region)

    def _is_within_piece(self, node: cst.CSTNode) -> bool:
        return not self._pieces.isdisjoint(self._outline.tree.parents(node))

    def _whole(self, node: cst.BaseExpression, built: set[cst.BaseExpression]) -> cst.BaseExpression:
        """The largest expression around `node` that is only there to build."""
        whole, filled = node, {filling.made for filling in self._codemod.fillings}
        for parent in self._outline.parents(node):
            if not isinstance(parent, cst.BaseExpression) or self._outline.tree.span(parent) in filled:
                break
            if isinstance(parent, cst.ListComp | cst.DictComp):
                only_builds = self._is_inert(parent)
            elif isinstance(parent, cst.Subscript) and is_constant_item(parent):
                only_builds = parent.value is whole and self._is_inert(parent)
            elif isinstance(parent, cst.List | cst.Tuple):
                items = [item.value if isinstance(item, cst.Element) else item for item in parent.elements]
                only_builds = whole in items and built.issuperset(items)
            else:
                only_builds = parent in built
            whole = parent if only_builds else whole
        return whole

    def _add(self, node: cst.BaseExpression) -> None:
        """Take the statement that stores `node` if that can move, and else the expression alone."""
        if self._is_within_piece(node) or self._took_storing_statement(node):
            return
        statement = self._outline.statement(node)
        require(self._is_inert(node), "it does more than build")
        around = self._outline.between(node, statement)
        require(not any(isinstance(outer, _CONDITIONAL) for outer in around), "it is not always evaluated")
        require(not isinstance(statement, cst.While), "the test of a loop has no place before it")
        self._include(statement if isinstance(statement, cst.Expr) and statement.value is node else node)

    def _took_storing_statement(self, node: cst.BaseExpression) -> bool:
        """Try to take the names that the statement of `node` writes. Nothing is taken if that fails."""
        statement = self._outline.statement(node)
        if isinstance(statement, cst.BaseCompoundStatement):
            return False
        is_assigned = getattr(statement, "value", None) is node
        before = set(self._pieces), set(self._names)
        with suppress(Unfixable):
            for name, _ in (*mutations(statement), *(bindings(statement) if is_assigned else ())):
                self._need(name)
            if self._is_within_piece(node):
                return True
        self._pieces, self._names = before
        return False

    def _include(self, piece: Piece) -> None:
        """Take `piece`, and all that makes the names that it writes or reads."""
        self._pieces.add(piece)
        rebound = self._codemod.rebound
        loop_variables: set[cst.CSTNode] = set()
        for node in walk(piece):
            if isinstance(node, cst.Attribute) and node not in self._replaced:
                require(f".{node.attr.value}" not in rebound, "it reads an attribute that is set again")
            elif isinstance(node, cst.For):
                loop_variables.update(walk(node.target))
        for name, node in (*bindings(piece), *mutations(piece)):
            if node not in loop_variables:
                self._need(name)
        for read in self._reads(piece):
            if read.value in self._writers and not self._is_given(read):
                self._need(read.value)
            elif read.value not in self._bound:
                require(read.value not in rebound, "it reads a name that is set again")

    def _need(self, name: str) -> None:
        """Take along all that makes the variable `name` what it is."""
        if name in self._names:
            return
        self._names.add(name)
        require(name in self._writers and name not in self._codemod.rebound, "another function sets it")
        writers = sorted(self._writers[name], key=self._outline.start)[: 1 if self._may_be_rebound else None]
        statements = list(dict.fromkeys(self._statement_to_move(writer, writers) for writer in writers))
        first = statements[0]
        block = self._outline.block(first)
        are_together = all(self._outline.block(other) is block for other in statements)
        require(are_together and all(map(self._is_inert, statements)), "it is made in several steps")
        if not _fills_cache(first):
            is_lone_block = isinstance(first, cst.For | cst.If) and len(statements) == 1
            is_fresh = is_lone_block or isinstance(first, cst.Assign | cst.AnnAssign)
            only_overwrites = name not in self._bound and all(map(self._is_item_store, writers))
            starts_anew = isinstance(writers[0], cst.Name) or only_overwrites
            require(is_fresh and starts_anew, "it goes on from an earlier iteration")
            self._require_same_for_readers(name, statements)
        for statement in statements:
            self._include(statement)

    def _is_item_store(self, node: cst.CSTNode) -> bool:
        return isinstance(node, cst.Subscript) and isinstance(self._outline.parent(node), cst.Assign)

    def _require_same_for_readers(self, name: str, statements: list[Statement]) -> None:
        """Whoever reads `name` must go on getting what it got, once the `statements` that make it move."""
        outline, region, first, last = self._outline, self._region, statements[0], statements[-1]
        later = set(outline.block(last)[outline.position(last) + 1 :])
        scope = outline.scope(first)
        writes = outline.writes(name, scope)
        is_only_meaning = scope is region or all(region in outline.tree.parents(node) for node in writes)
        require(is_only_meaning or outline.parent(first) is region, "it has another value on other paths")
        require(not self._codemod.shows_earlier_value(outline, name), "other code gets what it held before")
        stores = {target for statement in statements for node in walk(statement) for target in targets(node)}
        for read in self._reads_of(name):
            around = outline.parents(read)
            holder = next((statement for statement in statements if statement in around), None)
            is_own = holder and not (holder is first and isinstance(first, cst.Assign))
            is_below = is_only_meaning and outline.start(read) > outline.start(last) and holder is not last
            is_complete = is_own or is_below or not later.isdisjoint(around)
            require(is_complete or around[0] in stores, "it is read before it is complete")

    def _statement_to_move(self, writer: cst.CSTNode, writers: list[cst.CSTNode]) -> Statement:
        """The statement of `writer`, or a loop or branch around it that only builds and so moves whole."""
        found = self._outline.statement(writer)
        require(found is not self._region, "it is a parameter, or the loop itself sets it")
        for parent in self._outline.between(found, self._region):
            if not (isinstance(parent, cst.For | cst.If) and self._is_inert(parent)):
                break
            if isinstance(parent, cst.For) or _fills_cache(parent) or not self._has_arm_with(parent, writers):
                found = parent
        return found

    def _has_arm_with(self, branch: cst.If, writers: list[cst.CSTNode]) -> bool:
        """Whether one arm of `branch` holds all `writers`."""
        chains = [set(self._outline.tree.parents(writer)) for writer in writers]
        arms = branch.body, branch.orelse
        return len(chains) == 1 or any(all(arm in chain for chain in chains) for arm in arms)

    def _is_inert(self, piece: Piece) -> bool:
        """Whether `piece` only builds, so that running it less often changes nothing else."""
        return not any(self._has_effect(node, piece) for node in walk(piece) if node not in self._replaced)

    def _has_effect(self, node: cst.CSTNode, piece: Piece) -> bool:
        for target in targets(node):
            if not isinstance(target.value if isinstance(target, cst.Subscript) else target, cst.Name):
                return True
        match node:
            case cst.Continue():
                return not isinstance(piece, cst.For)
            case cst.BaseSmallStatement() | cst.BaseCompoundStatement():
                return not isinstance(node, _MOVABLE) or bool(getattr(node, "asynchronous", None))
            case cst.GeneratorExp():  # it can be read only once
                argument = self._outline.tree.parent(node)
                return not isinstance(argument, cst.Arg) or bool(argument.keyword or argument.star)
            case cst.Call():
                return self._outline.tree.span(node) not in self._codemod.inert
        return isinstance(node, _UNMOVABLE)


@lru_cache(maxsize=4)
def _writers_in(region: Statement) -> dict[str, list[cst.CSTNode]]:
    """By name, the nodes in `region` that bind a variable or change it in place."""
    return by_name((*bindings(region), *mutations(region)))


def _fills_cache(statement: Statement) -> bool:
    """`if key not in cache: cache[key] = ...`, which does its work once wherever it stands."""
    if isinstance(statement, cst.If) and not statement.orelse:
        match statement.test, statements_in(statement.body):
            case cst.Comparison(comparisons=[test]), [cst.Assign(targets=[store])]:
                return isinstance(test.operator, cst.NotIn) and isinstance(store.target, cst.Subscript)
    return False
