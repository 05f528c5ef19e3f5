"""Whether all that building an op reads besides its arguments stays as it is."""

from collections.abc import Sequence

from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import inputs, reachable
from trainlint.facts.graph_mode.graphs import is_symbolic
from trainlint.facts.objects.aliases import calls_on, flattened, objects, objects_in
from trainlint.facts.objects.parts import taken_from
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Graph, Is
from trainlint.interpreter.contexts import Context, Loop
from trainlint.interpreter.events import Reference, Removal, Write
from trainlint.interpreter.values import Attribute, Call, Constant, Function, Instance, Partial, Value
from trainlint.rules.rebuilding.shared.changes import changed_objects

# They give the graph, a variable scope or a collection itself, and not a copy.
_GIVE_GRAPH_STATE = words(
    """get_collection_ref get_default_graph get_variable_scope Graph variable_scope""", "tensorflow"
)
_COLLECTION_METHOD = "get_collection_ref"  # of a graph
_GRAPH_ATTRIBUTE = "graph"  # of a session or a tensor
_GRAPH_STATE_READERS = words("""as_default as_graph_def control_dependencies device
    get_all_collection_keys get_collection get_name_scope get_operation_by_name get_operations
    get_tensor_by_name global_variables name_scope trainable_variables""")  # methods
_SET_GRAPH_STATE = words(
    """backend.set_epsilon backend.set_floatx backend.set_image_data_format
    backend.set_learning_phase backend.set_session""",
    "keras",
)
_ADD_TO_COLLECTIONS = words("add_to_collection add_to_collections", "tensorflow")
_VARIABLE_COLLECTIONS = frozenset({"local_variables", "trainable_variables", "variables"})
# An optimizer calls the program's own functions through these, each time that it builds a train op.
_GRADIENT_HOOKS = words("custom_gradient RegisterGradient", "tensorflow")
_CONSTRAINT_SUFFIX = "constraint"  # of keywords
# These call their function when the op runs.
_CALL_WHEN_RUN = words("numpy_function py_func py_function", "tensorflow")


def may_build_differently(
    program: Program, moved: Sequence[Value], loop: Loop, since: int | None = None
) -> bool:
    """Whether `moved` may give other ops on a later pass of `loop`, or anywhere after position `since`."""
    calls = [each for each in moved if isinstance(each, Call) and not each.function]
    if any(map(_is_given_unfollowed_function, calls)):
        return True
    if any(Graph.TRAIN_OP in each.roles for each in calls) and _has_gradient_hooks(program):
        return True
    span = (loop, loop.index) if since is None else (loop.entry, min(since, loop.index))
    builders = {
        each
        for call in calls
        for each in objects(call.receiver or call.callee)
        if not is_symbolic(program, each) and not _is_graph_state(each)
        if isinstance(each, Call) or any(program.is_a(each, trait) for trait in (Is.OPTIMIZER, Is.MODEL))
    }
    return _changes_graph_state(program, *span) or any(
        _may_act_differently(program, each, loop) or each in _altered(program, *span)
        for each in builders
        if loop not in each.loops or program.is_a(each, Is.OPTIMIZER)
    )


def _is_given_unfollowed_function(call: Call) -> bool:
    is_accounted_for = call.callback_results or call.api in _CALL_WHEN_RUN
    return not is_accounted_for and any(map(_is_own_callable, flattened(call.given)))


def _is_own_callable(value: Value) -> bool:
    return isinstance(value, (Function, Partial))


@remembered
def _has_gradient_hooks(program: Program) -> bool:
    return any(each.api.qualified in _GRADIENT_HOOKS for each in program.events(Reference)) or any(
        keyword.endswith(_CONSTRAINT_SUFFIX) and any(map(_is_own_callable, flattened([value])))
        for call in program.events(Call)
        for keyword, value in call.keywords.items()
    )


@remembered
def _may_act_differently(program: Program, builder: Value, loop: Loop) -> bool:
    """Whether an optimizer or a layer holds code of the program's own, or something that the loop alters."""
    is_model = program.is_a(builder, Is.MODEL)

    def held_by(value: Value) -> list[Value]:
        if is_symbolic(program, value) and not is_model:
            return []
        if not (isinstance(value, Call) or value is builder):
            return [] if isinstance(value, Attribute) else inputs(value)
        if value is not builder and not is_model and not program.is_a(value, Is.OPTIMIZER):
            return []
        added = calls_on(program, value) if program.is_a(value, Is.MODEL) else []
        return [*inputs(value), *(each for call in added if call.is_discarded for each in call.arguments)]

    held = reachable([builder], held_by)
    kept = (each for each in held if not is_symbolic(program, each) and not program.is_a(each, Is.OPTIONS))
    if any(isinstance(each, Instance) or _is_own_callable(each) for each in kept):
        return True
    parts = {each for each in held if program.is_a(each, Is.OPTIMIZER) or program.is_a(each, Is.MODEL)}
    given = objects_in(builder.given) if isinstance(builder, Call) and loop not in builder.loops else []
    data = {each for each in given if not is_symbolic(program, each)}
    return not (
        parts.isdisjoint(_altered(program, loop, loop.index))
        and data.isdisjoint(changed_objects(program, loop))
    )


@remembered
def _altered(program: Program, inside: Context, since: int) -> set[Value]:
    """The objects that have a part set or removed, or that unknown code gets as a whole."""
    changes: list[Write | Removal] = [*program.events(Write, inside), *program.events(Removal, inside)]
    owners = [each.owner for each in changes if each.owner and each.index > since]
    found = {each for owner in owners for holder in taken_from(owner) for each in objects(holder)}
    for call in program.events(Call, inside):
        if call.index > since and call.is_opaque and call.is_discarded and not call.keeps_nothing:
            found.update(objects_in([*call.given, *filter(None, [call.receiver])]))
    return found


@remembered
def _changes_graph_state(program: Program, inside: Context, since: int) -> bool:
    """Whether anything but reading is done to a graph, a collection, a variable scope or a Keras setting."""
    changes: list[Write | Removal] = [*program.events(Write, inside), *program.events(Removal, inside)]
    touched = [each.owner for each in changes if each.index > since]
    touched += [
        each.previous for each in program.events(Write, inside) if each.is_augmented and each.index > since
    ]
    for call in program.events(Call, inside):
        if call.index < since or call.function:
            continue
        if call.api in _SET_GRAPH_STATE or _may_add_to_variables(call):
            return True
        if call.method not in _GRAPH_STATE_READERS:
            touched.append(call.receiver)
    return any(_is_graph_state(each) for value in touched if value for each in objects(value))


def _may_add_to_variables(call: Call) -> bool:
    key = call.subject
    is_own_key = isinstance(key, Constant) and key.value not in _VARIABLE_COLLECTIONS
    return call.api in _ADD_TO_COLLECTIONS and not is_own_key


def _is_graph_state(value: Value) -> bool:
    if isinstance(value, Attribute):
        return value.attribute == _GRAPH_ATTRIBUTE
    return isinstance(value, Call) and (value.api in _GIVE_GRAPH_STATE or value.method == _COLLECTION_METHOD)
