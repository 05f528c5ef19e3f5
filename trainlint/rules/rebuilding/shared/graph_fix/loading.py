"""Turn `session.run(variable.assign(number))` into `variable.load(number, session)`, which adds no nodes."""

from trainlint.api import Program, remembered
from trainlint.api.code import argument_syntax
from trainlint.api.flow import direct_uses, options
from trainlint.api.graphs import is_symbolic, runs_fetching
from trainlint.api.objects import Maker, container_of, made_by
from trainlint.api.order import scopes
from trainlint.api.roles import Graph, Reuse
from trainlint.api.trace import Attribute, Call, Constant, Element, Item, Unknown, Value
from trainlint.api.versions import predates_tensorflow_1
from trainlint.rules.rebuilding.shared.codemods.load_variable import LoadVariable
from trainlint.rules.rebuilding.shared.graph_fix.plain_data import is_certainly_data
from trainlint.rules.rebuilding.shared.graph_fix.written_runs import written_run

_PARTITIONER = "partitioner"  # a keyword, and the end of the names of the functions that make one
_LOOSE_SHAPE_KEYWORDS = frozenset({"shape", "validate_shape"})  # they let a `Variable` change its shape


def load_instead(program: Program, op: Value) -> LoadVariable | None:
    """The fix for `op`, if it assigns a number or an array and is all that one run fetches."""
    is_assignment = isinstance(op, Call) and (Reuse.SETS_VARIABLE in op.roles or op.method == "assign")
    if not (isinstance(op, Call) and is_assignment and Graph.ASSIGNS in op.roles):
        return None
    if predates_tensorflow_1(program) or _splits_variables(program) or scopes(op, Reuse.ADDS_DEPENDENCIES):
        return None
    variable, value, fetching = op.subject, op.argument("value"), runs_fetching(program, op)
    if not (variable and value and len(op.given) + bool(op.receiver) == 2 and len(fetching) == 1):
        return None
    (run,) = fetching
    written = written_run(run, op)
    variable_code, value_code = argument_syntax(op, variable), argument_syntax(op, value)
    if not (written and variable_code and value_code and argument_syntax(run, op) and run.is_discarded):
        return None
    if not {op, run.argument("session")}.issuperset(run.given) or not is_certainly_data(program, value):
        return None
    if not all(_can_load(program, target, op) for target in options(variable)):
        return None
    return LoadVariable(
        run=run.place,
        assignment=op.syntax.span,
        variable=variable_code.span,
        value=value_code.span,
        session=written.session,
        safe=True,
        message="Set the variable with `load`, which adds no nodes",
    )


def may_be_own_assignment(program: Program, op: Value) -> bool:
    """Whether `op` is the `assign` of an unknown object, which may be some class's own and no variable's."""
    receiver = op.receiver if isinstance(op, Call) and op.method == "assign" else None
    if receiver is None or is_symbolic(program, receiver):
        return False
    is_defined = any("assign" in own.members.values for own in program.trace.classes)
    return is_defined or made_by(receiver, Maker.UNKNOWN_CODE).possibly


@remembered
def _splits_variables(program: Program) -> bool:
    """A partitioned variable has no `load`, and a scope's partitioner applies to all that is made in it."""
    calls = program.events(Call)
    return any(_PARTITIONER in call.keywords or (call.api or "").endswith(_PARTITIONER) for call in calls)


def _can_load(program: Program, target: Value, assignment: Call) -> bool:
    """Slices of variables, and tensors that are found by name, can be assigned to but have no `load`.

    `load` feeds the first value. So the shape has to stay, and no other op may have taken that as fixed.
    """
    match target:
        case Call() if Reuse.GIVES_VARIABLE in target.roles:
            tensors = (argument for argument in target.given if is_symbolic(program, argument))
            if any(len(direct_uses(program, tensor)) > 1 for tensor in tensors):
                return False
            loose = target.keywords.keys() & _LOOSE_SHAPE_KEYWORDS
            return not loose or (Graph.LOOKS_UP in target.roles and loose == {"shape"})  # `get_variable`
        case Item() | Element() if (whole := container_of(target)) and Reuse.LISTS_VARIABLES in whole.roles:
            return True
        case Item(key=Constant(value=str())) | Attribute() | Element() | Unknown() | Constant():
            return assignment.receiver is not None
    return False
