"""What it does: Finds an initializer that runs after weights were restored, before anything has used them.

Why it is bad: The initializer puts first values over the loaded ones. Nothing fails: training starts from
scratch although it seems to resume, or an untrained model is evaluated or exported.

Example:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    weight = tf.Variable(0.0)
    saver = tf.train.Saver()
    with tf.Session() as session:
        saver.restore(session, "./trained")
        session.run(tf.global_variables_initializer())
        value = session.run(weight)

Use instead:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    weight = tf.Variable(0.0)
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        saver.restore(session, "./trained")
        value = session.run(weight)

Limits: An initializer under a condition of its own is not reported, nor is one for only a part of the model.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.registry import rule
from trainlint.rules.training.init_after_restore.restoring import overwritten_restores


@rule("TL513", "init-after-restore", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for restore, initializer in overwritten_restores(program):
        yield Report(
            initializer,
            f"This initializes the weights that `{program.label(restore)}` has loaded, so they are lost",
            "Initialize first and restore afterwards, or initialize only what was not restored.",
            [
                *route(None, restore),
                step(restore, "the weights are loaded here"),
                *route(None, initializer),
                step(initializer, "and overwritten here"),
            ],
        )
