"""The version rules through the command line: what they say, and what the fix writes."""

import json

import pytest
from click.testing import CliRunner

from trainlint.cli.app import app

MODEL = "import keras\n\nmodel = keras.Sequential()\n"


@pytest.fixture
def trainlint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(app, [*arguments, "--no-cache"], catch_exceptions=False)
        assert result.exit_code in (0, 1), result.output
        return result.stdout

    return run


@pytest.fixture
def check(trainlint):
    return lambda files, *options: json.loads(trainlint(files, "check", "--output-format", "json", *options))


@pytest.fixture
def fixed(trainlint, tmp_path):
    def run(call, *options):
        trainlint({"requirements.txt": "keras>=3", "train.py": MODEL + call}, "fix", "--apply", *options)
        return (tmp_path / "train.py").read_text().removeprefix(MODEL)

    return run


def test_a_conflict_in_a_utf_16_file_shows_both_lines(check):
    [finding] = check({"requirements.txt": "Theano==1.0.2\r\nnumpy==1.26.4\r\n".encode("utf-16")})
    assert "`Theano==1.0.2` cannot work with `numpy==1.26.4`" in finding["message"]
    assert [each["location"]["row"] for each in finding["related"]] == [1, 2]


def test_a_conflict_in_an_included_file_is_reported_once(check):
    pins = "Theano==1.0.2\nnumpy==1.26.4\n"
    found = check(
        {"requirements.txt": "-r base.txt", "requirements-dev.txt": "-r base.txt", "base.txt": pins}
    )
    assert [(each["filename"], each["code"]) for each in found] == [("base.txt", "TL702")]


def test_a_conflict_can_be_suppressed(check):
    assert check({"requirements.txt": "Theano==1.0.2  # trainlint: ignore[TL702]\nnumpy==1.26.4\n"}) == []


def test_a_removed_api_points_at_the_declaration(check):
    [finding] = check(
        {"requirements.txt": "jax\ntensorflow>=2", "a.py": "import tensorflow as tf\ntf.Session()"}
    )
    assert "tf.compat.v1.Session" in finding["help"]
    assert (finding["related"][0]["filename"], finding["related"][0]["location"]["row"]) == (
        "requirements.txt",
        2,
    )


def test_a_handler_for_other_errors_is_no_version_guard(check):
    code = "import numpy as np\ntry:\n    np.float(1)\nexcept KeyboardInterrupt:\n    pass\n"
    assert [each["code"] for each in check({"requirements.txt": "numpy>=2", "a.py": code})] == ["TL701"]


def test_a_flag_set_by_a_failed_import_is_a_version_guard(check):
    code = (
        "import tensorflow as tf\ntry:\n    import tf_slim\n    old = False\n"
        "except ImportError:\n    old = True\nif old:\n    slim = tf.contrib.slim\n"
    )
    assert check({"requirements.txt": "tensorflow>=2", "a.py": code}) == []


@pytest.mark.parametrize(("version", "mentioned"), [("1.0.2", True), ("1.0.5", False)])
def test_the_gpu_report_is_mentioned_for_its_version_only(check, version, mentioned):
    [finding] = check({"requirements.txt": f"Theano=={version}"}, "--select", "TL703")
    assert ("GpuAdvancedSubtensor1" in finding["message"]) is mentioned
    assert finding["help"] == "Move to PyTensor, which continues it."


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("model.fit_generator(rows, epochs=2)", "model.fit(rows, epochs=2)"),
        (
            "model.fit_generator(rows(), (5), 2, 0)",
            "model.fit(rows(), steps_per_epoch=(5), epochs=2, verbose=0)",
        ),
        ("model.fit_generator(epochs=2, generator=rows)", "model.fit(epochs=2, x=rows)"),
        ("model.fit_generator(row for row in rows)", "model.fit(row for row in rows)"),
        ("loss = model.evaluate_generator(rows, 5)[0]", "loss = model.evaluate(rows, steps=5)[0]"),
        (
            "model.predict_generator(\n    (rows),  # 图像, (all)\n    5,\n)",
            "model.predict(\n    (rows),  # 图像, (all)\n    steps=5,\n)",
        ),
    ],
)
def test_the_fix_names_the_arguments(fixed, before, after):
    assert fixed(before) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("model.fit_generator(rows, workers=4, use_multiprocessing=True)", "model.fit(rows)"),
        ("model.fit_generator(workers=4, max_queue_size=9, generator=rows)", "model.fit(x=rows)"),
        (
            "model.fit_generator(\n    rows,\n    workers=4,\n    epochs=2,\n)",
            "model.fit(\n    rows,\n    epochs=2,\n)",
        ),
        ("model.fit_generator(rows,\n    workers=4, max_queue_size=9)", "model.fit(rows)"),
    ],
)
def test_dropping_loader_options_is_unsafe(fixed, before, after):
    assert fixed(before) == before
    assert fixed(before, "--unsafe-fixes") == after


@pytest.mark.parametrize(
    "call",
    [
        "model.fit_generator(*given)",
        "model.fit_generator(rows, **given)",
        "model.fit_generator(rows, nb_epoch=2)",
    ],
)
def test_a_call_whose_arguments_cannot_be_carried_over_has_no_fix(check, call):
    [finding] = check({"requirements.txt": "keras>=3", "train.py": MODEL + call})
    assert (finding["code"], finding["fix"]) == ("TL701", None)
