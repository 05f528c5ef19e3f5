"""The reads that an assignment may reach, in a file as it is written.

The trace will not do here: it folds constants, and shows nothing of code that is not reached.
"""

import ast
from collections import ChainMap, defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from trainlint.facts.program import Program, remembered
from trainlint.findings import Span
from trainlint.sources.parsing import parse

span_of: Callable[[ast.AST], Span] = attrgetter("lineno", "col_offset", "end_lineno", "end_col_offset")

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)

_Bindings = ChainMap[str, ast.AST]  # for each name, the last assignment that is certain to have run


@dataclass(eq=False)
class _Scope:
    code: ast.AST
    parent: "_Scope | None"
    bound: set[str] = field(default_factory=set)
    declared: dict[str, bool] = field(default_factory=dict)  # `global` (true) or `nonlocal` (false)

    def owner_of(self, name: str) -> "_Scope":
        scope, is_global = self, False
        while scope.parent:
            is_global = is_global or scope.declared.get(name, False)
            if not is_global and name in scope.bound and name not in scope.declared:
                break
            scope = scope.parent
        return scope


class Variables:
    def __init__(self, tree: ast.Module) -> None:
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.at: dict[Span, ast.AST] = {
            span_of(each): each for each in self.parents if isinstance(each, (ast.expr, ast.arg))
        }
        self._classes = {each.name: each for each in self.parents if isinstance(each, ast.ClassDef)}
        self._scopes: dict[ast.AST, _Scope] = {}
        self._certain: dict[ast.AST, list[ast.AST]] = {}  # at each mention, innermost block first
        self._attribute_reads: dict[str, dict[ast.AST | None, list[ast.AST]]] = defaultdict(dict)
        self._reads: dict[tuple[_Scope, str, ast.AST | None], list[ast.AST]] = defaultdict(list)
        self._all_reads: dict[tuple[_Scope, str], list[ast.AST]] = defaultdict(list)
        self._block(tree.body, _Scope(tree, None), ChainMap())
        for name, scope in self._scopes.items():
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load):
                owner = scope.owner_of(name.id)
                self._all_reads[owner, name.id].append(name)
                self._reads[owner, name.id, next(iter(self._certain[name]), None)].append(name)

    def reads_after(self, mention: ast.Name | ast.arg) -> list[ast.AST]:
        """The reads that may get what is assigned here, or what a read here gets."""
        name = mention.id if isinstance(mention, ast.Name) else mention.arg
        scope = self._scopes[mention]
        owner = scope.owner_of(name)
        if name in scope.declared or not self._certain[mention]:
            return self._all_reads[owner, name]
        first, *outer = self._certain[mention]
        loops = [each for each in self.around(mention) if isinstance(each, _LOOPS)]
        since = span_of(loops[-1] if loops else mention)[:2]
        later = [read for each in outer for read in self._reads[owner, name, each] if span_of(read) > since]
        return [*self._reads[owner, name, first], *later, *self._reads[owner, name, None]]

    def padded_counts(self) -> list[ast.AST]:
        """Each `a // b + 1` and `(a + b) // b`, also where the quotient has a name."""
        quotients = set(filter(_is_quotient, self.at.values()))
        for each in list(quotients):
            match self.parents[each]:
                case ast.Assign(targets=[ast.Name() as name]):
                    quotients.update(self.reads_after(name))
        return [each for each in self.at.values() if _is_padded(each, quotients)]

    def is_surely_bound(self, read: ast.Name) -> bool:
        return bool(self._certain.get(read))

    def is_top_level(self, name: ast.Name) -> bool:
        return self._scopes[name].owner_of(name.id).parent is None

    def attribute_reads(self, name: str, like: ast.Attribute | None) -> list[ast.AST]:
        """Of any object, short of those that unrelated classes make of their own attribute."""
        family = self._family(like) if like else None
        reads = self._attribute_reads[name]
        if family:
            return [*reads.get(family, ()), *reads.get(None, ())]
        return [each for group in reads.values() for each in group]

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function_of(self, node: ast.AST) -> ast.AST | None:
        return next((each for each in self.around(node) if isinstance(each, FUNCTIONS)), None)

    def _family(self, attribute: ast.Attribute) -> ast.ClassDef | None:
        """For an attribute of a method's own object, the first ancestor of its class in this file."""
        method = self.function_of(attribute)
        owner = self.parents[method] if method else None
        if not (isinstance(method, FUNCTIONS) and isinstance(owner, ast.ClassDef)):
            return None
        if [getattr(attribute.value, "id", None)] != [each.arg for each in method.args.args[:1]]:
            return None
        while True:
            bases = (self._classes.get(getattr(each, "id", "")) for each in owner.bases)
            earlier = next((each for each in bases if each and each.lineno < owner.lineno), None)
            if earlier is None:
                return owner
            owner = earlier

    def _block(self, body: list[ast.stmt], scope: _Scope, bindings: _Bindings) -> None:
        for each in body:
            self._visit(each, scope, bindings)

    def _visit(self, node: ast.AST, scope: _Scope, bindings: _Bindings) -> None:
        match node:
            case ast.Name():
                self._note(node, node.id, scope, bindings)
                if not isinstance(node.ctx, ast.Load):
                    scope.bound.add(node.id)
            case ast.Attribute(ctx=ast.Load()):
                self._attribute_reads[node.attr].setdefault(self._family(node), []).append(node)
                self._visit(node.value, scope, bindings)
            case ast.Global() | ast.Nonlocal():
                scope.declared.update(dict.fromkeys(node.names, isinstance(node, ast.Global)))
            case ast.Assign():
                self._visit(node.value, scope, bindings)
                for target in node.targets:
                    self._bind(target, scope, bindings)
            case ast.For() | ast.AsyncFor():
                self._visit(node.iter, scope, bindings)
                self._bind(node.target, scope, bindings)
                self._block(node.body, scope, bindings.new_child())
                self._block(node.orelse, scope, bindings.new_child())
            case _ if isinstance(node, FUNCTIONS):
                self._function(node, scope, bindings)
            case _ if isinstance(node, _COMPREHENSIONS):
                inner, bindings = _Scope(node, scope), bindings.new_child()
                for clause in node.generators:
                    self._visit(clause.iter, inner if inner.bound else scope, bindings)
                    self._bind(clause.target, inner, bindings)
                    for condition in clause.ifs:
                        self._visit(condition, inner, bindings)
                for result in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
                    self._visit(result, inner, bindings)
            case _:
                for _, content in ast.iter_fields(node):
                    parts = content if isinstance(content, list) else [content]
                    is_block = bool(parts) and isinstance(parts[0], ast.stmt)
                    inside = bindings.new_child() if is_block else bindings
                    for part in parts:
                        if isinstance(part, ast.AST):
                            self._visit(part, scope, inside)

    def _function(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: _Scope, bindings: _Bindings
    ) -> None:
        inner, fresh = _Scope(node, scope), _Bindings()
        for each in ast.iter_child_nodes(node.args):
            if isinstance(each, ast.arg):
                self._bind(each, inner, fresh)
            else:
                self._visit(each, scope, bindings)
        for decorator in getattr(node, "decorator_list", ()):
            self._visit(decorator, scope, bindings)
        for part in node.body if isinstance(node.body, list) else [node.body]:
            self._visit(part, inner, fresh)

    def _bind(self, target: ast.AST, scope: _Scope, bindings: _Bindings) -> None:
        match target:
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for each in parts:
                    self._bind(each, scope, bindings)
            case ast.Name(id=name) | ast.arg(arg=name):
                scope.bound.add(name)
                if name not in scope.declared:
                    bindings[name] = target
                self._note(target, name, scope, bindings)
            case _:
                self._visit(target, scope, bindings)

    def _note(self, mention: ast.AST, name: str, scope: _Scope, bindings: _Bindings) -> None:
        self._scopes[mention] = scope
        self._certain[mention] = [block[name] for block in bindings.maps if name in block]


def _is_quotient(node: ast.AST) -> bool:
    while isinstance(node, ast.Call) and len(node.args) == 1:
        node = node.args[0]
    return isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Div, ast.FloorDiv))


def _is_padded(node: ast.AST, quotients: Container[ast.AST]) -> bool:
    match node:
        case ast.BinOp(op=ast.Add(), left=part, right=ast.Constant(value=1)):
            return part in quotients
        case ast.BinOp(op=ast.Add(), left=ast.Constant(value=1), right=part):
            return part in quotients
        case ast.BinOp(op=ast.FloorDiv(), left=ast.BinOp(op=ast.Add(), right=added), right=divisor):
            return ast.dump(added) == ast.dump(divisor)
    return False


@remembered
def variables_in(program: Program, path: str) -> Variables:
    return Variables(parse(program.read(path)).tree)
