"""Pick out of a loop or a function the code that builds something, with the statements that it needs."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.toolkit.tree import Tree, span_of
from trainlint.autofix.toolkit.variables import bindings, fillings, free_reads, start
from trainlint.remedies.reuse import BuildOnce

Piece = ast.stmt | ast.expr

_MOVABLE = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.For | ast.If | ast.Pass | ast.Continue
_UNMOVABLE = ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await


class Slice:
    """`pieces` are whole statements, and expressions that leave their statement behind.

    `is_given` accepts the reads of names that are bound in `region` and yet need not come along.
    """

    def __init__(
        self,
        tree: Tree,
        remedy: BuildOnce,
        region: ast.stmt,
        is_given: Callable[[ast.Name], bool],
        *,
        may_be_rebound: bool = False,
    ) -> None:
        self._tree, self._remedy, self._region = tree, remedy, region
        self._is_given, self._may_be_rebound = is_given, may_be_rebound
        self._writers: dict[str, list[ast.AST]] = {}
        for name, node in (*bindings(region), *fillings(region)):
            self._writers.setdefault(name, []).append(node)
        self._bound = {name for name, _ in bindings(region)}
        replaced = [
            *remedy.unused,
            *(each.span for each in remedy.feeds),
            *([remedy.rate.span] if remedy.rate else []),
        ]
        self._replaced = {inner for span in replaced for inner in ast.walk(tree.expression(span))}
        self._region_reads = [read for each in ast.iter_child_nodes(region) for read in free_reads(each)]
        self._pieces: set[Piece] = set()
        self._names: set[str] = set()
        built = {tree.expression(place.span) for place in remedy.built}
        for node in sorted({self._whole(each, built) for each in built}, key=start):
            self._add(node)
        self.pieces = sorted((each for each in self._pieces if not self._is_within_piece(each)), key=start)
        for piece in self.pieces:
            for read in self.reads(piece):
                is_left = read.id in self._bound and read.id not in self._names and not is_given(read)
                require(not is_left, "it reads a name that stays behind")

    def reads(self, piece: Piece) -> Iterator[ast.Name]:
        return (each for each in free_reads(piece) if each not in self._replaced)

    def inputs(self) -> list[ast.Name]:
        """The reads of what the pieces do not make themselves."""
        return [each for piece in self.pieces for each in self.reads(piece) if each.id not in self._names]

    def outputs(self) -> list[str]:
        """The names that the pieces bind and that other code reads."""
        read = {each.id for each in self._region_reads if not self._is_within_piece(each)}
        return sorted(self._names & self._bound & read)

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
            match parent:
                case ast.ListComp() | ast.DictComp() | ast.Subscript(slice=ast.Constant()):
                    is_part = isinstance(parent, ast.Subscript) and parent.value is not whole
                    whole = parent if not is_part and self._is_inert(parent) else whole
                case ast.List(elts=items) | ast.Tuple(elts=items) if whole in items and built.issuperset(
                    items
                ):
                    whole = parent
                case ast.expr() if parent in built:
                    whole = parent
        return whole

    def _add(self, node: ast.expr) -> None:
        if self._is_within_piece(node):
            return
        statement = self._tree.statement(node)
        is_assigned = getattr(statement, "value", None) is node
        written = [name for name, _ in (*fillings(statement), *(bindings(statement) if is_assigned else ()))]
        if written and not isinstance(statement, ast.For | ast.If | ast.While | ast.With):
            before = set(self._pieces), set(self._names)
            with suppress(Unfixable):
                for name in written:
                    self._need(name)
                if self._is_within_piece(node):
                    return
            self._pieces, self._names = before
        require(self._is_inert(node), "it does more than build")
        around = self._tree.parents(node)
        inner = around[: around.index(statement)]
        require(
            not any(
                isinstance(each, ast.Lambda | ast.IfExp | ast.BoolOp) or hasattr(each, "generators")
                for each in inner
            ),
            "it is not always evaluated",
        )
        require(not isinstance(statement, ast.While), "the test of a loop has no place before it")
        self._include(statement if isinstance(statement, ast.Expr) and is_assigned else node)

    def _include(self, piece: Piece) -> None:
        self._pieces.add(piece)
        for node in ast.walk(piece):
            if isinstance(node, ast.Attribute) and node not in self._replaced:
                require(
                    f".{node.attr}" not in self._remedy.rebound, "it reads an attribute that is set again"
                )
        loop_names = {
            each for node in ast.walk(piece) if isinstance(node, ast.For) for each in ast.walk(node.target)
        }
        for name, node in (*bindings(piece), *fillings(piece)):
            if node not in loop_names:
                self._need(name)
        for read in self.reads(piece):
            if read.id in self._writers and not self._is_given(read):
                self._need(read.id)
            elif read.id not in self._bound:
                require(read.id not in self._remedy.rebound, "it reads a name that is set again")

    def _need(self, name: str) -> None:
        """Take along all that makes this name what it is."""
        if name in self._names:
            return
        self._names.add(name)
        writers = sorted(self._writers[name], key=start)
        if self._may_be_rebound:
            writers = writers[:1]
        statements = list(dict.fromkeys(self._lifted(each, len(writers) > 1) for each in writers))
        first, last = statements[0], statements[-1]
        block = self._tree.block(first)
        require(
            all(each in block and self._is_inert(each) for each in statements), "it is made in several steps"
        )
        require(name not in self._remedy.rebound, "another function sets it")
        if not _fills_cache(first):
            is_fresh = isinstance(first, ast.Assign | ast.AnnAssign) or (
                isinstance(first, ast.For | ast.If) and len(statements) == 1
            )
            only_overwrites = name not in self._bound and all(map(self._is_item_store, writers))
            require(
                is_fresh and (isinstance(writers[0], ast.Name) or only_overwrites),
                "it goes on from an earlier pass",
            )
            self._require_dominated(name, first, last, statements)
        for statement in statements:
            self._include(statement)

    def _is_item_store(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Subscript) and isinstance(self._tree.parents(node)[0], ast.Assign)

    def _require_dominated(
        self, name: str, first: ast.stmt, last: ast.stmt, statements: list[ast.stmt]
    ) -> None:
        """Whoever reads the name must go on getting what it got."""
        tree, block = self._tree, self._tree.block(first)
        later = set(block[block.index(last) + 1 :])
        scope = tree.function(first) or tree.module
        is_only_meaning = all(
            self._region in tree.parents(node) for each, node in bindings(scope) if each == name
        )
        is_only_meaning = is_only_meaning or scope is self._region
        own = {
            node
            for each in statements
            for node in ast.walk(each)
            if isinstance(getattr(node, "ctx", None), ast.Store)
        }
        require(
            is_only_meaning or tree.parents(first)[0] is self._region, "it has another value on other paths"
        )
        for read in self._region_reads:
            if read.id == name and tree.parents(read)[0] not in own:
                around = set(tree.parents(read))
                is_own = not around.isdisjoint(statements) and (
                    first not in around or not isinstance(first, ast.Assign)
                )
                is_after = not around.isdisjoint(later) or (
                    is_only_meaning and start(read) > start(last) and last not in around
                )
                require(is_own or is_after, "it is read before it is complete")

    def _lifted(self, node: ast.AST, has_company: bool) -> ast.stmt:
        """The statement that has to move for this write to: a loop that only builds moves whole."""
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
                or (has_company and not self._holds_all(parent, node))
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
        for node in ast.walk(piece):
            if node in self._replaced:
                continue
            if isinstance(node, ast.stmt) and not isinstance(node, _MOVABLE):
                return False
            if isinstance(node, ast.Continue) and not isinstance(piece, ast.For):
                return False
            if isinstance(node, _UNMOVABLE):
                return False
            if isinstance(node, ast.GeneratorExp) and not isinstance(self._tree.parents(node)[0], ast.Call):
                return False
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                return False
            if (
                isinstance(node, ast.Subscript)
                and not isinstance(node.ctx, ast.Load)
                and not isinstance(node.value, ast.Name)
            ):
                return False
            if isinstance(node, ast.Call) and span_of(node) not in self._remedy.inert:
                return False
        return True


def _fills_cache(statement: ast.AST) -> bool:
    """`if key not in cache: cache[key] = ...`, which does its work once wherever it stands."""
    match statement:
        case ast.If(
            test=ast.Compare(ops=[ast.NotIn()]), body=[ast.Assign(targets=[ast.Subscript()])], orelse=[]
        ):
            return True
    return False
