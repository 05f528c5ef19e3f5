"""Tell from a file's `ast` tree which major version of Python it needs."""

import ast
import re
from collections.abc import Iterator

_OLD_BUILTINS = frozenset({"basestring", "execfile", "raw_input", "unichr", "unicode", "xrange"})
_OLD_METHODS = frozenset({"has_key", "iterkeys", "itervalues"})  # pandas has an `iteritems`
_OLD_IMPORTS = re.compile(
    r"(?:ConfigParser|Queue|StringIO|Tkinter|__builtin__|cPickle|cStringIO|urllib2|urlparse)(?:\.\w+)?"
    r"|itertools\.(?:ifilter|imap|izip|izip_longest)"
)
_VERSION_TEST = re.compile(r"version|py(?:thon)?_?[23]", re.IGNORECASE)

_NEW_NODES = frozenset({
    "AnnAssign", "AsyncFor", "AsyncFunctionDef", "AsyncWith", "Await", "JoinedStr", "MatMult", "Match",
    "NamedExpr", "Nonlocal", "TemplateStr", "TryStar", "TypeAlias", "YieldFrom",
})  # fmt: skip
_NEW_FIELDS = ("annotation", "cause", "kwonlyargs", "posonlyargs", "returns", "type_params")


def needs_python_3(tree: ast.AST, *, has_print_function: bool) -> bool:
    """Whether `tree` has syntax that Python 2 refuses."""
    for node in ast.walk(tree):
        if type(node).__name__ in _NEW_NODES or any(getattr(node, name, None) for name in _NEW_FIELDS):
            return True
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                if any(isinstance(item, ast.Starred) for item in items):
                    return True
            case ast.Dict(keys=keys) if None in keys:
                return True
            case ast.ImportFrom(module="__future__", names=names):
                if any(alias.name in ("annotations", "generator_stop") for alias in names):
                    return True
            case ast.ClassDef(keywords=[_, *_]):
                return True
            case ast.Call(args=arguments) if any(isinstance(item, ast.Starred) for item in arguments[:-1]):
                return True
            case ast.Call(func=ast.Name(id="print"), keywords=[_, *_]) if not has_print_function:
                return True
    return False


def needs_python_2(tree: ast.Module) -> bool:
    """Whether code that Python 3 can parse uses something that it lacks, without a fallback."""
    missing = _OLD_BUILTINS.difference(map(_bound_name, ast.walk(tree)))
    for node in _unguarded(tree):
        match node:
            case ast.Name(id=name) if name in missing:
                return True
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _OLD_METHODS:
                if not (isinstance(owner, ast.Name) and owner.id == "six"):
                    return True
            case ast.Import(names=names) if any(_OLD_IMPORTS.fullmatch(alias.name) for alias in names):
                return True
            case ast.ImportFrom(module=module, names=names, level=0):
                if any(_OLD_IMPORTS.fullmatch(f"{module}.{alias.name}") for alias in names):
                    return True
            case ast.BinOp(left=ast.Name(id="print"), op=ast.RShift()):
                return True
            # Python 3.14 reads `except A, error:` too, as two classes.
            case ast.ExceptHandler(type=ast.Tuple(elts=[first, ast.Name(id=name)]) as caught):
                if name.islower() and caught.col_offset == first.col_offset:
                    return True
    return False


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.FunctionDef(name=name):
            return name
        case ast.alias():
            return node.asname or node.name
    return None


def _unguarded(tree: ast.Module) -> Iterator[ast.AST]:
    """The nodes outside the `try` statements and tests of the version by which code serves both versions."""
    pending: list[ast.AST] = [tree]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.Try) and node.handlers:
            yield from node.handlers
            pending += [*node.orelse, *node.finalbody]
            pending += [part for part in node.body if isinstance(part, ast.For | ast.While | ast.With)]
        elif not (isinstance(node, ast.If | ast.IfExp) and _tests_version(node.test)):
            pending += ast.iter_child_nodes(node)


def _tests_version(test: ast.expr) -> bool:
    names = (getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(test))
    return any(map(_VERSION_TEST.search, names))
