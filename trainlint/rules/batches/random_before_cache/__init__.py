"""What it does: Finds random augmentation or shuffling that a later `cache` freezes.

Why it is bad: The cache replays the first epoch. Each row keeps the one augmentation that it got then, or
every epoch has the same order, so the model overfits as if the stage were not there.

Example:
    import tensorflow as tf

    def add_noise(row):
        return row + tf.random.normal(tf.shape(row))

    dataset = tf.data.Dataset.from_tensor_slices(rows).map(add_noise).cache().batch(32)

Use instead:
    import tensorflow as tf

    def add_noise(row):
        return row + tf.random.normal(tf.shape(row))

    dataset = tf.data.Dataset.from_tensor_slices(rows).cache().map(add_noise).batch(32)

Fix safety: Unsafe. The fix moves `cache()` to before the first random stage, so whatever else that stage and
the later ones do is done again in every epoch. A cache in a file is left alone, as is one whose passes must
agree: it is zipped or collected twice, or its order is split or predicted on. Only `map`, `shuffle`, `batch`
and `prefetch` may lie in between, and each `map` must be made of layers and tensor ops that keep no state.

Limits: Data that is only evaluated on, or that is split after the cache, is taken to be frozen on purpose.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.datasets.pipelines import method_place
from trainlint.frameworks.roles import Pipeline
from trainlint.registry import rule
from trainlint.rules.batches.random_before_cache.randomness import frozen_stages
from trainlint.rules.batches.shared.pipelines import cache_earlier


@rule("TL308", "random-before-cache", frameworks=("TensorFlow", "Keras"), fix="unsafe")
def check(program: Program) -> Iterator[Report]:
    blamed = set()
    for cache in program.calls(Pipeline.CACHES):
        frozen = frozen_stages(program, cache)
        if not frozen or frozen[-1][0] in blamed:
            continue
        stage, draw = frozen[-1]
        blamed.add(stage)
        if Pipeline.RESHUFFLES in stage.roles:
            effect = "the order of the first epoch, so the data is never reshuffled"
            witness = [step(method_place(stage), "this shuffles the data")]
        else:
            effect = (
                f"what `{program.label(draw)}` drew in the first epoch, so the augmentation never changes"
            )
            witness = [step(method_place(stage), "this stage is random"), step(draw, "because of this call")]
        yield Report(
            cache,
            f"`{cache.method}` replays {effect}",
            f"Put `{cache.method}` before the random `{stage.method}`.",
            [*witness, step(method_place(cache), "its first results are kept here")],
            fix=cache_earlier(program, cache, stage),
            place=method_place(cache),
        )
