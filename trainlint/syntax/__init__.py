"""The small language that summaries are written in: Python without what the analysis ignores.

`parsing` has LibCST parse a file, `statements` and `expressions` lower its tree to these records, and `trees`
leads back from a record to its node and its position.
"""

from __future__ import annotations

from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Literal, TypeAlias

from msgspec import Struct

from trainlint.findings import Span
from trainlint.sources import Problem, Source

if TYPE_CHECKING:
    from trainlint.syntax.trees import Tree

Scalar: TypeAlias = bool | int | float | str | None
Collection: TypeAlias = Literal["list", "tuple", "set", "dict", "generator"]
Keyword: TypeAlias = Literal["return", "break", "continue", "raise"]


class File:
    """What the records of one file share. The cache leaves it out, and it is put back on loading."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @property
    def tree(self) -> Tree:
        from trainlint.syntax.trees import tree_of  # LibCST takes long to import

        return tree_of(self.source)

    @cached_property
    def spans(self) -> list[Span]:
        """By number. They outlive the tree, which is kept for only a few files."""
        tree = self.tree
        return [tree.header(node) for node in tree.nodes]


class Record(Struct, array_like=True, gc=False, eq=False):
    pass


_tags = count()  # numbers keep the cache small, and it never outlives a build


class Syntax(Record, tag=lambda _: next(_tags)):
    file: File
    number: int  # of its node, in the order of the walk: a later statement has a greater one

    @property
    def span(self) -> Span:
        """For showing or quoting code: the first one of a file costs more than parsing that file.

        To tell code apart use the record itself, and to order statements their numbers.
        """
        return self.file.spans[self.number] if self.number >= 0 else (1, 0, 1, 0)


class Name(Syntax):
    name: str


class Constant(Syntax):
    value: Scalar


class Attribute(Syntax):
    base: Expression
    name: str


class Subscript(Syntax):
    base: Expression
    key: Expression


class Slice(Syntax):
    start: Expression | None
    stop: Expression | None
    step: Expression | None


class Call(Syntax):
    callee: Expression
    arguments: list[Expression]
    keywords: list[tuple[str | None, Expression]]  # None stands for `**`


class Starred(Syntax):
    value: Expression


class Operator(Syntax):
    """`symbol` is as Python spells it, or "neg", "pos", "format" (an f-string) or "?" (anything else)."""

    symbol: str
    operands: list[Expression]


class Conditional(Syntax):
    test: Expression
    then: Expression
    otherwise: Expression


class Display(Syntax):
    collection: Collection
    items: list[Expression]


class Mapping(Syntax):
    entries: list[tuple[Expression | None, Expression]]  # None stands for `**`


class Clause(Syntax):
    target: Expression
    source: Expression
    conditions: list[Expression]


class Comprehension(Syntax):
    collection: Collection
    key: Expression | None
    item: Expression
    clauses: list[Clause]


class Yield(Syntax):
    value: Expression | None
    delegates: bool


class Walrus(Syntax):
    target: Name
    value: Expression


class Parameter(Syntax):
    name: str
    passing: Literal["position", "keyword", "*", "**"]
    default: Expression | None
    annotation: Expression | None


class Function(Syntax):
    """A `def`, whose span is its name, or a lambda."""

    name: str
    parameters: list[Parameter]
    body: list[Statement]
    decorators: list[Expression]
    outer_names: dict[str, bool]  # names declared `global` (true) or `nonlocal` (false)
    is_generator: bool


class Class(Syntax):
    name: str
    bases: list[Expression]
    body: list[Statement]
    decorators: list[Expression]
    fields: list[str]  # annotated names, in order
    declared: dict[str, int]  # as in `Summary`
    keywords: list[tuple[str, Expression]]


class Assign(Syntax):
    targets: list[Expression]
    value: Expression


class Augment(Syntax):
    target: Expression
    symbol: str
    value: Expression


class Evaluate(Syntax):
    value: Expression


class Delete(Syntax):
    targets: list[Expression]


class Assert(Syntax):
    test: Expression


class Leave(Syntax):
    keyword: Keyword
    value: Expression | None


class If(Syntax):
    """Like every compound statement, it spans its header only."""

    test: Expression
    body: list[Statement]
    otherwise: list[Statement]


class Repeat(Syntax):
    """A `for` loop, or without a target a `while` loop whose test is `source`."""

    target: Expression | None
    source: Expression
    body: list[Statement]
    otherwise: list[Statement]
    assigned: frozenset[str]  # names that the body binds


class With(Syntax):
    items: list[tuple[Expression, Expression | None]]
    body: list[Statement]


class Handler(Syntax):
    catches: Expression | None
    body: list[Statement]


class Try(Syntax):
    body: list[Statement]
    handlers: list[Handler]
    otherwise: list[Statement]
    final: list[Statement]


class Import(Syntax):
    """One imported name: `import module as alias`, or `from module import member as alias`."""

    module: str
    level: int
    member: str | None
    alias: str | None


Expression: TypeAlias = (
    Name
    | Constant
    | Attribute
    | Subscript
    | Slice
    | Call
    | Starred
    | Operator
    | Conditional
    | Display
    | Mapping
    | Comprehension
    | Yield
    | Walrus
    | Function
)
Statement: TypeAlias = (
    Assign
    | Augment
    | Evaluate
    | Delete
    | Assert
    | Leave
    | If
    | Repeat
    | With
    | Try
    | Import
    | Function
    | Class
)


class Summary(Record):
    body: list[Statement]
    declared: dict[str, int]  # names that only one statement binds, with its position in `body`
    is_script: bool  # its top level does more than define and assign
    rebound: frozenset[str]  # attributes set outside `__init__`, and names declared global or nonlocal
    mentioned: frozenset[str]  # names and attributes that are read, and keywords of calls
    problems: tuple[Problem, ...]
