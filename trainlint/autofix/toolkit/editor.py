"""The toolkit of codemods: edit one file in its own style.

Look things up in `editor.tree`, then call the methods here. Nodes and spans always mean the file as it
was read. Whatever cannot be done exactly raises `Unfixable`, and the finding then has no fix.
"""

import ast
import io
import re
import tokenize
from bisect import bisect_left
from collections.abc import Sequence
from itertools import takewhile

from trainlint.autofix.errors import require
from trainlint.autofix.numbering import numbered
from trainlint.autofix.toolkit import marimo, names
from trainlint.autofix.toolkit.brackets import fitted, surroundings
from trainlint.autofix.toolkit.splices import Splice, applied, checked_edits, joined
from trainlint.autofix.toolkit.tree import tree_of
from trainlint.findings import Edit
from trainlint.sources import Source


class Editor:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.tree = tree_of(source)
        self._splices: list[Splice] = []
        self._replaced: set[ast.expr] = set()
        self._removed: list[ast.stmt] = []
        self.anchors: set[ast.stmt] = set()
        self.new_names: dict[str, str | None] = {}  # with their stems, as in `NewName`
        self._new_imports: set[str] = set()
        self._aliases: dict[str, str] = {}  # of the qualified names that new imports bring in

    def replace(self, node: ast.expr, code: str) -> None:
        """Put an expression in place of another, with brackets only where it needs them."""
        before, after = surroundings(self.tree, node)
        self._splices.append(Splice(*self.tree.offsets(node), fitted(before, code, after)))
        self._replaced.add(node)

    def remove_keyword(self, keyword: ast.keyword) -> bool:
        """Remove an argument that follows a comma on its line, or is the only one. False for any other."""
        start, end = self.tree.offsets(keyword)
        before = self.source.text[:start].rstrip(" ")
        is_alone = before.endswith("(") and self.source.text.startswith(")", end)
        if is_alone or before.endswith(","):
            self._splices.append(Splice(start if is_alone else len(before) - 1, end, ""))
            return True
        return False

    def replace_by_name(self, node: ast.expr, name: str) -> None:
        """Put a name in place of an expression, and drop the brackets that it needed as an operand."""
        start, end = self.tree.offsets(node)
        around = self.source.text[start - 1 : start] + self.source.text[end : end + 1]
        follows_word = self.source.text[start - 2 : start - 1].isalnum()
        if around == "()" and isinstance(self.tree.parents(node)[0], ast.BinOp) and not follows_word:
            start, end = start - 1, end + 1
        self._splices.append(Splice(start, end, name))
        self._replaced.add(node)

    def set_keyword(self, call: ast.Call, name: str, code: str, *, position: int | None = None) -> None:
        """Add or change an argument. Give `position` if the parameter can be passed by position."""
        for keyword in call.keywords:
            if keyword.arg == name:
                self.replace(keyword.value, code)
                return
        if position is not None:
            unpacked = any(isinstance(each, ast.Starred) for each in call.args[: position + 1])
            require(not unpacked, "`*` may pass the argument")
            if position < len(call.args):
                self.replace(call.args[position], code)
                return
        require(all(keyword.arg for keyword in call.keywords), "`**` may pass the argument")
        arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        own_line = None
        if last := max(arguments, key=lambda each: (each.lineno, each.col_offset), default=None):
            before = self.source.lines[last.lineno - 1][: last.col_offset]
            own_line = None if before.strip() else before
        from trainlint.autofix.toolkit.layout import with_keyword

        require(call not in self._replaced, "the call is gone")
        start, end = self.tree.offsets(call)
        # Earlier edits inside the call, such as another new keyword, are part of what is rewritten.
        code = with_keyword(self._take(start, end), name, fitted("_(_=", code, ")"), own_line)
        self._splices.append(Splice(start, end, code))

    def insert(self, code: str, anchor: ast.stmt, *, after: bool = False) -> None:
        """Insert statements, written from column 0, before a statement and its comments or after it."""
        self._insert_lines(self._indented(code, self.tree.indent(anchor)), anchor, after)

    def replace_statement(self, statement: ast.stmt, code: str) -> None:
        """Put statements, written from column 0, in place of one. The comments around it stay."""
        indent = self.tree.indent(statement)
        lines = self._indented(code, indent).removeprefix(indent).removesuffix("\n")
        if "\n" in lines:
            self.tree.rows(statement)  # declines a statement that shares its line
        self._splices.append(Splice(*self.tree.offsets(statement), lines))

    def delete(self, statement: ast.stmt) -> None:
        """Remove a statement with its comments. A block that this leaves empty gets `pass`."""
        self._cut(statement)

    def move(self, statement: ast.stmt, anchor: ast.stmt, *, after: bool = False) -> None:
        """Move a statement with its comments, and with the edits made inside it so far."""
        lines = self._reindented(self._cut(statement), statement, self.tree.indent(anchor))
        self._insert_lines(lines, anchor, after)

    def take_statement(self, statement: ast.stmt) -> str:
        """Remove a statement, and give it from column 0, with its comments and the edits made so far."""
        return self._reindented(self._cut(statement), statement, "")

    def take_expression(self, node: ast.expr, replacement: str, target: str) -> str:
        """Replace an expression, and give a statement that assigns it, as edited so far, to `target`."""
        statement = self.tree.statement(node)
        code = fitted(f"{target} = ", self._take(*self.tree.offsets(node)), "")
        self.replace(node, replacement)
        return self._reindented(f"{self.tree.indent(statement)}{target} = {code}\n", statement, "")

    def enclose(self, node: ast.expr, before: str, after: str) -> None:
        """Put an expression, as edited so far, between two pieces of code that act as brackets."""
        start, end = self.tree.offsets(node)
        code = before + self._take(start, end) + after
        self._splices.append(Splice(start, end, code))

    def replace_lines(self, statement: ast.stmt, code: str) -> None:
        """Put statements, or none, in place of one and its blocks. The comments left inside it stay."""
        start, end = self._extent(statement)
        left = tokenize.generate_tokens(io.StringIO(self._take(start, end)).readline)
        comments = [each.string for each in left if each.type == tokenize.COMMENT]
        indent = self.tree.indent(statement)
        lines = "".join(f"{indent}{comment}\n" for comment in comments)
        lines += self._indented(code, indent) if code else ""
        self._splices.append(Splice(start, end, lines))
        self._removed = [each for each in self._removed if statement not in self.tree.parents(each)]

    def block(self, header: str, code: str) -> str:
        """Statements, written from column 0, under a line like `if x:`."""
        return f"{header}\n{self._indented(code, self.tree.indent_unit)}"

    def extend_dict(self, display: ast.Dict, entries: str) -> None:
        """Add entries after the last one of a dict that has some."""
        end = self.tree.offsets(display.values[-1])[1]
        closing = re.match(r"[\s)]*\)|", self.source.text[end : self.tree.offsets(display)[1]])
        end += closing.end() if closing else 0
        self._splices.append(Splice(end, end, f", {entries}"))

    def declare(self, code: str, definition: ast.stmt) -> None:
        """Put a statement before a function or class, set off by as many blank lines as that is."""
        start = self._extent(definition)[0]
        gap = "\n" * (1 if definition.col_offset else 2)
        self._splices.append(Splice(start, start, self._indented(code, self.tree.indent(definition)) + gap))

    def wrap(self, statements: Sequence[ast.stmt], header: str) -> None:
        """Indent neighbouring statements, with the edits made so far, under a line like `with x:`."""
        first, indent = statements[0], self.tree.indent(statements[0])
        start, end = self._extent(first)[0], self._extent(statements[-1])[1]
        body = self._reindented(self._take(start, end), first, indent + self.tree.indent_unit)
        self._splices.append(Splice(start, end, f"{indent}{header}\n{body}"))

    def fresh_name(self, wanted: str, *, attribute: bool = False) -> str:
        """`wanted`, or that with a number, such that it shadows nothing anywhere in the file."""
        if marimo.is_notebook(self.tree) and not attribute:
            wanted = "_" + wanted.lstrip("_")  # private to its cell
        in_file = names.taken_names(self.tree)
        taken = in_file.attributes if attribute else in_file.plain
        name = next(each for each in numbered(wanted) if each not in taken and each not in self.new_names)
        self.new_names[name] = wanted
        return name

    def spell(self, *qualified: str, at: ast.AST) -> str:
        """Code for one of these equivalent qualified names at a node; else the first is imported."""
        wanted = qualified[0]
        module, _, name = wanted.rpartition(".")
        if module == "builtins":
            require(not names.is_bound(self.tree, name, at), "the file redefines a builtin")
            return name
        if code := names.spelling(self.tree, qualified, at):
            return code
        if marimo.is_notebook(self.tree):
            return self._import_in_cell(module, name, at)
        is_free = not names.is_variable(self.tree, module) and module not in self.new_names
        is_free &= not names.may_be_shadowed(self.tree, module)
        if module.isidentifier() and (is_free or f"import {module}" in self._new_imports):
            self.new_names[module] = None
            self._add_import(f"import {module}", at)
            return wanted
        if wanted not in self._aliases:
            alias = self._aliases[wanted] = self.fresh_name(name)
            self.new_names[alias] = None
            self._add_import(f"from {module} import {name}" + (f" as {alias}" if alias != name else ""), at)
        return self._aliases[wanted]

    def edits(self) -> list[Edit]:
        """Call it once, when the codemods are done."""
        for statement in self._removed:
            block = self.tree.block(statement)
            emptied = self.anchors.isdisjoint(block) and all(each in self._removed for each in block)
            if emptied and statement.col_offset:
                self.insert("pass", statement)
        edits = checked_edits(self.tree, self._splices, whole_words=any(self.new_names.values()))
        if marimo.is_notebook(self.tree):
            text = self.source.text
            marimo.require_valid(self.tree, applied(text, 0, len(text) + 1, joined(self._splices)))
        return edits

    def _import_in_cell(self, module: str, name: str, at: ast.AST) -> str:
        """Under a private name, since marimo lets only one cell define any other."""
        block = marimo.home_of_imports(self.tree, at)
        key = f"{module} at {block[0].lineno}"
        package, _, last = module.rpartition(".")
        if key not in self._aliases:
            self._aliases[key] = self.fresh_name(last)
            code = f"from {package} " * bool(package) + f"import {last} as {self._aliases[key]}"
            heading = list(takewhile(_is_import_or_text, block))
            self.insert(code, heading[-1] if heading else block[0], after=bool(heading))
        return f"{self._aliases[key]}.{name}"

    def _add_import(self, code: str, at: ast.AST) -> None:
        if code in self._new_imports:
            return
        self._new_imports.add(code)
        body = self.tree.module.body
        user = self.tree.statement([at, *self.tree.parents(at)][-2])
        imports = self.tree.top_level_imports
        if earlier := bisect_left(imports, self.tree.position(user), key=self.tree.position):
            self.insert(code, imports[earlier - 1], after=True)
        elif ast.get_docstring(self.tree.module) is not None:
            self.insert(code, body[0], after=True)
        else:
            start = self._extent(body[0])[0]
            self._splices.append(Splice(start, start, code + "\n", rank=-1))

    def _insert_lines(self, lines: str, anchor: ast.stmt, after: bool) -> None:
        is_text = isinstance(anchor, ast.Expr) and isinstance(getattr(anchor.value, "value", None), str)
        require(after or not is_text or self.tree.block(anchor)[0] is not anchor, "a docstring comes first")
        start, end = self._extent(anchor)
        offset = end if after else start
        # Where blocks end together, what continues the innermost one comes first.
        self._splices.append(Splice(offset, offset, lines, rank=-anchor.col_offset if after else 1))
        self.anchors.add(anchor)

    def _cut(self, statement: ast.stmt) -> str:
        require(statement not in self._removed, "the statement is gone")
        start, end = self._extent(statement)
        lines = self._take(start, end)
        self._splices.append(Splice(start, end, ""))
        self._removed.append(statement)
        return lines

    def _take(self, start: int, end: int) -> str:
        """A stretch of the file as edited so far. The caller replaces those edits with its own."""

        def is_inside(each: Splice) -> bool:
            is_neighbour = each.start == each.end and each.start in (start, end) and each.text.endswith("\n")
            return start <= each.start and each.end <= end and not is_neighbour

        inside = joined(filter(is_inside, self._splices))
        self._splices = [each for each in self._splices if not is_inside(each)]
        return applied(self.source.text, start, end, inside)

    def _extent(self, statement: ast.stmt) -> tuple[int, int]:
        """The offsets of a statement's whole lines, with the comments above it."""
        first, last = self.tree.rows(statement)
        return self.source.row_starts[first - 1], self.source.row_starts[last]

    def _indented(self, code: str, indent: str) -> str:
        if "\n" not in code:
            return f"{indent}{code}\n"
        from trainlint.autofix.toolkit.layout import indented

        return indented(code, indent, self.tree.indent_unit)

    def _reindented(self, lines: str, statement: ast.stmt, indent: str) -> str:
        old = self.tree.indent(statement)
        if old == indent or (lines.count("\n") == 1 and lines.startswith(old)):
            return lines.replace(old, indent, 1)  # without LibCST, which is slow to import
        from trainlint.autofix.toolkit.layout import reindented

        return reindented(lines, old, indent)


def _is_import_or_text(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Import | ast.ImportFrom)
