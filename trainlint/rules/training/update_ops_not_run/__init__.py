"""What it does: Finds graph-mode batch norm that is trained while its `UPDATE_OPS` never run.

Why it is bad: The layer only puts the updates of its moving mean and variance into a collection, and
`minimize` does not run them. They stay at 0 and 1, so the model does well in training mode and badly in
inference mode. A Keras layer that is trained in a session keeps them in its `updates` instead.

Example:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    training = tf.placeholder(tf.bool)
    x = tf.random.normal([32, 1], mean=10.0)
    output = tf.layers.batch_normalization(x, training=training, momentum=0.5)
    loss = tf.reduce_mean(tf.square(output))
    train_op = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range(20):
            session.run(train_op, {training: True})
        error = session.run(loss, {training: False})

Use instead:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    training = tf.placeholder(tf.bool)
    x = tf.random.normal([32, 1], mean=10.0)
    output = tf.layers.batch_normalization(x, training=training, momentum=0.5)
    loss = tf.reduce_mean(tf.square(output))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train_op = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range(20):
            session.run(train_op, {training: True})
        error = session.run(loss, {training: False})

Fix safety: Unsafe, because the results of inference change. The fix needs a program with one train op, in a
statement of its own, whose loss depends on every such layer, and whose runs are all seen to feed those
layers. There is none for a layer inside `cond` or `while_loop`, or where an unknown library or
an imported graph may have added layers.

Limits: A layer that always runs in training mode never reads its averages, and is not reported. Nor is one
inside an `arg_scope`, which may change where its updates go.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.interpreter.contexts import Site
from trainlint.registry import rule
from trainlint.rules.training.update_ops_not_run.moving_averages import (
    averages_are_read,
    deferring_layers,
    may_run_updates,
    train_op_over,
)
from trainlint.rules.training.update_ops_not_run.moving_averages_fix import depend_on_updates


@rule("TL512", "update-ops-not-run", frameworks=("TensorFlow", "Keras"), fix="unsafe")
def check(program: Program) -> Iterator[Report]:
    judged: set[tuple[object, Site]] = set()
    reported = set()
    for layer in deferring_layers(program):
        if layer.entry in reported or (layer.entry, layer.site) in judged:
            continue
        judged.add((layer.entry, layer.site))
        if may_run_updates(program, layer) or not averages_are_read(program, layer):
            continue
        if train_op := train_op_over(program, layer):
            reported.add(layer.entry)
            updates = "layer.updates" if layer.receiver else "tf.get_collection(tf.GraphKeys.UPDATE_OPS)"
            yield Report(
                train_op,
                f"This train op does not run the updates of `{program.label(layer)}`, "
                "so inference uses a moving mean and variance that were never trained",
                f"Build it in `with tf.control_dependencies({updates}):`.",
                [
                    *route(None, layer),
                    step(layer, "this layer only builds its updates"),
                    step(train_op, "and nothing runs them along with this"),
                ],
                fix=depend_on_updates(program, layer, train_op),
            )
