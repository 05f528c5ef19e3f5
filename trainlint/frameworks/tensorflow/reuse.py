"""Which parts of a graph can be built once and reused."""

from trainlint.frameworks.roles import Feeds, Python, Reuse
from trainlint.frameworks.table import UNKNOWN_OBJECT, functions
from trainlint.frameworks.tensorflow.core import (
    AVERAGER,
    BUILT,
    DATASET,
    DISTRIBUTION,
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
functions(
    "keras.backend",
    """ones random_binomial random_normal random_normal_variable random_uniform random_uniform_variable
    truncated_normal variable zeros""",
    Reuse.HAS_STATE,
)
functions(
    "tensorflow.contrib.layers tensorflow.contrib.slim", "batch_norm dropout layer_norm", Reuse.HAS_STATE
)
functions("tensorflow.image", "random_jpeg_quality sample_distorted_bounding_box", Reuse.HAS_STATE)
functions("tensorflow.nn", "nce_loss sampled_softmax_loss", Reuse.HAS_STATE)
functions(
    "tensorflow.nn tensorflow.random",
    "log_uniform_candidate_sampler uniform_candidate_sampler",
    Reuse.HAS_STATE,
)
DISTRIBUTION.methods("sample", Reuse.HAS_STATE)
functions(
    "tensorflow",
    "audio_summary histogram_summary image_summary scalar_summary",
    Reuse.ADDS_TO_COLLECTION,
)
functions("tensorflow", "add_to_collection", Reuse.ADDS_TO_COLLECTION)
functions(
    "tensorflow.losses",
    """absolute_difference compute_weighted_loss cosine_distance hinge_loss huber_loss log_loss
    mean_squared_error sigmoid_cross_entropy softmax_cross_entropy sparse_softmax_cross_entropy""",
    Reuse.ADDS_TO_COLLECTION,
)
functions("tensorflow.losses", "get_losses get_total_loss", Reuse.SUMS_LOSSES)
functions("tensorflow.metrics", "*", Reuse.HAS_STATE, Reuse.ADDS_TO_COLLECTION)
functions(
    "tensorflow.summary",
    "audio histogram image scalar tensor_summary text",
    Reuse.HAS_STATE,
    Reuse.ADDS_TO_COLLECTION,
)
functions("tensorflow.data", "make_initializable_iterator", Reuse.HAS_STATE)
DATASET.methods("cache make_initializable_iterator shuffle", Reuse.HAS_STATE)
functions("tensorflow.data.Iterator", "from_structure", Reuse.HAS_STATE)

functions(
    "tensorflow",
    "Print assign_add assign_sub numpy_function placeholder print py_func py_function",
    Reuse.ACTS_ONCE_PER_RUN,
)
TENSOR.methods("assign_add assign_sub", Reuse.ACTS_ONCE_PER_RUN)
ITERATOR.methods("get_next", Reuse.ACTS_ONCE_PER_RUN)
BUILT.methods("dequeue dequeue_many enqueue enqueue_many read", Reuse.ACTS_ONCE_PER_RUN)

functions("tensorflow.data", "make_one_shot_iterator", Reuse.IS_USED_UP)
DATASET.methods("make_one_shot_iterator", Reuse.IS_USED_UP)
functions(
    "tensorflow",
    """FixedLengthRecordReader IdentityReader TFRecordReader TextLineReader WholeFileReader count_up_to
    import_graph_def""",
    Reuse.IS_USED_UP,
)
functions("tensorflow tensorflow.queue", "FIFOQueue PaddingFIFOQueue RandomShuffleQueue", Reuse.IS_USED_UP)
functions(
    "tensorflow.train",
    """batch batch_join import_meta_graph input_producer range_input_producer shuffle_batch shuffle_batch_join
    slice_input_producer string_input_producer""",
    Reuse.IS_USED_UP,
)

functions(
    "tensorflow",
    """all_variables get_collection global_variables global_variables_initializer initialize_all_variables
    initialize_local_variables local_variables_initializer report_uninitialized_variables""",
    Reuse.READS_COLLECTION,
)
OPTIMIZER.methods("variables", Reuse.READS_COLLECTION)
functions("tensorflow", "merge_all_summaries", Reuse.READS_COLLECTION, Reuse.MERGES_SUMMARIES)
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
UNKNOWN_OBJECT.methods("managed_session prepare_or_wait_for_session", Reuse.FINALIZES_GRAPH)
functions("tensorflow", "control_dependencies", Reuse.ADDS_DEPENDENCIES)

functions("tensorflow", "Variable get_variable", Reuse.GIVES_VARIABLE)
functions("tensorflow.train", "get_or_create_global_step", Reuse.GIVES_VARIABLE)
functions("keras.backend", "variable", Reuse.GIVES_VARIABLE)
functions("tensorflow", "all_variables global_variables trainable_variables", Reuse.LISTS_VARIABLES)

functions("tensorflow", "assign", Reuse.SETS_VARIABLE)
TENSOR.methods("assign", Reuse.SETS_VARIABLE)
functions("tensorflow", "Variable constant", Reuse.HOLDS_ARGUMENT)
functions("tensorflow numpy", "zeros zeros_like", Reuse.ZEROS)
functions(
    "tensorflow tensorflow.math",
    """abs add clip_by_global_norm clip_by_norm clip_by_value convert_to_tensor div divide identity
    maximum minimum multiply negative pow scalar_mul sign sqrt square stop_gradient subtract tanh""",
    Reuse.ELEMENT_WISE,
    Reuse.TAKES_ANY_SHAPE,
)
functions(
    "tensorflow tensorflow.math",
    "argmax cast equal exp group log matmul reduce_max reduce_mean reduce_min reduce_sum sigmoid",
    Reuse.TAKES_ANY_SHAPE,
)
functions("tensorflow.summary", "histogram merge scalar", Reuse.TAKES_ANY_SHAPE)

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
UNCHECKED_SHAPE_KEYWORD = "validate_shape"  # if it is false, a variable has no static shape
PARTITIONER = "partitioner"  # ends the names of the functions that split a variable, which then has no `load`
LOOSE_SHAPE_KEYWORDS = frozenset({"shape", "validate_shape"})  # with these, a `Variable` may change its shape
# Of `tf.errors`, which a session raises and building an op does not.
_ERRORS = """Aborted Cancelled DataLoss DeadlineExceeded FailedPrecondition Internal InvalidArgument NotFound
    Op OutOfRange ResourceExhausted Unavailable"""
ERRORS_OF_RUNS = frozenset(f"{name}Error" for name in _ERRORS.split())
# Their results are numbers or arrays, though nothing else is known of them.
DATA_READERS = frozenset(
    {"json.load", "json.loads", "pickle.load", "time.time", "yaml.load", "yaml.safe_load"}
)
SAVED_PATHS = "last_checkpoints"  # of a saver, which lists none once it deletes none
SHAPE_READERS = frozenset({"as_list"})  # methods
