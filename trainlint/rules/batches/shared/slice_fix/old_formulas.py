"""Find copies of a corrected bound or count, which the fix would leave as they are."""

from collections.abc import Iterator
from functools import lru_cache

import libcst as cst

from trainlint.api import Program, remembered
from trainlint.api.code import FileVariables, operand_code, place_of, syntax, variables_in
from trainlint.api.cst import children, contains, shape, walk
from trainlint.api.flow import is_loop_variable
from trainlint.api.order import iterated, range_bounds, running_function
from trainlint.api.trace import Context, Operation, Write
from trainlint.rules.batches.shared.slice_fix.changes import Change, Plan
from trainlint.rules.batches.shared.slice_fix.nodes import (
    added_to_one,
    assigned_to,
    holder_of,
    iterated_nodes,
)
from trainlint.rules.batches.shared.slice_fix.readers import Effect, Number, Readers, Shift, Verified
from trainlint.rules.batches.shared.slice_fix.terms import Terms
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.slices import batchings

_Name = cst.Name | cst.Attribute
_Region = cst.For | cst.While | cst.FunctionDef | cst.Lambda


def leaves_old_bound(terms: Terms, change: Change) -> bool:
    """Whether code that was not simulated repeats the bound that `change` corrects, or is like `stop - i`."""
    program, edited = terms.slicing.program, change.term
    file = variables_in(program, edited.at.context.path)
    simulated = {program.node(term.code): term.value for term in terms if term.at.context.path == file.path}
    moving = {node for node, value in simulated.items() if terms.slicing.moves(value)}
    bound = _bound_around(file, program.node(edited.code))
    # The `i` of `start = i` moves too, though it is not among the terms.
    if bound is None or not (bound in moving or isinstance(edited.at, Write)):
        return False
    code = list(
        walk(next((outer for outer in file.tree.parents(bound) if isinstance(outer, _Region)), bound))
    )
    indices, bounds = _indices_and_bounds(file, code, {bound, *moving})
    with_bound: set[cst.CSTNode] = set()
    for node in reversed(code):  # parts come before what holds them
        is_bound = isinstance(node, cst.BaseExpression) and _spelling(node) in bounds
        if is_bound or not with_bound.isdisjoint(children(node)):
            with_bound.add(node)

    def goes_by_old_bound(node: cst.CSTNode) -> bool:
        if isinstance(node, cst.BinaryOperation | cst.Comparison | cst.Call) and (
            _spelling(node) == _spelling(bound)
        ):
            return True
        is_formula = isinstance(node, cst.BinaryOperation | cst.Comparison) and node in with_bound
        is_text = is_formula and contains(node, cst.SimpleString, cst.FormattedStringText)
        return is_formula and not is_text and _has_bare_index(node, indices, bounds)

    return any(goes_by_old_bound(node) for node in code if node not in simulated)


def _indices_and_bounds(
    file: FileVariables, code: list[cst.CSTNode], moving: set[cst.CSTNode]
) -> tuple[set[str], set[str]]:
    """The spellings of the `moving` terms: bare indices such as `i`, and bounds such as `stop`."""
    assigned = list(_assignments(code))
    names = {_spelling(node) for node in moving if isinstance(node, _Name)}
    bounds = {
        name for name, value in assigned if name in names and (value in moving or _spelling(value) in names)
    }
    indices = names - bounds
    indices |= {name for name, value in assigned if _spelling(value) in indices} - bounds
    bounds |= {_spelling(node) for node in moving if _bound_around(file, node) is node} - indices
    return indices, bounds


def _assignments(code: list[cst.CSTNode]) -> Iterator[tuple[str, cst.BaseExpression]]:
    """The spelling of each target in `code`, with the value that it gets."""
    for assignment in (node for node in code if isinstance(node, cst.Assign)):
        for target in (target.target for target in assignment.targets):
            if isinstance(target, cst.Tuple) and isinstance(assignment.value, cst.Tuple):
                pairs = zip(target.elements, assignment.value.elements, strict=False)
                yield from ((_spelling(name.value), element.value) for name, element in pairs)
            else:
                yield _spelling(target), assignment.value


def _bound_around(file: FileVariables, node: cst.CSTNode) -> cst.CSTNode | None:
    """The whole start or stop of a slice, or the whole assigned value, that `node` is a part of."""
    while isinstance(node, cst.BaseExpression | cst.Arg):
        if isinstance(holder := holder_of(file, node), cst.Slice | cst.Assign | cst.AnnAssign | cst.Tuple):
            return node
        node = holder
    return None


def _has_bare_index(node: cst.CSTNode, indices: set[str], bounds: set[str]) -> bool:
    """Whether `node` reads one of `indices` outside all `bounds`."""
    if (spelling := _spelling(node)) in bounds:
        return False
    return spelling in indices or any(_has_bare_index(part, indices, bounds) for part in children(node))


@lru_cache(maxsize=4096)  # or a long sum is spelt again for each of its terms
def _spelling(node: cst.CSTNode) -> str:
    """A text that ignores layout, and is the same for `a + b` and `b + a`, or `a * b` and `b * a`."""
    if not isinstance(node, cst.BinaryOperation):
        return repr(shape(node))
    operands = [_spelling(node.left), _spelling(node.right)]
    left, right = sorted(operands) if isinstance(node.operator, cst.Add | cst.Multiply) else operands
    return f"({left} {type(node.operator).__name__} {right})"


def repeats_padded_count(terms: Terms, plan: Plan) -> bool:
    """Whether another `rows // size + 1` is in use, and so may rely on the empty batch."""
    program = terms.slicing.program
    simulated = {program.node(term.code) for term in terms}
    paths = {program.path, *(change.term.at.context.path for change in plan)}
    return any(_padded_counts_in_use(program, path) - simulated for path in paths)


@remembered
def _padded_counts_in_use(program: Program, path: str) -> set[cst.CSTNode]:
    """Each `a // b + 1` and `(a + b) // b` in a file, unless it is only logged or counts a loop's batches."""
    file = variables_in(program, path)
    quotients = set(filter(_is_quotient, file.tree.walk()))
    names = [name for node in quotients for name in assigned_to(file, node) if isinstance(name, cst.Name)]
    quotients.update(read for name in names for read in file.reads_after(name))
    loops = frozenset(
        node for batching in batchings(program) for node in iterated_nodes(program, batching.loop)
    )

    def is_in_use(count: cst.CSTNode) -> bool:
        readers = Readers(program, Verified(frozenset(), loops), [path])
        readers.follow_expression(path, count, Number(Shift.COUNT, is_stored=True, is_offset=True))
        return readers.effect is not Effect.NONE

    padded = (node for node in file.tree.walk() if added_to_one(node) in quotients or _adds_its_divisor(node))
    return set(filter(is_in_use, padded))


def _is_quotient(node: cst.CSTNode) -> bool:
    """Whether `node` is a division, perhaps inside calls such as `int(...)`."""
    match node:
        case cst.Call(args=[cst.Arg(keyword=None) as only, *others]) if all(arg.keyword for arg in others):
            return _is_quotient(only.value)
    return isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Divide | cst.FloorDivide)


def _adds_its_divisor(node: cst.CSTNode) -> bool:
    match node:
        case cst.BinaryOperation(cst.BinaryOperation(_, cst.Add(), added), cst.FloorDivide(), divisor):
            return shape(added) == shape(divisor)
    return False


def awaits_old_last_batch(terms: Terms, plan: Plan) -> bool:
    """Whether the loop has a test like `i == len(x) // size`, whose copy of the count `plan` leaves."""
    slicing, simulated = terms.slicing, {term.value for term in terms}
    changed = {slot.get() for change in plan for slot in change.slots if slot.position is not None}
    for test in slicing.events(Operation):
        if test.symbol == "==" and test not in simulated:
            compared = slicing.numbers_in([test])
            if (
                changed.isdisjoint(compared)
                and any(is_loop_variable(number, slicing.loop) for number in compared)
                and any(counted_array(number) or slicing.symbols.is_rows(number) for number in compared)
            ):
                return True
    return False


def divides_by_old_count(terms: Terms, plan: Plan) -> bool:
    """Whether `plan` edits `for i in range(len(x))`, and leaves a mean such as `total / len(x)`."""
    program, source = terms.slicing.program, iterated(terms.slicing.loop)
    if not (source and range_bounds(source) and isinstance(source.syntax, syntax.Call)):
        return False
    if all(change.term.at.statement is not source.statement for change in plan):
        return False
    limits = (program.code(place_of(limit, source)) for limit in source.syntax.arguments[:2])
    return any((running_function(source), limit) in _written_divisors(program) for limit in limits)


@remembered
def _written_divisors(program: Program) -> set[tuple[Context, str]]:
    """The code of each divisor, with the function that it is in."""
    return {
        (running_function(division), program.code(place_of(divisor, division)))
        for division in program.events(Operation)
        if division.symbol == "/" and (divisor := operand_code(division)[-1])
    }
