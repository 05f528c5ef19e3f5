"""TL701, TL702 and TL703, and their tables, against the installed frameworks."""

import re

import pytest
from harness import codes, fix, run
from rule_examples import documented

from trainlint.dependencies.versions import Versions
from trainlint.rules.versions.removed_api.removals import method_removals, name_removals

PROBE = """
import pkgutil

def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True
"""
FLAVOURS = {
    "tensorflow": "tensorflow",
    "keras": "tensorflow",
    "numpy": "numpy",
    "jax": "jax",
    "torch": "torch",
}


def existing(flavour, names):
    return run(flavour, PROBE, values={"found": f"[name for name in {names!r} if exists(name)]"})["found"]


@pytest.mark.parametrize("package", FLAVOURS)
def test_the_installed_release_lacks_just_what_the_table_says(package):
    found = run(FLAVOURS[package], f"import {package}", values={"version": f"{package}.__version__"})
    installed = Versions.of(f"=={found['version']}")
    rows = {
        name: dict(row.missing_in)[package]
        for name, row in name_removals().items()
        if name.split(".")[0] == package
    }
    kept = [name for name, missing_in in rows.items() if not installed.within(missing_in)]
    assert len(kept) < len(rows)
    assert existing(FLAVOURS[package], [package, *rows]) == [package, *kept]


@pytest.mark.parametrize("package", FLAVOURS)
def test_every_advised_name_exists(package):
    short = {"tensorflow": "tf", "numpy": "np"}.get(package, package)
    advice = " ".join(row.instead for row in name_removals().values())
    names = sorted({package + rest for rest in re.findall(rf"`{short}(\.[\w.]+)`", advice)})
    assert names
    # `tf.compat.v1` takes its layers from Keras 2.
    assert existing("tf-graph" if package == "tensorflow" else FLAVOURS[package], names) == names


def test_keras_3_lacks_the_model_methods_and_keras_2_keeps_the_generator_ones():
    names = [f"tensorflow.keras.Sequential.{method}" for method in method_removals()]
    assert existing("tensorflow", names) == []
    assert existing("tf-graph", names) == [name for name in names if name.endswith("_generator")]


def test_fit_generator_fails_and_its_fix_trains():
    faulty, mended = documented("TL701")
    assert (codes(faulty), codes(mended)) == (["TL701"], [])
    error = run("tensorflow", faulty, may_fail=True).error
    assert error.type == "AttributeError" and "fit_generator" in error.message
    assert fix(faulty) == mended
    assert run("tensorflow", mended, values={"steps": "int(model.optimizer.iterations)"})["steps"] == 10


def test_the_fixed_calls_compute_what_keras_2_did():
    script = """
        import numpy as np
        from tensorflow import keras

        def batches():
            random = np.random.default_rng(0)
            while True:
                rows = random.normal(size=(8, 2)).astype("float32")
                yield rows, rows.sum(axis=1, keepdims=True)

        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, kernel_initializer="zeros")])
        model.compile("sgd", "mse")
        model.fit_generator(batches(), 6, 1, 0, workers=1)
        loss = model.evaluate_generator(batches(), 3)
        scores = model.predict_generator(generator=batches(), steps=2).ravel()
    """
    fixed = fix({"requirements.txt": "tensorflow>=2.16", "train.py": script}, unsafe=True)
    old, new = (
        run(*each, values=["loss", "scores"]) for each in (("tf-graph", script), ("tensorflow", fixed))
    )
    assert new["loss"] == pytest.approx(old["loss"], rel=1e-4)
    assert new["scores"] == pytest.approx(old["scores"], rel=1e-4)


def test_jax_refuses_a_newer_jaxlib():
    assert codes({"requirements.txt": "jax==0.4.13\njaxlib==0.4.23"}) == ["TL702"]
    program = "from jax._src.lib import check_jaxlib_version\ncheck_jaxlib_version('0.4.13', '{}', '0.4.11')"
    assert run("jax", program.format("0.4.13")).error is None
    assert "newer" in run("jax", program.format("0.4.23"), may_fail=True).error.message


def test_the_successor_runs_the_ported_program():
    faulty, mended = documented("TL703")
    assert (codes(faulty, select="TL703"), codes(mended, select="TL703")) == (["TL703"], [])
    assert run("pytensor", mended, values=["slope(3.0)"])["slope(3.0)"] == 6
