"""Build something where it stands, on the first call only."""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from trainlint.autofix.caches import declare_cache, takes_attributes
from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Draft
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.tree import Function, Tree
from trainlint.autofix.toolkit.variables import bindings, free_reads, mutations
from trainlint.findings import Span
from trainlint.rules.rebuilding.shared.codemods.adapting import (
    adapt,
    assigned_name,
    feed_runs,
    graph_name,
    initialising,
    leave_out_rate,
    rate_statement,
)
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, KeyPart, Run
from trainlint.rules.rebuilding.shared.codemods.slicing import Slice


class _Storage(NamedTuple):
    """The code that keeps a result."""

    lead: str  # a statement that has to come first, or nothing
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
        editor = draft.editor(self.built[0])
        tree = editor.tree
        region = _region(tree, self)
        sliced = _sliced(tree, self, region)
        pieces = sliced.pieces
        first = tree.statement(pieces[0])

        adapted = adapt(editor, self, sliced)
        outputs = [*adapted.names, *sliced.outputs()]
        unnamed = [each for each in pieces if isinstance(each, ast.expr)]
        # A word that is only a key is not reserved, or fixes that share it would take a round each.
        is_only_key = not outputs and unnamed == pieces[-1:]
        named = {each: self.name if is_only_key else editor.fresh_name(self.name) for each in unnamed}
        outputs += named.values()
        require(outputs, "nothing uses what is built")
        storage = _storage(editor, self, region, sliced, first, outputs[-1])

        # A single result goes straight into the storage, with no name of its own.
        match pieces, outputs:
            case [ast.Assign(targets=[ast.Name()], value=value)], [_]:
                pieces[0] = value
        is_direct = False
        if len(outputs) == 1 and isinstance(last := pieces[-1], ast.expr):
            is_direct, named[last] = True, storage.place

        setting = _rate_setting(editor, self, sliced, named, first)
        code = ""
        for piece in pieces:
            code += adapted.code.get(piece, "")
            if isinstance(piece, ast.stmt):
                code += editor.take_statement(piece)
            else:
                code += editor.take_expression(piece, named[piece], named[piece])
        feed_runs(editor, adapted)
        if self.slots_run:
            code = initialising(editor, self, self.slots_run, code, first, None)
        names = ", ".join(outputs)
        kept, fetched = (
            ("", "") if is_direct else (f"{storage.place} = {names}\n", f"{names} = {storage.place}\n")
        )
        building = editor.block(f"if {storage.is_missing}:", code + kept)
        editor.insert(storage.lead + building + fetched + setting, first)


def _region(tree: Tree, codemod: Cache) -> ast.stmt:
    """The loop or function whose passes or calls share the result."""
    if codemod.loop:
        return tree.statement(codemod.loop)
    if function := tree.function(tree.expression(codemod.built[0].span)):
        return function
    raise Unfixable("it is in no function")


def _rate_setting(
    editor: Editor, codemod: Cache, sliced: Slice, named: dict[ast.expr, str], at: ast.stmt
) -> str:
    """The statement that sets the learning rate on each call, if the rate changes."""
    if codemod.rate is None:
        return ""
    rate = editor.tree.expression(codemod.rate.span)
    piece = sliced.piece_at(rate)
    optimizer = named[piece] if isinstance(piece, ast.expr) else assigned_name(piece)
    setting = rate_statement(editor, codemod.rate, optimizer, at)
    between = {name for each in sliced.pieces for name, _ in bindings(each)}
    require(between.isdisjoint(each.id for each in free_reads(rate)), "the rate is worked out in between")
    if any(isinstance(each, ast.Call) for each in ast.walk(rate)):
        leave_out_rate(editor, codemod.rate)  # so that the call is not made twice
    return setting


def _sliced(tree: Tree, codemod: Cache, region: ast.stmt) -> Slice:
    """It takes along as much as it can, since what stays behind is worked out on every call for the key."""
    usable = {*codemod.keys, codemod.owner} - {name for name, _ in mutations(region)}
    assigned = {name for name, node in bindings(region) if isinstance(tree.statement(node), ast.Assign)}

    def given(names: set[str | None]) -> Slice:
        sliced = Slice(tree, codemod, region, lambda read: read.id in names)
        _require_together(tree, sliced)
        return sliced

    try:
        return given(usable - assigned)
    except Unfixable:
        return given(usable)


def _require_together(tree: Tree, sliced: Slice) -> None:
    """All the pieces are built where the first stands, so nothing in between may matter to them."""
    statements = [tree.statement(each) for each in sliced.pieces]
    block = tree.block(statements[0])
    require(all(each in block for each in statements), "it is built in several blocks")
    read = {each.id for each in sliced.inputs()}
    for between in block[block.index(statements[0]) : block.index(statements[-1])]:
        if between not in sliced.pieces:
            require(read.isdisjoint(name for name, _ in bindings(between)), "what it reads is set in between")
            require(isinstance(between, ast.Assign | ast.Expr), "a statement in between may leave")


def _storage(
    editor: Editor, codemod: Cache, region: ast.stmt, sliced: Slice, at: ast.stmt, output: str
) -> _Storage:
    """An attribute of `self` where the result depends on nothing else, otherwise an item of a new dict."""
    local = {name for name, _ in bindings(region)}
    reads = [each for each in sliced.inputs() if each.id in local]
    owner = codemod.owner
    wanted = f"{getattr(region, 'name', 'built').strip('_')}_{'ops' if codemod.tensorflow else 'optimizer'}"
    if owner and {each.id for each in reads} == {owner} and takes_attributes(editor.tree, region):
        return _attribute_storage(editor, owner, wanted, region, at)
    require(codemod.tensorflow, "an optimizer belongs to an object, and not in a dict")
    parts = list(dict.fromkeys(_key_part(editor, codemod, each, at) for each in reads))
    if not codemod.loop:
        is_closure = any(isinstance(each, Function) for each in editor.tree.parents(region))
        require(is_closure, "a module's dict of ops would outlive their graph")
        parts.insert(0, graph_name(editor, codemod.tensorflow, "get_default_graph", at) + "()")
    store = declare_cache(editor, region, wanted)
    if len(parts) == 1 and parts[0].isidentifier():
        lead, key = "", parts[0]
    elif not parts:
        lead, key = "", f'"{output}"'
    else:
        key = editor.fresh_name("key")
        lead = f"{key} = {', '.join(parts)}\n"
    return _Storage(lead, f"{key} not in {store}", f"{store}[{key}]")


def _attribute_storage(editor: Editor, owner: str, wanted: str, method: ast.stmt, at: ast.stmt) -> _Storage:
    holder = editor.tree.parents(method)[0]
    prefix = ""
    # A base class in another file may keep ops for a method of the same name.
    if isinstance(holder, ast.ClassDef) and any(ast.unparse(each) != "object" for each in holder.bases):
        prefix = f"_{holder.name.lower().strip('_')}"
    attribute = editor.fresh_name(f"{prefix}_{wanted}", attribute=True)
    has = editor.spell("builtins.hasattr", at=at)
    return _Storage("", f'not {has}({owner}, "{attribute}")', f"{owner}.{attribute}")


def _key_part(editor: Editor, codemod: Cache, read: ast.Name, at: ast.stmt) -> str:
    part = codemod.keys.get(read.id)
    require(part, "it reads something that cannot be a key")
    if part == "whole":
        return read.id
    if part == "items":
        return f"{editor.spell('builtins.tuple', at=at)}({read.id})"
    return f"{editor.spell('builtins.repr', at=at)}({ast.unparse(_setting_read(editor.tree, read))})"


def _setting_read(tree: Tree, read: ast.Name) -> ast.AST:
    """`args.sizes[0]` for the `args` in it. A method that is called is no setting."""
    node: ast.AST = read
    for parent in tree.parents(read):
        is_item = isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant)
        if not (is_item or isinstance(parent, ast.Attribute)):
            break
        if getattr(tree.parents(parent)[0], "func", None) is parent:
            break
        node = parent
    return node
