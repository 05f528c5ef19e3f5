"""What it does: Finds a training program whose processes run side by side while each claims the whole GPU.

Why it is bad: By default TensorFlow takes nearly all the memory of every visible GPU, and JAX three quarters.
The process that comes second, often the evaluator, runs out of memory however small its model is.

Example:
    import multiprocessing

    import tensorflow.compat.v1 as tf

    def work(learn):
        tf.disable_eager_execution()
        loss = tf.square(tf.Variable(1.0))
        fetch = tf.train.AdamOptimizer().minimize(loss) if learn else loss
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run(fetch)

    if __name__ == "__main__":
        evaluator = multiprocessing.Process(target=work, args=(False,))
        evaluator.start()
        work(True)
        evaluator.join()

Use instead:
    import multiprocessing

    import tensorflow.compat.v1 as tf

    def work(learn):
        tf.disable_eager_execution()
        loss = tf.square(tf.Variable(1.0))
        fetch = tf.train.AdamOptimizer().minimize(loss) if learn else loss
        config = tf.ConfigProto(gpu_options=tf.GPUOptions(allow_growth=True))
        with tf.Session(config=config) as session:
            session.run(tf.global_variables_initializer())
            session.run(fetch)

    if __name__ == "__main__":
        evaluator = multiprocessing.Process(target=work, args=(False,))
        evaluator.start()
        work(True)
        evaluator.join()

Limits: Only a GPU shows the error itself; the tests observe the settings that each process opens its session
with. Any memory or device setting in the program silences the rule. Scripts that are started separately, and
settings made in the shell, are not seen.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.registry import rule
from trainlint.rules.devices.gpu_memory_not_shared.processes import rivals


@rule("TL404", "gpu-memory-not-shared", frameworks=("TensorFlow", "Keras", "JAX"))
def check(program: Program) -> Iterator[Report]:
    reported = set()
    for child, rival in rivals(program):
        if child.start.entry not in reported:
            reported.add(child.start.entry)
            yield Report(
                child.process,
                "This process and another one each claim the whole GPU, so the second runs out of memory",
                "Turn on memory growth in both, or give each a fraction of the memory or its own device.",
                [
                    step(child.start, "the process starts here"),
                    step(child.claim, f"`{program.label(child.claim)}` claims the memory in it"),
                    *route(None, rival),
                    step(rival, "and so does this, in another process"),
                ],
            )
