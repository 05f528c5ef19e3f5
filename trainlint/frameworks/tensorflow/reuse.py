"""Which parts of a graph can be built once and reused."""

from trainlint.frameworks.roles.core import Python
from trainlint.frameworks.roles.reuse import Feeds, Reuse
from trainlint.frameworks.table import functions
from trainlint.frameworks.tensorflow.core import (
    AVERAGER,
    DATASET,
    GRAPH,
    ITERATOR,
    OPTIMIZER,
    SESSION_HOOK,
    TENSOR,
    TENSORS,
)

functions(
    "tensorflow",
    "all_variables convert_to_tensor get_collection get_default_graph global_variables trainable_variables",
    Reuse.ONLY_READS,
)
GRAPH.methods("get_tensor_by_name", Reuse.ONLY_READS)
TENSOR.methods("get_shape", Reuse.ONLY_READS)
OPTIMIZER.methods("variables", Reuse.ONLY_READS, Python.HARMLESS, returns=TENSORS)

functions(
    "tensorflow",
    """multinomial random_crop random_gamma random_normal random_poisson random_shuffle random_uniform
    truncated_normal Variable""",
    Reuse.HAS_STATE,
)
functions(
    "tensorflow.random",
    "categorical gamma multinomial normal poisson shuffle truncated_normal uniform",
    Reuse.HAS_STATE,
)
functions(
    "tensorflow.image",
    """random_brightness random_contrast random_crop random_flip_left_right random_flip_up_down random_hue
    random_saturation""",
    Reuse.HAS_STATE,
)
functions("tensorflow.nn tensorflow.layers keras.backend", "dropout", Reuse.HAS_STATE)
functions("keras.backend", "random_normal random_uniform truncated_normal", Reuse.HAS_STATE)
functions("tensorflow.metrics", "*", Reuse.HAS_STATE, Reuse.ADDS_TO_COLLECTION)
functions(
    "tensorflow.summary",
    "audio histogram image scalar tensor_summary text",
    Reuse.HAS_STATE,
    Reuse.ADDS_TO_COLLECTION,
)
functions("tensorflow.data", "make_initializable_iterator", Reuse.HAS_STATE)
DATASET.methods("make_initializable_iterator shuffle", Reuse.HAS_STATE)

functions("tensorflow.data", "make_one_shot_iterator", Reuse.IS_USED_UP)
DATASET.methods("make_one_shot_iterator", Reuse.IS_USED_UP)
functions("tensorflow", "import_graph_def", Reuse.IS_USED_UP)
functions(
    "tensorflow.train",
    "batch batch_join import_meta_graph shuffle_batch slice_input_producer string_input_producer",
    Reuse.IS_USED_UP,
)

functions(
    "tensorflow",
    """all_variables get_collection global_variables global_variables_initializer initialize_all_variables
    initialize_local_variables local_variables_initializer""",
    Reuse.READS_COLLECTION,
)
functions("tensorflow.initializers", "global_variables local_variables", Reuse.READS_COLLECTION)
functions("tensorflow.summary", "merge_all", Reuse.READS_COLLECTION, Reuse.MERGES_SUMMARIES)
functions(
    "tensorflow.train",
    "Saver",
    Reuse.READS_COLLECTION,
    Reuse.DELETES_CHECKPOINTS,
    signature="var_list reshape sharded max_to_keep",
)

OPTIMIZER.methods("minimize apply_gradients", Reuse.MAKES_SLOTS)
AVERAGER.methods("apply", Reuse.MAKES_SLOTS)
functions("tensorflow.contrib.layers", "optimize_loss", Reuse.MAKES_SLOTS)

for _kind in (AVERAGER, GRAPH, ITERATOR):
    _kind.traits.add(Reuse.HASHABLE)

SESSION_HOOK.traits.add(Reuse.FINALIZES_GRAPH)
GRAPH.methods("finalize", Reuse.FINALIZES_GRAPH)
functions(
    "tensorflow.train",
    "MonitoredSession MonitoredTrainingSession SingularMonitoredSession",
    Reuse.FINALIZES_GRAPH,
)

functions("tensorflow", "assign", Reuse.SETS_VARIABLE)
TENSOR.methods("assign", Reuse.SETS_VARIABLE)
functions("tensorflow", "Variable constant", Reuse.HOLDS_ARGUMENT)
functions("tensorflow numpy", "zeros zeros_like", Reuse.ZEROS)

functions(
    "tensorflow.train",
    """AdadeltaOptimizer AdagradOptimizer AdamOptimizer FtrlOptimizer GradientDescentOptimizer
    MomentumOptimizer RMSPropOptimizer""",
    Feeds.FLOATS,
)
functions("tensorflow.summary", "scalar", Feeds.FLOATS, signature="name tensor")
functions("tensorflow.summary", "histogram", Feeds.FLOATS, signature="name values")
functions("tensorflow", "one_hot", Feeds.INTEGERS, signature="indices depth")

ASSIGN_METHOD = "assign"  # of a variable that is out of sight
MINIMIZE_METHOD = "minimize"  # of an optimizer that is out of sight
SHAPE_READERS = frozenset({"as_list"})  # methods
