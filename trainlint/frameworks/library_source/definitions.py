"""Follow a dotted name through a library's imports and assignments to the place that defines it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Literal

from astroid import nodes

from trainlint.frameworks.library_source.files import ModuleFiles, find_module, module_names
from trainlint.frameworks.library_source.lazy_names import lazy_imports, lazy_names, lazy_sources

# A "value" is what only running would tell, such as the result of a call. An "unreadable" name is imported
# from compiled code that has no stub, or from a module that is absent or does not parse.
DefinitionKind = Literal["module", "class", "function", "value", "unreadable"]
_CODE = ("class", "function")


@dataclass(frozen=True)
class Definition:
    """What a name stands for. Two names have equal definitions if one is a re-export of the other."""

    name: str  # the dotted name at the place of definition, such as `torch.optim.adam.Adam`
    kind: DefinitionKind
    path: Path | None = None
    node: nodes.NodeNG | None = field(default=None, compare=False, repr=False)

    @property
    def is_readable(self) -> bool:
        return self.kind in ("module", "class", "function")


class LibrarySource:
    """The packages in the folders `search_paths`. Of two with one name, the earlier is read.

    A top-level package for whose name `is_skipped` holds is taken to be absent.
    """

    def __init__(
        self, search_paths: Iterable[Path], is_skipped: Callable[[str], bool] = lambda _: False
    ) -> None:
        self._is_skipped = is_skipped
        self._search_paths = tuple(search_paths)
        self._modules: dict[str, ModuleFiles | None] = {}
        self._ancestors: dict[Definition, list[Definition]] = {}
        self._exports: dict[nodes.Module, tuple[set[str], bool]] = {}
        self._under_way: set[tuple[nodes.NodeNG, str]] = set()  # imports may go round in circles

    def find(self, name: str) -> Definition | None:
        """The definition of the dotted `name`, or none if the source does not show that name."""
        parent, _, last = name.rpartition(".")
        if not parent:
            return self._module(name)
        # `from .adam import adam` hides the submodule from attribute access, but not from imports.
        owners = filter(None, (self.find(parent), self._module(parent)))
        return next(filter(None, (self.member(owner, last) for owner in owners)), None)

    def member(self, owner: Definition, name: str) -> Definition | None:
        """The attribute `name` of a module, class or instance. It may be a submodule, or inherited."""
        if owner.kind == "module":
            return _best(self._module_members(owner.name, name))
        for body in self._bodies(self._class_of(owner) or owner):
            if found := _best(self._bound(body, name)):
                return found
        return None

    def modules(self, package: str) -> Iterator[Definition]:
        """`package` and the modules under it, the shallower first. None of them is parsed for this."""
        names, seen = [package], set[Path]()  # links may lead round in circles
        for name in names:
            if (module := self._module(name)) and (files := self._files(name)):
                yield module
                folders = [folder for folder in files.folders if folder.resolve() not in seen]
                seen.update(folder.resolve() for folder in folders)
                names += (f"{name}.{stem}" for stem in module_names(folders))

    def public_names(self, module: Definition) -> list[str]:
        """The names in `module`, less the private ones and those that it imports for its own use."""
        names, trees = set(), self._trees(module.name)
        for tree in trees:
            used = set() if tree.package else {read.name for read in tree.nodes_of_class(nodes.Name)}
            own = (
                name
                for name, bindings in tree.locals.items()
                if name not in used or not all(map(_is_import, bindings))
            )
            names |= {*own, *_listed(tree)[0], *lazy_names(tree)}
        seen = set(trees)
        starring = [tree for tree in trees if tree.package or len(tree.locals) == 1]
        for tree in starring:
            for star in tree.locals.get("*", ()):
                starred = set(self._trees(_absolute(tree, star.level or 0, star.modname))) - seen
                names.update(name for other in starred for name in other.locals)
                seen |= starred
                starring += starred
        return sorted(
            name for name in names if isinstance(name, str) and name.isidentifier() and name[0] != "_"
        )

    def own_names(self, definition: Definition) -> Iterable[str]:
        """What the body of the class `definition` defines."""
        return definition.node.locals if isinstance(definition.node, nodes.ClassDef) else ()

    def made_in(self, definition: Definition) -> list[tuple[Definition, bool]]:
        """What the function or class `definition` calls, or names to call later, as in `layer=Linear`.

        Each comes with whether it is named outside any `if`.
        """
        code = definition.node if definition.kind in _CODE else None
        return [
            (found, not any(isinstance(around, nodes.If) for around in _around(name, code)))
            for name in (code.nodes_of_class((nodes.Name, nodes.Attribute)) if code else ())
            if _may_be_called(name) and (found := self._evaluate(name, name.statement()))
        ]

    def attributes_in(self, definition: Definition) -> set[str]:
        """The attributes that the function or class `definition` reads or sets, on whatever object."""
        kinds = nodes.Attribute, nodes.AssignAttr
        uses = definition.node.nodes_of_class(kinds) if definition.kind in _CODE and definition.node else ()
        return {use.attrname for use in uses}

    def effects_in(self, definition: Definition) -> set[str]:
        """What the function `definition` calls, sets or deletes, as written: `self.zero_grad`, `p.grad`."""
        kinds = nodes.Call, nodes.AssignAttr, nodes.DelAttr
        uses = definition.node.nodes_of_class(kinds) if definition.kind in _CODE and definition.node else ()
        return {(use.func if isinstance(use, nodes.Call) else use).as_string() for use in uses}

    def bases(self, definition: Definition) -> list[Definition]:
        """The direct base classes of `definition`. One that cannot be followed is "unreadable"."""
        node = definition.node
        if not isinstance(node, nodes.ClassDef):
            return []
        written = [base.value if isinstance(base, nodes.Subscript) else base for base in node.bases]
        return [self._evaluate(base, node) or Definition(base.as_string(), "unreadable") for base in written]

    def mro(self, definition: Definition) -> list[Definition]:
        """`definition` and its ancestors, depth first, but with a shared ancestor after its subclasses."""
        if definition not in self._ancestors:
            self._ancestors[definition] = [definition]  # for source in which a class inherits from itself
            ancestors = [ancestor for base in self.bases(definition) for ancestor in self.mro(base)]
            self._ancestors[definition] = [definition, *reversed(dict.fromkeys(reversed(ancestors)))]
        return self._ancestors[definition]

    def methods(self, definition: Definition) -> dict[str, Definition]:
        """The methods and properties of the class `definition` by name, with those that it inherits."""
        members = {
            name: self.member(definition, name) for body in self._bodies(definition) for name in body.locals
        }
        return {name: member for name, member in members.items() if member and member.kind == "function"}

    def _bodies(self, definition: Definition) -> Iterator[nodes.ClassDef]:
        """The class statements of `definition` and its ancestors, each followed by its twin in a stub."""
        for ancestor in self.mro(definition):
            if isinstance(node := ancestor.node, nodes.ClassDef):
                yield node
                for stub in self._trees(node.root().name)[1:] if node.parent is node.root() else ():
                    yield from (
                        twin for twin in stub.locals.get(node.name, ()) if isinstance(twin, nodes.ClassDef)
                    )

    def _class_of(self, value: Definition) -> Definition | None:
        """The class of `value`, if it is defined as in `_rng = Random()` or `_rng: Random`."""
        match value.node:
            case nodes.AssignName(
                parent=nodes.Assign(value=nodes.Call(func=of)) | nodes.AnnAssign(annotation=of)
            ):
                return self._evaluate(of, of.statement())
        return None

    def _files(self, name: str) -> ModuleFiles | None:
        if name not in self._modules:
            parent = name.rpartition(".")[0]
            package = self._files(parent) if parent else None
            folders = (
                package.folders if package else () if parent or self._is_skipped(name) else self._search_paths
            )
            self._modules[name] = find_module(name, folders)
        return self._modules[name]

    def _trees(self, module: str) -> list[nodes.Module]:
        files = self._files(module)
        return files.trees if files else []

    def _module(self, name: str) -> Definition | None:
        files = self._files(name)
        return Definition(name, "module", next(iter(files.sources), None)) if files else None

    def _module_members(self, module: str, name: str) -> Iterator[Definition | None]:
        """The candidates for `module.name`, the likeliest first."""
        trees = self._trees(module)
        for tree in trees:
            yield from self._bound(tree, name)
        yield self._module(f"{module}.{name}")
        for tree in trees:
            for binding in lazy_imports(tree, name):
                yield self._follow(binding, name)
            for source in lazy_sources(tree, name):
                yield self._lazily_imported(tree, source, name)

    def _bound(
        self, scope: nodes.LocalsDictNodeNG, name: str, before: nodes.NodeNG | None = None
    ) -> Iterator[Definition | None]:
        """What the statements of `scope` bind to `name`, from the last to the first."""
        bindings = [*scope.locals.get(name, ()), *scope.locals.get("*", ())]
        for binding in sorted(bindings, key=lambda binding: _precedence(binding, scope), reverse=True):
            if before and (binding.lineno or 0) >= before.lineno and not scope.root().is_stub:
                continue
            if isinstance(binding, nodes.DelName):
                if before is None and binding.statement().parent is scope:
                    return
            elif found := self._follow(binding, name):
                yield found
                if binding.statement().parent is scope and _replaces(binding):
                    return

    def _follow(self, binding: nodes.NodeNG, name: str) -> Definition | None:
        if (binding, name) in self._under_way:
            return None
        self._under_way.add((binding, name))
        found = self._target(binding, name)
        self._under_way.remove((binding, name))
        return found

    def _target(self, binding: nodes.NodeNG, name: str) -> Definition | None:
        match binding:
            case nodes.ClassDef():
                return _defined_by(binding, name, "class")
            case nodes.FunctionDef():
                return _defined_by(binding, name, "function")
            case nodes.Import():
                module = binding.real_name(name)
                return self._module(module) or Definition(module, "unreadable")
            case nodes.ImportFrom():
                return self._imported(binding, name)
            case nodes.AssignName(parent=nodes.Assign(value=value) | nodes.AnnAssign(value=value)) if value:
                found = self._evaluate(_undecorated(value, name), binding.statement())
                return found or _defined_by(binding, name, "value")
        return _defined_by(binding, name, "value")

    def _imported(self, statement: nodes.ImportFrom, name: str) -> Definition | None:
        module = _absolute(statement.root(), statement.level or 0, statement.modname)
        if statement.names[0][0] == "*":
            return _best(self._starred(module, name))
        original = statement.real_name(name)
        return _best(self._module_members(module, original)) or Definition(
            f"{module}.{original}", "unreadable"
        )

    def _starred(self, module: str, name: str) -> Iterator[Definition | None]:
        """The candidates for `name` after `from module import *`. A computed `__all__` hides nothing."""
        for tree in self._trees(module):
            if tree not in self._exports:
                self._exports[tree] = _listed(tree)
            listed, is_complete = self._exports[tree]
            if name in listed:
                yield from self._module_members(module, name)
            elif not is_complete and not name.startswith("_"):
                yield from self._bound(tree, name)

    def _lazily_imported(self, tree: nodes.Module, source: str, name: str) -> Definition | None:
        relative = source.lstrip(".")
        for module in (_absolute(tree, len(source) - len(relative), relative), f"{tree.name}.{relative}"):
            if (tree, name) not in self._under_way and self._files(module):
                self._under_way.add((tree, name))
                found = _best(self._module_members(module, name))
                self._under_way.remove((tree, name))
                return found
        return None

    def _evaluate(self, expression: nodes.NodeNG, statement: nodes.NodeNG) -> Definition | None:
        """What a name or dotted name in `statement` stands for."""
        match expression:
            case nodes.Name(name=name):
                for scope in (statement.parent.scope(), statement.root()):
                    if found := _best(self._bound(scope, name, statement)):
                        return found
                return _best(self._module_members("builtins", name))
            case nodes.Attribute(expr=base, attrname=name) if owner := self._evaluate(base, statement):
                if owner.kind == "unreadable":
                    return Definition(f"{owner.name}.{name}", "unreadable")
                return self.member(owner, name)
        return None


def _best(candidates: Iterable[Definition | None]) -> Definition | None:
    """The first readable one of `candidates`, or else the first. A stub may show what the code does not."""
    first = None
    for candidate in filter(None, candidates):
        if candidate.is_readable:
            return candidate
        first = first or candidate
    return first


def _defined_by(binding: nodes.NodeNG, name: str, kind: DefinitionKind) -> Definition:
    return Definition(f"{binding.parent.scope().qname()}.{name}", kind, Path(binding.root().file), binding)


def _precedence(binding: nodes.NodeNG, scope: nodes.LocalsDictNodeNG) -> list[tuple[bool, int]]:
    """Later statements win, but `except` and `else` hold fallbacks, so they lose to their `try` or `if`."""
    order = []
    while (parent := binding.parent) and binding is not scope:
        is_else = isinstance(parent, nodes.If) and binding in parent.orelse
        order.append((not is_else and not isinstance(binding, nodes.ExceptHandler), binding.lineno or 0))
        binding = parent
    return order[::-1]


def _around(node: nodes.NodeNG, top: nodes.NodeNG) -> Iterator[nodes.NodeNG]:
    return takewhile(lambda parent: parent is not top, node.node_ancestors())


def _may_be_called(name: nodes.NodeNG) -> bool:
    """False in an annotation or in `isinstance(layer, Linear)`, and for the `nn` of `nn.Linear`."""
    match name.parent:
        case nodes.Call(func=callee):
            return callee is name or callee.as_string().endswith("partial")
        case nodes.Arguments(defaults=defaults, kw_defaults=keyword_defaults):
            return name in (*(defaults or ()), *(keyword_defaults or ()))
    return isinstance(name.parent, (nodes.Assign, nodes.BoolOp, nodes.IfExp))


def _is_import(binding: nodes.NodeNG) -> bool:
    return isinstance(binding, (nodes.Import, nodes.ImportFrom))


def _replaces(binding: nodes.NodeNG) -> bool:
    """False for a bare annotation such as `name: int`, which leaves an earlier binding in force."""
    return not (isinstance(binding.parent, nodes.AnnAssign) and binding.parent.value is None)


def _undecorated(value: nodes.NodeNG, name: str) -> nodes.NodeNG:
    """The inner `name` of `name = decorator(name)`. Any other `value` is returned as it is."""
    inner = value
    while isinstance(inner, nodes.Call) and inner.args:
        inner = inner.args[0]
    return inner if isinstance(inner, nodes.Name) and inner.name == name else value


def _absolute(importer: nodes.Module, level: int, module: str) -> str:
    """The full name of `module`, written after `level` dots in `importer`."""
    if not level:
        return module
    package = importer.name.split(".") if importer.package else importer.name.split(".")[:-1]
    return ".".join(filter(None, [*package[: max(0, len(package) - level + 1)], module]))


def _listed(module: nodes.Module) -> tuple[set[str], bool]:
    """The names that `module` writes out for its `__all__`, and whether it can have no others."""
    bindings = module.locals.get("__all__", ())
    values = [getattr(binding.parent, "value", None) for binding in bindings]
    displays = [value for value in values if isinstance(value, (nodes.List, nodes.Tuple))]
    items = [item for display in displays for item in display.elts]
    names = [item.value for item in items if isinstance(item, nodes.Const)]
    is_literal = 0 < len(displays) == len(values) and len(names) == len(items)
    return set(names), is_literal and not any(map(_extends_exports, module.body))


def _extends_exports(statement: nodes.NodeNG) -> bool:
    """Whether `statement` does something like `__all__.extend(names)`."""
    if isinstance(statement, (nodes.FunctionDef, nodes.ClassDef)):
        return False
    reads = statement.nodes_of_class(nodes.Attribute)
    return any(isinstance(read.expr, nodes.Name) and read.expr.name == "__all__" for read in reads)
