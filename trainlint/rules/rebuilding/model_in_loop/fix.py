"""Clear the graph at the start of each iteration, if nothing needs the old graph."""

from trainlint.api import Place, Program
from trainlint.api.code import syntax
from trainlint.api.fixes import Codemod, InsertStatement
from trainlint.api.flow import UP_TO_CALLS, uses_of
from trainlint.api.graphs import may_use_tensorflow
from trainlint.api.libraries import is_from_absent_module
from trainlint.api.order import is_earlier, is_in_generator, repeats_in, those_between
from trainlint.api.roles import Graph, Is
from trainlint.api.trace import Api, Call, Instance, Loop, Value
from trainlint.api.versions import TENSORFLOW, TENSORFLOW_V1, keras_package
from trainlint.rules.rebuilding.model_in_loop.later_uses import MAKES_GRAPH_PART, outlives_iteration
from trainlint.rules.rebuilding.model_in_loop.lookups import depends_on_names_or_collections
from trainlint.rules.rebuilding.shared.graph_collections import LEAVE_GRAPH_EMPTY

# They show that an object from another library may be a model in the graph.
_MODEL_METHODS = frozenset({"__call__", "evaluate", "get_weights", "predict", "predict_on_batch"})


def clear_graph(program: Program, model: Value, loop: Loop) -> Codemod | None:
    function = _clearing_function(program, model)
    if not (function and isinstance(loop.syntax, syntax.Repeat)) or not loop.entry.caller_is_known:
        return None
    if len(loop.open_loops) > 1 or is_in_generator(loop) or _holds_lasting_ops(program, loop):
        return None
    if outlives_iteration(program, model, loop) or depends_on_names_or_collections(program, model, loop):
        return None
    return InsertStatement(
        place=Place(loop.path, loop.syntax.body[0].span),
        template=f"{{{function}}}()",
        safe=False,
        message="Clear the graph at the start of each pass",
    )


def _clearing_function(program: Program, model: Value) -> str | None:
    """The function that clears the graph, in the package that `model` comes from."""
    classes = model.of.foreign_bases if isinstance(model, Instance) else [getattr(model, "callee", model)]
    written = next((name.written for name in classes if isinstance(name, Api)), "")
    if package := keras_package(written):
        return f"{package}.backend.clear_session"
    if program.is_a(model, Is.MODEL) or not written.startswith(f"{TENSORFLOW}."):
        return None
    return f"{TENSORFLOW_V1 if written.startswith(TENSORFLOW_V1) else TENSORFLOW}.reset_default_graph"


def _holds_lasting_ops(program: Program, loop: Loop) -> bool:
    """Whether the graph may hold something that `loop` does not build anew in each iteration."""
    if not all(repeats_in(program, call, loop) for call in program.calls(*MAKES_GRAPH_PART, inside=loop)):
        return True
    # A library may keep ops that it built when it was imported or first called.
    if any(map(may_use_tensorflow, those_between(program.events(Call, loop.entry), loop, None))):
        return True
    earlier = (call for call in program.events(Call) if is_earlier(call, loop) or call.entry.kind == "import")
    return any(_may_build(program, call) for call in earlier)


def _may_build(program: Program, call: Call) -> bool:
    name = call.api or ""
    if name.startswith(("tensorflow.", "keras.")):
        return not name.startswith(LEAVE_GRAPH_EMPTY)
    if not call.roles.isdisjoint(MAKES_GRAPH_PART):
        return True
    # A model from another library shows by being called, or by what takes it.
    return is_from_absent_module(call) and any(
        isinstance(user, Call) and (user.callee is call or _takes_a_model(program, user))
        for user in uses_of(program, [call], UP_TO_CALLS)
    )


def _takes_a_model(program: Program, call: Call) -> bool:
    is_used = call.receiver is not None and call.method in _MODEL_METHODS
    return is_used or program.is_a(call, Is.MODEL) or Graph.ADDS_NODES in call.roles
