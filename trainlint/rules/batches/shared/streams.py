"""Show that the arrays which one loop cuts are one data set, such as features and their labels."""

from trainlint.facts import Program
from trainlint.facts.api_names import REDUCING
from trainlint.facts.flow.dataflow import direct_uses, inputs, is_stand_in, is_text, uses
from trainlint.facts.libraries import last_name
from trainlint.frameworks.roles import Pipeline, Training
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call, Carried, Container, Item, Operation, Tuple, Value
from trainlint.rules.batches.shared.slicing.rows import row_count, share_rows
from trainlint.rules.batches.shared.takers import PRODUCTS, model_runs

_IN_A_LOSS = ("-", "*", "==", "!=")


def are_one_data_set(program: Program, batches: list[Item]) -> bool:
    """Each array is as long as the first, or its batch meets the others only as a target or in one feed."""
    groups: list[list[Item]] = []
    for batch in batches:
        alike = next((each for each in groups if _are_as_long(program, each[0].base, batch.base)), None)
        if alike is None:
            groups.append(alike := [])
        alike.append(batch)
    if len(groups) < 2:
        return True
    made = [_made_from(program, each) for each in groups]
    if (
        len({min(runs, key=lambda run: run.index) for each in made if (runs := each & model_runs(program))})
        > 1
    ):
        return False  # each goes through a model on its own
    every = set().union(*made)
    products = (each for each in every if each in model_runs(program) or _is_product(each))
    predictions = _made_from(program, list(products))
    for own in made:
        others = set().union(*(each for each in made if each is not own))
        meetings = [
            each
            for each in own & others
            if isinstance(each, (Call, Operation, Tuple, Container)) and not is_stand_in(each)
            if any(part in own and part not in others for part in inputs(each))
        ]
        if not meetings or not all(_pairs_rows(program, each, predictions) for each in meetings):
            return False
    return True


def _are_as_long(program: Program, one: Value, other: Value) -> bool:
    count = row_count(program, one)
    return share_rows(one, other) or (count is not None and count == row_count(program, other))


def _made_from(program: Program, values: list[Item] | list[Node]) -> set[Node]:
    """Within one pass."""
    found: set[Node] = set(values)
    pending = list(found)
    while pending:
        value = pending.pop()
        later = direct_uses(program, value) if isinstance(value, Value) else []
        new = {each for each in later if not isinstance(each, Carried)} - found
        found |= new
        pending += new
    return found


def _is_product(node: Node) -> bool:
    return node.symbol == "@" if isinstance(node, Operation) else last_name(node) in PRODUCTS


def _pairs_rows(program: Program, meeting: Value, predictions: set[Node]) -> bool:
    if is_text(meeting):
        return True
    if isinstance(meeting, (Tuple, Container)):
        takers = uses(program, meeting, lambda each: isinstance(each, (Tuple, Container)))
        return not any(Pipeline.JOINS in each.roles or Pipeline.STACKS in each.roles for each in takers)
    if isinstance(meeting, Operation):
        return meeting.symbol in _IN_A_LOSS and not predictions.isdisjoint(meeting.operands)
    return (
        meeting in model_runs(program)
        or last_name(meeting) in REDUCING
        or not meeting.roles.isdisjoint({Pipeline.COMPARES, Training.FITS, Training.RUN_COMPILED})
        or not predictions.isdisjoint(inputs(meeting))
    )
