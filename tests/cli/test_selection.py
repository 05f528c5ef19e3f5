import pytest


@pytest.fixture(autouse=True)
def three_faults(project, growing_batches, train_op_per_step):
    project({"batches.py": growing_batches, **train_op_per_step, "old.py": "show 'loss'\n"})


@pytest.mark.parametrize(
    ("table", "arguments", "codes"),
    [
        ("", "", "TL001 TL102 TL301"),
        ("", "--select TL301", "TL001 TL301"),
        ("", "--select TL3 --ignore TL001", "TL301"),
        ("", "--select tl3,train-op-in-loop", "TL001 TL102 TL301"),
        ("", "--select TL3 --select TL102", "TL001 TL102 TL301"),
        ("", "--select TL3 --extend-select TL102", "TL001 TL102 TL301"),
        ("", "--ignore TL1,unreadable-file", "TL301"),
        ("", "--select TL301 --ignore ALL", "TL301"),
        ("", "--select TL3 --ignore TL3", "TL001"),
        ('select = ["TL3"]', "", "TL001 TL301"),
        ('select = ["TL3"]\nextend-select = ["TL102"]', "", "TL001 TL102 TL301"),
        ('select = ["TL3"]', "--extend-select TL102", "TL001 TL102 TL301"),
        ('extend-select = ["TL102"]', "--select TL3", "TL001 TL301"),
        ('ignore = ["TL3"]', "", "TL001 TL102"),
        ('ignore = ["TL301"]', "--select TL3", "TL001 TL301"),
        ('select = ["TL301"]', "--ignore TL3", "TL001"),
        ('ignore = ["TL001"]', "--select TL3", "TL301"),
    ],
)
def test_selection(project, found, table, arguments, codes):
    project({"pyproject.toml": f"[tool.trainlint]\n{table}\n"})
    assert sorted(code for _, _, code in found(*arguments.split())) == codes.split()


@pytest.mark.parametrize("option", ["--select", "--extend-select", "--ignore"])
@pytest.mark.parametrize(("wrong", "right"), [("batch-size-drift", "batch-size-drifts"), ("301", "TL301")])
def test_a_misspelt_rule_names_the_nearest(run, option, wrong, right):
    done = run("check", option, wrong)
    assert (done.code, done.out) == (2, "")
    assert f"`{wrong}`" in done.err
    assert f"Did you mean `{right}`?" in done.err
