"""Calls TensorFlow functions by name in graph mode, and records the nodes that each call adds.

It also runs on TensorFlow 1.15, and so on Python 3.7.
"""

import contextlib
import functools
import importlib
import inspect
import re
import types

import numpy as np
import tensorflow.compat.v1 as tf
from graph_recipes import recipes_for
from tensorflow.python.framework import kernels

tf.disable_eager_execution()
tf.logging.set_verbosity(tf.logging.ERROR)


def start(variables):
    session = tf.Session()
    tf.keras.backend.set_session(session)
    session.run(tf.variables_initializer(variables))
    return session


class Inputs(dict):
    """The names that recipes use. Each is built on first use, so that a fresh graph is cheap."""

    def __missing__(self, name):
        self[name] = self.evaluate(INPUTS[name])
        return self[name]

    def evaluate(self, expression):
        for name in re.findall(r"(?<![.'])\b\w+", expression):
            if name in INPUTS:
                self[name]  # now, and not inside a lambda that TensorFlow traces into another graph
        return eval(expression, {"tf": tf, "np": np, "types": types, "start": start, **self})


INPUTS = {
    "x": "tf.placeholder(tf.float32, [4, 4])",
    "row": "tf.placeholder(tf.float32, [4])",
    "number": "tf.placeholder(tf.float32, [])",
    "sequences": "tf.placeholder(tf.float32, [4, 4, 4])",
    "images": "tf.placeholder(tf.float32, [4, 4, 4, 4])",
    "volumes": "tf.placeholder(tf.float32, [4, 4, 4, 4, 4])",
    "picture": "tf.placeholder(tf.float32, [256, 256, 3])",
    "pixels": "tf.placeholder(tf.uint8, [4, 4, 3])",
    "grey": "tf.placeholder(tf.float32, [4, 4, 1])",
    "pointwise": "tf.placeholder(tf.float32, [1, 1, 16, 4])",
    "quantized": "tf.placeholder(tf.quint8, [4, 4, 4, 4])",
    "z": "tf.placeholder(tf.complex64, [4, 4, 4])",
    "n": "tf.placeholder(tf.int32, [])",
    "ids": "tf.placeholder(tf.int32, [4])",
    "pair": "tf.placeholder(tf.int32, [2])",
    "grid": "tf.placeholder(tf.int32, [4, 4])",
    "column": "tf.placeholder(tf.int64, [4, 1])",
    "flag": "tf.placeholder(tf.bool, [])",
    "mask": "tf.placeholder(tf.bool, [4])",
    "text": "tf.placeholder(tf.string, [])",
    "texts": "tf.placeholder(tf.string, [4])",
    "sparse": "tf.SparseTensor([[0, 0]], [1.0], [4, 4])",
    "sparse_ids": "tf.SparseTensor([[0, 0]], [1], [4, 4])",
    "v": "tf.Variable(np.ones([4, 4], 'float32'))",
    "counter": "tf.Variable(0)",
    "reference": "tf.Variable(0.0, use_resource=False)",
    "slices": "tf.IndexedSlices(x, ids)",
    "loss": "tf.reduce_sum(v * v)",
    "summary": "tf.summary.scalar('loss', number)",
    "features": "{'a': tf.FixedLenFeature([], tf.float32)}",
    "cell": "tf.nn.rnn_cell.BasicRNNCell(4)",
    "dataset": "tf.data.Dataset.range(4)",
    "batches": "dataset.batch(2)",
    "iterator": "tf.data.make_initializable_iterator(dataset)",
    "pads": "[[0, 0], [0, 0]]",
    "ones": "[1, 1, 1, 1]",
    "same": "lambda value: value",
    "first": "lambda a, b: a",
    "sgd": "tf.train.GradientDescentOptimizer(0.1)",
    "session": "start([v, counter])",
    "ready": "session and v",
    "saver": "tf.train.Saver([v])",
    "checkpoint": "saver.save(session, './model')",
    "writer": "tf.summary.FileWriter('logs')",
    "graph_def": "tf.GraphDef(node=[tf.NodeDef(name='nothing', op='NoOp')])",
    "meta_graph": "tf.MetaGraphDef(graph_def=graph_def)",
    "summary_collection": "summary.op and tf.GraphKeys.SUMMARIES",
    "state_saver": "types.SimpleNamespace(state=lambda name: x, save_state=lambda name, value: value)",
}


def resolve(name):
    """The distinct objects behind a canonical name: `compat.v1` and `compat.v2` may each have one."""
    package, *path = name.split(".")
    tensorflow = importlib.import_module("tensorflow")
    roots = [tf.keras] if package == "keras" else [tf, tensorflow.compat.v2, tensorflow]
    if "summary" in path:
        roots = [tf]  # those of `compat.v2` belong to TensorBoard
    found = []
    for root in roots:
        with contextlib.suppress(AttributeError):
            member = functools.reduce(getattr, path, root)
            if member not in found:
                found.append(member)
    return found


def members(namespace):
    return {
        f"{namespace}.{name}"
        for module in resolve(namespace)
        for name, member in inspect.getmembers(module, callable)
        if not name.startswith("_")
    }


def repeat(call, device="", **names):
    """The type and device of each node that the second and the third evaluation of `call` add."""
    with tf.Graph().as_default() as graph, tf.device(device):
        inputs = Inputs(names)
        added = []
        for _ in range(3):
            before = len(graph.get_operations())
            inputs.evaluate(call)
            added.append([(op.type, op.device) for op in graph.get_operations()[before:]])
    return added[1:]


def probe(function, recipes, device=""):
    """`repeat` for the first of `recipes` that `function` accepts, or else the first error."""
    errors = []
    for recipe in recipes:
        try:
            return repeat(f"function({recipe})", device, function=function)
        except Exception as refusal:
            errors.append(f"{recipe}: {refusal!r}")
    return errors[0]


def survey(names, device=""):
    """For each name, what `probe` says about each function behind it."""
    return {
        name: [probe(function, recipes_for(name), device) for function in resolve(name)] for name in names
    }


def expand(entries):
    return {name for entry in entries for name in (members(entry[:-2]) if entry.endswith(".*") else [entry])}


def gpu_types(op_type):
    """The types of tensor that an op's GPU kernels take."""
    return sorted(
        tf.as_dtype(dtype).name
        for kernel in kernels.get_registered_kernels_for_op(op_type).kernel
        if kernel.device_type in ("GPU", "DEFAULT")
        for constraint in kernel.constraint
        for dtype in constraint.allowed_values.list.type
    )


def kernel_devices(op_type):
    """The devices that an op has kernels for. A `DEFAULT` kernel runs on any."""
    return {kernel.device_type for kernel in kernels.get_registered_kernels_for_op(op_type).kernel}
