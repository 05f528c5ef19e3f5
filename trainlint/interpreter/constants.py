"""Ask astroid for constants that following cannot work out, such as enum members and formatted text.

This is the only module that uses astroid. It sees one file's text, and can import nothing.
"""

import sys
from functools import cache, lru_cache
from typing import Any

from trainlint.findings import Span
from trainlint.sources.nesting import overflows_parser
from trainlint.syntax import Scalar


def infer_constant(text: str, span: Span) -> Scalar:
    """The one value of the expression at `span`, or none."""
    astroid = _confined_astroid()
    try:
        values = _expressions(text)[span].inferred()
    except MemoryError:
        raise  # "unknown" would be cached
    except Exception as error:  # astroid fails in many ways on unusual code, and each only means "unknown"
        if isinstance(error.__cause__, MemoryError) and not overflows_parser(text):
            raise MemoryError from error
        return None
    value = values[0].value if len(values) == 1 and isinstance(values[0], astroid.nodes.Const) else None
    return value if isinstance(value, (bool, int, float, str)) else None


@lru_cache(maxsize=4)
def _expressions(text: str) -> dict[Span, Any]:
    astroid = _confined_astroid()
    module = astroid.builder.AstroidBuilder(astroid.MANAGER).string_build(text, modname="checked")
    del astroid.MANAGER.astroid_cache["checked"]  # it caches by name, and many files share one
    sorts = (astroid.nodes.Call, astroid.nodes.Attribute, astroid.nodes.Subscript, astroid.nodes.BinOp)
    return {(n.lineno, n.col_offset, n.end_lineno, n.end_col_offset): n for n in module.nodes_of_class(sorts)}


@cache
def _confined_astroid() -> Any:
    import astroid
    import astroid.builder

    manager = astroid.MANAGER

    def from_standard_library(name: str | None, *_: object, **__: object) -> Any:
        if name not in ("builtins", "enum", "collections") or name not in sys.modules:
            raise astroid.AstroidImportError(modname=name)
        return manager.astroid_cache.get(name) or manager.ast_from_module(sys.modules[name], name)

    manager.ast_from_module_name = from_standard_library
    return astroid
