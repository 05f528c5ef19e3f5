"""Build something where it stands, on the first call only."""

import ast

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.reuse.adapting import (
    adapt,
    assigned_name,
    feed_runs,
    graph_name,
    initialising,
    rate_statement,
)
from trainlint.autofix.reuse.caches import declare_cache
from trainlint.autofix.reuse.slicing import Slice
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.tree import Tree
from trainlint.autofix.toolkit.variables import bindings, fillings, free_reads
from trainlint.remedies.reuse import Cache


@codemod(Cache)
def cache(remedy: Cache, draft: Draft) -> None:
    editor = draft.editor(remedy.built[0])
    tree = editor.tree
    region = (
        tree.statement(remedy.loop) if remedy.loop else tree.function(tree.expression(remedy.built[0].span))
    )
    if region is None:
        raise Unfixable("it is in no function")
    sliced = _sliced(tree, remedy, region)
    pieces = sliced.pieces
    first = tree.statement(pieces[0])

    adapted = adapt(editor, remedy, sliced)
    named = {each: editor.fresh_name(remedy.name) for each in pieces if isinstance(each, ast.expr)}
    outputs = [*adapted.names, *sliced.outputs(), *named.values()]
    require(outputs, "nothing uses what is built")
    lead, test, store = _storage(editor, remedy, region, sliced, first, outputs[-1])

    last = pieces[-1]
    if (
        len(pieces) == len(outputs) == 1
        and isinstance(last, ast.Assign)
        and len(last.targets) == 1
        and isinstance(last.targets[0], ast.Name)
    ):
        last = pieces[0] = last.value
        named[last] = store
    is_direct = len(outputs) == 1 and last in named
    setting = ""
    if remedy.rate:
        piece = sliced.piece_at(rate := tree.expression(remedy.rate.span))
        optimizer = (
            store if is_direct else named.get(piece) if isinstance(piece, ast.expr) else assigned_name(piece)
        )
        setting = rate_statement(editor, remedy.rate, str(optimizer), first)
        between = {name for each in pieces for name, _ in bindings(each)}
        require(between.isdisjoint(each.id for each in free_reads(rate)), "the rate is worked out in between")
        if any(isinstance(each, ast.Call) for each in ast.walk(rate)):
            editor.replace(rate, "0.0")
    code = ""
    for piece in pieces:
        code += adapted.code.get(piece, "")
        if isinstance(piece, ast.stmt):
            code += editor.take_statement(piece)
        else:
            name = store if is_direct else named[piece]
            code += editor.take_expression(piece, name, name)
    feed_runs(editor, adapted)
    if remedy.slots_run:
        code = initialising(editor, remedy, remedy.slots_run, code, first, None)
    names = ", ".join(outputs)
    kept, fetched = ("", "") if is_direct else (f"{store} = {names}\n", f"{names} = {store}\n")
    editor.insert(lead + editor.block(f"if {test}:", code + kept) + fetched + setting, first)


def _sliced(tree: Tree, remedy: Cache, region: ast.stmt) -> Slice:
    """It takes along as much as it can, since what stays behind is worked out on every call for the key."""
    usable = {*remedy.keys, remedy.owner} - {name for name, _ in fillings(region)}
    assigned = {name for name, node in bindings(region) if isinstance(tree.statement(node), ast.Assign)}

    def given(names: set[str | None]) -> Slice:
        sliced = Slice(tree, remedy, region, lambda read: read.id in names)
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
    editor: Editor, remedy: Cache, region: ast.stmt, sliced: Slice, at: ast.stmt, output: str
) -> tuple[str, str, str]:
    """A statement to begin with, the test for the first time, and the place that keeps the result."""
    local = {name for name, _ in bindings(region)}
    reads = [each for each in sliced.inputs() if each.id in local]
    owner = remedy.owner
    wanted = f"{getattr(region, 'name', 'built').strip('_')}_{'ops' if remedy.tensorflow else 'optimizer'}"
    names = {*remedy.subjects, *(each.id for each in reads)}
    if owner and names == {owner} and _takes_attributes(editor.tree, region):
        # A base class in another file may keep ops for a method of the same name.
        holder = editor.tree.parents(region)[0]
        inherits = isinstance(holder, ast.ClassDef) and any(
            ast.unparse(each) != "object" for each in holder.bases
        )
        prefix = f"_{getattr(holder, 'name', '').lower().strip('_')}" if inherits else ""
        attribute = editor.fresh_name(f"{prefix}_{wanted}", attribute=True)
        return (
            "",
            f'not {editor.spell("builtins.hasattr", at=at)}({owner}, "{attribute}")',
            f"{owner}.{attribute}",
        )
    require(all(remedy.keys.get(name) != "text" for name in remedy.subjects), "models may look alike")
    reads += [ast.Name(name) for name in remedy.subjects]
    parts = list(dict.fromkeys(_key_part(editor, remedy, each, at) for each in reads))
    if remedy.tensorflow and not remedy.loop:
        parts.insert(0, graph_name(editor, remedy.tensorflow, "get_default_graph", at) + "()")
    store = declare_cache(editor, region, wanted if remedy.tensorflow else f"{wanted}s")
    if len(parts) == 1 and parts[0].isidentifier():
        lead, key = "", parts[0]
    elif not parts:
        lead, key = "", f'"{output}"'
    else:
        key = editor.fresh_name("key")
        lead = f"{key} = {', '.join(parts)}\n"
    return lead, f"{key} not in {store}", f"{store}[{key}]"


def _key_part(editor: Editor, remedy: Cache, read: ast.Name, at: ast.stmt) -> str:
    part = remedy.keys.get(read.id)
    require(part, "it reads something that cannot be a key")
    if part == "whole":
        return read.id
    node: ast.AST = read
    for parent in editor.tree.parents(read) if part == "text" else ():
        is_picked = isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant)
        if (
            not (is_picked or isinstance(parent, ast.Attribute))
            or getattr(editor.tree.parents(parent)[0], "func", None) is parent
        ):
            break
        node = parent
    return (
        f"{editor.spell('builtins.repr' if part == 'text' else 'builtins.tuple', at=at)}({ast.unparse(node)})"
    )


def _takes_attributes(tree: Tree, method: ast.stmt) -> bool:
    owner = tree.parents(method)[0]
    return (
        isinstance(owner, ast.ClassDef)
        and not owner.decorator_list
        and {"__slots__", "__getattr__", "__setattr__"}.isdisjoint(name for name, _ in bindings(owner))
    )
