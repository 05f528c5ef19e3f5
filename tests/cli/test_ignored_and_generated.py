"""What people wrote is checked, whatever it is called and whatever ignores it. What tools made is not."""

import subprocess

import pytest

BROKEN = "def (\n"  # each script or requirements file that is checked gives one TL001
HEX = "0123456789abcdef" * 2
RUN = "run-20240102_030405-1a2b3c4d"


@pytest.fixture
def checked(found):
    return lambda *arguments: [name for name, _, _ in found(*arguments)]


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True, stderr=subprocess.DEVNULL)


def track(*paths, folder="."):
    git("-C", folder, "init")
    git("-C", folder, "add", "--force", *paths)


def test_tracked_files_are_checked_though_ignored(project, checked):
    tracked = ["data/deep/loader.py", "data/训练.py", "local.py"]
    untracked = ["data/deep/scratch.py", "data/other/a.py", "sub/local.py"]
    project(dict.fromkeys(tracked + untracked, BROKEN) | {".gitignore": "data/\nlocal.py\n"})
    track(*tracked)
    assert checked() == tracked
    assert checked("--exclude", "data") == ["local.py"]
    assert checked("data/deep") == ["data/deep/loader.py", "data/deep/scratch.py"]


def test_a_nested_repository_says_what_it_tracks(project, checked):
    project({".gitignore": "gen_*\n", "sub/gen_a.py": BROKEN, "sub/gen_b.py": BROKEN})
    track("gen_a.py", folder="sub")
    assert checked() == ["sub/gen_a.py"]


def test_an_ignored_submodule_is_checked(project, checked):
    project({".gitignore": "lib/\n", "lib/net/a.py": BROKEN, "lib/net/b.py": BROKEN})
    track("a.py", folder="lib/net")
    git("init")
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib/net")
    assert checked() == ["lib/net/a.py"]


def test_a_hook_of_another_repository_does_not_lend_its_index(project, checked, monkeypatch):
    root = project({".gitignore": "a.py\n", "a.py": BROKEN})
    track("a.py")
    monkeypatch.setenv("GIT_INDEX_FILE", str(root.parent / "index"))
    assert checked() == ["a.py"]


def test_without_git_the_ignore_files_decide(project, checked, monkeypatch):
    root = project({".gitignore": "a.py\n", "a.py": BROKEN, "b.py": BROKEN})
    track("a.py")
    monkeypatch.setenv("PATH", str(root.parent / "empty"))
    assert checked() == ["b.py"]


def test_git_runs_no_monitor_that_the_repository_configures(project, checked):
    root = project({".gitignore": "a.py\n", "a.py": BROKEN})
    track("a.py")
    git("config", "core.fsmonitor", "echo >ran.log")
    assert checked() == ["a.py"]
    assert not (root / "ran.log").exists()
    git("ls-files")
    assert (root / "ran.log").exists(), "git no longer puts this to the test"


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            f"[[:{name}:]]*"
            for name in [
                "alnum",
                "alpha",
                "blank",
                "digit",
                "graph",
                "lower",
                "print",
                "punct",
                "upper",
                "xdigit",
            ]
        ),
        *("[![:digit:]].py", "[^[:alpha:]_].py", "[a[:digit:]-].py", "[[:upper:][:digit:]].py"),
        *("[[:nonsense:]]*", "[]].py", "[!]].py", r"[\]a].py", r"\[.py", "[[].py", "[z-a].py", "[a-].py"),
        *("[a.py", "[].py", "[[:digit:].py", "/sub[!a]1.py", "sub/[[:digit:]].py", "[a-z][a-z][a-z]/"),
    ],
)
def test_brackets_agree_with_git(project, checked, pattern):
    names = [f"{first}.py" for first in "1azG_-[] "]
    project(dict.fromkeys([*names, "sub/1.py"], BROKEN) | {".gitignore": pattern})
    git("init")
    listed = git("-c", "core.ignorecase=false", "ls-files", "-zo", "--exclude-from=.gitignore", "*.py")
    assert checked() == listed.split("\0")[:-1]


@pytest.mark.parametrize(
    ("source", "beside"),
    [
        ("dist/ddp/train.py", "dist/__init__.py pyproject.toml"),
        ("dist/train.py", "pyproject.toml"),
        ("dist/ddp/train.py", "pyproject.toml"),
        ("dist/train.py", "dist/data.tar.gz"),
        ("examples/dist/ddp/train.py", "pyproject.toml"),
        ("lab/_build/nets/a.py", "lab/_build/__init__.py"),
        ("lab/venv/vector_env.py", ""),
        ("build/lib/a.py", "build/__init__.py setup.cfg"),
        ("build/models.py", "setup.cfg"),
        ("wandb/sdk/run.py", "wandb/__init__.py"),
        ("wandb/sweep.py", f"wandb/{RUN}/files/config.yaml"),
        ("wandb/files/requirements.txt", ""),
        (f"experiments/{RUN}/train.py", ""),
        ("mlruns/report.py", f"mlruns/0/{HEX}/meta.yaml"),
        ("model/score.py", "model/MLmodel"),
        ("aim/train.py", ""),
        ("neptune/train.py", ""),
        ("data/_sources/imagenet.py", ""),
        ("models/version_2/train.py", "models/version_2/hparams.yaml"),
        ("outputs/heads.py", ""),
        ("src/train.py", "src/.hydra/config.yaml"),
    ],
)
def test_source_is_checked_whatever_its_folder_is_called(project, checked, source, beside):
    project({source: BROKEN} | dict.fromkeys(beside.split(), ""))
    assert checked() == checked("--force-exclude", source) == [source]


@pytest.mark.parametrize(
    ("copy", "beside"),
    [
        ("dist/lab-1.0/train.py", ""),
        ("dist/train.py", "dist/lab-1.0-py3-none-any.whl"),
        ("dist/app/_internal/train.py", "app.spec"),
        ("docs/_build/html/_downloads/train.py", ""),
        ("build/lib/lab/train.py", "setup.cfg"),
        ("build/lib.linux-x86_64-cpython-311/lab/train.py", ""),
        ("venv/bin/activate_this.py", ""),
        ("venv/a.py", "venv/__init__.py venv/pyvenv.cfg"),
        (f"wandb/{RUN}/files/requirements.txt", ""),
        (f"wandb/offline-{RUN}/files/code/train.py", ""),
        (f"wandb/dry{RUN}/requirements.txt", ""),
        ("wandb/latest-run/files/requirements.txt", ""),
        (f"logs/{RUN}/files/requirements.txt", ""),
        ("best/files/requirements.txt", "best/files/wandb-metadata.json"),
        ("best/files/requirements.txt", "best/run-1a2b3c4d.wandb"),
        (f"mlruns/0/{HEX}/artifacts/model/requirements.txt", ""),
        (f"mlartifacts/1/models/m-{HEX}/artifacts/requirements.txt", ""),
        ("model/requirements.txt", "model/MLmodel"),
        ("model/code/train.py", "model/MLmodel"),
        (".aim/run_metadata/train.py", ""),
        (".neptune/async/run/upload_path/train.py", ""),
        (".cometml-runs/a/train.py", ""),
        (f"cache/offline-{HEX}/data/train.py", f"cache/offline-{HEX}/task.json"),
        (f"runs/_sources/train_{HEX}.py", ""),
        ("runs/1/train.py", "runs/1/run.json runs/1/cout.txt"),
        ("lightning_logs/version_0/code/train.py", ""),
        ("logs/version_3/train.py", "logs/version_3/hparams.yaml logs/version_3/metrics.csv"),
        ("outputs/2024-01-02/03-04-05/train.py", "outputs/2024-01-02/03-04-05/.hydra/config.yaml"),
        ("multirun/sweep/lr=1/train.py", "multirun/sweep/lr=1/.hydra/config.yaml"),
        ("trial/train.py", "trial/params.json trial/params.pkl trial/result.json"),
    ],
)
def test_what_a_tool_made_is_checked_only_when_named(project, checked, copy, beside):
    project({copy: BROKEN} | dict.fromkeys(beside.split(), ""))
    assert checked() == checked("--force-exclude", copy) == []
    assert checked(copy) == [copy]


def test_committed_snapshots_are_not_the_project(project, checked):
    snapshot = f"wandb/{RUN}/files/requirements.txt"
    project({".gitignore": "wandb/\n", snapshot: BROKEN, "requirements.txt": BROKEN})
    track(snapshot)
    assert checked() == ["requirements.txt"]
