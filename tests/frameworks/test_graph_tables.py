"""The ops in TensorFlow's and Keras's models, behind TL103 and TL401, against TensorFlow itself."""

import pytest
from harness import HERE, run

from trainlint.frameworks.catalogue import BUILT_IN, Catalogue
from trainlint.frameworks.library import Library
from trainlint.frameworks.roles import Graph
from trainlint.rules.devices.device_around_graph import HOST_ONLY_TYPES

CATALOGUE = Catalogue()
LIBRARIES = [Library(BUILT_IN / f"{name}.toml") for name in ("tensorflow", "keras")]
LISTED = {name: CATALOGUE.function(name) for library in LIBRARIES for name in library.functions}
# A name that only refines a whole namespace, as `nn.dropout` does `nn.*`, is surveyed with the namespace.
GRAPH_OPS = {
    name
    for library in LIBRARIES
    for name, tables in library.functions.items()
    if any("Graph.ADDS_NODES" in table.roles for _, table in tables)
}
NOT_GRAPH_OPS = {
    f"{module}.{excluded}"
    for name in GRAPH_OPS
    for module, table in LIBRARIES[0].functions.get(name, ())
    for excluded in table.excluding.split()
}
BEFORE_1_0 = """batch_matmul histogram_summary image_summary merge_all_summaries merge_summary mul neg pack
    scalar_summary select sub unpack"""
GONE = {
    name
    for name in GRAPH_OPS
    if ".contrib." in name or name.removeprefix("tensorflow.") in BEFORE_1_0.split()
}
NO_GPU_KERNEL = {
    name: row.note for name, row in LISTED.items() if Graph.NO_GPU_KERNEL in row.roles and name not in GONE
}


def methods_adding_nodes(*kinds):
    members = (name.rpartition(".") for name in LIBRARIES[0].methods)
    return {
        method
        for kind, _, method in members
        if kind in kinds and Graph.ADDS_NODES in CATALOGUE.kind(kind).method(method).roles
    }


TENSOR_METHODS_ADDING_NODES = methods_adding_nodes("tensorflow.Tensor")
DATASET_METHODS_ADDING_NODES = methods_adding_nodes("tensorflow.Dataset", "tensorflow.Iterator")

PROBE = {path.name: path.read_text("utf-8") for path in (HERE / "programs").glob("graph_*.py")}
CURRENT_ENTRIES = sorted(GRAPH_OPS - GONE)

# The arguments of each method. Its receiver is a variable, a dataset or an iterator.
TENSOR_METHODS = {
    "assign assign_add assign_sub": "v.{}(x)",
    "count_up_to": "counter.{}(4)",
    "gather_nd sparse_read": "v.{}(column)",
    "initialized_value read_value": "reference.{}()",
    "scatter_add scatter_div scatter_max scatter_min scatter_mul scatter_sub scatter_update": "v.{}(slices)",
    "scatter_nd_add scatter_nd_sub scatter_nd_update": "v.{}(column, x)",
}
DATASET_METHODS = {
    "apply": "dataset.{}(tf.data.experimental.ignore_errors())",
    "batch padded_batch prefetch shuffle skip take window": "dataset.{}(2)",
    "cache enumerate make_initializable_iterator make_one_shot_iterator repeat": "dataset.{}()",
    "concatenate": "dataset.{}(dataset)",
    "filter": "dataset.{}(lambda value: value > 0)",
    "flat_map interleave": "dataset.{}(tf.data.Dataset.range)",
    "get_next": "iterator.{}()",
    "make_initializer": "iterator.{}(dataset)",
    "map": "dataset.{}(same)",
    "reduce": "dataset.{}(n, first)",
    "shard": "dataset.{}(2, 0)",
    "unbatch": "batches.{}()",
    "with_options": "dataset.{}(tf.data.Options())",
}

GROWING_EXPRESSIONS = [
    "x + x",
    "-x",
    "x > 0",
    "x[0]",
    "v[0]",
    "v * 2",
    "tf.convert_to_tensor(np.ones(2))",
    "sgd.minimize(loss)",
    "sgd.compute_gradients(loss)",
    "sgd.apply_gradients([(x, v)])",
]

# Calls that are common in training loops and add nothing once they have been made before.
HARMLESS_CALLS = {
    "tensorflow.ConfigProto": "",
    "tensorflow.RunOptions": "",
    "tensorflow.Summary": "",
    "tensorflow.convert_to_tensor": "x",
    "tensorflow.get_collection": "'losses'",
    "tensorflow.gfile.Exists": "'.'",
    "tensorflow.global_variables": "",
    "tensorflow.io.gfile.exists": "'.'",
    "tensorflow.logging.info": "'step'",
    "tensorflow.nn.rnn_cell.BasicLSTMCell": "4",
    "tensorflow.random.set_seed": "0",
    "tensorflow.set_random_seed": "0",
    "tensorflow.summary.FileWriter": "'logs'",
    "tensorflow.train.AdamOptimizer": "",
    "tensorflow.train.Example": "",
    "tensorflow.train.get_or_create_global_step": "",
    "tensorflow.train.global_step": "session, counter",
    "tensorflow.train.latest_checkpoint": "'.'",
    "tensorflow.trainable_variables": "",
    "keras.backend.get_value": "ready",
    "keras.backend.set_value": "ready, np.ones([4, 4])",
}
HARMLESS_METHODS = {
    "add_summary": "writer.{}(tf.Summary(), 0)",
    "eval": "v.{}(session)",
    "get_tensor_by_name": "session.graph.{}(x.name)",
    "initializer": "session.run(v.{})",
    "load": "v.{}(np.ones([4, 4]), session)",
    "restore": "saver.{}(session, checkpoint)",
    "run": "session.{}(loss)",
    "save": "saver.{}(session, './model')",
    "shape": "x.{}[0]",
}
EXCEPTIONS = {
    "tensorflow.image.ResizeMethod": "",
    "tensorflow.math.conj": "x",
    "tensorflow.math.real": "x",
    "tensorflow.nn.RNNCellDeviceWrapper": "cell, '/cpu:0'",
    "tensorflow.nn.RNNCellResidualWrapper": "cell",
    "tensorflow.signal.inverse_stft_window_fn": "2",
}


def ask(expression):
    program = {**PROBE, "train.py": "from graph_probe import *"}
    return run("tf-graph", program, values={"answer": expression}, timeout=600)["answer"]


def nodes_added(expressions):
    """The number of nodes that the second and the third evaluation of each expression add."""
    return ask(f"{{call: [len(nodes) for nodes in repeat(call)] for call in {list(expressions)}}}")


def nodes_added_by_functions(calls):
    counts = "[len(nodes) for f in resolve(name) for nodes in repeat(f'f({arguments})', f=f)]"
    return ask(f"{{name: {counts} for name, arguments in {calls}.items()}}")


def test_every_listed_function_adds_nodes_each_time():
    surveyed = ask(f"survey(expand({CURRENT_ENTRIES}) - {set(NOT_GRAPH_OPS)})")
    namespaces = {entry[:-2] for entry in CURRENT_ENTRIES if entry.endswith(".*")}
    assert namespaces <= {name.rpartition(".")[0] for name in surveyed}
    assert [name for name, functions in surveyed.items() if not functions] == [], "these do not exist"
    outcomes = [(name, outcome) for name, functions in surveyed.items() for outcome in functions]
    assert [(name, error) for name, error in outcomes if isinstance(error, str)] == [], "these need a recipe"
    assert [name for name, added in outcomes if not all(added)] == [], "these add no node"


def test_the_names_listed_apart_are_gone_from_tensorflow_2():
    assert ask(f"[name for name in {sorted(GONE)} if resolve(name)]") == []


def test_the_exceptions_to_whole_namespaces_add_nothing():
    assert set(EXCEPTIONS) == NOT_GRAPH_OPS
    assert all(f"{name.rpartition('.')[0]}.*" in GRAPH_OPS for name in EXCEPTIONS)
    counted = nodes_added_by_functions(EXCEPTIONS)
    assert {name: set(counts) for name, counts in counted.items()} == {name: {0} for name in EXCEPTIONS}


@pytest.mark.parametrize(
    ("table", "calls"),
    [
        (TENSOR_METHODS_ADDING_NODES, TENSOR_METHODS),
        (DATASET_METHODS_ADDING_NODES, DATASET_METHODS),
    ],
    ids=["tensor", "dataset"],
)
def test_every_listed_method_adds_nodes_each_time(table, calls):
    expressions = {name: call.format(name) for names, call in calls.items() for name in names.split()}
    assert set(expressions) == table
    assert [call for call, counts in nodes_added(expressions.values()).items() if not all(counts)] == []


def test_operators_subscripts_and_optimizer_methods_add_nodes_each_time():
    assert [call for call, counts in nodes_added(GROWING_EXPRESSIONS).items() if not all(counts)] == []


def test_harmless_functions_add_nothing_and_are_not_listed():
    counted = nodes_added_by_functions(HARMLESS_CALLS)
    assert {name: set(counts) for name, counts in counted.items()} == {name: {0} for name in HARMLESS_CALLS}
    assert set(ask(f"expand({CURRENT_ENTRIES})")).isdisjoint(HARMLESS_CALLS)


def test_harmless_methods_add_nothing_and_are_not_listed():
    counted = nodes_added(call.format(name) for name, call in HARMLESS_METHODS.items())
    assert [call for call, counts in counted.items() if any(counts)] == []
    listed = TENSOR_METHODS_ADDING_NODES | DATASET_METHODS_ADDING_NODES
    assert listed.isdisjoint(HARMLESS_METHODS)


def test_the_listed_ops_have_no_gpu_kernel():
    controls = ["MatMul", "FIFOQueueV2", "IteratorGetNext"]
    op_types = sorted(set(NO_GPU_KERNEL.values()))
    devices = ask(f"{{op: kernel_devices(op) for op in {op_types + controls}}}")
    on_gpu = {op for op, kinds in devices.items() if {"GPU", "DEFAULT"} & set(kinds)}
    assert "GPU" in devices["MatMul"], "this needs the package `tensorflow` on Linux, not a CPU-only build"
    assert on_gpu == set(controls)
    assert [op for op in op_types if "CPU" not in devices[op]] == [], "these are not ops"


def test_no_variable_of_the_host_only_types_has_a_gpu_kernel():
    for types in ask("[gpu_types(op) for op in ('VariableV2', 'VarHandleOp')]"):
        assert {"float32", "int64"} <= set(types)
        assert set(types).isdisjoint(HOST_ONLY_TYPES)


def test_each_listed_call_leaves_its_op_on_the_gpu():
    surveyed = ask(f"survey({list(NO_GPU_KERNEL)}, '/gpu:0')")
    wrong = [
        name
        for name, op_type in NO_GPU_KERNEL.items()
        if not surveyed[name] or any([op_type, "/device:GPU:0"] not in added for added, _ in surveyed[name])
    ]
    assert wrong == []
    restores = [node for node in surveyed["tensorflow.train.Saver"][0][0] if node[0] == "RestoreV2"]
    assert restores == [["RestoreV2", "/device:CPU:0"]]  # an op that TensorFlow does pin is seen as pinned
