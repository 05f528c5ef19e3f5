"""Translate `ast` statements, and with them a whole file."""

import ast
from collections import Counter
from collections.abc import Iterable

from trainlint import syntax
from trainlint.findings import Span
from trainlint.sources import Source, parse
from trainlint.syntax.expressions import SYMBOLS, Expressions, span_of


def summarise(source: Source) -> syntax.Summary:
    parsed = parse(source)
    statements = _Statements()
    body = statements.block(parsed.tree.body)
    expressions = statements.expressions
    rebound = statements.outer_anywhere.union(expressions.stored_attributes)
    is_script = any(map(_does_work, body))
    mentioned = frozenset(expressions.mentioned)
    return syntax.Summary(
        body, _declared(body, expressions.bound), is_script, frozenset(rebound), mentioned, parsed.problems
    )


def _declared(body: list[syntax.Statement], assigned: list[str]) -> dict[str, int]:
    positions: dict[str, list[int]] = {}
    rebindings = Counter(assigned)
    for position, statement in enumerate(body):
        if isinstance(statement, (syntax.Function, syntax.Class)):
            positions.setdefault(statement.name, []).append(position)
        elif isinstance(statement, syntax.Import) and statement.member != "*":
            name = statement.alias or statement.member or statement.module.partition(".")[0]
            positions.setdefault(name, []).append(position)
        elif isinstance(statement, syntax.Assign) and [type(each) for each in statement.targets] == [
            syntax.Name
        ]:
            name = statement.targets[0].name  # type: ignore[union-attr]
            positions.setdefault(name, []).append(position)
            rebindings[name] -= 1
    return {name: found[0] for name, found in positions.items() if len(found) == 1 and not rebindings[name]}


def _does_work(statement: syntax.Statement) -> bool:
    if isinstance(statement, syntax.If):
        return any(map(_does_work, (*statement.body, *statement.otherwise)))
    if isinstance(statement, syntax.Assign):  # such as setting an environment variable
        return not isinstance(statement.targets[0], (syntax.Name, syntax.Display))
    return isinstance(statement, (syntax.Evaluate, syntax.Repeat, syntax.With))


def _header(node: ast.stmt | ast.ExceptHandler, last: ast.AST) -> Span:
    return (node.lineno, node.col_offset, *span_of(last)[2:])


def _keywords(node: ast.stmt | ast.ExceptHandler, text: str) -> Span:
    return (node.lineno, node.col_offset, node.lineno, node.col_offset + len(text.encode()))


class _Statements:
    def __init__(self) -> None:
        self.expressions = Expressions()
        self.outer_anywhere: set[str] = set()
        self._outer_names: dict[str, bool] = {}

    def block(self, nodes: list[ast.stmt]) -> list[syntax.Statement]:
        statements: list[syntax.Statement] = []
        for node in nodes:
            statements += self._translate(node)
        return statements

    def _translate(self, node: ast.stmt) -> Iterable[syntax.Statement]:
        one, each, optional = self.expressions.one, self.expressions.each, self.expressions.optional
        match node:
            case ast.Assign():
                return [syntax.Assign(span_of(node), each(node.targets), one(node.value))]
            case ast.Expr() if not isinstance(node.value, ast.Constant):
                return [syntax.Evaluate(span_of(node), one(node.value))]
            case ast.If():
                test = one(node.test)
                return [
                    syntax.If(_header(node, node.test), test, self.block(node.body), self.block(node.orelse))
                ]
            case ast.Return():
                return [syntax.Leave(span_of(node), "return", optional(node.value))]
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return [self._function(node)]
            case ast.Import():
                return [syntax.Import(span_of(a), a.name, 0, None, a.asname) for a in node.names]
            case ast.ImportFrom():
                module = node.module or ""
                return [syntax.Import(span_of(a), module, node.level, a.name, a.asname) for a in node.names]
            case ast.For() | ast.AsyncFor():
                return [self._loop(node, node.target, node.iter)]
            case ast.While():
                return [self._loop(node, None, node.test)]
            case ast.AugAssign():
                return [
                    syntax.Augment(span_of(node), one(node.target), SYMBOLS[type(node.op)], one(node.value))
                ]
            case ast.AnnAssign() if node.value:
                return [syntax.Assign(span_of(node), [one(node.target)], one(node.value))]
            case ast.With() | ast.AsyncWith():
                items = [(one(item.context_expr), optional(item.optional_vars)) for item in node.items]
                return [syntax.With(_header(node, node.items[-1].context_expr), items, self.block(node.body))]
            case ast.ClassDef():
                return [self._class(node)]
            case ast.Raise():
                return [syntax.Leave(span_of(node), "raise", None)]
            case ast.Break():
                return [syntax.Leave(span_of(node), "break", None)]
            case ast.Continue():
                return [syntax.Leave(span_of(node), "continue", None)]
            case ast.Assert():
                return [syntax.Assert(span_of(node), one(node.test))]
            case ast.Delete():
                return [syntax.Delete(span_of(node), each(node.targets))]
            case ast.Global() | ast.Nonlocal():
                self._outer_names.update(dict.fromkeys(node.names, isinstance(node, ast.Global)))
                self.outer_anywhere.update(node.names)
            case ast.Match():
                return self._match(node)
            case _ if hasattr(node, "handlers"):  # `try`, with `except` or `except*`
                return [self._try(node)]  # type: ignore[arg-type]
        return ()

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> syntax.Function:
        expressions = self.expressions
        parameters, decorators = expressions.parameters(node.args), expressions.each(node.decorator_list)
        around = expressions.bound, expressions.saw_yield, self._outer_names
        expressions.bound, expressions.saw_yield, self._outer_names = [], False, {}
        stored_before = len(expressions.stored_attributes)
        body = self.block(node.body)
        if node.name == "__init__":
            del expressions.stored_attributes[stored_before:]
        span = _keywords(node, ("def " if isinstance(node, ast.FunctionDef) else "async def ") + node.name)
        function = syntax.Function(
            span, node.name, parameters, body, decorators, self._outer_names, expressions.saw_yield
        )
        expressions.bound, expressions.saw_yield, self._outer_names = around
        return function

    def _class(self, node: ast.ClassDef) -> syntax.Class:
        each = self.expressions.each
        annotated = [line.target for line in node.body if isinstance(line, ast.AnnAssign)]
        fields = [target.id for target in annotated if isinstance(target, ast.Name)]
        span = _keywords(node, "class " + node.name)
        bound_before = len(self.expressions.bound)
        body = self.block(node.body)
        declared = _declared(body, self.expressions.bound[bound_before:])
        del self.expressions.bound[bound_before:]
        return syntax.Class(
            span, node.name, each(node.bases), body, each(node.decorator_list), fields, declared
        )

    def _loop(
        self, node: ast.For | ast.AsyncFor | ast.While, target: ast.expr | None, source: ast.expr
    ) -> syntax.Repeat:
        expressions = self.expressions
        bound_before = len(expressions.bound)
        header = expressions.optional(target), expressions.one(source)
        body = self.block(node.body)
        assigned = frozenset(expressions.bound[bound_before:])
        return syntax.Repeat(_header(node, source), *header, body, self.block(node.orelse), assigned)

    def _try(self, node: ast.Try) -> syntax.Try:
        body = self.block(node.body)
        handlers = [
            syntax.Handler(
                _keywords(each, "except"), self.expressions.optional(each.type), self.block(each.body)
            )
            for each in node.handlers
        ]
        return syntax.Try(
            _keywords(node, "try"), body, handlers, self.block(node.orelse), self.block(node.finalbody)
        )

    def _match(self, node: ast.Match) -> list[syntax.Statement]:
        """A chain of `if` statements whose tests are unknown."""
        chain: list[syntax.Statement] = []
        for case in reversed(node.cases):
            span = span_of(case.pattern)
            test = syntax.Operator(span, "?", [])
            captured = [getattr(part, "name", None) for part in ast.walk(case.pattern)]
            names: list[syntax.Expression] = [syntax.Name(span, name) for name in captured if name]
            chain = [syntax.If(span, test, [syntax.Assign(span, names, test), *self.block(case.body)], chain)]
        return [syntax.Evaluate(_header(node, node.subject), self.expressions.one(node.subject)), *chain]
