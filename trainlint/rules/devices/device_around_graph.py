"""What it does: Finds a GPU `tf.device` scope around graph construction that includes ops with no GPU
kernel, in a program whose sessions do not allow soft placement.

Why it is bad: Savers, summaries, `py_func`, and string and decoding ops run only on the CPU. The first
`run` raises `InvalidArgumentError`, even if it does not fetch them. Moving the scope to the session only
hides the error, since the scope then places nothing.

Example:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    with tf.device("/gpu:0"):
        weight = tf.Variable(0.0)
        train_op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(weight - 1))
        saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train_op)

Use instead:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    with tf.device("/gpu:0"):
        weight = tf.Variable(0.0)
        train_op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(weight - 1))
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train_op)

Fix safety: Safe, since the program could not start before; unsafe if it catches that error. The fix allows
soft placement in each session and keeps the rest of its config. Soft placement also hides a missing GPU: the
program then runs on the CPU.

Limits: Only a GPU shows the error itself. The tests check the ops against TensorFlow's kernel registry.
A device is taken for a GPU if its text, or the default or a choice of the option that it comes from,
may say so.
"""

import re
from collections.abc import Iterator

from trainlint.api import Program, Report, route, rule, step
from trainlint.api.flow import ANYTHING, sources_of, text_pieces
from trainlint.api.graphs import adds_nodes
from trainlint.api.order import are_exclusive, guards
from trainlint.api.roles import Graph, Python
from trainlint.api.trace import Call, Constant, Scope, Value, default_of
from trainlint.rules.devices.shared.device_scopes import device_given_to, device_scope
from trainlint.rules.devices.shared.sessions import strict_sessions
from trainlint.rules.devices.shared.soft_placement import allow_soft_placement

_GPU_NAME = re.compile(r"(^|[/:])gpu(?![a-z_])", re.IGNORECASE)
# Calls such as `getenv` may return a name that they are given, but `name.replace("gpu", "cpu")` drops it.
_SAME_DEVICE = ANYTHING.stopping_at(lambda value: isinstance(value, Call) and value.method == "replace")


@rule("TL401", "device-around-graph", frameworks=("TensorFlow",), fix="safe or unsafe")
def check(program: Program) -> Iterator[Report]:
    misplaced: dict[Scope, list[Call]] = {}
    for op in program.calls(Graph.NO_GPU_KERNEL):
        scope = device_scope(program, op)
        if scope and adds_nodes(program, op) and _may_name_gpu(program, scope):
            misplaced.setdefault(scope, []).append(op)
    for scope, ops in misplaced.items():
        sessions = strict_sessions(program, scope)
        if guards(scope):
            sessions = [session for session in sessions if not are_exclusive(program, session, scope)]
        if sessions:
            yield Report(
                scope,
                f"This scope pins `{program.label(ops[0])}` to a GPU, which cannot run it, "
                "so the session raises `InvalidArgumentError`",
                "Give the session `tf.ConfigProto(allow_soft_placement=True)`, "
                "or build that op outside the scope.",
                [
                    *route(scope, ops[0], "ops that are built inside go to a GPU"),
                    *(step(op, f"`{op.row.note}` has no GPU kernel") for op in ops[:3]),
                    step(sessions[0], "this session does not allow soft placement"),
                ],
                fix=allow_soft_placement(program, tuple(sessions)),
            )


def _may_name_gpu(program: Program, scope: Scope) -> bool:
    device = device_given_to(scope.value)
    if device is None:
        return False
    sources = sources_of(program, [device], _SAME_DEVICE)
    names = [device, *(name for source in sources for name in _possible_literals(program, source))]
    return any(Graph.NAMES_GPU in source.roles for source in sources) or any(
        _GPU_NAME.search(piece) for name in names for piece in text_pieces(program, name)
    )


def _possible_literals(program: Program, value: Value) -> list[Value]:
    """`value` if it is a literal, or its default and its choices if it is a command-line option."""
    default = default_of(program, value)
    if default is None:
        return [value] if isinstance(value, Constant) else []
    declared = [call for call in program.calls(Python.DECLARES_OPTION) if call.argument("default") is default]
    return [default, *(call.keywords["choices"] for call in declared if "choices" in call.keywords)]
