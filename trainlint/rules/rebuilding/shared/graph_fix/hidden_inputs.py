"""What building an op reads besides its arguments: the graph, its optimizer or layer, and callbacks."""

from collections.abc import Sequence

from trainlint.api import Program, remembered
from trainlint.api.flow import Way, inputs, sources_of
from trainlint.api.graphs import is_symbolic
from trainlint.api.hoisting import changed_objects
from trainlint.api.libraries import words
from trainlint.api.objects import calls_on, flattened, objects, objects_in, taken_from, unknown_calls
from trainlint.api.order import in_order, is_earlier, those_between
from trainlint.api.roles import Graph, Is
from trainlint.api.trace import (
    Attribute,
    Call,
    Constant,
    Context,
    Function,
    Instance,
    Loop,
    Node,
    Partial,
    Reference,
    Removal,
    Value,
    Write,
)

# They give the graph, a variable scope or a collection itself, and not a copy.
_GIVE_GRAPH_STATE = words(
    "get_collection_ref get_default_graph get_variable_scope Graph variable_scope", "tensorflow"
)
_READING_METHODS = words("""as_default as_graph_def control_dependencies device get_all_collection_keys
    get_collection get_name_scope get_operation_by_name get_operations get_tensor_by_name global_variables
    name_scope trainable_variables""")
_SET_GRAPH_STATE = words(
    "set_epsilon set_floatx set_image_data_format set_learning_phase set_session", "keras.backend"
)
_ADD_TO_COLLECTIONS = words("add_to_collection add_to_collections", "tensorflow")
_VARIABLE_COLLECTIONS = words("local_variables trainable_variables variables")
_GRADIENT_HOOKS = words("custom_gradient RegisterGradient", "tensorflow")
_CALL_WHEN_RUN = words("numpy_function py_func py_function", "tensorflow")  # and not when the op is built
_CALLABLES = (Function, Partial)


def may_build_differently(
    program: Program, moved: Sequence[Value], loop: Loop, since: Node | None = None
) -> bool:
    """Whether the code of `moved` may give other ops in a later iteration of `loop`, or anywhere `since`."""
    calls = [op for op in moved if isinstance(op, Call) and not op.function]
    if any(map(_gets_unfollowed_function, calls)):
        return True
    if any(Graph.TRAIN_OP in call.roles for call in calls) and _has_gradient_hooks(program):
        return True
    period = (loop.entry, in_order([since, loop])[0]) if since else (loop, loop)
    builders = {
        builder
        for call in calls
        for builder in objects(call.receiver or call.callee)
        if not is_symbolic(program, builder) and not _is_graph_state(builder)
        if isinstance(builder, Call) or program.is_a(builder, Is.OPTIMIZER, Is.MODEL)
        if loop not in builder.loops or program.is_a(builder, Is.OPTIMIZER)
    }
    return _changes_graph_state(program, *period) or any(
        _holds_code_or_changing_part(program, builder, loop) or builder in _altered(program, *period)
        for builder in builders
    )


def _gets_unfollowed_function(call: Call) -> bool:
    return not (call.callback_results or call.api in _CALL_WHEN_RUN) and _holds_function(call.given)


def _holds_function(values: list[Value]) -> bool:
    return any(isinstance(value, _CALLABLES) for value in flattened(values))


@remembered
def _has_gradient_hooks(program: Program) -> bool:
    """Whether an optimizer calls the program's own gradients or constraints whenever it builds a train op."""
    return any(name.api.qualified in _GRADIENT_HOOKS for name in program.events(Reference)) or any(
        keyword.endswith("constraint") and _holds_function([value])
        for call in program.events(Call)
        for keyword, value in call.keywords.items()
    )


@remembered
def _holds_code_or_changing_part(program: Program, builder: Value, loop: Loop) -> bool:
    """Whether the optimizer or layer `builder` holds the program's own code, or something `loop` alters."""
    is_model = program.is_a(builder, Is.MODEL)

    def directly_held(_: Program, value: Value) -> list[Value]:
        if value is not builder and not isinstance(value, Call):
            return [] if isinstance(value, Attribute) else inputs(value)
        if value is not builder and not is_model and not program.is_a(value, Is.OPTIMIZER):
            return []
        adding = calls_on(program, value) if program.is_a(value, Is.MODEL) else []
        return [*inputs(value), *(layer for call in adding if call.is_discarded for layer in call.arguments)]

    way = Way(directly_held).stopping_at(lambda value: not is_model and is_symbolic(program, value))
    held = sources_of(program, [builder], way)
    kept = (part for part in held if not is_symbolic(program, part) and not program.is_a(part, Is.OPTIONS))
    if any(isinstance(part, (Instance, *_CALLABLES)) for part in kept):
        return True
    builders = [part for part in held if program.is_a(part, Is.OPTIMIZER, Is.MODEL)]
    if any(part in _altered(program, loop, loop) for part in builders):
        return True
    given = objects_in(builder.given) if isinstance(builder, Call) and loop not in builder.loops else []
    return any(data in changed_objects(program, loop) and not is_symbolic(program, data) for data in given)


def _owners_changed(program: Program, inside: Context, since: Node) -> list[Value]:
    changes: list[Write | Removal] = [*program.events(Write, inside), *program.events(Removal, inside)]
    return [change.owner for change in changes if change.owner and is_earlier(since, change)]


@remembered
def _altered(program: Program, inside: Context, since: Node) -> set[Value]:
    """The objects that have a part set or removed, at any depth, or that go to an unknown procedure."""
    holders = (holder for owner in _owners_changed(program, inside, since) for holder in taken_from(owner))
    found = {altered for holder in holders for altered in objects(holder)}
    for call in those_between(unknown_calls(program, inside), since, None):
        if call.is_discarded:
            found.update(objects_in(filter(None, [call.receiver, *call.given])))
    return found


@remembered
def _changes_graph_state(program: Program, inside: Context, since: Node) -> bool:
    """Whether anything but reading is done to a graph, a collection, a variable scope or a Keras setting."""
    calls = [call for call in program.events(Call, inside) if not (call.function or is_earlier(call, since))]
    if any(call.api in _SET_GRAPH_STATE or _may_add_to_variables(call) for call in calls):
        return True
    writes = those_between(program.events(Write, inside), since, None)
    touched = [
        *_owners_changed(program, inside, since),
        *(write.previous for write in writes if write.is_augmented),
        *(call.receiver for call in calls if call.method not in _READING_METHODS),
    ]
    return any(_is_graph_state(found) for value in touched if value for found in objects(value))


def _may_add_to_variables(call: Call) -> bool:
    key = call.subject
    is_own_key = isinstance(key, Constant) and key.value not in _VARIABLE_COLLECTIONS
    return call.api in _ADD_TO_COLLECTIONS and not is_own_key


def _is_graph_state(value: Value) -> bool:
    if isinstance(value, Call):
        return value.api in _GIVE_GRAPH_STATE or value.method == "get_collection_ref"
    return isinstance(value, Attribute) and value.attribute == "graph"  # of a session or a tensor
