"""Lower LibCST's expressions to records."""

from collections.abc import Callable, Sequence
from typing import Any, Literal
from unicodedata import normalize

import libcst as cst

from trainlint import syntax
from trainlint.sources.python2 import written_name
from trainlint.syntax.literals import parts_of_string, pieces_of

_LONGEST_TEXT = 200
_LARGEST_INTEGER = 2**62
_KEYWORD_CONSTANTS = {"True": True, "False": False, "None": None}

SYMBOLS: dict[type[cst.CSTNode], str] = {
    **dict.fromkeys((cst.Add, cst.AddAssign), "+"),
    **dict.fromkeys((cst.Subtract, cst.SubtractAssign), "-"),
    **dict.fromkeys((cst.Multiply, cst.MultiplyAssign), "*"),
    **dict.fromkeys((cst.Divide, cst.DivideAssign), "/"),
    **dict.fromkeys((cst.FloorDivide, cst.FloorDivideAssign), "//"),
    **dict.fromkeys((cst.Modulo, cst.ModuloAssign), "%"),
    **dict.fromkeys((cst.Power, cst.PowerAssign), "**"),
    **dict.fromkeys((cst.MatrixMultiply, cst.MatrixMultiplyAssign), "@"),
    **dict.fromkeys((cst.LeftShift, cst.LeftShiftAssign), "<<"),
    **dict.fromkeys((cst.RightShift, cst.RightShiftAssign), ">>"),
    **dict.fromkeys((cst.BitOr, cst.BitOrAssign), "|"),
    **dict.fromkeys((cst.BitXor, cst.BitXorAssign), "^"),
    **dict.fromkeys((cst.BitAnd, cst.BitAndAssign), "&"),
    cst.And: "and",
    cst.Or: "or",
    cst.Not: "not",
    cst.Minus: "neg",
    cst.Plus: "pos",
    cst.BitInvert: "~",
    cst.Equal: "==",
    cst.NotEqual: "!=",
    cst.LessThan: "<",
    cst.LessThanEqual: "<=",
    cst.GreaterThan: ">",
    cst.GreaterThanEqual: ">=",
    cst.Is: "is",
    cst.IsNot: "is not",
    cst.In: "in",
    cst.NotIn: "not in",
}
_COLLECTIONS: dict[type[cst.CSTNode], syntax.Collection] = {
    cst.List: "list",
    cst.Tuple: "tuple",
    cst.Set: "set",
    cst.ListComp: "list",
    cst.SetComp: "set",
    cst.DictComp: "dict",
    cst.GeneratorExp: "generator",
}


def identifier(name: cst.Name) -> str:
    """Python takes names that look alike, such as the micro sign and the Greek mu, to be the same."""
    return normalize("NFKC", written_name(name.value))


class Expressions:
    """Lowers the expressions of one file, noting which names they bind and read."""

    def __init__(self, file: syntax.File) -> None:
        self.file = file
        self.nodes: list[cst.CSTNode] = []  # by number
        self.bound: list[str] = []
        self.stored_attributes: list[str] = []
        self.mentioned: set[str] = set()
        self.saw_yield = False

    def number(self, node: cst.CSTNode) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def expression(self, node: cst.CSTNode) -> syntax.Expression:
        return _LOWERINGS.get(type(node), Expressions.unknown)(self, node)

    def optional(self, node: cst.CSTNode | None) -> syntax.Expression | None:
        return None if node is None else self.expression(node)

    def target(self, node: cst.CSTNode) -> syntax.Expression:
        """An expression that is assigned to or deleted."""
        match node:
            case cst.Name():
                return self._bound_name(node)
            case cst.Attribute():
                self.stored_attributes.append(name := identifier(node.attr))
                return syntax.Attribute(self.file, self.number(node), self.expression(node.value), name)
            case cst.Tuple() | cst.List():
                number = self.number(node)
                items = [self.target(element) for element in node.elements]
                return syntax.Display(self.file, number, _COLLECTIONS[type(node)], items)
            case cst.Element():
                return self.target(node.value)
            case cst.StarredElement():
                return syntax.Starred(self.file, self.number(node), self.target(node.value))
        return self.expression(node)

    def argument(self, node: cst.Arg | cst.Index) -> syntax.Expression:
        return self._starred(node) if node.star else self.expression(node.value)

    def parameters(self, node: cst.Parameters) -> list[syntax.Parameter]:
        groups: dict[Literal["position", "keyword", "*", "**"], Sequence[object]] = {
            "position": (*node.posonly_params, *node.params),
            "*": [node.star_arg],
            "keyword": node.kwonly_params,
            "**": [node.star_kwarg],
        }
        return [
            syntax.Parameter(
                self.file,
                self.number(parameter),
                identifier(parameter.name),
                passing,
                self.optional(parameter.default),
                self._annotation(parameter),
            )
            for passing, group in groups.items()
            for parameter in group
            if isinstance(parameter, cst.Param)
        ]

    def unpackings(self, parameters: list[syntax.Parameter]) -> list[syntax.Statement]:
        """The assignments that Python 2 makes for the tuples among `parameters`, as in `def f((x, y)):`."""
        return [
            syntax.Assign(*at, [_unpacked(cst.parse_expression(name), at)], syntax.Name(*at, name))
            for parameter in parameters
            if (name := parameter.name).startswith("(") and (at := (self.file, parameter.number))
        ]

    def unknown(self, node: cst.CSTNode) -> syntax.Operator:
        return syntax.Operator(self.file, self.number(node), "?", [])

    def _annotation(self, parameter: cst.Param) -> syntax.Expression | None:
        """Only a plain or dotted name is kept."""
        written = parameter.annotation.annotation if parameter.annotation else None
        is_name = isinstance(written, cst.Name) and written.value not in _KEYWORD_CONSTANTS
        return self.optional(written) if is_name or isinstance(written, cst.Attribute) else None

    def _bound_name(self, node: cst.Name) -> syntax.Name:
        self.bound.append(name := identifier(node))
        return syntax.Name(self.file, self.number(node), name)

    def _name(self, node: cst.Name) -> syntax.Expression:
        if node.value in _KEYWORD_CONSTANTS:
            return syntax.Constant(self.file, self.number(node), _KEYWORD_CONSTANTS[node.value])
        self.mentioned.add(name := identifier(node))
        return syntax.Name(self.file, self.number(node), name)

    def _integer(self, node: cst.Integer) -> syntax.Expression:
        value = int(node.value, 0)
        if value >= _LARGEST_INTEGER:
            return self.unknown(node)
        return syntax.Constant(self.file, self.number(node), value)

    def _float(self, node: cst.Float) -> syntax.Constant:
        return syntax.Constant(self.file, self.number(node), float(node.value))

    def _string(self, node: cst.BaseString) -> syntax.Expression:
        pieces = list(pieces_of(node))
        if "b" in pieces[0].prefix:
            return self.unknown(node)
        parts = [part for piece in pieces for part in parts_of_string(piece)]
        if all(type(piece) is cst.SimpleString for piece in pieces):
            return self._text(node, "".join(str(text) for _, text in parts))
        number = self.number(node)
        operands: list[syntax.Expression] = []
        text: syntax.Constant | None = None  # the last operand, if more text would go on from it
        for holder, part in parts:
            if not isinstance(part, str):
                operands.append(self.expression(part))
                text = None
            elif text:
                text.value = _shortened(f"{text.value}{part}")
            elif part:
                operands.append(text := self._text(holder, part))
        return syntax.Operator(self.file, number, "format", operands)

    def _text(self, node: cst.CSTNode, text: str) -> syntax.Constant:
        return syntax.Constant(self.file, self.number(node), _shortened(text))

    def _attribute(self, node: cst.Attribute) -> syntax.Attribute:
        self.mentioned.add(name := identifier(node.attr))
        return syntax.Attribute(self.file, self.number(node), self.expression(node.value), name)

    def _subscript(self, node: cst.Subscript) -> syntax.Subscript:
        number, base, first = self.number(node), self.expression(node.value), node.slice[0]
        items = [self.expression(element.slice) for element in node.slice]
        if isinstance(first.comma, cst.Comma) or isinstance(items[0], syntax.Starred):
            # LibCST has no node for the tuple in `x[i, j]`, so its first element stands for it.
            items = [syntax.Display(self.file, self.number(first), "tuple", items)]
        return syntax.Subscript(self.file, number, base, items[0])

    def _slice(self, node: cst.Slice) -> syntax.Slice:
        bounds = map(self.optional, (node.lower, node.upper, node.step))
        return syntax.Slice(self.file, self.number(node), *bounds)

    def _call(self, node: cst.Call) -> syntax.Call:
        call = syntax.Call(self.file, self.number(node), self.expression(node.func), [], [])
        for argument in node.args:
            if argument.keyword:
                self.mentioned.add(name := identifier(argument.keyword))
                call.keywords.append((name, self.expression(argument.value)))
            elif argument.star == "**":
                call.keywords.append((None, self.expression(argument.value)))
            else:
                call.arguments.append(self.argument(argument))
        return call

    def _starred(self, node: cst.StarredElement | cst.Arg | cst.Index) -> syntax.Starred:
        return syntax.Starred(self.file, self.number(node), self.expression(node.value))

    def _unary(self, node: cst.UnaryOperation) -> syntax.Operator:
        symbol = SYMBOLS[type(node.operator)]
        return syntax.Operator(self.file, self.number(node), symbol, [self.expression(node.expression)])

    def _binary(self, node: cst.BinaryOperation) -> syntax.Operator:
        number, symbol = self.number(node), SYMBOLS[type(node.operator)]
        return syntax.Operator(
            self.file, number, symbol, [self.expression(node.left), self.expression(node.right)]
        )

    def _boolean(self, node: cst.BooleanOperation) -> syntax.Operator:
        """`a or b or c` is one record with three operands."""
        number, operator = self.number(node), type(node.operator)
        left, rights = node.left, [node.right]
        while isinstance(left, cst.BooleanOperation) and type(left.operator) is operator and not left.lpar:
            rights.append(left.right)
            left = left.left
        operands = [self.expression(operand) for operand in (left, *reversed(rights))]
        return syntax.Operator(self.file, number, SYMBOLS[operator], operands)

    def _comparison(self, node: cst.Comparison) -> syntax.Expression:
        """`a < b < c` becomes `a < b and b < c`."""
        number, left = self.number(node), self.expression(node.left)
        pairs: list[syntax.Expression] = []
        for link in node.comparisons:
            right = self.expression(link.comparator)
            pairs.append(syntax.Operator(self.file, number, SYMBOLS[type(link.operator)], [left, right]))
            left = right
        return pairs[0] if len(pairs) == 1 else syntax.Operator(self.file, number, "and", pairs)

    def _conditional(self, node: cst.IfExp) -> syntax.Conditional:
        number = self.number(node)
        parts = [self.expression(part) for part in (node.test, node.body, node.orelse)]
        return syntax.Conditional(self.file, number, *parts)

    def _display(self, node: cst.List | cst.Tuple | cst.Set) -> syntax.Display:
        number = self.number(node)
        items = [self.expression(element) for element in node.elements]
        return syntax.Display(self.file, number, _COLLECTIONS[type(node)], items)

    def _mapping(self, node: cst.Dict) -> syntax.Mapping:
        mapping = syntax.Mapping(self.file, self.number(node), [])
        for entry in node.elements:
            key = self.expression(entry.key) if isinstance(entry, cst.DictElement) else None
            mapping.entries.append((key, self.expression(entry.value)))
        return mapping

    def _comprehension(self, node: cst.ListComp | cst.DictComp) -> syntax.Comprehension:
        number, bound_before = self.number(node), len(self.bound)
        clauses = []
        loop: cst.CompFor | None = node.for_in
        while loop:
            header = self.number(loop.iter), self.target(loop.target), self.expression(loop.iter)
            conditions = [self.expression(condition.test) for condition in loop.ifs]
            clauses.append(syntax.Clause(self.file, *header, conditions))
            loop = loop.inner_for_in
        del self.bound[bound_before:]
        key, item = (node.key, node.value) if isinstance(node, cst.DictComp) else (None, node.elt)
        return syntax.Comprehension(
            self.file, number, _COLLECTIONS[type(node)], self.optional(key), self.expression(item), clauses
        )

    def _yield(self, node: cst.Yield) -> syntax.Yield:
        self.saw_yield = True
        value = node.value.item if isinstance(node.value, cst.From) else node.value
        return syntax.Yield(self.file, self.number(node), self.optional(value), value is not node.value)

    def _walrus(self, node: cst.NamedExpr) -> syntax.Walrus:
        number, target = self.number(node), self._bound_name(cst.ensure_type(node.target, cst.Name))
        return syntax.Walrus(self.file, number, target, self.expression(node.value))

    def _lambda(self, node: cst.Lambda) -> syntax.Function:
        number, parameters = self.number(node), self.parameters(node.params)
        result = syntax.Leave(self.file, self.number(node.body), "return", self.expression(node.body))
        return syntax.Function(
            self.file, number, "<lambda>", parameters, [*self.unpackings(parameters), result], [], {}, False
        )


def _unpacked(pattern: cst.BaseExpression, at: tuple[syntax.File, int]) -> syntax.Expression:
    if isinstance(pattern, cst.Tuple):
        return syntax.Display(*at, "tuple", [_unpacked(element.value, at) for element in pattern.elements])
    return syntax.Name(*at, pattern.value if isinstance(pattern, cst.Name) else "_")


def _shortened(text: str) -> str:
    """A literal may hold lone surrogates, which cannot be serialised."""
    return text[:_LONGEST_TEXT].encode("utf-8", "replace").decode()


_LOWERINGS: dict[type[cst.CSTNode], Callable[[Expressions, Any], syntax.Expression]] = {
    cst.Name: Expressions._name,
    cst.Integer: Expressions._integer,
    cst.Float: Expressions._float,
    cst.Attribute: Expressions._attribute,
    cst.Subscript: Expressions._subscript,
    cst.Index: Expressions.argument,
    cst.Slice: Expressions._slice,
    cst.Call: Expressions._call,
    cst.Element: lambda lower, node: lower.expression(node.value),
    cst.StarredElement: Expressions._starred,
    cst.UnaryOperation: Expressions._unary,
    cst.BinaryOperation: Expressions._binary,
    cst.BooleanOperation: Expressions._boolean,
    cst.Comparison: Expressions._comparison,
    cst.IfExp: Expressions._conditional,
    cst.Dict: Expressions._mapping,
    cst.Await: lambda lower, node: lower.expression(node.expression),
    cst.Yield: Expressions._yield,
    cst.NamedExpr: Expressions._walrus,
    cst.Lambda: Expressions._lambda,
    **dict.fromkeys((cst.List, cst.Tuple, cst.Set), Expressions._display),
    **dict.fromkeys((cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp), Expressions._comprehension),
    **dict.fromkeys(
        (cst.SimpleString, cst.ConcatenatedString, cst.FormattedString, cst.TemplatedString),
        Expressions._string,
    ),
}
