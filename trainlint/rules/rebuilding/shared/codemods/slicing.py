"""Pick out of a loop or a function the code that builds something, with the statements that it needs."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.toolkit.tree import Tree, span_of
from trainlint.autofix.toolkit.variables import (
    Comprehension,
    bindings,
    bindings_by_name,
    free_reads,
    mutations,
    start,
)
from trainlint.findings import Span
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce

Piece = ast.stmt | ast.expr

_MOVABLE = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.For | ast.If | ast.Pass | ast.Continue
_UNMOVABLE = ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await
_CONDITIONAL = ast.Lambda | ast.IfExp | ast.BoolOp | Comprehension


class Slice:
    """`pieces` are whole statements, and expressions that leave their statement behind.

    `region` is the loop or function that repeats them. `is_given` accepts the reads of names that are bound
    in it and yet need not come along. With `may_be_rebound`, only the first write of a name comes along.
    """

    def __init__(
        self,
        tree: Tree,
        codemod: BuildOnce,
        region: ast.stmt,
        is_given: Callable[[ast.Name], bool],
        *,
        may_be_rebound: bool = False,
    ) -> None:
        self._tree, self._codemod, self._region = tree, codemod, region
        self._is_given, self._may_be_rebound = is_given, may_be_rebound
        self._writers = _writers_by_name(region)
        self._bound = bindings_by_name(region).keys()
        # Arguments that `adapting` replaces: what they read or call does not matter.
        replaced = [*codemod.unused, *(each.span for each in (*codemod.feeds, codemod.rate) if each)]
        self._replaced = {inner for span in replaced for inner in ast.walk(tree.expression(span))}
        self._region_reads = _reads_by_name(region)
        self._pieces: set[Piece] = set()
        self._names: set[str] = set()  # those that the pieces make
        built = {tree.expression(place.span) for place in codemod.built}
        for node in sorted({self._whole(each, built) for each in built}, key=start):
            self._add(node)
        self.pieces = sorted((each for each in self._pieces if not self._is_within_piece(each)), key=start)
        for piece in self.pieces:
            for read in self.reads(piece):
                is_left = read.id in self._bound and read.id not in self._names and not is_given(read)
                require(not is_left, "it reads a name that stays behind")
        self._require_nothing_shared()

    def _require_nothing_shared(self) -> None:
        """Ops that are run together, and lists that are changed afterwards, have to stay separate."""
        unbroken = set(map(self._tree.statement, self._codemod.unbroken))
        for piece in self.pieces:
            left = self._tree.parents(piece)
            require(unbroken.isdisjoint(left), "each pass of an inner loop needs its own")
        for filling in self._codemod.fillings:
            is_along = filling.change is not None and self._covers(filling.change)
            require(is_along or not self._covers(filling.made), "each pass changes what it gets")

    def _covers(self, span: Span) -> bool:
        return any(span_of(each)[:2] <= span[:2] and span[2:] <= span_of(each)[2:] for each in self.pieces)

    def reads(self, piece: Piece) -> Iterator[ast.Name]:
        return (each for each in free_reads(piece) if each not in self._replaced)

    def inputs(self) -> list[ast.Name]:
        """The reads of what the pieces do not make themselves."""
        return [each for piece in self.pieces for each in self.reads(piece) if each.id not in self._names]

    def outputs(self) -> list[str]:
        """The names that the pieces bind and that other code reads."""
        return sorted(
            name
            for name in self._bound & self._names
            if not all(map(self._is_within_piece, self._region_reads.get(name, ())))
        )

    def piece_at(self, node: ast.AST) -> Piece:
        found = next((each for each in (node, *self._tree.parents(node)) if each in self.pieces), None)
        if not isinstance(found, Piece):
            raise Unfixable("what changes is not among what moves")
        return found

    def _is_within_piece(self, node: ast.AST) -> bool:
        return not self._pieces.isdisjoint(self._tree.parents(node))

    def _whole(self, node: ast.expr, built: set[ast.expr]) -> ast.expr:
        """The largest expression around it that is only there to build."""
        whole = node
        for parent in self._tree.parents(node):
            if isinstance(parent, ast.stmt):
                break
            if isinstance(parent, ast.expr) and any(
                each.made == span_of(parent) for each in self._codemod.fillings
            ):
                break
            match parent:
                case ast.ListComp() | ast.DictComp() | ast.Subscript(slice=ast.Constant()):
                    is_part = isinstance(parent, ast.Subscript) and parent.value is not whole
                    whole = parent if not is_part and self._is_inert(parent) else whole
                case ast.List(elts=items) | ast.Tuple(elts=items):
                    whole = parent if whole in items and built.issuperset(items) else whole
                case ast.expr() if parent in built:
                    whole = parent
        return whole

    def _add(self, node: ast.expr) -> None:
        """Take the statement that stores what is built if that can move, and else the expression alone."""
        if self._is_within_piece(node) or self._took_storing_statement(node):
            return
        statement = self._tree.statement(node)
        require(self._is_inert(node), "it does more than build")
        is_conditional = any(isinstance(each, _CONDITIONAL) for each in self._tree.between(node, statement))
        require(not is_conditional, "it is not always evaluated")
        require(not isinstance(statement, ast.While), "the test of a loop has no place before it")
        self._include(statement if isinstance(statement, ast.Expr) and statement.value is node else node)

    def _took_storing_statement(self, node: ast.expr) -> bool:
        """Try to take the names that the node's statement writes. Nothing is taken if that fails."""
        statement = self._tree.statement(node)
        if isinstance(statement, ast.For | ast.If | ast.While | ast.With):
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
        """Take a piece, and all that makes the names that it writes or reads."""
        self._pieces.add(piece)
        for node in ast.walk(piece):
            if isinstance(node, ast.Attribute) and node not in self._replaced:
                require(
                    f".{node.attr}" not in self._codemod.rebound, "it reads an attribute that is set again"
                )
        loop_names = {
            each for node in ast.walk(piece) if isinstance(node, ast.For) for each in ast.walk(node.target)
        }
        for name, node in (*bindings(piece), *mutations(piece)):
            if node not in loop_names:
                self._need(name)
        for read in self.reads(piece):
            if read.id in self._writers and not self._is_given(read):
                self._need(read.id)
            elif read.id not in self._bound:
                require(read.id not in self._codemod.rebound, "it reads a name that is set again")

    def _need(self, name: str) -> None:
        """Take along all that makes this name what it is."""
        if name in self._names:
            return
        self._names.add(name)
        writers = sorted(self._writers[name], key=start)
        if self._may_be_rebound:
            writers = writers[:1]
        statements = list(dict.fromkeys(self._statement_to_move(each, len(writers) > 1) for each in writers))
        first = statements[0]
        block = self._tree.block(first)
        require(
            all(each in block and self._is_inert(each) for each in statements), "it is made in several steps"
        )
        require(name not in self._codemod.rebound, "another function sets it")
        if not _fills_cache(first):
            is_fresh = isinstance(first, ast.Assign | ast.AnnAssign) or (
                isinstance(first, ast.For | ast.If) and len(statements) == 1
            )
            only_overwrites = name not in self._bound and all(map(self._is_item_store, writers))
            require(
                is_fresh and (isinstance(writers[0], ast.Name) or only_overwrites),
                "it goes on from an earlier pass",
            )
            self._require_same_for_readers(name, statements)
        for statement in statements:
            self._include(statement)

    def _is_item_store(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Subscript) and isinstance(self._tree.parents(node)[0], ast.Assign)

    def _require_same_for_readers(self, name: str, statements: list[ast.stmt]) -> None:
        """Whoever reads the name must go on getting what it got, once the statements that make it move."""
        first, last = statements[0], statements[-1]
        tree, block = self._tree, self._tree.block(first)
        later = set(block[block.index(last) + 1 :])
        scope = tree.function(first) or tree.module
        is_only_meaning = scope is self._region or all(
            self._region in tree.parents(node) for node in bindings_by_name(scope).get(name, ())
        )
        own = {
            node
            for each in statements
            for node in ast.walk(each)
            if isinstance(getattr(node, "ctx", None), ast.Store)
        }
        require(
            is_only_meaning or tree.parents(first)[0] is self._region, "it has another value on other paths"
        )
        require(not self._shows_earlier_value(name, scope), "other code gets what it held before")
        for read in self._region_reads.get(name, ()):
            if tree.parents(read)[0] not in own:
                around = set(tree.parents(read))
                is_own = not around.isdisjoint(statements) and (
                    first not in around or not isinstance(first, ast.Assign)
                )
                is_after = not around.isdisjoint(later) or (
                    is_only_meaning and start(read) > start(last) and last not in around
                )
                require(is_own or is_after, "it is read before it is complete")

    def _shows_earlier_value(self, name: str, scope: ast.AST) -> bool:
        """Whether a closure, or the code after a loop that never sets the name, reads what it was before."""
        codemod, begin = self._codemod, start(self._region)
        if not (hasattr(codemod, "may_be_skipped") and codemod.tensorflow):
            return False
        if not any(start(node) < begin for node in bindings_by_name(scope).get(name, ())):
            return False
        inside, home = set(self._region_reads.get(name, ())), self._tree.function(self._region)
        return any(
            self._tree.function(read) is not home or (codemod.may_be_skipped and start(read) > begin)
            for read in _reads_by_name(scope).get(name, ())
            if read not in inside
        )

    def _statement_to_move(self, node: ast.AST, has_other_writes: bool) -> ast.stmt:
        """The statement of a write, or a loop or branch around it that only builds and so moves whole."""
        require(not isinstance(node, ast.arg), "it is a parameter")
        statement = found = self._tree.statement(node)
        require(statement is not self._region, "the loop itself sets it")
        for parent in self._tree.parents(statement):
            if (
                parent is self._region
                or not isinstance(parent, ast.For | ast.If)
                or not self._is_inert(parent)
            ):
                break
            if (
                isinstance(parent, ast.For)
                or _fills_cache(parent)
                or (has_other_writes and not self._holds_all(parent, node))
            ):
                found = parent
        return found

    def _holds_all(self, branch: ast.If, node: ast.AST) -> bool:
        """Whether one arm holds every write of the name that this one is a write of."""
        writers = next(each for each in self._writers.values() if node in each)
        return any(
            all(not set(arm).isdisjoint(self._tree.parents(each)) for each in writers)
            for arm in (branch.body, branch.orelse)
        )

    def _is_inert(self, piece: Piece) -> bool:
        """Whether it only builds, so that running it less often changes nothing else."""
        return not any(
            self._has_effect(node, piece) for node in ast.walk(piece) if node not in self._replaced
        )

    def _has_effect(self, node: ast.AST, piece: Piece) -> bool:
        match node:
            case ast.Continue():
                return not isinstance(piece, ast.For)
            case ast.stmt():
                return not isinstance(node, _MOVABLE)
            case ast.GeneratorExp():  # it can be read only once
                return not isinstance(self._tree.parents(node)[0], ast.Call)
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                return True
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                return not isinstance(node.value, ast.Name)
            case ast.Call():
                return span_of(node) not in self._codemod.inert
        return isinstance(node, _UNMOVABLE)


@lru_cache(maxsize=4)
def _writers_by_name(region: ast.AST) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = {}
    for name, node in (*bindings(region), *mutations(region)):
        found.setdefault(name, []).append(node)
    return found


@lru_cache(maxsize=4)
def _reads_by_name(scope: ast.AST) -> dict[str, list[ast.Name]]:
    found: dict[str, list[ast.Name]] = {}
    for child in ast.iter_child_nodes(scope):
        for read in free_reads(child):
            found.setdefault(read.id, []).append(read)
    return found


def _fills_cache(statement: ast.AST) -> bool:
    """`if key not in cache: cache[key] = ...`, which does its work once wherever it stands."""
    match statement:
        case ast.If(
            test=ast.Compare(ops=[ast.NotIn()]), body=[ast.Assign(targets=[ast.Subscript()])], orelse=[]
        ):
            return True
    return False
