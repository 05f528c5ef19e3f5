"""What the code does with the list or dict in an attribute of a model.

This reads the code as written. The trace folds `layers + more` into a new list, and skips some methods.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import children, parts_of, syntax, walk
from trainlint.api.trace import Class, Frame, Site

_ITERATING_FUNCTIONS = frozenset({"enumerate", "iter", "len", "list", "print", "reversed", "tuple", "zip"})
_ITERATING_METHODS = frozenset({"items", "keys", "values"})
_ADDING_METHODS = frozenset({"append", "extend", "insert", "update"})

# "reads" is what a `ModuleList` or a `ModuleDict` does just as a list or a dict: iterate, index and test.
Action = Literal["reads", "adds", "sets", "other"]


@dataclass(frozen=True)
class Mention:
    action: Action
    site: Site
    method: str | None = None  # for `self.layers`, the method that it is written in; none for other objects
    class_name: str | None = None


def mentions(program: Program, model_class: Class, attribute: str) -> Iterator[Mention]:
    """The mentions of `attribute` on any object that may be an instance of `model_class`."""
    subclasses = _subclasses(program).get(model_class, ())
    related = {ancestor for subclass in (model_class, *subclasses) for ancestor in subclass.mro}
    names = {relative.definition.name for relative in related if relative.definition}
    for path in sorted(
        {program.path, *_followed_paths(program), *(relative.context.path for relative in related)}
    ):
        for mention in _file(program, path).mentions(attribute):
            if mention.class_name is None or mention.class_name in names:
                yield mention


@remembered
def _subclasses(program: Program) -> dict[Class, list[Class]]:
    return grouped((ancestor, subclass) for subclass in program.trace.classes for ancestor in subclass.mro)


@remembered
def _followed_paths(program: Program) -> set[str]:
    return {frame.path for frame in program.events(Frame) if frame.root.kind != "import"}


@remembered
def _file(program: Program, path: str) -> "_File":
    return _File(path, program.summary(path).body)


class _File:
    def __init__(self, path: str, body: list[syntax.Statement]) -> None:
        parts = [part for statement in body for part in walk(statement)]
        self._path = path
        self._parents = {child: part for part in parts for child in children(part)}
        self._by_attribute = grouped((name, part) for part in parts if (name := _attribute_named_by(part)))

    def mentions(self, attribute: str) -> Iterator[Mention]:
        for code in self._by_attribute.get(attribute, ()):
            site = self._path, code.number
            if isinstance(code, syntax.Attribute):
                yield Mention(self._action(code), site, *self._method_of_self(code))
            else:
                yield Mention("other", site)

    def _function_around(self, code: syntax.Syntax) -> syntax.Function | None:
        while code in self._parents:
            code = self._parents[code]
            if isinstance(code, syntax.Function) and code.name != "<lambda>":
                return code
        return None

    def _method_of_self(self, code: syntax.Attribute) -> tuple[str | None, str | None]:
        """The names of the method and the class, if `code` is an attribute of that method's `self`."""
        method = self._function_around(code)
        if method and method.parameters and isinstance(owner := self._parents.get(method), syntax.Class):
            is_self = isinstance(code.base, syntax.Name) and code.base.name == method.parameters[0].name
            return (method.name, owner.name) if is_self else (None, None)
        return None, None

    def _is_target(self, code: syntax.Syntax) -> bool:
        """Whether `code` is assigned to or deleted."""
        match parent := self._parents.get(code):
            case syntax.Display() | syntax.Starred():
                return self._is_target(parent)
            case syntax.Assign() | syntax.Delete():
                return code in parent.targets
            case syntax.Augment() | syntax.Repeat() | syntax.Clause() | syntax.Walrus():
                return code is parent.target
            case syntax.With():
                return any(code is target for _, target in parent.items)
        return False

    def _action(self, code: syntax.Syntax, follows_alias: bool = True) -> Action:
        parent = self._parents.get(code)
        if isinstance(parent, syntax.Delete):
            return "other"
        if self._is_target(code):
            return "adds" if isinstance(parent, syntax.Augment) and parent.symbol == "+" else "sets"
        match parent:
            case syntax.Repeat() | syntax.Clause() | syntax.Starred() | syntax.If() | syntax.Assert():
                return "reads"
            case syntax.Operator(symbol="not" | "is" | "is not" | "in" | "not in"):
                return "reads"
            case syntax.Assign(targets=[syntax.Display()]):
                return "reads"
            case syntax.Conditional() if code is parent.test:
                return "reads"
            case syntax.Call(callee=syntax.Name(name=name)) if name in _ITERATING_FUNCTIONS:
                return "reads" if code in parent.arguments else "other"
            case syntax.Attribute(name=method) if method in _ITERATING_METHODS | _ADDING_METHODS:
                return "adds" if method in _ADDING_METHODS else "reads"
            case syntax.Subscript(key=index) if self._is_target(parent):
                is_deleted = isinstance(self._parents[parent], syntax.Delete)
                return "other" if is_deleted or isinstance(index, syntax.Slice) else "adds"
            case syntax.Subscript(key=index):
                return self._action(parent, follows_alias) if isinstance(index, syntax.Slice) else "reads"
            case syntax.Assign(targets=[syntax.Name() as alias]) if follows_alias:
                return "reads" if self._is_only_read(alias) else "other"
        return "other"

    def _is_only_read(self, alias: syntax.Name) -> bool:
        function = self._function_around(alias)
        return function is not None and all(
            name is alias or self._action(name, follows_alias=False) == "reads"
            for name in parts_of(function, syntax.Name)
            if name.name == alias.name
        )


def _attribute_named_by(code: syntax.Syntax) -> str | None:
    match code:
        case syntax.Attribute(name=name):
            return name
        case syntax.Call(
            callee=syntax.Name(name="getattr" | "setattr"), arguments=[_, syntax.Constant() as key, *_]
        ):
            return str(key.value)
    return None
