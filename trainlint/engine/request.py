"""The engine's input and output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trainlint.findings import Fault, LoopSummary, Undecided
from trainlint.frameworks.catalogue import Catalogue

BUILT_IN_MODELS = Catalogue()

Selects = Callable[[str, str], bool]  # whether a rule's code is selected for a path


@dataclass(frozen=True)
class Request:
    """One project to analyse. Paths are relative to `root`, with forward slashes."""

    root: Path
    files: tuple[str, ...]  # every script, notebook and dependency file of the project, sorted
    targets: frozenset[str]  # a finding is reported when its chain touches one of these
    codes: frozenset[str]  # the selected rules
    src: tuple[str, ...] = ()  # further folders that imports start from
    overlays: Mapping[str, bytes] = field(default_factory=dict)  # contents that replace the disk's
    cache_dir: Path | None = None
    jobs: int = 1
    progress: Callable[[int, int], None] | None = None  # called with files done and files in total
    selects: Selects | None = None  # where folders differ in their rules
    catalogue: Catalogue = BUILT_IN_MODELS
    explains: bool = False  # also search for the unknown calls that leave checks undecided
    configurations: tuple[str, ...] = ()  # the YAML, JSON and TOML files, sorted
    counts: Callable[[Undecided], bool] | None = None  # search only until one undecided check passes this


@dataclass(frozen=True)
class Outcome:
    """The result of analysing one project."""

    faults: tuple[Fault, ...]  # sorted by place; suppressions and baselines are not applied
    errors: tuple[str, ...] = ()  # internal errors, each naming its file
    loops: tuple[LoopSummary, ...] = ()  # sorted by place
    undecided: tuple[Undecided, ...] = ()  # all of them only with `explains`
    readers: frozenset[str] = frozenset()  # the scripts that may read a configuration file among the targets
