"""Build something where it stands, on the first call only."""

from dataclasses import dataclass, field
from typing import NamedTuple

import libcst as cst

from trainlint.api import Span
from trainlint.api.cst import (
    Line,
    Outline,
    Statement,
    assigned_name,
    bare,
    bindings,
    bound_names,
    contains,
    expression_from,
    indented,
    is_constant_item,
    lines_from,
    mutations,
    read_names,
    shape,
)
from trainlint.api.fixes import Draft, FileDraft, Unfixable, declare_cache, expect, require, takes_attributes
from trainlint.rules.rebuilding.shared.codemods.adapting import Adapter
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, KeyPart, Run
from trainlint.rules.rebuilding.shared.codemods.slicing import Piece, Slice


class _Storage(NamedTuple):
    """The code that keeps a result."""

    lead: list[Line]  # what has to come first
    is_missing: str  # the test for the first time
    place: str  # an attribute or an item


@dataclass(frozen=True, kw_only=True)
class Cache(BuildOnce):
    """Build in place, the first time only, and keep the result."""

    loop: Span | None = None  # if it is in the same function, so that the cache can stand before it
    # The local names that are stable and hashable.
    keys: dict[str, KeyPart] = field(default_factory=dict, hash=False)
    owner: str | None = None  # the name of `self`, if that is one object throughout
    slots_run: Run | None = None  # as for `Hoist`

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.built[0])
        outline = file.outline
        region = self._region(outline)
        sliced = self._sliced(outline, region)
        pieces = sliced.pieces
        first = outline.statement(pieces[0])

        adapter = Adapter(file, self, sliced)
        outputs = [*adapter.placeholders, *sliced.outputs()]
        unnamed: list[Piece] = [piece for piece in pieces if isinstance(piece, cst.BaseExpression)]
        # A word that is only a key is not reserved, or fixes that share it would take a round each.
        is_only_key = not outputs and unnamed == pieces[-1:]
        targets = {
            piece: self.name if is_only_key else file.fresh_name(sliced.name_for(piece)) for piece in unnamed
        }
        outputs += targets.values()
        require(outputs, "nothing uses what is built")
        storage = self._storage(file, region, sliced, first, outputs[-1])

        # A single result goes straight into the storage, with no name of its own.
        if len(pieces) == len(outputs) == 1 and assigned_name(pieces[0]):
            pieces[0] = cst.ensure_type(pieces[0], cst.Assign).value
        is_direct = len(outputs) == 1 and isinstance(pieces[-1], cst.BaseExpression)
        if is_direct:
            targets[pieces[-1]] = storage.place

        after = []
        if self.rate:
            rate = outline.expression(self.rate.span)
            require(bound_names(*pieces).isdisjoint(read_names(rate)), "the rate is worked out in between")
            maker = sliced.piece_at(rate)
            after = adapter.setting_rate(self.rate, maker, targets.get(maker, ""), first)
            if contains(rate, cst.Call):
                adapter.leave_out_rate(self.rate)  # so that the call is not made twice
        building = [line for piece in pieces for line in adapter.take(piece, targets.get(piece, ""))]
        adapter.feed_runs()
        if self.slots_run:
            building = adapter.initialising(self.slots_run, building, first, outline.scope(first))
        if not is_direct:
            building += lines_from(f"{storage.place} = {', '.join(outputs)}")
            after = [*lines_from(f"{', '.join(outputs)} = {storage.place}"), *after]
        once = cst.If(expression_from(storage.is_missing), indented(building))
        file.insert([*storage.lead, once, *after], first)

    def _region(self, outline: Outline) -> Statement:
        """The loop or function whose iterations or calls share the result."""
        if self.loop:
            return outline.statement(self.loop)
        function = outline.function(outline.expression(self.built[0].span))
        return expect(function, cst.FunctionDef, "it is in no function")

    def _sliced(self, outline: Outline, region: Statement) -> Slice:
        """As much as possible comes along, since each call works out the rest again for the key."""
        usable = {*self.keys, self.owner} - {name for name, _ in mutations(region)}
        assigned = {
            name for name, node in bindings(region) if isinstance(outline.statement(node), cst.Assign)
        }

        def given(names: set[str | None]) -> Slice:
            sliced = Slice(outline, self, region, lambda read: read.value in names)
            _require_together(outline, sliced)
            return sliced

        try:
            return given(usable - assigned)
        except Unfixable:
            return given(usable)

    def _storage(
        self, file: FileDraft, region: Statement, sliced: Slice, at: Statement, output: str
    ) -> _Storage:
        """An attribute of `self` where the result depends on nothing else, or else an item of a new dict."""
        outline, owner = file.outline, self.owner
        reads = [read for read in sliced.inputs() if read.value in outline.bindings_in(region)]
        stem = region.name.value.strip("_") if isinstance(region, cst.FunctionDef) else "built"
        wanted = f"{stem}_{'ops' if self.tensorflow else 'optimizer'}"
        if owner and {read.value for read in reads} == {owner} and takes_attributes(outline, region):
            return _attribute_storage(file, owner, wanted, region, at)
        require(self.tensorflow, "an optimizer belongs to an object, and not in a dict")
        repeated = [self._key_part(file, read, at) for read in reads]
        parts = list({shape(part): part for part in repeated}.values())
        if not self.loop:
            require(outline.function(region), "a module's dict of ops would outlive their graph")
            parts.insert(0, file.expression(f"{{{self.tensorflow}.get_default_graph}}()", at=at))
        store = declare_cache(file, region, wanted)
        lead = []
        match parts:
            case []:
                key = f'"{output}"'
            case [cst.Name(value=name)]:
                key = name
            case _:
                key = file.fresh_name("key")
                fields = ", ".join(f"{{{index}}}" for index in range(len(parts)))
                lead = lines_from(f"{key} = {fields}", *parts)
        return _Storage(lead, f"{key} not in {store}", f"{store}[{key}]")

    def _key_part(self, file: FileDraft, read: cst.Name, at: Statement) -> cst.BaseExpression:
        match self.keys.get(read.value):
            case "whole":
                return cst.Name(read.value)
            case "items":
                return file.expression("{builtins.tuple}({0})", [cst.Name(read.value)], at=at)
            case "text":
                return file.expression("{builtins.repr}({0})", [_setting_read(file.outline, read)], at=at)
        raise Unfixable("it reads something that cannot be a key")


def _require_together(outline: Outline, sliced: Slice) -> None:
    """All the pieces are built where the first stands, so nothing in between may matter to them."""
    statements = list(map(outline.statement, sliced.pieces))
    block = outline.block(statements[0])
    require(all(outline.block(other) is block for other in statements), "it is built in several blocks")
    inputs = {read.value for read in sliced.inputs()}
    for between in block[outline.position(statements[0]) : outline.position(statements[-1])]:
        if between not in sliced.pieces:
            require(inputs.isdisjoint(bound_names(between)), "what it reads is set in between")
            require(isinstance(between, cst.Assign | cst.Expr), "a statement in between may leave")


def _attribute_storage(
    file: FileDraft, owner: str, wanted: str, method: Statement, at: Statement
) -> _Storage:
    holder = cst.ensure_type(file.outline.parent(method), cst.ClassDef)
    # A base class in another file may keep ops for a method of the same name.
    has_base = any(shape(base.value) != shape(cst.Name("object")) for base in holder.bases)
    prefix = f"_{holder.name.value.lower().strip('_')}" if has_base else ""
    attribute = file.fresh_name(f"{prefix}_{wanted}", attribute=True)
    has = file.spell("builtins.hasattr", at=at)
    return _Storage([], f'not {has}({owner}, "{attribute}")', f"{owner}.{attribute}")


def _setting_read(outline: Outline, read: cst.Name) -> cst.BaseExpression:
    """`args.sizes[0]` for the `args` in it. A method that is called is no setting."""
    node: cst.BaseExpression = read
    while isinstance(parent := outline.parent(node), cst.Attribute | cst.Subscript):
        is_called = isinstance(outline.tree.parent(parent), cst.Call)
        if is_called or (isinstance(parent, cst.Subscript) and not is_constant_item(parent)):
            break
        node = parent
    return bare(node)
