"""What it does: Finds a loop that builds and runs a new model on each pass, in graph mode, without
clearing the graph.

Why it is bad: Every model stays in the one default graph. Each trial, fold or restart takes more memory
and more time than the last.

Example:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    for width in widths:
        model = tf.keras.Sequential([tf.keras.layers.Dense(width), tf.keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(inputs, targets, verbose=0)

Use instead:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    for width in widths:
        tf.keras.backend.clear_session()
        model = tf.keras.Sequential([tf.keras.layers.Dense(width), tf.keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(inputs, targets, verbose=0)

Fix safety: Unsafe, because clearing also drops the graph's seed and the session's settings. There is no
fix if anything may be built before the loop, or may be used after the pass that built it has been cleared,
or if the loop calls an unknown library, which may keep ops of its own. Nor is there one if the program reuses
variables, reads a collection or a checkpoint of the graph, or looks up a computed or numbered name.

Limits: Eager TensorFlow and the other back ends free old models, so this needs evidence of graph mode, in
the code or in a declared TensorFlow 1. Models that are collected, as for an ensemble, are not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.frameworks.roles import Is
from trainlint.registry import rule
from trainlint.rules.rebuilding.model_in_loop.trials import optimizers_made_in, piling_trials
from trainlint.rules.rebuilding.model_in_loop.trials_fix import clear_graph


@rule("TL105", "model-in-loop", frameworks=("TensorFlow", "Keras"), fix="unsafe")
def check(program: Program) -> Iterator[Report]:
    for trial in piling_trials(program):
        model = trial.model
        clears = (
            "keras.backend.clear_session()" if program.is_a(model, Is.MODEL) else "tf.reset_default_graph()"
        )
        yield Report(
            model,
            f"`{program.label(model)}` starts another model in the same graph on every pass, "
            "so each pass is slower and memory grows",
            f"Call `{clears}` before each model is built.",
            [
                *route(trial.loop, model, "this loop never clears the graph"),
                step(model, "a new model starts here"),
            ],
            covers=optimizers_made_in(program, trial),
            fix=clear_graph(program, trial),
        )
