"""The form of a model file, as docs/models.md describes it. Lists of names are text, split at white space."""

from collections.abc import Iterator
from typing import Literal

from msgspec import field

from trainlint.frameworks.reading import Record
from trainlint.frameworks.roles import Parameter, roles_named
from trainlint.frameworks.rows import RECEIVER, Gives, Keeps, Period, Wraps

# These take the place of a kind in `of`.
ANY = "any"  # every object, whatever its kind
UNKNOWN = "unknown"  # an object whose kind is not known
GUESSED = "guessed"  # what a method that no row describes may do, to go by its name
NOT_KINDS = (ANY, UNKNOWN, GUESSED)

KEYWORD_ONLY = "*"  # in a signature, as in Python


def require_names(*lists: str) -> None:
    """Raise `ValueError` for a word that no name in Python could match."""
    for word in " ".join(lists).split():
        if not all(part.isidentifier() for part in word.replace("*", "_").split(".")):
            raise ValueError(f"`{word}` is neither a name nor a pattern; put only white space between names")


class CallTable(Record, frozen=True, kw_only=True):
    """What some functions or methods have in common. See `Row` for the fields."""

    names: str  # `*` is any one name, and `**` any dotted name
    excluding: str = ""
    roles: tuple[str, ...] = ()
    keeps: Keeps | tuple[str, ...] | None = None
    returns: str | None = None
    signature: str = ""
    parameters: dict[Parameter, str] = field(default_factory=dict)
    gives: Gives | None = None
    wraps: Wraps | None = None
    forwards: str = ""
    note: str | dict[str, str] = ""  # one for all the names, or one for each

    def __post_init__(self) -> None:
        roles_named(self.roles)
        if not self.names.split():
            raise ValueError("`names` is empty")
        require_names(self.names, self.excluding, self.signature, self.forwards)
        if self.keeps == ():
            raise ValueError('`keeps` is empty; for no argument, write "nothing"')
        if isinstance(self.note, dict) and self.note.keys() != set(self.names.split()):
            raise ValueError("The keys of `note` are not the `names`")
        declared = {RECEIVER, *self.signature.split()} - {KEYWORD_ONLY}
        kept = self.keeps if isinstance(self.keeps, tuple) else ()
        for name in (*" ".join(self.parameters.values()).split(), *kept):
            if name not in declared:
                raise ValueError(f"The parameter `{name}` is not in the signature")


class FunctionTable(CallTable, frozen=True):
    owners: str = field(name="in")  # modules or classes

    def __post_init__(self) -> None:
        super().__post_init__()
        require_names(self.owners)


class MethodTable(CallTable, frozen=True):
    owners: str = field(name="of")  # kinds


class AttributeTable(Record, frozen=True):
    """The attributes `names` of the kinds in `of` hold objects of `kind`."""

    of: str
    names: str
    kind: str

    def __post_init__(self) -> None:
        require_names(self.names)


class HookTable(Record, frozen=True):
    """Methods that a framework calls on subclasses of the kinds in `of`. See `Hook` for the fields."""

    of: str
    names: str
    every: Period
    inside: tuple[str, ...] = ()
    then: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        roles_named(self.inside + self.then)
        require_names(self.names)


class KindTable(Record, frozen=True):
    """A type of object. See `Kind` for the fields."""

    title: str
    parent: str | None = None
    traits: tuple[str, ...] = ()
    item: str | None = None
    parts: tuple[str, ...] = ()
    arithmetic: str | None = None

    def __post_init__(self) -> None:
        roles_named(self.traits)


class EvidenceTable(Record, frozen=True):
    """An object of unknown origin is of `kind` if it gets all the methods of one of `uses`.

    `run(feed_dict)` stands for a call of `run` with that keyword.
    """

    kind: str
    uses: tuple[str, ...]
    unless: str = ""  # methods that no object of the kind has


class ModelFile(Record, frozen=True):
    """The top level of a model file."""

    format: Literal[1]
    frameworks: str = ""  # top-level names that mean the library, whatever a project calls its own files
    wrapped_attributes: str = ""  # where wrappers of models keep the model
    aliases: dict[str, str] = field(default_factory=dict)  # for a canonical name, its other spellings
    kinds: dict[str, KindTable] = field(default_factory=dict)
    functions: tuple[FunctionTable, ...] = ()
    methods: tuple[MethodTable, ...] = ()
    attributes: tuple[AttributeTable, ...] = ()
    hooks: tuple[HookTable, ...] = ()
    evidence: tuple[EvidenceTable, ...] = ()

    def __post_init__(self) -> None:
        require_names(self.frameworks, self.wrapped_attributes, *self.aliases, *self.aliases.values())

    def kinds_named(self) -> Iterator[tuple[str, str]]:
        """Each name that has to be a kind, with its place in the file."""
        for place, owner in self._members():
            if owner not in NOT_KINDS:
                yield place, owner
        for name, kind in self.kinds.items():
            named = {"parent": kind.parent, "item": kind.item, "arithmetic": kind.arithmetic}
            yield from ((f"kinds.{name}.{key}", other) for key, other in named.items() if other)
            yield from ((f"kinds.{name}.parts", part) for part in kind.parts)
        for key, calls in ("functions", self.functions), ("methods", self.methods):
            yield from ((f"{key}[{at}].returns", row.returns) for at, row in enumerate(calls) if row.returns)
        yield from ((f"attributes[{at}].kind", table.kind) for at, table in enumerate(self.attributes))
        yield from ((f"evidence[{at}].kind", table.kind) for at, table in enumerate(self.evidence))

    def names_described(self) -> Iterator[tuple[str, str]]:
        """Each module, kind or spelling that the file says something about, with its place in the file."""
        yield from self._members()
        yield from (("frameworks", name) for name in self.frameworks.split())
        yield from (("wrapped-attributes", ANY) for _ in self.wrapped_attributes.split())
        yield from ((f"evidence[{at}]", UNKNOWN) for at in range(len(self.evidence)))
        yield from ((f"kinds.{name}", name) for name in self.kinds)
        for name, spellings in self.aliases.items():
            yield from ((f"aliases.{name}", spelling) for spelling in spellings.split())
        for at, row in enumerate(self.functions):
            yield from ((f"functions[{at}].in", module) for module in row.owners.split())

    def _members(self) -> Iterator[tuple[str, str]]:
        owners = {
            "methods": [table.owners for table in self.methods],
            "attributes": [table.of for table in self.attributes],
            "hooks": [table.of for table in self.hooks],
        }
        for key, listed in owners.items():
            yield from (
                (f"{key}[{at}].of", kind) for at, kinds in enumerate(listed) for kind in kinds.split()
            )
