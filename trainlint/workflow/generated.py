"""Recognise generated folders, such as virtual environments, build output and experiment logs.

A name alone decides only if no package could have it. Other folders are recognised by their contents.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

_TOOL_FOLDERS = frozenset(
    {
        *(".bzr", ".git", ".hg", ".svn"),
        *(".direnv", ".eggs", ".nox", ".pixi", ".pyenv", ".tox", ".venv"),
        *("__pypackages__", "dist-packages", "node_modules", "site-packages"),
        *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".trainlint_cache", "__pycache__"),
        *(".ipynb_checkpoints", "__MACOSX"),
        *(".aim", ".clearml", ".cometml-runs", ".dvc", ".guild", ".hydra", ".metaflow"),
        *(".neptune", ".wandb"),
    }
)
_SAVED_WITH_MLFLOW_MODEL = ("code", "conda.yaml", "metadata", "python_env.yaml", "requirements.txt")

_SCRIPT = r".*\.(py|pyw|ipynb)"
_BUILD_RECIPE = r"setup\.(py|cfg)|pyproject\.toml|package\.json|.*\.spec"
_BUNDLE_RECIPE = r"package\.json|.*\.spec"  # their tools fill `dist` with loose files, and not with archives
_BUILT = r".*\.(whl|egg|egg-info|dist-info)|[\w.-]+-\d+\.\d[\w.]*|pyarmor_runtime\w*|pytransform"


@dataclass(frozen=True)
class Folder:
    """A folder's path, with the names in it and beside it."""

    path: str  # from the project's root, with no slash at its end
    entries: Collection[str]
    siblings: Collection[str]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def is_at(self, pattern: str) -> bool:
        """Whether the end of the folder's path matches the regex `pattern`."""
        return bool(re.search(f"(?:^|/)(?:{pattern})$", self.path))

    def holds(self, pattern: str) -> bool:
        return any(map(re.compile(pattern).fullmatch, self.entries))

    def has_sibling(self, pattern: str) -> bool:
        return any(map(re.compile(pattern).fullmatch, self.siblings))


def is_generated_entry(name: str, siblings: Collection[str]) -> bool:
    """Whether the file or folder `name` can be skipped without looking inside."""
    return (
        name in _TOOL_FOLDERS
        or name.startswith("._")  # macOS leaves a binary `._train.py` beside each file that it copies
        or (name in _SAVED_WITH_MLFLOW_MODEL and "MLmodel" in siblings)
    )


def is_generated_folder(folder: Folder) -> bool:
    if "pyvenv.cfg" in folder.entries or "conda-meta" in folder.entries:
        return True
    return _is_run(folder) or ("__init__.py" not in folder.entries and _is_build_output(folder))


def _is_build_output(folder: Folder) -> bool:
    if folder.name == "dist":  # also short for "distributed"
        return folder.holds(_BUILT) or (not folder.holds(_SCRIPT) and folder.has_sibling(_BUNDLE_RECIPE))
    if folder.name in ("_build", "venv"):  # before version 20, virtualenv wrote no `pyvenv.cfg`
        return not folder.holds(_SCRIPT)
    if folder.name == "build":
        return not folder.holds(_SCRIPT) and (
            folder.holds(r"(bdist|lib|temp)\..+-.+")  # setuptools adds the platform
            or ("lib" in folder.entries and folder.has_sibling(_BUILD_RECIPE))
        )
    return False


def _is_run(folder: Folder) -> bool:
    """Whether `folder` is an experiment tracker's run, which often holds copies of the code."""
    return any(
        is_its_run(folder) for is_its_run in (_wandb, _mlflow, _clearml, _sacred, _lightning, _hydra, _ray)
    )


def _wandb(folder: Folder) -> bool:
    """SwanLab names its runs in the same way."""
    return (
        folder.is_at(r"(wandb|swanlog)/((offline-|dry)?run-\d{8}_\d{6}-[^/]+|latest-run)")
        or (folder.name == "files" and "wandb-metadata.json" in folder.entries)
        or ("files" in folder.entries and folder.is_at(r"(offline-)?run-\d{8}_\d{6}-[^/]+"))
        or ("files" in folder.entries and folder.holds(r"run-.+\.wandb"))
    )


def _mlflow(folder: Folder) -> bool:
    return folder.is_at("(m-)?[0-9a-f]{32}") and folder.holds(r"artifacts|meta\.yaml")


def _clearml(folder: Folder) -> bool:
    return "task.json" in folder.entries and folder.is_at("offline-[0-9a-f]{32}")


def _sacred(folder: Folder) -> bool:
    if folder.name in ("_sources", "_resources"):
        return folder.holds(r".+_[0-9a-f]{32}\.\w+")
    return "run.json" in folder.entries and "cout.txt" in folder.entries


def _lightning(folder: Folder) -> bool:
    return folder.is_at(r"lightning_logs/version_\d+") or (
        "hparams.yaml" in folder.entries
        and folder.is_at(r"version_\d+")
        and folder.holds(r"events\.out\.tfevents\..+|metrics\.csv")
    )


def _hydra(folder: Folder) -> bool:
    """With `hydra.run.dir=.`, a folder of source code holds `.hydra` too."""
    return ".hydra" in folder.entries and folder.is_at(
        r"(outputs?|multiruns?|runs|logs)/.+|.*\d\d-\d\d-\d\d.*|\d+"
    )


def _ray(folder: Folder) -> bool:
    return all(name in folder.entries for name in ("params.json", "params.pkl", "result.json"))
