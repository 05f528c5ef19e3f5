"""What expressions evaluate to. Values link to those they were made from, so they form the data flow."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from trainlint import syntax
from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.roles import Parameter, Role
from trainlint.frameworks.rows import NO_ROW, RECEIVER, Kind, Row
from trainlint.interpreter.contexts import Loop, Node, Scope


class Cells:
    """Mutable slots: the variables of a call, the attributes of an object or the items of a container."""

    __slots__ = ("are_items", "born", "times", "values")

    def __init__(self, born: int, are_items: bool = False) -> None:
        self.born = born  # the time on the memory's clock when they were made
        self.are_items = are_items  # or attributes of a foreign object: any callee may write those
        self.values: dict[Hashable, Value] = {}
        self.times: dict[Hashable, int] = {}  # when each was last written


class Value(Node):
    """The result of an expression. Values compare by identity."""

    name: str | None = None  # the first name that it was bound to
    attributes: Cells | None = None  # what the program has assigned to its attributes
    parts: dict[Hashable, Value] | None = None  # one representative for each attribute and item read


class Unknown(Value):
    """A value of unknown origin, such as a parameter of an entry or a name from a missing file."""

    LINKS = ("default",)

    default: Value | None = None
    annotated: Kind | None = None


class Constant(Value):
    """A number, string, boolean or `None` whose value is known."""

    folded_from: list[Value] | None = None  # the operands, if it is the result of an operator

    def __init__(self, value: syntax.Scalar) -> None:
        self.value = value


class Api(Value):
    """A library's module, class or function.

    `qualified` is its canonical name, `written` the imported one.
    """

    def __init__(self, qualified: str, written: str, catalogue: Catalogue) -> None:
        self.qualified = qualified
        self.written = written
        self.catalogue = catalogue

    @property
    def row(self) -> Row:
        return self.catalogue.function(self.qualified)


class Lazy(Value):
    """A placeholder for a name that is defined when first read. Rules never see one."""

    def __init__(self, define: Callable[[Hashable], Value]) -> None:
        self.define = define


class Module(Value):
    """A file or a folder of the project."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.variables = Cells(born=0)
        self.starred: list[Value] = []  # the modules that it imports everything from
        self.has_run = False


@dataclass(slots=True)
class Namespace:
    """The variables of one scope, with a link to the enclosing scope."""

    variables: Cells
    module: Module
    parent: Namespace | None = None
    function: Function | None = None
    outer_names: dict[str, bool] = field(default_factory=dict)
    being_defined: Class | None = None  # for the body of a class


class Function(Value):
    """A function, method or lambda that the project defines."""

    owner: Class | None = None
    binding = "instance"  # or "static", "class" or "property"
    is_abstract = False
    decorated: Value | None = None  # what its decorators made of it

    def __init__(self, definition: syntax.Function, namespace: Namespace) -> None:
        self.definition = definition
        self.namespace = namespace
        self.defaults: dict[str, Value] = {}

    @property
    def key(self) -> tuple[str, int]:
        """The function's file and number, which identify it across traces."""
        return self.namespace.module.path, self.definition.number


class Class(Value):
    """A class that the project defines."""

    kind: Kind | None = None
    has_fields = False
    is_enumeration = False

    def __init__(self, definition: syntax.Class | None, members: Cells, bases: list[Value]) -> None:
        self.definition = definition
        self.members = members
        self.bases = bases
        self.mro: list[Class] = [self]  # the project's classes, in method resolution order
        self.fields: list[str] = []
        self.instances: list[Instance] = []

    @property
    def foreign_bases(self) -> list[Value]:
        """The base classes, at any depth, that come from a library or could not be found."""
        return [base for ancestor in self.mro for base in ancestor.bases if not isinstance(base, Class)]


class Instance(Value):
    """An object of the project's class `of`."""

    attributes: Cells
    is_assumed = False  # made up so that a class can be followed; the real one may be of a subclass

    def __init__(self, of: Class, attributes: Cells) -> None:
        self.of = of
        self.attributes = attributes


class Super(Value):
    """The result of `super()`: member lookups on `receiver` start after the class `after`."""

    def __init__(self, receiver: Value, after: Class) -> None:
        self.receiver = receiver
        self.after = after


class Partial(Value):
    """A callable with its first arguments given: a bound method, or the result of `functools.partial`."""

    LINKS = ("callee", "arguments", "keywords")

    def __init__(
        self, callee: Value, arguments: list[Value], keywords: dict[str, Value], is_method: bool
    ) -> None:
        self.callee = callee
        self.arguments = arguments
        self.keywords = keywords
        self.is_method = is_method

    @property
    def given(self) -> list[Value]:
        return [*self.arguments, *self.keywords.values()]


class Call(Value):
    """A call, which is an event. If it is not followed, it also stands for the value that it returns."""

    LINKS = ("callee", "receiver", "arguments", "keywords", "result", "wrapped", "callback_results")

    receiver: Value | None = None
    method: str | None = None  # "__call__" where an object of a known kind is called
    row: Row = NO_ROW
    guessed_roles: frozenset[Role] = frozenset()  # for a method that no row describes, by its name
    spread = False  # it has `*` or `**` arguments that could not be listed
    function: Function | None = None  # the project's function, if the call was followed
    result: Value | None = None  # and what that returned
    wrapped: Value | None = None  # the callable inside, if this call made a wrapper
    callback_results: list[Value] | None = None
    layers: Container | None = None  # those of the `ModuleList`, `ModuleDict` or `Sequential` that it makes
    entries: Container | None = None  # those of the attribute dict that it makes, such as a `Munch`
    is_discarded = False

    def __init__(self, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> None:
        self.callee = callee
        self.arguments = arguments
        self.keywords = keywords

    @property
    def api(self) -> str | None:
        """The callee's canonical name, such as "torch.save", if it is a library's."""
        return self.callee.qualified if type(self.callee) is Api else None

    @property
    def given(self) -> list[Value]:
        """All the arguments, positional and keyword."""
        return [*self.arguments, *self.keywords.values()]

    @property
    def subject(self) -> Value | None:
        """The receiver, or else the first argument."""
        if self.receiver:
            return self.receiver
        return self.arguments[0] if self.arguments else next(iter(self.keywords.values()), None)

    @property
    def is_opaque(self) -> bool:
        """Whether the call may do anything with its arguments: it is not followed, and no row limits it."""
        return self.result is None and self.row.keeps == "anything"

    @property
    def keeps_nothing(self) -> bool:
        return self.row.keeps == "nothing"

    @property
    def kept_arguments(self) -> list[Value]:
        """The arguments that, by its row, the call may hold on to or change later."""
        if isinstance(self.row.keeps, tuple) and not self.spread:
            return [value for name in self.row.keeps if (value := self.argument(name))]
        return [] if self.keeps_nothing else self.given

    def may_act_as(self, role: Role) -> bool:
        """Whether the call has `role`, or is an unknown method whose name suggests it, such as `x.step()`."""
        return role in self.roles or (self.is_opaque and role in self.guessed_roles)

    def argument(self, *parameters: Parameter | str) -> Value | None:
        """The argument for the first of `parameters` that got one, by keyword or by position.

        Ask by role for what several libraries have, as in `call.argument(Parameter.EPOCHS)`.
        """
        signature = self.row.signature
        for parameter in parameters:
            for name in (
                (parameter,) if isinstance(parameter, str) else self.row.parameters.get(parameter, ())
            ):
                if name in self.keywords:
                    return self.keywords[name]
                if name in signature[: len(self.arguments)]:
                    return self.arguments[signature.index(name)]
                if name == RECEIVER:
                    return self.receiver
        return None


class Operation(Value):
    """An event: an operator applied. See `syntax.Operator` for the symbols."""

    LINKS = ("operands",)

    def __init__(self, symbol: str, operands: list[Value]) -> None:
        self.symbol = symbol
        self.operands = operands


class Attribute(Value):
    """The value of `base.attribute`, where no assignment to it is known."""

    LINKS = ("base",)

    set_elsewhere: Value | None = None  # what a method that was followed later sets it to
    enum_value: Value | None = None  # for `Size.BATCH`, what the body of the enum assigns to `BATCH`

    def __init__(self, base: Value, attribute: str) -> None:
        self.base = base
        self.attribute = attribute


class Item(Value):
    """The value of `base[key]`, where the item is not known. It is an event if written as a subscript."""

    LINKS = ("base", "key")

    def __init__(self, base: Value, key: Value) -> None:
        self.base = base
        self.key = key


class Slice(Value):
    LINKS = ("start", "stop", "step")

    def __init__(self, start: Value | None, stop: Value | None, step: Value | None) -> None:
        self.start = start
        self.stop = stop
        self.step = step


class Tuple(Value):
    LINKS = ("items",)

    def __init__(self, items: list[Value]) -> None:
        self.items = items


class Container(Value):
    """A list, set, dict or the like. Items at constant keys are in `entries`, the others in `loose`."""

    LINKS = ("by_key", "loose", "loose_keys", "bound")

    has_uncertain_entries = False  # a write at an unknown key, or a removal, may have changed any entry
    is_settings = False  # from a configuration file, to which a user may add any key
    bound: Value | None = None  # its `maxlen`
    missing: Value | None = None  # a `defaultdict`'s value for an absent key

    def __init__(self, collection: syntax.Collection, entries: Cells) -> None:
        self.collection = collection
        self.entries = entries
        self.loose: list[Value] = []
        self.loose_keys: list[Value] = []

    @property
    def by_key(self) -> dict[Hashable, Value]:
        """The entries, in the form that `LINKS` needs."""
        return self.entries.values

    @property
    def is_exact(self) -> bool:
        """Whether all the items and their keys are known."""
        return not self.loose and not self.has_uncertain_entries

    @property
    def contents(self) -> list[Value]:
        return [*self.entries.values.values(), *self.loose]


class Generator(Value):
    """The result of calling a generator function, whose body is followed at the call."""

    LINKS = ("yielded",)

    def __init__(self, call: Call) -> None:
        self.call = call
        self.yielded: list[Value] = []
        self.scopes: list[Scope] = []  # the `with` blocks open at its first `yield`


class Element(Value):
    """The item that `loop` takes from `source` in each iteration."""

    LINKS = ("source",)

    def __init__(self, source: Value, loop: Loop) -> None:
        self.source = source
        self.loop = loop


class Position(Value):
    """The number of iterations that `loop` has completed, as `enumerate` gives it."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


class Choice(Value):
    """`then` where `test` is true, else `otherwise`."""

    LINKS = ("test", "then", "otherwise")

    read_from: tuple[Value, str] | None = None  # the owner and name, for an attribute of a choice

    def __init__(self, test: Value | None, then: Value, otherwise: Value) -> None:
        self.test = test
        self.then = then
        self.otherwise = otherwise


class Carried(Value):
    """A cell's value at the start of an iteration of `loop`: `initial` at first, then `following`."""

    LINKS = ("initial", "following")

    following: Value | None = None

    def __init__(self, loop: Loop, cells: Cells, key: Hashable, initial: Value) -> None:
        self.loop = loop
        self.cells = cells
        self.key = key
        self.initial = initial
