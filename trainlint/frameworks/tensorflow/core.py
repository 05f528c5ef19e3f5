"""Tensors, graphs, sessions, optimizers and datasets."""

from trainlint.frameworks.python.core import METADATA
from trainlint.frameworks.roles import Autograd, Data, Graph, Is, Python, Tracing, Training
from trainlint.frameworks.table import UNKNOWN_OBJECT, Kind, alias, functions, packages, training_words
from trainlint.frameworks.tensorflow import graph_ops

packages("tensorflow")
training_words("Session InteractiveSession feed_dict minimize apply_gradients compute_gradients")
alias("tensorflow", "tensorflow.compat.v1 tensorflow.compat.v2 tensorflow.python tensorflow.v1")
alias(
    "tensorflow",
    """tensorflow.ops tensorflow.framework tensorflow.client tensorflow.session tensorflow.array_ops
    tensorflow.math_ops tensorflow.state_ops tensorflow.variables tensorflow.control_flow_ops
    tensorflow.constant_op tensorflow.random_ops tensorflow.clip_ops tensorflow.gradients_impl
    tensorflow.platform tensorflow.eager tensorflow.def_function tensorflow.core tensorflow.protobuf
    tensorflow.config_pb2 tensorflow.script_ops tensorflow.init_ops""",
)
alias("tensorflow.nn", "tensorflow.nn_ops tensorflow.nn_impl")
alias(
    "tensorflow.train",
    """tensorflow.training tensorflow.train.training tensorflow.train.saver tensorflow.train.adam
    tensorflow.train.adagrad tensorflow.train.gradient_descent tensorflow.train.momentum
    tensorflow.train.rmsprop tensorflow.train.monitored_session tensorflow.train.session_run_hook""",
)
alias("tensorflow.summary", "tensorflow.summary.summary")
alias("tensorflow.contrib.slim", "tf_slim")

# Tensors and the calls that build them

TENSOR = Kind("TensorFlow tensor", Is.TENSOR, Is.GRAPH_TENSOR).array()
TENSORS = Kind("structure of TensorFlow tensors", Is.GRAPH_STRUCTURE).holding(TENSOR)
PAIRS = Kind("gradients and variables", Is.GRAPH_STRUCTURE).holding(TENSORS)
SAVER = Kind("saver")
DATASET = Kind("tf.data dataset", Is.DATASET)
ITERATOR = Kind("tf.data iterator")
BUILT = Kind("part of a graph")  # readers, queues and whatever else is neither a tensor nor a list of them

for _name in graph_ops.GRAPH_OPS:
    _module, _, _member = _name.rpartition(".")
    _others = " ".join(
        each.rpartition(".")[2] for each in graph_ops.NOT_GRAPH_OPS if each.startswith(_module)
    )
    _is_class = _member[0].isupper() and _member not in ("Variable", "Print", "Assert")
    _returns = BUILT if _is_class else TENSOR
    functions(
        _module,
        _member,
        Graph.ADDS_NODES,
        Python.HARMLESS,
        excluding=_others if _member == "*" else "",
        returns=_returns,
    )
for _name, _op in graph_ops.NO_GPU_KERNEL.items():
    _module, _, _member = _name.rpartition(".")
    functions(_module, _member, Graph.NO_GPU_KERNEL, note=_op)
for _name, _op in graph_ops.SUMMARIES_BEFORE_1_0.items():
    functions("tensorflow", _name, Graph.ADDS_NODES, Graph.NO_GPU_KERNEL, returns=TENSOR, note=_op)

functions(
    "tensorflow",
    """case clip_by_global_norm cond decode_csv dynamic_partition gradients hessians identity_n
    import_graph_def map_fn meshgrid parse_example parse_single_example py_func py_function scan shape_n split
    svd tuple unique unstack while_loop""",
    returns=TENSORS,
)
functions("tensorflow.nn", "bidirectional_dynamic_rnn dynamic_rnn moments static_rnn top_k", returns=TENSORS)
functions(
    "tensorflow.metrics tensorflow.train",
    "accuracy auc batch mean precision recall shuffle_batch",
    returns=TENSORS,
)
functions(
    "tensorflow.math tensorflow.io", "top_k parse_example parse_single_example decode_csv", returns=TENSORS
)
functions("tensorflow", "trainable_variables global_variables all_variables get_collection", returns=TENSORS)
functions("tensorflow", "convert_to_tensor get_variable", Python.HARMLESS, returns=TENSOR)
functions("tensorflow", "Variable get_variable", Training.MAKES_WEIGHTS)
functions("tensorflow", "get_variable", Graph.LOOKS_UP)
functions(
    "tensorflow.layers",
    "dense conv1d conv2d conv2d_transpose conv3d batch_normalization",
    Training.MAKES_WEIGHTS,
)
functions(
    "tensorflow.contrib.layers tensorflow.contrib.slim", "fully_connected conv2d", Training.MAKES_WEIGHTS
)
functions("tensorflow", "assign assign_add assign_sub scatter_update", Graph.ASSIGNS, signature="ref value")
functions("tensorflow", "stop_gradient", Autograd.DETACHES)
functions(
    "tensorflow",
    "global_variables_initializer initialize_all_variables local_variables_initializer",
    Graph.INITIALIZES,
)
functions("tensorflow.initializers", "global_variables local_variables", Graph.INITIALIZES)
functions("tensorflow", "constant convert_to_tensor", Data.ROW_WISE)
functions("tensorflow.random", "shuffle", Data.SHUFFLED, Data.RANDOM)
functions("tensorflow.train", "get_or_create_global_step", returns=TENSOR)
functions("tensorflow.train", "Saver", returns=SAVER)
SAVER.methods("save restore", Python.HARMLESS)
SAVER.methods("restore", Training.LOADS_STATE)

TENSOR.methods(
    " ".join(graph_ops.TENSOR_METHODS_ADDING_NODES), Graph.ADDS_NODES, Python.HARMLESS, returns=TENSOR
)
TENSOR.methods("assign assign_add assign_sub", Graph.ASSIGNS, signature="value")
TENSOR.methods("eval run", Graph.RUNS, Graph.SHOWS_GRAPH_MODE, Python.HARMLESS, signature="feed_dict session")
TENSOR.methods("get_shape", Python.HARMLESS, returns=METADATA)
TENSOR.methods("numpy", Graph.SHOWS_EAGER_MODE, Python.HARMLESS)
TENSOR.attributes("initializer", TENSOR)
TENSOR.attributes("name", METADATA)
TENSOR.evidence("eval(feed_dict)", "eval(session)", "assign_add", "assign_sub")
UNKNOWN_OBJECT.methods("assign", Graph.ASSIGNS, signature="value")
UNKNOWN_OBJECT.methods("zero_state", Graph.ADDS_NODES, returns=TENSORS)  # of a recurrent cell
BUILT.methods("dequeue dequeue_many enqueue enqueue_many read", Graph.ADDS_NODES, returns=TENSORS)

DISTRIBUTION = Kind("probability distribution")
functions(
    "tensorflow.distributions tensorflow.contrib.distributions",
    "Bernoulli Beta Categorical Dirichlet Gamma Multinomial Normal Uniform",
    returns=DISTRIBUTION,
)
DISTRIBUTION.methods("entropy log_prob prob sample", Graph.ADDS_NODES, Python.HARMLESS, returns=TENSOR)

# Graphs and sessions

GRAPH = Kind("TensorFlow graph")
functions("tensorflow", "Graph", Graph.NEW_GRAPH, returns=GRAPH)
functions("tensorflow", "get_default_graph", returns=GRAPH)
functions("tensorflow", "reset_default_graph", Graph.CLEARS_GRAPH)
GRAPH.methods("as_default", Graph.ENTERS_GRAPH, Python.HARMLESS)
GRAPH.methods("get_tensor_by_name", Graph.LOOKS_UP, returns=TENSOR)
GRAPH.methods("device", Graph.DEVICE_SCOPE, signature="device_name_or_function")
GRAPH.evidence("as_default device")
UNKNOWN_OBJECT.methods("as_default", Graph.ENTERS_GRAPH)
functions("tensorflow", "device", Graph.DEVICE_SCOPE, signature="device_name_or_function")
functions("tensorflow.test", "gpu_device_name", Graph.NAMES_GPU)
functions("tensorflow", "name_scope variable_scope control_dependencies init_scope", Python.HARMLESS)

SESSION = Kind("session", Is.SESSION)
SESSION.evidence("run(feed_dict)")
_OPENS = (Graph.OPENS_SESSION, Graph.SHOWS_GRAPH_MODE)
functions(
    "tensorflow", "Session InteractiveSession", *_OPENS, returns=SESSION, signature="target graph config"
)
functions("tensorflow.train", "MonitoredTrainingSession SingularMonitoredSession", *_OPENS, returns=SESSION)
functions("tensorflow.train", "MonitoredSession", Graph.SHOWS_GRAPH_MODE, Graph.SOFT_SESSION, returns=SESSION)
functions("tensorflow", "get_default_session", Graph.SHOWS_GRAPH_MODE, returns=SESSION)
UNKNOWN_OBJECT.methods(
    "managed_session prepare_or_wait_for_session", *_OPENS, returns=SESSION, signature="master config"
)
functions("tensorflow.contrib.slim.learning tensorflow.contrib.training", "train", Graph.SOFT_SESSION)
functions("tensorflow.contrib.slim.evaluation", "evaluate_once evaluation_loop", Graph.SOFT_SESSION)
SESSION.methods("run", Graph.RUNS, Graph.SHOWS_GRAPH_MODE, Python.HARMLESS, signature="fetches feed_dict")
SESSION.methods("as_default close should_stop", Python.HARMLESS)
SESSION.attributes("graph", GRAPH)
UNKNOWN_OBJECT.methods("run", Graph.RUNS_IF_GIVEN_TENSORS, signature="fetches feed_dict")
functions("tensorflow", "ConfigProto", Graph.SESSION_CONFIG)
functions("tensorflow", "placeholder disable_eager_execution disable_v2_behavior", Graph.SHOWS_GRAPH_MODE)
functions("tensorflow", "enable_eager_execution enable_v2_behavior GradientTape", Graph.SHOWS_EAGER_MODE)
functions("tensorflow.summary", "audio histogram image scalar text", Graph.EAGER_WITH_STEP)
functions("tensorflow.summary", "create_file_writer", Graph.SHOWS_EAGER_MODE)
functions("tensorflow.estimator", "Estimator", Graph.SOFT_SESSION)

# What goes with a session and adds nothing to the graph.
HELPER = Kind("helper of a session")
HELPER.methods("*", Python.HARMLESS)
functions("tensorflow.summary", "FileWriter", Python.HARMLESS, returns=HELPER)
functions("tensorflow.train", "Coordinator SummaryWriter", Python.HARMLESS, returns=HELPER)
functions(
    "tensorflow.train",
    "get_checkpoint_state global_step latest_checkpoint start_queue_runners",
    Python.HARMLESS,
)
functions("tensorflow", "GPUOptions RunMetadata RunOptions Summary set_random_seed", Python.HARMLESS)
functions("tensorflow.gfile tensorflow.io.gfile tensorflow.logging", "*", Python.HARMLESS)

SESSION_HOOK = Kind("session hook")
functions("tensorflow.train tensorflow.estimator", "SessionRunHook", returns=SESSION_HOOK)
SESSION_HOOK.hook("begin after_create_session", "run")
SESSION_HOOK.hook("before_run after_run", "step", then=(Graph.RUNS, Graph.SHOWS_GRAPH_MODE))

# Optimizers and gradients

OPTIMIZER = Kind("TensorFlow optimizer", Is.OPTIMIZER)
OPTIMIZER.evidence("apply_gradients", "compute_gradients")
_STATEFUL = (
    "AdadeltaOptimizer AdagradOptimizer AdamOptimizer FtrlOptimizer MomentumOptimizer RMSPropOptimizer"
)
functions(
    "tensorflow.train",
    f"{_STATEFUL} GradientDescentOptimizer",
    Training.MAKES_OPTIMIZER,
    returns=OPTIMIZER,
    signature="learning_rate",
)
functions("tensorflow.train", _STATEFUL, Training.KEEPS_STATE)
_BUILDS = (Graph.ADDS_NODES, Graph.TRAIN_OP)
OPTIMIZER.methods("minimize", *_BUILDS, Training.UPDATE, returns=TENSOR, signature="loss")
OPTIMIZER.methods("apply_gradients", *_BUILDS, Training.UPDATE, returns=TENSOR, signature="grads_and_vars")
OPTIMIZER.methods("compute_gradients", *_BUILDS, returns=PAIRS, signature="loss var_list")
UNKNOWN_OBJECT.methods("minimize", Graph.TRAIN_OP, signature="loss")
functions("tensorflow", "gradients", Graph.TRAIN_OP)
functions("tensorflow.contrib.layers", "optimize_loss", *_BUILDS, returns=TENSOR)
functions("tensorflow.contrib.slim.learning tensorflow.contrib.training", "create_train_op", *_BUILDS)

AVERAGER = Kind("moving average")
functions("tensorflow.train", "ExponentialMovingAverage", returns=AVERAGER)
AVERAGER.methods("apply", Graph.ADDS_NODES, returns=TENSOR)

TAPE = Kind("gradient tape")
functions("tensorflow", "GradientTape", Python.HARMLESS, returns=TAPE)
TAPE.methods("gradient", Python.HARMLESS, returns=TENSORS, signature="target sources")
functions("tensorflow", "function", Tracing.TRACES, wraps="result")
functions("tensorflow", "cond", Tracing.TRACES, signature="pred true_fn false_fn", calls="true_fn false_fn")
functions("tensorflow", "while_loop", Tracing.TRACES, signature="cond body", calls="body")
functions("tensorflow", "map_fn scan", Tracing.TRACES, signature="fn", calls="fn")

STRATEGY = Kind("distribution strategy")
functions(
    "tensorflow.distribute",
    "MirroredStrategy MultiWorkerMirroredStrategy TPUStrategy OneDeviceStrategy",
    returns=STRATEGY,
)
STRATEGY.methods("run", signature="fn args", calls="fn")
STRATEGY.methods("scope", Python.HARMLESS)

# Datasets

functions(
    "tensorflow.data", "Dataset FixedLengthRecordDataset TFRecordDataset TextLineDataset", returns=DATASET
)
functions(
    "tensorflow.data.Dataset",
    "from_generator from_tensor_slices from_tensors list_files range zip",
    returns=DATASET,
)
functions("tensorflow.data", "make_initializable_iterator make_one_shot_iterator", returns=ITERATOR)
functions("tensorflow.data.Iterator", "from_string_handle from_structure", returns=ITERATOR)
DATASET.methods(
    " ".join(graph_ops.DATASET_METHODS_ADDING_NODES), Graph.ADDS_NODES, Python.HARMLESS, returns=DATASET
)
DATASET.methods("make_initializable_iterator make_one_shot_iterator", returns=ITERATOR)
DATASET.methods("map flat_map interleave filter", Tracing.TRACES, signature="map_func", calls="map_func")
DATASET.methods("shuffle", Data.SHUFFLED, signature="buffer_size seed reshuffle_each_iteration")
DATASET.methods("as_numpy_iterator", Data.FRESH_ITERATOR, Python.HARMLESS)
DATASET.evidence("make_one_shot_iterator", "make_initializable_iterator", "prefetch")
ITERATOR.methods("get_next", Graph.ADDS_NODES, returns=TENSORS)
ITERATOR.methods("make_initializer", Graph.ADDS_NODES, returns=TENSOR)
ITERATOR.attributes("initializer", TENSOR)
ITERATOR.evidence("get_next make_initializer", "get_next string_handle")
UNKNOWN_OBJECT.methods("get_next", Graph.ADDS_NODES_IF_FETCHED)  # samplers of arrays use the name too
