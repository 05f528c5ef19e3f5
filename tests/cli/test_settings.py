import pytest

IGNORE = '[tool.trainlint]\n# 训练 café\nignore = ["TL301"]\n'


@pytest.fixture(autouse=True)
def two_scripts(project, growing_batches):
    project({"train.py": growing_batches, "old/deep/train.py": growing_batches})


def files(findings):
    return [name for name, _, _ in findings]


def test_settings_are_found_by_walking_up(project, found, monkeypatch):
    root = project({"pyproject.toml": IGNORE, "old/pyproject.toml": '[project]\nname = "old"\n'})
    monkeypatch.chdir(root / "old/deep")
    assert found() == []
    assert found("--isolated") == [("train.py", 9, "TL301")]


def test_the_nearest_table_governs_a_file_however_it_is_reached(project, found):
    project({"pyproject.toml": IGNORE, "old/pyproject.toml": "[tool.trainlint]\n"})
    for paths in ([], ["old"], ["train.py", "old/deep/train.py"]):
        assert files(found(*paths)) == ["old/deep/train.py"]


@pytest.mark.parametrize("text", [IGNORE, 'ignore = ["TL301"]'])
def test_config_replaces_the_settings_that_would_be_found(project, found, text):
    project({"pyproject.toml": "[tool.trainlint]\nwrong = 1\n", "ci/lint.toml": text})
    assert found("--config", "ci/lint.toml") == []


@pytest.mark.parametrize(
    "data",
    [
        IGNORE.encode("utf-8-sig"),
        IGNORE.encode("utf-16"),
        IGNORE.encode("gbk"),
        IGNORE.encode("latin-1", "ignore"),
        IGNORE.replace("\n", "\r\n").encode(),
        IGNORE.replace("\n", "\r").encode(),
        IGNORE.replace("café", "\N{LINE SEPARATOR} more").encode(),
    ],
)
def test_settings_as_people_save_them(project, found, data):
    project({"pyproject.toml": data})
    assert found() == []


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (b'selct = ["TL1"]', "Unknown setting `selct`. Did you mean `select`?"),
        (b"per_file_ignores = {}", "Did you mean `per-file-ignores`?"),
        (b"extend-exclude = []", "Did you mean `exclude`?"),
        (b"extend-selct = []", "Did you mean `extend-select`?"),
        ("ignore =\xa0[]".encode(), "Line 2 holds the invisible character U+00A0 NO-BREAK SPACE"),
        (b"<<<<<<< HEAD\nignore = []\n", "unresolved merge conflict"),
        (b"zzz = 1", "The settings are select, extend-select"),
        (b'ignore = ["empty-bach"]', "Did you mean `empty-batch`?"),
        (b'per-file-ignores = {"*.py" = ["empty-bach"]}', "Did you mean `empty-batch`?"),
        (b'select = "TL1"', "select"),
        (b"exclude = [1]", "exclude[0]"),
        (b"select = [", "end of document"),
        ('exclude = ["训练"]'.encode("gbk"), "not UTF-8"),
        pytest.param(b"select = " + b"[" * 5000, "pyproject.toml", id="nested"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(project, run, table, complaint):
    project({"pyproject.toml": b"[tool.trainlint]\n" + table})
    done = run("check")
    assert (done.code, done.out) == (2, "")
    assert "pyproject.toml: " in done.err
    assert complaint in done.err


def test_a_broken_pyproject_that_is_not_about_trainlint_stops_nothing(project, found):
    project({"old/pyproject.toml": "{% if docs %}\n"})
    assert len(found("--ignore", "TL001")) == 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--config absent.toml", "absent.toml: Cannot read"),
        ("--config other.toml", "no [tool.trainlint] table"),
        ("--config other.toml --isolated", "cannot be used together"),
    ],
)
def test_bad_config_option(project, run, arguments, complaint):
    project({"other.toml": "[tool.ruff]\n"})
    done = run("check", *arguments.split())
    assert done.code == 2
    assert complaint in done.err


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("train.py", []),
        ("./train.py", ["old/deep/train.py"]),
        ("old/*", ["train.py"]),
        ("old/", ["train.py"]),
        ("deep", ["train.py"]),
        ("old/**/deep/*.py", ["train.py"]),
        ("{new,old}/deep", ["train.py"]),
        ("old\\deep", ["train.py"]),
        ("deep/train.py", ["old/deep/train.py", "train.py"]),
    ],
)
def test_file_patterns(project, found, pattern, left):
    assert files(found("--exclude", pattern)) == left
    for table in (f"exclude = ['{pattern}']", f"per-file-ignores = {{'{pattern}' = ['TL3']}}"):
        project({"pyproject.toml": f"[tool.trainlint]\n{table}\n"})
        assert files(found()) == left


def test_a_negated_per_file_ignore_applies_everywhere_else(project, found):
    project({"pyproject.toml": "[tool.trainlint.per-file-ignores]\n'!old/*' = ['TL301']\n"})
    assert files(found()) == ["old/deep/train.py"]


def test_patterns_do_not_match_the_folders_above_the_settings(project, found):
    root = project({})
    project({"pyproject.toml": f"[tool.trainlint.per-file-ignores]\n'{root.name}' = ['TL301']\n"})
    assert len(found()) == 2


@pytest.mark.parametrize(("ignored", "left"), [("train.py", []), ("rules.py", ["train.py"])])
def test_per_file_ignores_go_by_the_findings_own_file(project, found, train_op_per_step, ignored, left):
    table = f"[tool.trainlint.per-file-ignores]\n'{ignored}' = ['TL102']\n"
    project({**train_op_per_step, "pyproject.toml": table})
    assert files(found("--select", "TL102")) == left


def test_src_says_where_imports_start(project, found, train_op_per_step):
    # Of two modules with one name, only the setting can tell which is meant.
    project(
        {
            "train.py": train_op_per_step["train.py"],
            "libs/new/rules.py": train_op_per_step["rules.py"],
            "attic/rules.py": "def descend(loss, variables):\n    return loss\n",
            "pyproject.toml": "[tool.trainlint]\nsrc = ['libs/*']\n",
        }
    )
    assert found("train.py") == [("train.py", 17, "TL102")]
    assert found("train.py", "--isolated") == []
