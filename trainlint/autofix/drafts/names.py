"""Which names a file uses, and what its imports call things."""

import builtins
import keyword
import sys
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, pairwise

import libcst as cst
from libcst.helpers import get_full_name_for_node

from trainlint.autofix.drafts import marimo
from trainlint.autofix.nodes.outline import Outline
from trainlint.sources.tokens import tokens
from trainlint.syntax.bindings import Definition, bound_by
from trainlint.syntax.walking import Comprehension, Statement, statements_in, walk

# The nodes that bind a name, by the qualified name that they import, if any.
_Meanings = dict[str | None, list[cst.CSTNode]]


class FileNames:
    """Each table is made when a fix first needs it, and then serves all fixes of the file."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._meanings_in = cache(self._find_meanings)

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word of the code, also in cells that do not parse."""
        return frozenset(self._tokens)

    @cached_property
    def taken(self) -> frozenset[str]:
        """The `words` other than attributes, with Python's keywords and builtins."""
        plain = (word for before, word in pairwise(["", *self._tokens]) if before != ".")
        return frozenset({*plain, *keyword.kwlist, *vars(builtins)})

    @cached_property
    def variables(self) -> set[str]:
        """The names that the file binds, or reads as a value. `torch.ones` does neither to `torch`."""
        nodes = list(walk(self._outline.module))
        owners = {node.value for node in nodes if isinstance(node, cst.Attribute)}
        read = {node.value for node in nodes if isinstance(node, cst.Name) and node not in owners}
        return read.union(name for node in nodes for name, _ in bound_by(node))

    @cached_property
    def plain_statements(self) -> list[Statement]:
        """Those at the top level, less what an exported notebook keeps in comments and strings."""
        outline, source = self._outline, self._outline.tree.source
        body = statements_in(outline.module)
        return [node for node in body if not (source.export and source.is_hidden(outline.start(node)[0]))]

    @cached_property
    def top_level_imports(self) -> list[Statement]:
        return [
            statement
            for statement in self.plain_statements
            if isinstance(statement, cst.Import | cst.ImportFrom)
        ]

    def may_be_shadowed(self, code: str) -> bool:
        """Whether `import *` may rebind the first name of `code`, as NumPy's does with `copy`."""
        return code.partition(".")[0] in sys.stdlib_module_names and "*" in self._import_aliases

    def meanings(self, name: str, at: cst.CSTNode) -> _Meanings:
        """What the file binds `name` to, in the scope where the node `at` would look it up."""
        around = self._outline.parents(at)
        for comprehension in (node for node in around if isinstance(node, Comprehension)):
            if any(bound == name for node in walk(comprehension.for_in) for bound, _ in bound_by(node)):
                return {None: [comprehension]}
        first, *outer = (node for node in around if isinstance(node, Definition | cst.Module))
        scopes = (first, *(scope for scope in outer if not isinstance(scope, cst.ClassDef)))
        return next(filter(None, (self._meanings_in(scope, name) for scope in scopes)), {})

    def spelling(self, names: Sequence[str], at: cst.CSTNode) -> str | None:
        """The shortest code that means one of the equivalent qualified `names` at the node `at`."""
        found = []
        for alias in self._import_aliases:
            meanings = self.meanings(alias, at) or {None: []}
            # With imports in `try` and `except`, the spelling has to be right for each.
            spellings = [_spellings(alias, imported, names) for imported in meanings]
            right = [code for code in spellings[0][:1] if all(code in other for other in spellings)]
            imports = chain.from_iterable(map(reversed, meanings.values()))
            if right and any(self._has_run(node, at) for node in imports):
                found += [code for code in right if not self.may_be_shadowed(code)]
        return min(found, key=lambda code: (code.count("."), code), default=None)

    @cached_property
    def _tokens(self) -> list[str]:
        return [token for token, _ in tokens(self._outline.tree.source.text)]

    @cached_property
    def _import_aliases(self) -> set[str]:
        nodes, kinds = self._outline.tree.walk(), cst.ImportAlias | cst.ImportStar
        return {name for node in nodes if isinstance(node, kinds) for name, _ in bound_by(node)}

    def _find_meanings(self, scope: cst.CSTNode, name: str) -> _Meanings:
        meanings: _Meanings = {}
        for node in self._outline.writes(name, scope):
            if not isinstance(node, cst.NameItem):  # `global` binds nothing by itself
                meanings.setdefault(self._imported_by(node), []).append(node)
        # In a marimo notebook, a cell's parameter stands for what another cell has imported.
        cells = marimo.marked(self._outline, "cell")
        if scope in cells and [type(node) for nodes in meanings.values() for node in nodes] == [cst.Param]:
            nodes = (node for cell in cells for node in self._outline.writes(name, cell))
            imported = {self._imported_by(node) for node in nodes if not isinstance(node, cst.Param)}
            if len(imported) == 1:
                return {imported.pop(): meanings[None]}
        return meanings

    def _imported_by(self, node: cst.CSTNode) -> str | None:
        """The qualified name of what the binding `node` imports."""
        if not isinstance(node, cst.ImportAlias):
            return None
        statement, name = self._outline.parent(node), node.evaluated_name
        if isinstance(statement, cst.ImportFrom):
            module = None if statement.relative else statement.module
            return f"{get_full_name_for_node(module)}.{name}" if module else None
        return name if node.asname else name.partition(".")[0]

    def _has_run(self, binding: cst.CSTNode, at: cst.CSTNode) -> bool:
        """Whether the import `binding` is certain to have run by the time that the node `at` does."""
        if isinstance(binding, cst.Param):  # of a marimo cell, which runs after the cell that it depends on
            return True
        outline = self._outline
        statement, around = outline.statement(binding), outline.parents(at)
        while isinstance(parent := outline.parent(statement), cst.Try | cst.With) and parent not in around:
            statement = parent
        block, position = outline.block(statement), outline.position(statement)
        users = (node for node in (at, *around) if isinstance(node, Statement))
        return any(outline.block(user) is block and outline.position(user) > position for user in users)


names_of = lru_cache(maxsize=4)(FileNames)


def _spellings(alias: str, imported: str | None, names: Sequence[str]) -> list[str]:
    below = (name for name in names if f"{name}.".startswith(f"{imported}."))
    return [alias + name.removeprefix(imported) for name in below] if imported else []
