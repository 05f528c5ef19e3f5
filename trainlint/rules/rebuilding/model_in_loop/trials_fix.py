"""Clear the graph before each trial builds its model."""

from trainlint import syntax
from trainlint.autofix.codemods import InsertStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts.flow.dataflow import direct_uses, is_text, origins, uses
from trainlint.facts.frames import is_in_generator, running_function, sets_outer_variable
from trainlint.facts.graph_mode.unknown_code import is_foreign
from trainlint.facts.libraries import is_from_absent_module, is_standard_library
from trainlint.facts.objects.aliases import objects, with_contents
from trainlint.facts.objects.parts import held_by
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program
from trainlint.facts.versions.eras import TENSORFLOW, TENSORFLOW_V1, keras_package
from trainlint.findings import Place
from trainlint.frameworks.roles import Graph, Is, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Attempt, Guard, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Container,
    Function,
    Instance,
    Tuple,
    Value,
)
from trainlint.rules.rebuilding.model_in_loop.names import depends_on_earlier_passes
from trainlint.rules.rebuilding.model_in_loop.trials import Trial
from trainlint.rules.rebuilding.shared.graph_collections import LEAVE_GRAPH_EMPTY

_GRAPH_PACKAGES = ("tensorflow.", "keras.")
_HISTORY_MODEL = "model"  # the attribute by which the result of `fit` keeps its model
# They show that an object from another library may be a model in the graph.
_MODEL_METHODS = frozenset({"__call__", "evaluate", "get_weights", "predict", "predict_on_batch"})


def first_version_module(written: str) -> str:
    """Where code that spells a name like this finds the rest of the first version's API."""
    return TENSORFLOW_V1 if ".compat.v1." in written else TENSORFLOW


_IN_THE_GRAPH = (
    Graph.ADDS_NODES,
    Graph.ENTERS_GRAPH,
    Graph.OPENS_SESSION,
    Training.MAKES_OPTIMIZER,
    Training.MAKES_WEIGHTS,
)


def _clearing_function(program: Program, trial: Trial) -> str | None:
    """The function that clears this model's graph, in the package that the model comes from."""
    model = trial.model
    makers = model.of.foreign_bases if isinstance(model, Instance) else [getattr(model, "callee", model)]
    written = next((each.written for each in makers if isinstance(each, Api)), "")
    if package := keras_package(written):
        return f"{package}.backend.clear_session"
    if program.is_a(model, Is.MODEL) or not written.startswith(f"{TENSORFLOW}."):
        return None
    return f"{first_version_module(written)}.reset_default_graph"


def clear_graph(program: Program, trial: Trial) -> Codemod | None:
    loop, function = trial.loop, _clearing_function(program, trial)
    if not (function and isinstance(loop.syntax, syntax.Repeat)) or not loop.entry.caller_is_known:
        return None
    if len(loop.open_loops) > 1 or is_in_generator(loop) or _is_graph_in_use(program, loop):
        return None
    if _outlives_its_pass(program, trial) or _calls_library_later(program, loop):
        return None
    if depends_on_earlier_passes(program, trial):
        return None
    return InsertStatement(
        place=Place(loop.path, loop.syntax.body[0].span),
        template=f"{{{function}}}()",
        safe=False,
        message="Clear the graph at the start of each pass",
    )


def _is_graph_in_use(program: Program, loop: Loop) -> bool:
    """Whether something may be built before the loop, or only once in it, and be left in the old graph."""
    inside = program.calls(*_IN_THE_GRAPH, inside=loop)
    if not all(repeats_in(program, call, loop) for call in inside):
        return True
    earlier = (
        call for call in program.events(Call) if call.index < loop.index or call.entry.sort == "import"
    )
    return any(_may_build(program, call) for call in earlier)


def _calls_library_later(program: Program, loop: Loop) -> bool:
    """A library may keep ops that it built when it was imported or first called."""
    return any(call.index > loop.index and is_foreign(call) for call in program.events(Call, loop.entry))


def _may_build(program: Program, call: Call) -> bool:
    name = call.api or ""
    if name.startswith(_GRAPH_PACKAGES):
        return not name.startswith(LEAVE_GRAPH_EMPTY)
    if not call.roles.isdisjoint(_IN_THE_GRAPH):
        return True
    # A model from another library shows by being called, or by what takes it.
    return is_from_absent_module(call) and any(
        isinstance(user, Call) and (user.callee is call or _takes_a_model(program, user))
        for user in uses(program, call, lambda each: not isinstance(each, Call))
    )


def _takes_a_model(program: Program, call: Call) -> bool:
    is_used = call.receiver is not None and call.method in _MODEL_METHODS
    return is_used or program.is_a(call, Is.MODEL) or Graph.ADDS_NODES in call.roles


def _outlives_its_pass(program: Program, trial: Trial) -> bool:
    """Whether a model, a session or a tensor may be used after the next pass has cleared the graph."""
    loop = trial.loop
    holders = _holders(program, trial)
    if any(_keeps_for_later(program, each, trial) for each in holders):
        return True
    if any(_stores_function(each, loop) for each in program.events(Write, loop)):
        return True
    if any(_gathers(each, trial) for each in loop.carried) or _tells_own_callback(program, loop):
        return True
    is_used_afterwards = any(isinstance(each, Call) and not each.is_inside(loop) for each in holders)
    return is_used_afterwards and (
        any(isinstance(each, (Guard, Attempt)) for each in trial.model.chain(loop))
        or any(isinstance(each, Write) and _is_set_on_some_passes(each, trial) for each in holders)
    )


def _keeps_for_later(program: Program, holder: Node, trial: Trial) -> bool:
    loop = trial.loop
    match holder:
        case Write(owner=Value() as owner):
            return _is_older(owner, loop)
        case Write():  # a function that nothing calls here may read the best model so far
            return _is_set_on_some_passes(holder, trial) and trial.model in held_by(holder.value)
        case Call() if holder.is_opaque and holder.is_inside(loop):
            lists = (
                each for each in holder.given if any(isinstance(one, Container) for one in options(each))
            )
            return any(each and _is_older(each, loop) for each in (holder.receiver, *lists))
        case Carried() if holder.loop is loop:
            return any(each.is_inside(loop) for each in direct_uses(program, holder))
    return False


def _gathers(carried: Carried, trial: Trial) -> bool:
    """As `models` does in `models = models + [model]`."""
    made_from = set(
        origins([carried.following] if carried.following else [], lambda each: not isinstance(each, Call))
    )
    is_list = any(isinstance(each, (Container, Tuple)) for each in options(carried.initial))
    return is_list and trial.model in made_from


def _tells_own_callback(program: Program, loop: Loop) -> bool:
    """Whether a callback of the project's own sees each model, and lasts long enough to keep one."""
    given = (each for fit in program.calls(Training.FITS, inside=loop) for each in with_contents(fit.given))
    return any(
        isinstance(each, Instance) and _is_older(each, loop) and not program.is_a(each, Is.LOADER)
        for each in given
    )


def _stores_function(write: Write, loop: Loop) -> bool:
    """Whether it keeps a closure, which may hold anything of its pass."""
    closures = (each for each in with_contents([write.value]) if isinstance(each, Function))
    return bool(write.owner and _is_older(write.owner, loop)) and any(loop in each.loops for each in closures)


def _holders(program: Program, trial: Trial) -> set[Node]:
    """The parts of a pass's graph, all that holds one of them, and the calls that are given one."""
    pending: list[Value] = [trial.model, *program.calls(*_IN_THE_GRAPH, inside=trial.loop)]
    pending += _models_of_histories(program, trial.loop)
    found: set[Node] = set(pending)
    while pending:
        for user in uses(program, pending.pop(), lambda _: False):
            held = objects(user.owner) if isinstance(user, Write) and user.owner else ()
            for each in {user, *held} - found:
                found.add(each)
                if isinstance(each, Value) and _passes_on(program, each):
                    pending.append(each)
    return found


def _models_of_histories(program: Program, loop: Loop) -> list[Value]:
    """Where what `fit` returned is asked for its model: that result then counts as holding the model."""
    return [
        fit
        for fit in program.calls(Training.FITS, inside=loop)
        if any(
            isinstance(each, Attribute) and each.attribute == _HISTORY_MODEL
            for each in direct_uses(program, fit)
        )
    ]


def _passes_on(program: Program, value: Value) -> bool:
    """Whether what is made from a part of a graph may still hold it, as `max(best, (score, model))` does."""
    if not isinstance(value, Call):
        return not is_text(value) and not program.is_a(value, Is.METADATA)
    is_layer = program.is_a(value, Is.MODEL)
    return is_layer or (
        is_standard_library(value) and Python.LENGTH not in value.roles and not is_text(value)
    )


def _is_older(owner: Value, loop: Loop) -> bool:
    return any(each.index < loop.index for each in objects(owner))


def _is_set_on_some_passes(write: Write, trial: Trial) -> bool:
    """Whether it sets a variable that lasts, under a condition that the model is not built under."""
    lasts = running_function(write) is running_function(trial.loop) or sets_outer_variable(write)
    own = set(guards(write, trial.loop)).difference(guards(trial.model, trial.loop))
    return lasts and trial.loop in write.loops and bool(own)
