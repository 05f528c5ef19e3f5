"""TL305, TL306, TL307, TL308, TL309 and TL310: iterators, pipelines, splits and samplers."""

import pytest
from harness import codes, fix, run, run_documented
from preludes import ONE_OF_TWO_RANKS, TORCH_MODEL
from rule_examples import documented

# Each row holds its own number, and the model notes what it is trained on.
KERAS_MODEL = """
    import keras
    import numpy as np

    x = y = np.arange(96, dtype="float32").reshape(-1, 1)
    np.save("x.npy", x)
    np.save("y.npy", y)
    saved = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    saved.compile(keras.optimizers.SGD(1e-6), "mse", run_eagerly=True)
    saved.save("model.keras")

    seen = []
    plain_step = keras.Model.train_step

    def noting_step(model, data):
        seen.append((np.ravel(data[0]), np.ravel(data[1])))
        return plain_step(model, data)

    keras.Model.train_step = noting_step
"""


def test_only_the_first_epoch_gets_batches():
    faulty, mended = run_documented("tensorflow", "TL305", before=KERAS_MODEL, values=["len(seen)"])
    assert (faulty["len(seen)"], mended["len(seen)"]) == (3, 9)


def test_fit_does_not_restart_a_generator():
    program = """
        def batches(size):
            for start in range(0, len(x), size):
                yield x[start : start + size], y[start : start + size]

        keras.models.load_model("model.keras").fit(batches(32), epochs=3, verbose=0)
    """
    # Keras 3 keeps the first two batches, at which it peeks, so look at the last.
    times = {"times": "sum(inputs[-1] == 95 for inputs, _ in seen)"}
    assert run("tensorflow", program, before=KERAS_MODEL, values=times)["times"] == 1


def test_rows_get_the_wrong_labels():
    matching = {"share": "np.mean([inputs == targets for inputs, targets in seen])"}
    faulty, mended = run_documented("tensorflow", "TL306", before=KERAS_MODEL, values=matching)
    assert faulty["share"] < 0.2
    assert mended["share"] == 1


def test_batches_hold_the_earlier_rows():
    sizes = {"sizes": "[len(each) for each in batches(range(6), 3)]"}
    faulty, mended = run_documented("numpy", "TL307", values=sizes)
    assert (faulty["sizes"], mended["sizes"]) == ([3, 4, 5, 6], [3, 3])


def test_the_cache_freezes_the_noise_until_it_is_moved():
    def repeats_itself(program):
        epochs = {"epochs": "[list(dataset) for _ in range(2)]"}
        first, second = run("tensorflow", program, before="rows = [0.0] * 8", values=epochs)["epochs"]
        return first == second

    faulty, mended = documented("TL308")
    assert repeats_itself(faulty)
    assert not repeats_itself(mended)
    assert not repeats_itself(fix(faulty, unsafe=True))


def test_take_and_skip_overlap_until_the_order_is_pinned():
    def leaked(program):
        count = "len({int(n) for _ in range(3) for n in training} & {int(n) for n in held_out})"
        return run("tensorflow", program, values=[count])[count]

    faulty, mended = documented("TL309")
    assert leaked(faulty) > 10
    assert leaked(mended) == 0
    assert leaked(fix(faulty, unsafe=True)) == 0
    assert leaked(fix(faulty.replace(", seed=1", ""), unsafe=True)) == 0


@pytest.mark.parametrize(
    ("shuffle", "randomize", "leaks"),
    [(True, True, True), (False, True, True), (None, False, True), (False, False, False)],
)
def test_a_mindspore_split_leaks_exactly_when_it_is_reported(shuffle, randomize, leaks):
    program = f"""
        import mindspore.dataset as ds
        import numpy as np

        source = ds.NumpySlicesDataset(np.arange(100)[:, None], ["x"], shuffle={shuffle})
        training, held_out = source.split([0.8, 0.2], randomize={randomize})
    """
    reading = """
        def rows(part):
            return {int(row[0][0]) for row in part.create_tuple_iterator(num_epochs=1, output_numpy=True)}
    """

    def leaked(text):
        count = {"count": "len((rows(training) | rows(training)) & rows(held_out))"}
        return run("mindspore", text, before=reading, values=count)["count"]

    assert codes(program) == ["TL309"] * leaks
    assert (leaked(program) > 0) == leaks
    if leaks:
        assert leaked(fix(program, unsafe=True)) == 0


def test_epochs_share_one_order_until_the_sampler_is_told():
    def orders(program):
        before = TORCH_MODEL + ONE_OF_TWO_RANKS.format(rank=0)
        batches = run("torch", program, before=before, values=["seen"])["seen"]
        assert len(batches) == 12
        return len({str(batches[start : start + 4]) for start in (0, 4, 8)})

    faulty, mended = documented("TL310")
    assert [orders(faulty), orders(mended), orders(fix(faulty))] == [1, 3, 3]


def test_a_loader_does_not_restart_a_generator_that_is_its_sampler():
    program = """
        from torch.utils.data import DataLoader

        loader = DataLoader(range(4), batch_sampler=([row] for row in range(4)))
        counts = [sum(1 for _ in loader) for epoch in range(2)]
    """
    assert run("torch", program, values=["counts"])["counts"] == [4, 0]


def test_an_optimizer_uses_up_stored_parameters():
    program = """
        import torch

        weights = torch.nn.Linear(2, 1).parameters()
        torch.optim.SGD(weights, lr=0.1)
    """
    assert run("torch", program, values=["len(list(weights))"])["len(list(weights))"] == 0


def test_fit_runs_out_of_a_sequence_that_is_shorter_than_its_steps():
    program = """
        import warnings

        class Rows(keras.utils.Sequence):
            def __len__(self):
                return 3

            def __getitem__(self, index):
                return x[index * 32 : (index + 1) * 32], y[index * 32 : (index + 1) * 32]

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            saved.fit(Rows(), steps_per_epoch=4, epochs=2, verbose=0)
    """
    warned = {"warned": "any('ran out of data' in str(warning.message) for warning in caught)"}
    assert run("tensorflow", program, before=KERAS_MODEL, values=warned)["warned"]


def test_a_cache_freezes_the_order_of_a_source_that_shuffles():
    program = """
        import pathlib

        import keras

        for number in range(40):
            folder = pathlib.Path("texts", str(number % 2))
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text(str(number))

        def orders(dataset):
            return len({str([texts.numpy().tolist() for texts, _ in dataset]) for epoch in range(3)})

        source = keras.utils.text_dataset_from_directory("texts", batch_size=8, verbose=False)
        counts = [orders(source), orders(source.cache())]
    """
    assert run("tensorflow", program, values=["counts"])["counts"] == [3, 1]
