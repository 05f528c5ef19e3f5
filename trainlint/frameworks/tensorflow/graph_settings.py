"""What building an op reads besides its arguments, and what takes a graph out of the program."""


def _names(module: str, names: str) -> frozenset[str]:
    return frozenset(f"{module}.{name}" for name in names.split())


# They give the graph, a variable scope or a collection itself, and not a copy.
GIVE_GRAPH_STATE = _names("tensorflow", "Graph get_collection_ref get_default_graph get_variable_scope")
GIVE_GRAPH_STATE |= _names("tensorflow", "variable_scope")
COLLECTION_METHOD = "get_collection_ref"  # of a graph
GRAPH_ATTRIBUTE = "graph"  # of a session or a tensor
_READERS = """as_default as_graph_def control_dependencies device get_all_collection_keys get_collection
    get_name_scope get_operation_by_name get_operations get_tensor_by_name global_variables name_scope
    trainable_variables"""
GRAPH_STATE_READERS = frozenset(_READERS.split())  # methods
SET_GRAPH_STATE = _names(
    "keras.backend", "set_epsilon set_floatx set_image_data_format set_learning_phase set_session"
)
ADD_TO_COLLECTIONS = _names("tensorflow", "add_to_collection add_to_collections")
VARIABLE_COLLECTIONS = frozenset({"local_variables", "trainable_variables", "variables"})

# An optimizer calls the program's own functions through these, each time that it builds a train op.
GRADIENT_HOOKS = _names("tensorflow", "RegisterGradient custom_gradient")
CONSTRAINT_SUFFIX = "constraint"  # of keywords
# These call their function when the op runs.
CALL_WHEN_RUN = _names("tensorflow", "numpy_function py_func py_function")

PLACEHOLDERS = _names("tensorflow", "placeholder sparse_placeholder sparse.placeholder")
PLACEHOLDERS |= _names("keras", "Input layers.Input backend.placeholder")
DEFAULTED_PLACEHOLDER = "tensorflow.placeholder_with_default"

# Functions and methods that write a graph with its devices.
_WRITERS = """add_meta_graph add_meta_graph_and_variables as_graph_def convert_variables_to_constants
    export_meta_graph simple_save write_graph CheckpointSaverHook"""
GRAPH_WRITERS = frozenset(_WRITERS.split())
CHECKPOINT_FOLDER = "checkpoint_dir"  # with this keyword, a monitored session saves its graph
SAVER_CLASS = "tensorflow.train.Saver"
