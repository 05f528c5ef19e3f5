"""What a codemod changes a file through: new code in the file's own names, and the imports that it needs."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import takewhile

import libcst as cst

from trainlint.autofix.drafts import marimo
from trainlint.autofix.drafts.changes import Changes
from trainlint.autofix.drafts.edits import edits_from
from trainlint.autofix.drafts.names import names_of
from trainlint.autofix.errors import require
from trainlint.autofix.nodes.arguments import find_argument, keyword_argument, with_argument
from trainlint.autofix.nodes.templates import expression_from, lines_from
from trainlint.autofix.numbering import numbered
from trainlint.findings import Edit, Place
from trainlint.syntax.trees import Tree
from trainlint.syntax.walking import Line, Statement, is_text

Part = cst.BaseExpression | Place  # a place stands for the expression that is written there

_QUALIFIED_NAME = re.compile(r"\{([A-Za-z_]\w*\.[\w.|]+)\}")


class FileDraft(Changes):
    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self.new_names: dict[str, str | None] = {}  # with their stems, as in `NewName`
        self._names = names_of(self.outline)
        self._imported: dict[str, str] = {}  # the name that each new import binds

    def expression(self, template: str, parts: Sequence[Part] = (), *, at: cst.CSTNode) -> cst.BaseExpression:
        """`template`, filled in for use at the node `at`. The module `codemods` describes templates."""
        return expression_from(self._spelt(template, at), *map(self._node, parts))

    def lines(self, template: str, parts: Sequence[Part] = (), *, at: cst.CSTNode) -> list[Line]:
        """Like `expression`, for a template of statements."""
        return lines_from(self._spelt(template, at), *map(self._node, parts))

    def set_keyword(self, call: cst.Call, name: str, value: cst.BaseExpression, position: int | None) -> None:
        """Add or change an argument. `position` is the parameter's index, unless it is keyword-only."""
        if argument := find_argument(call, name, position):
            self.replace(argument.value, value)
        else:
            self.update(call, lambda current: with_argument(current, keyword_argument(name, value)))

    def fresh_name(self, wanted: str, *, attribute: bool = False) -> str:
        """`wanted`, or that with a number, such that it shadows nothing anywhere in the file."""
        if marimo.is_notebook(self.outline) and not attribute:
            wanted = "_" + wanted.lstrip("_")  # private to its cell
        taken = self._names.words if attribute else self._names.taken
        name = next(name for name in numbered(wanted) if name not in taken and name not in self.new_names)
        self.new_names[name] = wanted
        return name

    def spell(self, *qualified: str, at: cst.CSTNode) -> str:
        """Code for one of these equivalent names at the node `at`. Failing that, the first is imported."""
        wanted = qualified[0]
        module, _, name = wanted.rpartition(".")
        if module == "builtins":
            require(not self._names.meanings(name, at), "the file redefines a builtin")
            return name
        if code := self._names.spelling(qualified, at):
            return code
        if marimo.is_notebook(self.outline):
            return f"{self._import_in_cell(module, at)}.{name}"
        is_taken = module in self._names.variables or module in self.new_names
        if module.isidentifier() and not (is_taken or self._names.may_be_shadowed(module)):
            self._imported[module], self.new_names[module] = module, None
            self._add_import(f"import {module}", at)
        if self._imported.get(module) == module:
            return wanted
        if wanted not in self._imported:
            alias = self._imported[wanted] = self.fresh_name(name)
            self.new_names[alias] = None
            self._add_import(f"from {module} import {name}" + (f" as {alias}" if alias != name else ""), at)
        return self._imported[wanted]

    def edits(self) -> list[Edit]:
        return edits_from(self.tree.source, self.printed(), whole_words=any(self.new_names.values()))

    def _spelt(self, template: str, at: cst.CSTNode) -> str:
        return _QUALIFIED_NAME.sub(lambda field: self.spell(*field[1].split("|"), at=at), template)

    def _node(self, part: Part) -> cst.BaseExpression:
        if not isinstance(part, Place):
            return part
        require(part.path == self.tree.source.path, "names of another file mean nothing here")
        return self.copy(self.outline.expression(part.span))

    def _import_in_cell(self, module: str, at: cst.CSTNode) -> str:
        """Under a private name, since marimo lets only one cell define any other."""
        block = marimo.home_of_imports(self.outline, at)
        key = f"{module} at {self.outline.start(block[0])}"
        package, _, last = module.rpartition(".")
        if key not in self._imported:
            self._imported[key] = self.fresh_name(last)
            code = f"from {package} " * bool(package) + f"import {last} as {self._imported[key]}"
            heading = list(takewhile(_is_import_or_text, block))
            self.declare(lines_from(code), heading[-1] if heading else block[0], after=bool(heading))
        return self._imported[key]

    def _add_import(self, code: str, at: cst.CSTNode) -> None:
        """After the last top-level import before the node `at`, or else at the top of the file."""
        outline, imports = self.outline, self._names.top_level_imports
        user = outline.statement([at, *outline.parents(at)][-2])
        if earlier := bisect_left(imports, outline.position(user), key=outline.position):
            self.declare(lines_from(code), imports[earlier - 1], after=True)
        else:
            first = min([*self._names.plain_statements[:1], user], key=outline.position)
            self.declare(lines_from(code), first, after=is_text(first))


def _is_import_or_text(statement: Statement) -> bool:
    return is_text(statement) or isinstance(statement, cst.Import | cst.ImportFrom)
