"""Set a variable with `load`, where a loop builds an assignment for each new number."""

from trainlint.facts.expressions import argument_syntax
from trainlint.facts.flow.dataflow import direct_uses
from trainlint.facts.frames import running_function
from trainlint.facts.graph_mode.graphs import is_symbolic, runs_fetching
from trainlint.facts.objects.aliases import whole_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, remembered
from trainlint.facts.versions.eras import predates_tensorflow_1
from trainlint.frameworks.roles import Graph, Reuse
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Attribute, Call, Constant, Element, Item, Unknown, Value
from trainlint.rules.rebuilding.shared.codemods.load_variable import LoadVariable
from trainlint.rules.rebuilding.shared.feeding import written_run
from trainlint.rules.rebuilding.shared.plain_data import is_certainly_data

_ASSIGN_METHOD = "assign"  # of a variable that is out of sight
_PARTITIONER = (
    "partitioner"  # ends the names of the functions that split a variable, which then has no `load`
)
_LOOSE_SHAPE_KEYWORDS = frozenset(
    {"shape", "validate_shape"}
)  # with these, a `Variable` may change its shape


def load_instead(program: Program, op: Value) -> LoadVariable | None:
    """For a run of nothing but the assignment of a number or an array."""
    if not (
        isinstance(op, Call)
        and Graph.ASSIGNS in op.roles
        and (Reuse.SETS_VARIABLE in op.roles or op.method == _ASSIGN_METHOD)
    ):
        return None
    if predates_tensorflow_1(program) or _splits_variables(program) or scopes(op, Reuse.ADDS_DEPENDENCIES):
        return None
    variable, value = op.subject, op.argument("value")
    fetching = runs_fetching(program, op)
    if not (variable and value and len(op.given) + bool(op.receiver) == 2 and len(fetching) == 1):
        return None
    run = fetching[0]
    if running_function(run) is not running_function(op):
        return None
    how, written = written_run(run), [argument_syntax(op, each) for each in (variable, value)]
    others = [each for each in run.given if each is not op and each is not run.argument("session")]
    if not (how and written[0] and written[1] and argument_syntax(run, op) and run.is_discarded) or others:
        return None
    if not is_certainly_data(program, value) or not all(
        _can_load(program, each, op) for each in options(variable)
    ):
        return None
    return LoadVariable(
        run=run.place,
        assignment=op.syntax.span,
        variable=written[0].span,
        value=written[1].span,
        session=how.session,
        safe=True,
        message="Set the variable with `load`, which adds no nodes",
    )


def may_be_own_assignment(program: Program, op: Value) -> bool:
    """Whether the `assign` of an unknown object may be some class's own, and not a variable's."""
    if not (isinstance(op, Call) and op.receiver and op.method == _ASSIGN_METHOD) or is_symbolic(
        program, op.receiver
    ):
        return False
    is_made_elsewhere = any(isinstance(each, Call) and each.is_opaque for each in options(op.receiver))
    return is_made_elsewhere or any(_ASSIGN_METHOD in each.members.values for each in program.trace.classes)


@remembered
def _splits_variables(program: Program) -> bool:
    """A partitioner that is given to a scope applies to every variable that is made inside it."""
    calls = program.events(Call)
    return any(_PARTITIONER in call.keywords or (call.api or "").endswith(_PARTITIONER) for call in calls)


def _can_load(program: Program, target: Value, assignment: Call) -> bool:
    """Slices of variables, and tensors that are found by name, can be assigned to but have no `load`.

    `load` feeds the first value. So the shape has to stay, and no other op may have taken that as fixed.
    """
    match target:
        case Call() if Reuse.GIVES_VARIABLE in target.roles:
            if any(
                is_symbolic(program, each) and len(direct_uses(program, each)) > 1 for each in target.given
            ):
                return False
            return target.keywords.keys().isdisjoint(_LOOSE_SHAPE_KEYWORDS) or (
                Graph.LOOKS_UP in target.roles and target.keywords.keys() & _LOOSE_SHAPE_KEYWORDS == {"shape"}
            )
        case Item() | Element() if (whole := whole_of(target)) and Reuse.LISTS_VARIABLES in whole.roles:
            return True
        case Item():
            return assignment.receiver is not None and isinstance(getattr(target.key, "value", None), str)
    return assignment.receiver is not None and isinstance(target, (Attribute, Element, Unknown, Constant))
