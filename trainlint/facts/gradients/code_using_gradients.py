"""Which of the project's code may need an autograd graph, going by the names in it.

The trace cannot tell: it leaves out hooks, the layers of a `Sequential`, data sets and calls past the budget.
"""

from trainlint import syntax
from trainlint.facts.flow.dataflow import search
from trainlint.facts.library_names import GRADIENT_FLAG, words
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.written_code.searching import named_functions, parts_of, project_code

# These work, or have their value, only on a tensor that has a graph.
GRAPH_PROBES = words("grad_fn register_hook retain_grad")
GRAPH_NAMES = GRAPH_PROBES | words("backward grad is_grad_enabled is_leaf manual_backward")
GRAPH_ATTRIBUTES = GRAPH_NAMES | {GRADIENT_FLAG}


def uses_gradients(code: syntax.Syntax) -> bool:
    """Whether `code` itself back-propagates or looks at an autograd graph, on any branch."""
    return not GRAPH_ATTRIBUTES.isdisjoint(called_names(code))


def may_need_gradients(program: Program, code: syntax.Syntax) -> bool:
    """Whether `code` uses an autograd graph, or calls a function that may."""
    return not names_needing_gradients(program).isdisjoint(called_names(code))


@remembered
def names_needing_gradients(program: Program) -> set[str]:
    """PyTorch's own names, and the functions that lead to one. Functions of the same name count as one."""
    functions = named_functions(program)
    callers = grouped((name, function.name) for function in functions for name in called_names(function))
    imports = project_code(program, syntax.Import)
    aliases = {imported.alias for imported in imports if imported.alias and imported.member in GRAPH_NAMES}
    return names_leading_to({*GRAPH_ATTRIBUTES, *aliases}, callers)


def names_leading_to(names: set[str], callers: dict[str, list[str]]) -> set[str]:
    """`names`, their `callers`, the callers of those, and so on."""
    return set(search(names, lambda name: callers.get(name, ())))


def called_names(code: syntax.Syntax) -> set[str]:
    """The functions and methods that `code` calls, and those of `GRAPH_ATTRIBUTES` that it reads."""
    assigned = {target for assignment in parts_of(code, syntax.Assign) for target in assignment.targets}
    names = {read.name for read in parts_of(code, syntax.Attribute) if read not in assigned}
    names &= GRAPH_ATTRIBUTES
    for call in parts_of(code, syntax.Call):
        match call.callee:
            case syntax.Attribute(name="train"):
                pass  # `model.train()` is not the project's `train`
            case syntax.Name(name=name) | syntax.Attribute(name=name):
                names.add(name)
    return names
