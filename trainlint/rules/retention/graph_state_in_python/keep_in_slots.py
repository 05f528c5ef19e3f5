"""Rewrite `state[k] = decay * state[k] + gradient` so that a variable carries the state.

The variable is made the first time that a weight is seen, and reads as zero until it is first assigned. So
it needs no initializer, wherever the caller runs that. It joins no collection, so that savers neither fail
on it before its first update nor miss it in older checkpoints.
"""

from dataclasses import dataclass
from functools import lru_cache

import libcst as cst
from libcst import BaseExpression as Expression

from trainlint.api import Place, Span
from trainlint.api.cst import (
    Outline,
    Statement,
    bound_names,
    by_name,
    comments_in,
    expression_from,
    free_reads,
    index_of,
    is_text,
    lines_from,
    shape,
    statements_in,
    targets,
    walk,
)
from trainlint.api.fixes import (
    Codemod,
    Draft,
    FileDraft,
    Unfixable,
    declare_cache,
    expect,
    require,
    takes_attributes,
)

# The ways to write the first step, by whether the formula is stored without a name. The fields are the item,
# its first value, the name and the container.
_MIRRORS = {
    True: ["{0} = {1}"],
    False: [
        f"{{2}} = {{1}}; {code}" for code in ("{0} = {1}", "{0} = {2}", "{3}.append({1})", "{3}.append({2})")
    ],
}
# The fields are the key of a weight, and a tensor of its shape.
_SLOT = """\
if {{0}} not in {slots}:
    {slots}[{{0}}] = {{{tf}.Variable}}({zeros}, trainable=False, collections=[], name="slot")
{slot} = {slots}[{{0}}]
{last} = {{{tf}.cond}}({is_set}, {slot}.read_value, lambda: {slot}.initial_value)
"""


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
        file = draft.file(self.store)
        outline = file.outline
        cell, shaped = outline.expression(self.store.span), outline.expression(self.shaped)
        store = expect(outline.statement(cell), cst.Assign, "it is not a plain store")
        require([target.target for target in store.targets] == [cell], "it is not a plain store")
        formula = _formula(outline, store)
        step = outline.statement(formula)
        reads = [node for node in walk(formula) if isinstance(node, Expression) and _reads_cell(node, cell)]
        require(len(reads) == 1, "the last value is not read once, in the formula")
        parent, branch = outline.parent(store), None
        if not self.starts_at_zero:
            branch = _first_step_branch(outline, store, step, _at_zero(outline, formula, reads[0]))
        require(branch or not (isinstance(parent, cst.If) and parent.orelse), "only some steps update it")
        _require_known_at(outline, shaped, branch or step)

        slot, last = file.fresh_name("slot"), file.fresh_name("last_value")
        slots, tf = _declare_slots(file, cell, branch or step), self.tensorflow
        zeros = f"{{{tf}.zeros}}({{1}}.shape, {{1}}.dtype.base_dtype)"
        is_set = f"{{{tf}.is_variable_initialized}}({slot})"
        key = file.copy(shaped) if self.is_weight else _item_key(file, cell)
        template = _SLOT.format(tf=tf, slots=slots, slot=slot, last=last, zeros=zeros, is_set=is_set)
        lines = file.lines(template, [key, file.copy(shaped)], at=step)
        file.replace(reads[0], cst.Name(last))
        file.replace(formula, expression_from(f"{slot}.assign({{0}})", file.take_expression(formula)))
        if branch:
            if step is not store:
                _require_unread(outline, cell, branch)
            lines += file.take(step)
            file.rewrite(branch, lambda rest: [*comments_in(*rest), *lines])
        else:
            file.insert(lines, step)
        if self.only_builds and (function := outline.function(store)):
            self._remember_result(file, function, store, branch)

    def _remember_result(
        self, file: FileDraft, function: cst.FunctionDef, store: cst.Assign, branch: cst.If | None
    ) -> None:
        """A caller that asks for the update on every step gets the one that was built first."""
        body, signature = statements_in(function.body), function.params
        exits = [node for node in walk(function) if isinstance(node, cst.Return)]
        takes_any = isinstance(signature.star_arg, cst.Param) or signature.star_kwarg
        if exits != body[-1:] or takes_any or not (result := exits[0].value):
            return
        dropped = set(walk(branch.test)) if branch else set()
        names = {read.value for read in free_reads(function.body) if read not in dropped}
        attributes = {f".{node.attr.value}" for node in walk(function) if isinstance(node, cst.Attribute)}
        state = _last_name(_holder(store.targets[0].target))
        if not (self.changing - {state, f".{state}"}).isdisjoint(names | attributes):
            return
        parameters = (*signature.posonly_params, *signature.params, *signature.kwonly_params)
        given = [parameter.name.value for parameter in parameters if parameter.name.value in names]
        built, key = declare_cache(file, function, f"{function.name.value}_ops"), file.fresh_name("key")
        # A tensor's text has its unique name. An object's has an address, unique while the key holds it.
        held = given[:1] if takes_attributes(file.outline, function) else []
        if others := given[len(held) :]:
            held.append(f"{{builtins.repr}}([{', '.join(others)}])")
        making = f"{key} = " + ", ".join([f"{{{self.tensorflow}.get_default_graph}}()", *held])
        lookup = f"if {key} in {built}:\n    return {built}[{key}]"
        file.insert(file.lines(f"{making}\n{lookup}", at=store), body[is_text(body[0])])
        file.insert(lines_from(f"{built}[{key}] = {{0}}", file.take_expression(result)), exits[0])
        file.replace(result, expression_from(f"{built}[{key}]"))


def _item_key(file: FileDraft, cell: Expression) -> Expression:
    """What tells the items apart, also between objects that each have such a list."""
    match _holder(cell), index_of(cell):
        case cst.Name(value=name), Expression() as key:
            made = file.outline.writes(name, file.outline.scope(cell))
            require(not any(isinstance(node, cst.Param) for node in made), "each caller passes its own list")
            return file.copy(key)
        case cst.Attribute(value=cst.Name(value=owner)), Expression() as key:
            return expression_from(f"({owner}, {{0}})", file.copy(key))
    raise Unfixable("the item has no simple key")


def _formula(outline: Outline, store: cst.Assign) -> Expression:
    """What `store` stores, or what the name that it stores was last set to."""
    if not isinstance(store.value, cst.Name):
        return store.value
    for earlier in reversed(outline.block(store)[: outline.position(store)]):
        if store.value.value in bound_names(earlier):
            if isinstance(earlier, cst.Assign) and shape(earlier.targets[0].target) == shape(store.value):
                return earlier.value
            break
    raise Unfixable("the formula is elsewhere")


def _reads_cell(node: Expression, cell: Expression) -> bool:
    """Whether `node` is `state[k]` or `state.get(k, 0)`, for the `cell` `state[k]`."""
    match node:
        case cst.Call(func=cst.Attribute(attr=cst.Name(value="get")) as method, args=[key, default]):
            is_zero = isinstance(default.value, cst.Integer | cst.Float) and not default.value.evaluated_value
            return is_zero and shape(expression_from("{0}[{1}]", method.value, key.value)) == shape(cell)
    return type(node) is type(cell) and shape(node) == shape(cell)


def _holder(cell: Expression) -> Expression:
    """`state` for `state[k]`."""
    return cell.value if isinstance(cell, cst.Subscript) else cell


def _last_name(node: cst.CSTNode) -> str:
    name = node.attr if isinstance(node, cst.Attribute) else node
    return name.value if isinstance(name, cst.Name) else ""


def _first_step_branch(outline: Outline, store: cst.Assign, step: Statement, at_zero: Expression) -> cst.If:
    """The `if` whose other arm stores `at_zero`, and else mirrors the arm of `step` and `store`."""
    branch = expect(outline.parent(store), cst.If, "the state may not start at zero")
    arms = [statements_in(branch.body), statements_in(branch.orelse)]
    own, other = arms if store in arms[0] else reversed(arms)
    require(own == list(dict.fromkeys([step, store])), "the arm does more")
    cell = store.targets[0].target
    mirrors = [
        lines_from(code, cell, at_zero, store.value, _holder(cell)) for code in _MIRRORS[step is store]
    ]
    expected = [list(map(shape, statements_in(line))) for [line] in mirrors]
    require(list(map(shape, other)) in expected, "the other arm is not the formula at zero")
    return branch


def _at_zero(outline: Outline, formula: Expression, read: cst.CSTNode) -> Expression:
    """The sum or difference `formula`, without the term that is a multiple of `read`."""
    term = read
    while isinstance(getattr(outline.parent(term), "operator", None), cst.Multiply):
        term = outline.parent(term)
    match formula:
        case cst.BinaryOperation(left, cst.Add() | cst.Subtract(), right) if right is term:
            return left
        case cst.BinaryOperation(left, cst.Add(), right) if left is term:
            return right
        case cst.BinaryOperation(left, cst.Subtract(), cst.BinaryOperation(rate, cst.Multiply(), other)):
            if left is term:
                return expression_from("-{0} * {1}", rate, other)
    raise Unfixable("the formula is no weighted sum")


def _require_known_at(outline: Outline, weight: Expression, anchor: Statement) -> None:
    """`weight` is named after the formula, and must mean the same before it, at `anchor`."""
    require(not any(isinstance(node, cst.Call) for node in walk(weight)), "the weight is looked up")
    rest = outline.block(anchor)[outline.position(anchor) :]
    user = outline.statement(weight)
    require(user in rest or anchor in outline.parents(user), "the weight is updated elsewhere")
    start, own = outline.start(user), set(free_reads(user))
    for read in free_reads(weight):
        writes = map(outline.start, outline.writes(read.value, outline.scope(user)))
        is_rebound = any(outline.start(anchor) <= write < start for write in writes)
        require(read in own and not is_rebound, "the weight is set in between")


def _require_unread(outline: Outline, cell: Expression, branch: cst.If) -> None:
    """Without `branch` nothing fills the container, so nothing else may look into it."""
    reads = _reads_by_last_name(outline).get(_last_name(_holder(cell)), ())
    require(all(branch in outline.parents(read) for read in reads), "the container is used elsewhere")


@lru_cache(maxsize=4)
def _reads_by_last_name(outline: Outline) -> dict[str, list[cst.CSTNode]]:
    nodes = list(walk(outline.module))
    stores = {target for node in nodes for target in targets(node)}
    return by_name((_last_name(node), node) for node in nodes if node not in stores)


def _declare_slots(file: FileDraft, cell: Expression, anchor: Statement) -> str:
    """The name of a new dict of variables, which lasts as long as the state did."""
    outline, holder = file.outline, _holder(cell)
    wanted = f"{_last_name(holder) or 'state'}_slots"
    scope = outline.scope(anchor)
    root = next((read.value for read in free_reads(holder)), "")
    made = outline.writes(root, scope)
    if isinstance(scope, cst.FunctionDef) and not (made and all(isinstance(node, cst.Name) for node in made)):
        require(isinstance(holder, cst.Name), "an object's state does not belong in a module's dict")
        return declare_cache(file, scope, wanted)
    starts = [outline.statement(node) for node in made if node is not cell]
    require(len(starts) == 1 and isinstance(starts[0], cst.Assign), "the state has several starts")
    name = file.fresh_name(wanted)
    file.insert(lines_from(f"{name} = {{}}"), starts[0], after=True)
    return name
