"""The reads that an assignment may reach, in a file as it is written.

The trace cannot answer this: it folds constants, and shows nothing of code that is not reached.
"""

from collections import ChainMap, defaultdict
from dataclasses import dataclass, field

import libcst as cst

from trainlint.facts.program import Program, remembered
from trainlint.syntax.bindings import targets
from trainlint.syntax.expressions import identifier
from trainlint.syntax.trees import Tree
from trainlint.syntax.walking import KEYWORD_CONSTANTS, Comprehension, children

_Mention = cst.Name | cst.Param
_Bindings = ChainMap[str, _Mention]  # for each open block and name, the last assignment that surely ran


@dataclass(eq=False)
class _Scope:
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


class FileVariables:
    """An index of the variables and attributes in `tree`. Get one from `variables_in`."""

    def __init__(self, path: str, tree: Tree) -> None:
        self.path, self.tree = path, tree
        self._classes = {node.name.value: node for node in tree.walk() if isinstance(node, cst.ClassDef)}
        self._stored: set[cst.CSTNode] = set()
        self._scopes: dict[_Mention, _Scope] = {}
        self._sure_bindings: dict[_Mention, list[_Mention]] = {}  # innermost block first
        self._attribute_reads: dict[str, dict[cst.ClassDef | None, list[cst.Attribute]]] = defaultdict(dict)
        self._visit(tree.module, _Scope(None), ChainMap())

        self._reads: dict[tuple[_Scope, str], list[cst.Name]] = defaultdict(list)
        self._reads_by_binding: dict[tuple[_Scope, str, _Mention | None], list[cst.Name]] = defaultdict(list)
        for mention, scope in self._scopes.items():
            if isinstance(mention, cst.Name) and mention not in self._stored:
                name = identifier(mention)
                owner, binding = scope.owner_of(name), next(iter(self._sure_bindings[mention]), None)
                self._reads[owner, name].append(mention)
                self._reads_by_binding[owner, name, binding].append(mention)

    def reads_after(self, mention: _Mention) -> list[cst.Name]:
        """The reads that may get the value which is assigned, or read, at `mention`."""
        name, scope = _name_of(mention), self._scopes[mention]
        owner, reads = scope.owner_of(name), self._reads_by_binding
        if name in scope.declared or not self._sure_bindings[mention]:
            return self._reads[owner, name]
        nearest, *outer = self._sure_bindings[mention]
        # Once the block ends, reads go by an outer assignment. In a loop, earlier lines run again.
        loops = [node for node in self.tree.parents(mention) if isinstance(node, cst.For | cst.While)]
        start = self.tree.span(loops[-1] if loops else mention)[:2]
        later = [read for sure in outer for read in reads[owner, name, sure] if self.tree.span(read) > start]
        return [*reads[owner, name, nearest], *later, *reads[owner, name, None]]

    def is_surely_bound(self, read: cst.Name) -> bool:
        """Whether every path to `read` assigns its variable, or has it as a parameter."""
        return bool(self._sure_bindings.get(read))

    def is_read_only_in(self, target: cst.CSTNode, block: cst.CSTNode) -> bool:
        """Whether `target` is a variable, and no code outside `block` reads what it is assigned."""
        return isinstance(target, cst.Name) and all(
            block in self.tree.parents(read) for read in self.reads_after(target)
        )

    def is_top_level(self, name: cst.Name) -> bool:
        return self._scopes[name].owner_of(identifier(name)).parent is None

    def attribute_reads(self, name: str, written: cst.Attribute | None) -> list[cst.Attribute]:
        """The reads of `.name` on any object. Where `written` is `self.name`, other classes' are left out."""
        by_class = self._attribute_reads[name]
        if root := self._root_class(written) if written else None:
            return [*by_class.get(root, ()), *by_class.get(None, ())]
        return [read for reads in by_class.values() for read in reads]

    def function_around(self, node: cst.CSTNode) -> cst.FunctionDef | cst.Lambda | None:
        around = self.tree.parents(node)
        return next((outer for outer in around if isinstance(outer, cst.FunctionDef | cst.Lambda)), None)

    def _root_class(self, attribute: cst.Attribute) -> cst.ClassDef | None:
        """For `self.name` in a method, the most distant ancestor of its class that this file defines."""
        method = self.function_around(attribute)
        if not (isinstance(method, cst.FunctionDef) and method.params.params):
            return None
        if getattr(attribute.value, "value", None) != method.params.params[0].name.value:
            return None
        owner = self.tree.parent(self.tree.parent(method) or method)  # the class holds a block of methods
        while isinstance(owner, cst.ClassDef):
            names = (base.value.value for base in owner.bases if isinstance(base.value, cst.Name))
            bases = filter(None, map(self._classes.get, names))
            earlier = next((base for base in bases if self.tree.span(base) < self.tree.span(owner)), None)
            if earlier is None:
                return owner
            owner = earlier
        return None

    def _visit(self, node: cst.CSTNode, scope: _Scope, bindings: _Bindings) -> None:
        self._stored.update(targets(node))
        match node:
            case cst.Name() if node.value not in KEYWORD_CONSTANTS:
                self._note(node, scope, bindings)
            case cst.Attribute() if node not in self._stored:
                by_class = self._attribute_reads[identifier(node.attr)]
                by_class.setdefault(self._root_class(node), []).append(node)
                self._visit(node.value, scope, bindings)
            case cst.Global() | cst.Nonlocal():
                names = (identifier(item.name) for item in node.names)
                scope.declared.update(dict.fromkeys(names, isinstance(node, cst.Global)))
            case cst.Assign():
                self._visit(node.value, scope, bindings)
                for target in node.targets:
                    self._bind_targets(target, scope, bindings)
            case cst.TypeAlias():
                self._bind(node.name, scope, bindings)
            case cst.For():
                self._visit(node.iter, scope, bindings)
                self._bind_targets(node, scope, bindings)
                for block in filter(None, (node.body, node.orelse)):
                    self._visit(block, scope, bindings)
            case cst.FunctionDef() | cst.Lambda():
                self._visit_function(node, scope, bindings)
            case _ if isinstance(node, Comprehension):
                self._visit_comprehension(node, scope, bindings.new_child())
            case _:
                inside = bindings.new_child() if isinstance(node, cst.BaseSuite) else bindings
                for child in children(node):
                    self._visit(child, scope, inside)

    def _visit_function(self, node: cst.FunctionDef | cst.Lambda, scope: _Scope, bindings: _Bindings) -> None:
        inner, parameters = _Scope(scope), _Bindings()
        for parameter in children(node.params):
            if isinstance(parameter, cst.Param):
                self._bind(parameter, inner, parameters)
                if parameter.default:
                    self._visit(parameter.default, scope, bindings)
        for decorator in getattr(node, "decorators", ()):
            self._visit(decorator, scope, bindings)
        self._visit(node.body, inner, parameters)

    def _visit_comprehension(self, node: Comprehension, scope: _Scope, bindings: _Bindings) -> None:
        inner = _Scope(scope)
        clause: cst.CompFor | None = node.for_in
        while clause:
            self._visit(clause.iter, scope if clause is node.for_in else inner, bindings)
            self._bind_targets(clause, inner, bindings)
            for condition in clause.ifs:
                self._visit(condition, inner, bindings)
            clause = clause.inner_for_in
        for result in (node.key, node.value) if isinstance(node, cst.DictComp) else (node.elt,):
            self._visit(result, inner, bindings)

    def _bind_targets(self, storing: cst.CSTNode, scope: _Scope, bindings: _Bindings) -> None:
        for target in targets(storing):
            self._stored.add(target)
            if isinstance(target, cst.Name):
                self._bind(target, scope, bindings)
            else:
                self._visit(target, scope, bindings)

    def _bind(self, target: _Mention, scope: _Scope, bindings: _Bindings) -> None:
        self._stored.add(target)
        if (name := _name_of(target)) not in scope.declared:
            bindings[name] = target
        self._note(target, scope, bindings)

    def _note(self, mention: _Mention, scope: _Scope, bindings: _Bindings) -> None:
        name = _name_of(mention)
        self._scopes[mention] = scope
        self._sure_bindings[mention] = [block[name] for block in bindings.maps if name in block]
        if mention in self._stored:
            scope.bound.add(name)


def _name_of(mention: _Mention) -> str:
    return identifier(mention if isinstance(mention, cst.Name) else mention.name)


@remembered
def variables_in(program: Program, path: str) -> FileVariables:
    return FileVariables(path, program.tree(path))
