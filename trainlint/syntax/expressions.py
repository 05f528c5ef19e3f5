"""Translate `ast` expressions."""

import ast
from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal

from trainlint import syntax
from trainlint.findings import Span

_LONGEST_TEXT = 200
_LARGEST_INTEGER = 2**62

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.BitAnd: "&",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "~",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_COLLECTIONS: dict[type[ast.AST], syntax.Collection] = {
    ast.List: "list",
    ast.Tuple: "tuple",
    ast.Set: "set",
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "generator",
}


span_of: Callable[[ast.AST], Span] = attrgetter("lineno", "col_offset", "end_lineno", "end_col_offset")


class Expressions:
    """Translates the expressions of one file, noting which names they bind and read."""

    def __init__(self) -> None:
        self.bound: list[str] = []
        self.stored_attributes: list[str] = []
        self.mentioned: set[str] = set()
        self.saw_yield = False
        translators: dict[type[ast.AST], Callable[[Any], syntax.Expression]] = {
            ast.Name: self._name,
            ast.Constant: self._constant,
            ast.Attribute: self._attribute,
            ast.Subscript: self._subscript,
            ast.Slice: self._slice,
            ast.Call: self._call,
            ast.Starred: lambda node: syntax.Starred(span_of(node), self.one(node.value)),
            ast.BinOp: lambda node: self._operator(node, SYMBOLS[type(node.op)], [node.left, node.right]),
            ast.UnaryOp: lambda node: self._operator(node, SYMBOLS[type(node.op)], [node.operand]),
            ast.BoolOp: lambda node: self._operator(node, SYMBOLS[type(node.op)], node.values),
            ast.JoinedStr: lambda node: self._operator(node, "format", node.values),
            ast.FormattedValue: lambda node: self.one(node.value),
            ast.Await: lambda node: self.one(node.value),
            ast.Compare: self._comparison,
            ast.IfExp: self._conditional,
            ast.Dict: self._mapping,
            ast.NamedExpr: self._walrus,
            ast.Lambda: self._lambda,
            **dict.fromkeys((ast.Yield, ast.YieldFrom), self._yield),
            **dict.fromkeys((ast.List, ast.Tuple, ast.Set), self._display),
            **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), self._comprehension),
        }
        self._translators = defaultdict(lambda: self._other, translators)

    def one(self, node: ast.expr) -> syntax.Expression:
        return self._translators[type(node)](node)

    def each(self, nodes: list[ast.expr]) -> list[syntax.Expression]:
        translated = []
        for node in nodes:
            translated.append(self._translators[type(node)](node))
        return translated

    def optional(self, node: ast.expr | None) -> syntax.Expression | None:
        return None if node is None else self.one(node)

    def parameters(self, node: ast.arguments) -> list[syntax.Parameter]:
        positional = [*node.posonlyargs, *node.args]
        defaults = [None] * (len(positional) - len(node.defaults)) + node.defaults
        found = [self._parameter(a, "position", d) for a, d in zip(positional, defaults, strict=True)]
        if node.vararg:
            found.append(self._parameter(node.vararg, "*", None))
        found += [
            self._parameter(a, "keyword", d) for a, d in zip(node.kwonlyargs, node.kw_defaults, strict=True)
        ]
        if node.kwarg:
            found.append(self._parameter(node.kwarg, "**", None))
        return found

    def _parameter(
        self, node: ast.arg, passing: Literal["position", "keyword", "*", "**"], default: ast.expr | None
    ) -> syntax.Parameter:
        named = isinstance(node.annotation, (ast.Name, ast.Attribute))
        annotation = self.optional(node.annotation) if named else None
        return syntax.Parameter(span_of(node), node.arg, passing, self.optional(default), annotation)

    def _name(self, node: ast.Name) -> syntax.Name:
        if type(node.ctx) is ast.Load:
            self.mentioned.add(node.id)
        else:
            self.bound.append(node.id)
        return syntax.Name(span_of(node), node.id)

    def _constant(self, node: ast.Constant) -> syntax.Expression:
        value = node.value
        if type(value) is str:
            # A literal may hold lone surrogates, which cannot be serialised.
            return syntax.Constant(span_of(node), value[:_LONGEST_TEXT].encode("utf-8", "replace").decode())
        if value is None or type(value) is float or (isinstance(value, int) and value < _LARGEST_INTEGER):
            return syntax.Constant(span_of(node), value)
        return syntax.Operator(span_of(node), "?", [])

    def _attribute(self, node: ast.Attribute) -> syntax.Attribute:
        if type(node.ctx) is ast.Load:
            self.mentioned.add(node.attr)
        else:
            self.stored_attributes.append(node.attr)
        return syntax.Attribute(span_of(node), self.one(node.value), node.attr)

    def _subscript(self, node: ast.Subscript) -> syntax.Subscript:
        return syntax.Subscript(span_of(node), self.one(node.value), self.one(node.slice))

    def _slice(self, node: ast.Slice) -> syntax.Slice:
        return syntax.Slice(span_of(node), *map(self.optional, (node.lower, node.upper, node.step)))

    def _call(self, node: ast.Call) -> syntax.Call:
        keywords = []
        for keyword in node.keywords:
            keywords.append((keyword.arg, self.one(keyword.value)))
            if keyword.arg:
                self.mentioned.add(keyword.arg)
        return syntax.Call(span_of(node), self.one(node.func), self.each(node.args), keywords)

    def _operator(self, node: ast.expr, symbol: str, operands: list[ast.expr]) -> syntax.Operator:
        return syntax.Operator(span_of(node), symbol, self.each(operands))

    def _comparison(self, node: ast.Compare) -> syntax.Operator:
        span = span_of(node)
        terms = self.each([node.left, *node.comparators])
        pairs = [
            syntax.Operator(span, SYMBOLS[type(op)], terms[at : at + 2]) for at, op in enumerate(node.ops)
        ]
        return pairs[0] if len(pairs) == 1 else syntax.Operator(span, "and", list(pairs))

    def _conditional(self, node: ast.IfExp) -> syntax.Conditional:
        return syntax.Conditional(span_of(node), *self.each([node.test, node.body, node.orelse]))

    def _display(self, node: ast.List | ast.Tuple | ast.Set) -> syntax.Display:
        return syntax.Display(span_of(node), _COLLECTIONS[type(node)], self.each(node.elts))

    def _mapping(self, node: ast.Dict) -> syntax.Mapping:
        pairs = zip(node.keys, node.values, strict=True)
        return syntax.Mapping(span_of(node), [(self.optional(key), self.one(value)) for key, value in pairs])

    def _comprehension(self, node: ast.ListComp | ast.DictComp) -> syntax.Comprehension:
        bound_before = len(self.bound)
        clauses = [
            syntax.Clause(span_of(each.iter), self.one(each.target), self.one(each.iter), self.each(each.ifs))
            for each in node.generators
        ]
        del self.bound[bound_before:]
        key, item = (node.key, node.value) if isinstance(node, ast.DictComp) else (None, node.elt)
        collection = _COLLECTIONS[type(node)]
        return syntax.Comprehension(span_of(node), collection, self.optional(key), self.one(item), clauses)

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> syntax.Yield:
        self.saw_yield = True
        return syntax.Yield(span_of(node), self.optional(node.value), isinstance(node, ast.YieldFrom))

    def _walrus(self, node: ast.NamedExpr) -> syntax.Walrus:
        return syntax.Walrus(span_of(node), self._name(node.target), self.one(node.value))

    def _lambda(self, node: ast.Lambda) -> syntax.Function:
        result = syntax.Leave(span_of(node.body), "return", self.one(node.body))
        return syntax.Function(span_of(node), "<lambda>", self.parameters(node.args), [result], [], {}, False)

    def _other(self, node: ast.expr) -> syntax.Operator:
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return self._operator(node, "?", children)
