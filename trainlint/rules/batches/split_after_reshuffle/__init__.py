"""What it does: Finds training and held-out parts that are taken from a source that reshuffles, and a random
split that is drawn again in every epoch.

Why it is bad: Each part is cut from an order of its own, and from a new one in every epoch. Soon the model
has trained on nearly all the held-out rows, so their score is too good and early stopping is misled.

Example:
    import tensorflow as tf

    dataset = tf.data.Dataset.range(100).shuffle(100, seed=1)
    held_out = dataset.take(20)
    training = dataset.skip(20).shuffle(80)

Use instead:
    import tensorflow as tf

    dataset = tf.data.Dataset.range(100).shuffle(100, seed=1, reshuffle_each_iteration=False)
    held_out = dataset.take(20)
    training = dataset.skip(20).shuffle(80)

Fix safety: Unsafe, because pinning the order also stops the training part from being reshuffled. In
`tf.data`, the fix sets `reshuffle_each_iteration=False`; shuffle the training part again after the cut. In
MindSpore, it calls `dataset.config.set_seed`. A new iterator for each epoch then replays one order, even
after a later `shuffle`; one iterator made with `num_epochs` reshuffles without leaking. There is no fix for a
source that shuffles by itself in `tf.data`, for a data set that may be another library's, or for a split in a
loop.

Limits: A seed pins MindSpore's `split`, wherever the program sets it. It does not pin `tf.data`'s `shuffle`.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.datasets.pipelines import method_place
from trainlint.frameworks.roles import Pipeline
from trainlint.registry import rule
from trainlint.rules.batches.shared.pipelines import pin_order
from trainlint.rules.batches.shared.splits import leaks, resplit_each_epoch


@rule(
    "TL309", "split-after-reshuffle", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore"), fix="unsafe"
)
def check(program: Program) -> Iterator[Report]:
    for leak in leaks(program):
        cut, shuffle = leak.cuts[0], leak.shuffle
        if leak.seed_pins:
            advice = "Set a seed before the split, or turn off both the source's shuffling and `randomize`."
        elif Pipeline.RESHUFFLES in shuffle.roles:
            advice = (
                "Pass `reshuffle_each_iteration=False`, and shuffle the training part again after the cut."
            )
        else:
            advice = "Pass `shuffle=False` to the source, and shuffle the training part after the cut."
        cuts = " and ".join(f"`{program.text(method_place(each))}`" for each in leak.cuts)
        yield Report(
            cut,
            f"The parts from {cuts} come from different orders, so held-out rows leak into training",
            advice,
            [
                *(
                    []
                    if shuffle is cut
                    else [step(method_place(shuffle), "this draws a new order on every pass")]
                ),
                *(step(method_place(each), "the data is cut here") for each in leak.cuts),
            ],
            fix=pin_order(program, leak),
            place=method_place(cut),
            unless_imported=leak.seed_pins,
        )
    for split in program.calls(Pipeline.SPLITS_AT_RANDOM):
        if loop := resplit_each_epoch(program, split):
            yield Report(
                split,
                f"`{program.label(split)}` draws new parts in every epoch, so held-out rows are trained on",
                "Split the data once, before the loop.",
                [
                    *route(loop, split, "one model goes on training in this loop"),
                    step(split, "the data is cut here"),
                ],
            )
