"""Work out which kind of framework object a value is, and which row describes a call."""

import re

from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.roles import Data, Is, Python
from trainlint.frameworks.rows import NO_ROW, Kind, Row
from trainlint.interpreter.alternatives import direct_options, identity
from trainlint.interpreter.relatives import modelled_relative
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Element,
    Instance,
    Item,
    Operation,
    Slice,
    Unknown,
    Value,
)

# They hold their arguments as attributes.
SETTINGS_CLASSES = (
    "types.SimpleNamespace argparse.Namespace easydict.EasyDict addict.Dict munch.Munch "
    "ml_collections.ConfigDict ml_collections.config_dict.ConfigDict ml_collections.config_dict.create"
)

_ARITHMETIC = frozenset(
    ["+", "-", "*", "/", "//", "%", "**", "@", "neg", "pos", "~", "&", "|", "^", "<", "<=", ">", ">="]
)
_PROGRESS_BAR = re.compile(r"\w*tqdm|tqdm_\w+|progress_?bar|prog_?bar", re.IGNORECASE)


class Kinds:
    """Infers and caches the kind of each value, such as "PyTorch optimizer"."""

    def __init__(self, catalogue: Catalogue, shown: dict[Value, Kind] | None = None) -> None:
        self.catalogue = catalogue
        self._shown = shown or {}  # inferred from use, for objects of unknown origin
        self._known: dict[Value, Kind | None] = {}

    def of(self, value: Value) -> Kind | None:
        """The kind of `value`, from how it was made or else from how it is used."""
        if value in self._known:
            return self._known[value]
        self._known[value] = None  # a loop may lead back here
        kind = self._from_origin(value)
        if kind is None and self._shown:
            kind = self._shown.get(identity(value))
        self._known[value] = kind
        return kind

    def describe(self, call: Call) -> None:
        """Set the row, roles, receiver and method of a call that is not followed."""
        callee = call.callee
        if type(callee) is Api:
            row = callee.row
            if row is NO_ROW and (relative := modelled_relative(call)):
                row = self.catalogue.function(relative)
        elif (kind := self.of(callee)) and (row := kind.method("__call__")) is not NO_ROW:
            call.receiver, call.method = callee, "__call__"
        elif type(callee) is Attribute and (row := _class_method(callee)) is not NO_ROW:
            call.method = callee.attribute
        elif type(callee) is Attribute and (row := _loader_constructor(callee)) is not NO_ROW:
            call.receiver, call.method = callee.base, callee.attribute
        elif type(callee) is Attribute:
            call.receiver, call.method = callee.base, callee.attribute
            row = self.catalogue.method(self.of(callee.base), callee.attribute)
            if row is NO_ROW:
                call.guessed_roles = self.catalogue.guessed_roles(callee.attribute)
        else:
            row = NO_ROW
        if row is NO_ROW and is_progress_bar(call):
            row, call.receiver, call.method = self.catalogue.function("tqdm.tqdm"), None, None
        call.row, call.roles = row, row.roles

    def _from_origin(self, value: Value) -> Kind | None:
        if type(value) is Call:
            if value.row.returns is None and Python.SAME_OBJECT in value.roles and value.subject:
                return self.of(value.subject)
            if Python.COPIES in value.roles and value.subject:
                kind = self.of(value.subject)
                return kind if kind and Is.MODEL in kind.traits else value.row.returns
            return value.row.returns
        if type(value) is Instance:
            return value.of.kind
        if type(value) is Unknown:
            return value.annotated
        if type(value) is Operation:
            for operand in value.operands if value.symbol in _ARITHMETIC else ():
                if (kind := self.of(operand)) and kind.arithmetic:
                    return kind.arithmetic
        elif alternatives := direct_options(value):
            return next(filter(None, map(self.of, alternatives)), None)
        elif type(value) is Attribute:
            return self.catalogue.attribute(self.of(value.base), value.attribute)
        elif type(value) is Item:
            kind = self.of(value.base)
            position = value.key.value if type(value.key) is Constant else None
            return kind if type(value.key) is Slice else kind and kind.part(position)
        elif type(value) is Element:
            kind = self.of(value.source)
            return kind and kind.item
        return None


def is_progress_bar(call: Call) -> bool:
    """Whether `call` wraps an iterable in a subclass of tqdm, or in unknown code that is named like it."""
    callee = call.callee
    if not call.arguments:
        return False
    if type(callee) is Class:
        is_bar = any(type(base) is Api and base.qualified == "tqdm.tqdm" for base in callee.foreign_bases)
        return is_bar and not any("__iter__" in ancestor.members.values for ancestor in callee.mro)
    if type(callee) is Api:
        return bool(_PROGRESS_BAR.fullmatch(callee.qualified.rpartition(".")[2]))
    return type(callee) is Attribute and bool(_PROGRESS_BAR.fullmatch(callee.attribute))


def loader_row(of: Class) -> Row:
    """The row of the library's loader that `of` extends."""
    rows = (base.row for base in of.foreign_bases if type(base) is Api)
    return next((row for row in rows if Data.MAKES_LOADER in row.roles), NO_ROW)


def _loader_constructor(callee: Attribute) -> Row:
    """In a subclass of a loader, `super().__init__(rows)` is what `DataLoader(rows)` is elsewhere."""
    made = callee.base
    return loader_row(made.of) if callee.attribute == "__init__" and type(made) is Instance else NO_ROW


def _class_method(callee: Attribute) -> Row:
    """The row of `Net.from_pretrained`, where `Net` is the project's subclass of a library's class."""
    kind = callee.base.kind if type(callee.base) is Class else None
    row = kind.method(callee.attribute) if kind else NO_ROW
    return row if Python.CLASS_METHOD in row.roles else NO_ROW
