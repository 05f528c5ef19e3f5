"""Rewrite `state[k] = decay * state[k] + gradient` so that a variable carries the state.

The variable is made the first time that a weight is seen, and reads as zero until it is first assigned. So
it needs no initializer, wherever the caller runs that. It joins no collection, so that savers neither fail
on it before its first update nor miss it in older checkpoints.
"""

import ast
from dataclasses import dataclass
from functools import lru_cache

from trainlint.autofix.caches import declare_cache, takes_attributes
from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.tree import Tree
from trainlint.autofix.toolkit.variables import bindings, bindings_by_name, free_reads, start
from trainlint.findings import Place, Span


@dataclass(frozen=True, kw_only=True)
class KeepInSlots(Codemod):
    """Keep in one variable per weight what is stored, as a tensor, in `store`."""

    store: Place
    shaped: Span  # a tensor with the shape of the state
    is_weight: bool  # it is the weight itself, and not its gradient
    tensorflow: str
    starts_at_zero: bool  # if not, a branch for the first step has to show that it does
    only_builds: bool  # its function does nothing but return the update
    changing: frozenset[str]  # the names, and attributes with a leading dot, that may differ between calls

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.store)
        tree = editor.tree
        cell, shaped = tree.expression(self.store.span), tree.expression(self.shaped)
        store = tree.statement(cell)
        if not (isinstance(store, ast.Assign) and store.targets == [cell]):
            raise Unfixable("it is not a plain store")
        formula = _formula(tree, store)
        step = tree.statement(formula)
        reads = [each for each in ast.walk(formula) if isinstance(each, ast.expr) and _reads_cell(each, cell)]
        require(len(reads) == 1, "the last value is not read once, in the formula")
        branch = None if self.starts_at_zero else _first_step_branch(tree, cell, store, formula, reads[0])
        anchor = branch or step
        if branch is None:
            require(_is_unconditional(tree, store), "only some steps would update the variable")
        _require_known_at(tree, shaped, anchor)

        slot, last = editor.fresh_name("slot"), editor.fresh_name("last_value")
        slots = _declare_slots(editor, cell, anchor)
        key = tree.code(shaped) if self.is_weight else _item_key(tree, cell)
        code = _slot_code(editor, self, slots, key, slot, last, step)
        editor.replace(reads[0], last)
        editor.enclose(formula, f"{slot}.assign(", ")")
        if branch:
            if step is not store:
                _require_unread(tree, cell, branch)
            editor.replace_lines(branch, code + editor.take_statement(step))
        else:
            editor.insert(code, anchor)
        if self.only_builds:
            _remember_result(editor, self, store, branch)


def _item_key(tree: Tree, cell: ast.expr) -> str:
    """What tells the items apart, also between objects that each have such a list."""
    match cell:
        case ast.Subscript(value=ast.Name(), slice=key):
            function = tree.function(cell)
            is_given = function and any(
                name == _last_name(cell.value) and isinstance(node, ast.arg)
                for name, node in bindings(function)
            )
            require(not is_given, "each caller may pass a list of its own")
            return tree.code(key)
        case ast.Subscript(value=ast.Attribute(value=ast.Name(id=owner)), slice=key):
            return f"({owner}, {tree.code(key)})"
    raise Unfixable("the item has no simple key")


def _slot_code(
    editor: Editor, codemod: KeepInSlots, slots: str, key: str, slot: str, last: str, at: ast.stmt
) -> str:
    """Statements that give `slot` the variable under a dict's key, and `last` what that holds."""
    variable, zeros, cond, is_initialized = (
        editor.spell(f"{codemod.tensorflow}.{name}", at=at)
        for name in ("Variable", "zeros", "cond", "is_variable_initialized")
    )
    shaped = editor.tree.code(editor.tree.expression(codemod.shaped))
    first = f"{zeros}({shaped}.shape, {shaped}.dtype.base_dtype)"
    making = f'{variable}({first}, trainable=False, collections=[], name="slot")'
    return (
        editor.block(f"if {key} not in {slots}:", f"{slots}[{key}] = {making}")
        + f"{slot} = {slots}[{key}]\n"
        + f"{last} = {cond}({is_initialized}({slot}), {slot}.read_value, lambda: {slot}.initial_value)\n"
    )


def _formula(tree: Tree, store: ast.Assign) -> ast.expr:
    """What is stored, or what the name that is stored was last set to."""
    if not isinstance(store.value, ast.Name):
        return store.value
    block = tree.block(store)
    for earlier in reversed(block[: block.index(store)]):
        if store.value.id in dict(bindings(earlier)):
            if isinstance(earlier, ast.Assign) and _same(earlier.targets[0], store.value):
                return earlier.value
            break
    raise Unfixable("the formula is elsewhere")


def _reads_cell(node: ast.expr, cell: ast.expr) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=holder, attr="get"), args=[key, ast.Constant(value=0)]):
            return _same(ast.Subscript(holder, key), cell)
    return type(node) is type(cell) and _same(node, cell)


def _holder(cell: ast.expr) -> ast.expr:
    """`state` for `state[k]`."""
    return cell.value if isinstance(cell, ast.Subscript) else cell


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _same(one: ast.AST, other: ast.AST) -> bool:
    return ast.unparse(one) == ast.unparse(other)


def _is_unconditional(tree: Tree, store: ast.stmt) -> bool:
    branch = tree.parents(store)[0]
    return not (isinstance(branch, ast.If) and branch.orelse)


def _first_step_branch(
    tree: Tree, cell: ast.expr, store: ast.Assign, formula: ast.expr, read: ast.AST
) -> ast.If:
    """The `if` whose other arm stores what the formula would give for a last value of zero."""
    branch = tree.parents(store)[0]
    if not isinstance(branch, ast.If):
        raise Unfixable("the state may not start at zero")
    step = tree.statement(formula)
    own, other = (branch.body, branch.orelse) if store in branch.body else (branch.orelse, branch.body)
    require(own == list(dict.fromkeys([step, store])), "the arm does more")
    first = _first_value(other, cell, store)
    require(_same(first, _at_zero(tree, formula, read)), "the first step is not the formula at zero")
    return branch


def _first_value(arm: list[ast.stmt], cell: ast.expr, store: ast.Assign) -> ast.expr:
    """What an arm stores, if it does nothing but mirror the arm with the formula."""
    match arm:
        case [ast.Assign(targets=[target], value=first)] if _same(target, cell) and not isinstance(
            store.value, ast.Name
        ):
            return first
        case [ast.Assign(targets=[name], value=first), keeping] if _same(name, store.value):
            holder, kept = ast.unparse(_holder(cell)), {ast.unparse(name), ast.unparse(first)}
            forms = (f"{holder}.append({{}})", f"{ast.unparse(cell)} = {{}}")
            if any(ast.unparse(keeping) == form.replace("{}", each) for form in forms for each in kept):
                return first
    raise Unfixable("the other arm is no first step")


def _at_zero(tree: Tree, formula: ast.expr, read: ast.AST) -> ast.expr:
    """A sum or difference without the term that is a multiple of the last value."""
    term = read
    while isinstance(parent := tree.parents(term)[0], ast.BinOp) and isinstance(parent.op, ast.Mult):
        term = parent
    match formula:
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=right) if right is term:
            return left
        case ast.BinOp(left=left, op=ast.Add(), right=right) if left is term:
            return right
        case ast.BinOp(left=left, op=ast.Sub(), right=ast.BinOp(op=ast.Mult()) as right) if left is term:
            return ast.BinOp(ast.UnaryOp(ast.USub(), right.left), right.op, right.right)
    raise Unfixable("the formula is no weighted sum")


def _require_known_at(tree: Tree, weight: ast.expr, anchor: ast.stmt) -> None:
    """The weight is named after the formula, and must mean the same before it."""
    require(not any(isinstance(each, ast.Call) for each in ast.walk(weight)), "the weight is looked up")
    block = tree.block(anchor)
    rest = block[block.index(anchor) :]
    user = tree.statement(weight)
    require(
        user in rest or anchor in tree.parents(user), "the weight is updated elsewhere, or only sometimes"
    )
    own = set(free_reads(user))
    later = {name for each in rest for name, node in bindings(each) if start(node) < start(user)}
    require(all(each in own and each.id not in later for each in free_reads(weight)), "it is set in between")


def _require_unread(tree: Tree, cell: ast.expr, branch: ast.If) -> None:
    """Without the branch nothing fills the container, so nothing else may look into it."""
    reads = _reads_by_last_name(tree).get(_last_name(_holder(cell)), ())
    require(all(branch in tree.parents(node) for node in reads), "the container is used elsewhere")


@lru_cache(maxsize=4)
def _reads_by_last_name(tree: Tree) -> dict[str | None, list[ast.AST]]:
    found: dict[str | None, list[ast.AST]] = {}
    for node in ast.walk(tree.module):
        if isinstance(getattr(node, "ctx", None), ast.Load):
            found.setdefault(_last_name(node), []).append(node)
    return found


def _declare_slots(editor: Editor, cell: ast.expr, anchor: ast.stmt) -> str:
    """The name of a new dict of variables, which lasts as long as the state did."""
    tree = editor.tree
    wanted = f"{_last_name(_holder(cell)) or 'state'}_slots"
    function = tree.function(anchor)
    root = next((each.id for each in ast.walk(_holder(cell)) if isinstance(each, ast.Name)), None)
    made = bindings_by_name(function or tree.module).get(root or "", [])
    if function and not (made and all(isinstance(each, ast.Name) for each in made)):
        require(isinstance(_holder(cell), ast.Name), "an object's state does not belong in a module's dict")
        return declare_cache(editor, function, wanted)
    made = [each for each in made if each is not cell]
    require(
        len(made) == 1 and isinstance(tree.statement(made[0]), ast.Assign), "the state has several starts"
    )
    name = editor.fresh_name(wanted)
    editor.insert(f"{name} = {{}}", tree.statement(made[0]), after=True)
    return name


def _remember_result(editor: Editor, codemod: KeepInSlots, store: ast.Assign, branch: ast.If | None) -> None:
    """A caller that asks for the update on every step gets the one that was built first."""
    tree = editor.tree
    function = tree.function(store)
    if function is None:
        return
    exits = [each for each in ast.walk(function) if isinstance(each, ast.Return)]
    signature = function.args
    if exits != function.body[-1:] or exits[0].value is None or signature.vararg or signature.kwarg:
        return
    dropped = set(ast.walk(branch.test)) if branch else set()
    read = {each.id for statement in function.body for each in free_reads(statement) if each not in dropped}
    attributes = {f".{each.attr}" for each in ast.walk(function) if isinstance(each, ast.Attribute)}
    state = _last_name(_holder(store.targets[0]))
    if not (codemod.changing - {state, f".{state}"}).isdisjoint(read | attributes):
        return
    parameters = [
        each.arg
        for each in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)
        if each.arg in read
    ]
    built, key = declare_cache(editor, function, f"{function.name}_ops"), editor.fresh_name("key")
    # A tensor's text has its unique name. An object's has an address, which is unique while the key holds it.
    is_method = isinstance(tree.parents(function)[0], ast.ClassDef)
    held = parameters[:1] if is_method and takes_attributes(tree, function) else []
    graph = editor.spell(f"{codemod.tensorflow}.get_default_graph", at=store)
    if others := parameters[len(held) :]:
        held.append(f"{editor.spell('builtins.repr', at=store)}([{', '.join(others)}])")
    lookup = editor.block(f"if {key} in {built}:", f"return {built}[{key}]")
    first = function.body[0 if ast.get_docstring(function) is None else 1]
    editor.insert(f"{key} = {', '.join([f'{graph}()', *held])}\n{lookup}", first)
    editor.insert(editor.take_expression(exits[0].value, f"{built}[{key}]", f"{built}[{key}]"), exits[0])
