"""What a call runs when its callee comes from a look-up by name that could not be followed to its end.

Projects' loaders search folders, try each way to split a dotted name, or ask a library's registry. The name
that went in, and the definitions that the project has, still tell what comes out.
"""

import posixpath
from collections import Counter
from functools import lru_cache

from trainlint import syntax
from trainlint.interpreter.alternatives import direct_options, options
from trainlint.interpreter.evaluation.imports import module_named
from trainlint.interpreter.evaluation.locating import definitions_named, homes_of, locate
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.evaluation.reflection import namespace_owner
from trainlint.interpreter.evaluation.spelling import SPLITTING_METHODS, usual_texts
from trainlint.interpreter.layout import folder_of
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Element,
    Function,
    Instance,
    Item,
    Module,
    Operation,
    Value,
)
from trainlint.syntax.traversal import walk

_IMPORTS = frozenset({"importlib.import_module", "builtins.__import__", "importlib.util.module_from_spec"})
_MAX_NAMESAKES = 3  # each is followed in full, as the entries of a small dict are
_MAX_HOMES = 24  # files that are run to see whether their classes extend one another
_MAX_SOURCES = 80  # values looked at to find the text that a name was cut from


def likely_callees(machine: Machine, callee: Value, at: syntax.Syntax) -> list[Value]:
    """The classes and functions that the look-ups among the options of `callee` most likely give."""
    found = [made for option in options(callee) for made in _looked_up(machine, option, at)]
    return list({made.qualified if type(made) is Api else made: made for made in found}.values())


def registered_as(machine: Machine, name: Value) -> list[Value]:
    """The project's definitions with the name `name` that a decorator may have put in a registry."""
    found: list[Value] = []
    for text in usual_texts(machine, name):
        homes = [path for path, definition in homes_of(machine, text).items() if _registers(definition)]
        if len(homes) == 1:
            found += definitions_named(machine, text, homes)
    return found


def _registers(definition: syntax.Class | syntax.Function) -> bool:
    names = (part for mark in definition.decorators for part in walk(mark))
    return any(
        "regist" in part.name.lower() for part in names if isinstance(part, (syntax.Name, syntax.Attribute))
    )


def _looked_up(machine: Machine, value: Value, at: syntax.Syntax) -> list[Value]:
    match value:
        case Attribute(base=owner) if loader := _open_import(owner):
            wholes = [text for text in _cut_from(machine, loader.subject) if value.attribute in text]
            return _located(machine, wholes, at) or _namesakes(machine, loader, value.attribute)
        case Call(api="builtins.getattr", arguments=[owner, name, *_]):
            if loader := _open_import(owner):
                parts = _cut_from(machine, name)
                wholes = [text for text in _cut_from(machine, loader.subject) if text in parts]
                return _located(machine, wholes, at) or [
                    made for text in usual_texts(machine, name) for made in _namesakes(machine, loader, text)
                ]
            return _only_definition(machine, owner, name)
        case Call(api="pydoc.locate" | "pkgutil.resolve_name", arguments=[name, *_]):
            return _located(machine, usual_texts(machine, name), at)
        case Item(base=table, key=name) | Call(method="get", receiver=Value() as table, arguments=[name, *_]):
            if owner_of_table := namespace_owner(machine, table):
                return _only_definition(machine, owner_of_table, name)
            return registered_as(machine, name) if _is_registry(table) else []
    return []


def _is_registry(table: Value) -> bool:
    """Whether `table` is a library's constant, such as `MODELS`, or is made by a class like `Registry`."""
    if type(table) is Api:
        return table.written.rpartition(".")[2].isupper()
    maker = table.api if type(table) is Call else table.of.name if type(table) is Instance else None
    return "regist" in (maker or "").lower()


def _open_import(module: Value) -> Call | None:
    """The call that has imported `module`, if it is not known which file that is."""
    for option in options(module):
        if type(option) is Call and option.api in _IMPORTS:
            return option
    return None


def _located(machine: Machine, texts: list[str], at: syntax.Syntax) -> list[Value]:
    dotted = (text.replace(":", ".").replace("@", ".") for text in texts)
    found = (locate(machine, text, at) for text in dotted if "." in text)
    return [made for made in found if type(made) in (Api, Class, Function) or getattr(made, "wrapped", None)]


def _cut_from(machine: Machine, name: Value | None) -> list[str]:
    """The texts that `name` is made of pieces of, as `".".join(path.split(".")[:-1])` is of `path`."""
    texts: list[str] = []
    sources = [name] if name else []
    for source in sources:
        if type(source) is Call and source.method in SPLITTING_METHODS and source.receiver:
            texts += usual_texts(machine, source.receiver)
        if len(sources) < _MAX_SOURCES:
            sources += [piece for piece in _pieces(source) if piece not in sources]
    return list(dict.fromkeys(texts))


def _pieces(value: Value) -> list[Value]:
    if alternatives := direct_options(value):
        return alternatives
    match value:
        case Call(method="join", arguments=[inner]) | Item(base=inner) | Element(source=inner):
            return [inner]
        case Call(method=method, receiver=Value() as inner) if method == "pop" or method in SPLITTING_METHODS:
            return [inner]
        case Container():
            return value.contents
    return []


def _namesakes(machine: Machine, loader: Call, name: str) -> list[Value]:
    """The definitions of `name` in the files that `loader` may import, or the one that most others extend."""
    folder = _folder(machine, loader)
    if folder is None:
        return []
    homes = [
        path
        for path, definition in homes_of(machine, name, folder).items()
        if folder or type(definition) is syntax.Class  # any file may have a `main` or a `build`
    ]
    found = definitions_named(machine, name, homes) if len(homes) <= _MAX_HOMES else []
    if len(found) <= _MAX_NAMESAKES:
        return found
    heirs = Counter(base for made in found if type(made) is Class for base in made.mro if base in found)
    return [base for base, count in heirs.most_common(1) if 2 * count > len(found)]


def _folder(machine: Machine, loader: Call) -> str | None:
    """The folder that `loader` imports from: "" if that may be any, and None if it is a library's."""
    start = _start(loader.subject) if loader.api != "importlib.util.module_from_spec" else ""
    package, dot, _ = start.rpartition(".")
    if not dot:
        return ""
    if not package:
        return posixpath.dirname(loader.context.path)
    module = module_named(machine, package)
    return folder_of(module.path) if type(module) is Module else None


def _start(name: Value | None) -> str:
    """The text that a computed `name` is known to start with."""
    match name:
        case Constant(value=str(text)):
            return text.partition("{")[0].partition("%")[0]
        case Operation(symbol="format" | "+", operands=[first, *_]):
            return _start(first)
        case Call(method="format"):
            return _start(name.receiver)
    return ""


def _only_definition(machine: Machine, module: Value, name: Value) -> list[Value]:
    """What `getattr(module, name)` must be, if the file defines just one thing that is not a helper."""
    if (
        type(module) is not Module
        or folder_of(module.path) is not None
        or module.path == machine.context.path
    ):
        return []  # a package, or the file that asks, offers what it imports
    if usual_texts(machine, name):
        return []
    offered = _offered(machine.project.summary(module.path))
    return definitions_named(machine, offered[0], [module.path]) if len(offered) == 1 else []


@lru_cache(64)
def _offered(summary: syntax.Summary) -> list[str]:
    """The public classes and functions of a file that none of its other statements uses."""
    users = Counter(
        name
        for statement in summary.body
        for name in {part.name for part in walk(statement) if type(part) is syntax.Name}
        if name != getattr(statement, "name", None)
    )
    defined = (made.name for made in summary.body if isinstance(made, (syntax.Class, syntax.Function)))
    return [name for name in defined if not name.startswith("_") and not users[name]]
