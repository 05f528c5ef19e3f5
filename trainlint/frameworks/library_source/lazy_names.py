"""Read the usual forms of a module's `__getattr__`, which imports names when they are first used."""

from collections.abc import Iterator

from astroid import nodes


def lazy_imports(module: nodes.Module, name: str) -> list[nodes.NodeNG]:
    """The imports of `name` inside `__getattr__`, as in `if name == "fft": import pkg.fft as fft`."""
    return [
        binding
        for hook in module.locals.get("__getattr__", ())
        if isinstance(hook, nodes.FunctionDef)
        for binding in hook.locals.get(name, ())
        if isinstance(binding, (nodes.Import, nodes.ImportFrom))
    ]


def lazy_names(module: nodes.Module) -> Iterator[str]:
    """The names that the tables of `__getattr__` list. See `lazy_sources` for their forms."""
    for table in _tables(module):
        for key, value in table.items:
            is_listing = isinstance(value, (nodes.List, nodes.Tuple, nodes.Set))
            yield from filter(None, map(_text, value.elts if is_listing else [key]))


def lazy_sources(module: nodes.Module, name: str) -> Iterator[str]:
    """The modules that the tables of `__getattr__` give for `name`, which may be relative.

    A table is either `{"Net": ".models"}` or `{".models": ["Net"]}`.
    """
    for table in _tables(module):
        for key, value in table.items:
            if isinstance(value, (nodes.List, nodes.Tuple, nodes.Set)):
                source = _text(key) if name in map(_text, value.elts) else None
            else:
                source = _text(value) if _text(key) == name else None
            if source:
                yield source


def _tables(module: nodes.Module) -> Iterator[nodes.Dict]:
    """The dicts of `module` that the definition of `__getattr__` names."""
    for hook in module.locals.get("__getattr__", ()):
        for mention in hook.statement().nodes_of_class(nodes.Name):
            for binding in module.locals.get(mention.name, ()):
                match binding.parent:
                    case (
                        nodes.Assign(value=nodes.Dict() as table)
                        | nodes.AnnAssign(value=nodes.Dict() as table)
                    ):
                        yield table


def _text(node: nodes.NodeNG) -> str | None:
    return node.value if isinstance(node, nodes.Const) and isinstance(node.value, str) else None
