"""Analyse one project, and keep the findings that its settings and comments let through."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from trainlint import engine
from trainlint.engine.request import Request
from trainlint.findings import Fault, Finding, LoopSummary, Undecided
from trainlint.rules.meta import unreadable_file, unused_suppression
from trainlint.sources import is_python
from trainlint.workflow.baseline import Entry, read_baseline, write_baseline
from trainlint.workflow.baseline_matching import BaselineMatcher
from trainlint.workflow.contents import Contents
from trainlint.workflow.project import Project, absolute
from trainlint.workflow.suppression import Suppressions

CACHE_FOLDER = ".trainlint_cache"


@dataclass(frozen=True)
class Review:
    """The findings to show for one project."""

    project: Project
    contents: Contents
    faults: tuple[Fault, ...]  # sorted by place
    errors: tuple[str, ...]  # internal errors
    baselined: int  # how many findings a baseline hid
    loops: tuple[LoopSummary, ...] = ()
    undecided: tuple[Undecided, ...] = ()
    readers: frozenset[str] = frozenset()  # the scripts that may read a configuration file that was given

    @property
    def files(self) -> int:
        """How many scripts and notebooks were checked."""
        return sum(map(is_python, self.project.targets | self.readers))

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """One finding for each fault: that of the first call path to it."""
        return tuple(fault[0] for fault in self.faults)


def review(
    project: Project,
    overlays: Mapping[str, bytes],
    *,
    cache: bool,
    jobs: int,
    use_baselines: bool = True,
    explains: bool = False,
    asks_if_decided: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Review:
    """Analyse `project`, with `overlays` in place of those files, and apply suppressions and baselines.

    `explains` finds all the undecided checks. `asks_if_decided` finds at least one, if there is any.
    """
    contents = Contents(project.root, overlays)
    if not project.targets:
        return Review(project, contents, (), (), 0)
    files = {settings.baseline for settings in project.all_settings if settings.baseline and use_baselines}
    baselines = {file: read_baseline(file) for file in sorted(files)}
    is_wanted = partial(_is_wanted, project, Suppressions(contents))
    request = Request(
        root=project.root,
        files=project.files,
        targets=project.targets,
        codes=project.codes,
        src=project.src,
        configurations=project.configurations,
        overlays=overlays,
        cache_dir=project.root / CACHE_FOLDER if cache else None,
        jobs=jobs,
        progress=progress,
        selects=lambda code, path: code in project.settings_of(path).codes,
        catalogue=project.catalogue(),
        explains=explains,
        counts=is_wanted if asks_if_decided else None,
    )
    outcome = engine.analyse(request)
    faults = _unsuppressed(outcome.faults, project, contents)
    new = faults
    for file, accepted in baselines.items():
        new = _outside_baseline(new, file, accepted, project, contents)
    undecided = tuple(filter(is_wanted, outcome.undecided))
    baselined = len(faults) - len(new)
    return Review(
        project, contents, tuple(new), outcome.errors, baselined, outcome.loops, undecided, outcome.readers
    )


def record_baseline(file: Path, reviews: Sequence[Review]) -> None:
    """Write the findings of `reviews` to `file`, keeping the entries that this run did not check."""
    checked = {
        reviewed.project.root / path: reviewed.project.settings_of(path).codes
        for reviewed in reviews
        for path in reviewed.project.targets
    }

    followed = {reviewed.project.root / path for reviewed in reviews for path in reviewed.project.files}

    def stays(path: str, code: str) -> bool:
        return (file.parent / path).exists() and code not in checked.get(absolute(file.parent / path), ())

    def unchecked_part(entry: Entry) -> Entry | None:
        if entry.callers is None or not (file.parent / entry.path).exists():
            return entry if stays(entry.path, entry.code) else None
        callers = [caller for caller in entry.callers if stays(caller.path, entry.code)]
        if not stays(entry.path, entry.code):  # checking a file follows all its callers but excluded ones
            callers = [caller for caller in callers if absolute(file.parent / caller.path) not in followed]
        return replace(entry, callers=tuple(callers)) if callers else None

    earlier = read_baseline(file) if file.exists() and file.stat().st_size else []
    kept = Counter(filter(None, map(unchecked_part, earlier)))
    found = []
    for reviewed in reviews:
        matcher = BaselineMatcher(reviewed.contents, file)
        for fault, old in zip(
            reviewed.faults, matcher.entries_of(reviewed.faults, kept.elements()), strict=True
        ):
            entry = matcher.entry_for(fault)
            if old is not None:
                kept[old] -= 1
                callers = (Counter(old.callers) | Counter(entry.callers)).elements()
                entry = old if old.callers is None else replace(entry, callers=tuple(sorted(callers)))
            found.append(entry)
    write_baseline(file, [*found, *kept.elements()])


def _outside_baseline(
    faults: list[Fault], file: Path, accepted: list[Entry], project: Project, contents: Contents
) -> list[Fault]:
    """A baseline only hides the findings whose settings name it."""
    governed = [fault for fault in faults if project.settings_of(fault[0].place.path).baseline == file]
    new = dict(zip(governed, BaselineMatcher(contents, file).new_findings(governed, accepted), strict=True))
    return [shown for fault in faults if (shown := _narrowed(fault, new.get(fault, fault)))]


def _narrowed(fault: Fault, shown: Fault) -> Fault:
    """The `shown` part of a fault.

    If any caller is hidden, the fix is dropped, as it would affect that caller too.
    """
    return fault if len(shown) == len(fault) else tuple(replace(finding, fix=None) for finding in shown)


def _is_wanted(project: Project, suppressions: Suppressions, check: Undecided) -> bool:
    """Whether no setting or comment would silence the finding of `check`."""
    path = check.place.path
    is_reported = project.settings_of(path).reports(check.code, project.root / path)
    return is_reported and not suppressions.silence(Finding(check.code, check.place, "", ""))


def _unsuppressed(found: Sequence[Fault], project: Project, contents: Contents) -> list[Fault]:
    suppressions = Suppressions(contents)
    faults = [
        _narrowed(fault, tuple(finding for finding in fault if not suppressions.silence(finding)))
        for fault in found
    ]
    if unused_suppression.CODE in project.codes:
        unreadable = {fault[0].place.path for fault in found if fault[0].code == unreadable_file.CODE}
        faults += [
            (finding,)
            for path in project.targets - unreadable
            for finding in suppressions.unused(path, project.settings_of(path).codes)
            if not suppressions.silence(finding)
        ]

    def is_reported(finding: Finding) -> bool:
        path = finding.place.path
        return project.settings_of(path).reports(finding.code, project.root / path)

    reported = (fault for fault in faults if fault and is_reported(fault[0]))
    return sorted(reported, key=lambda fault: (fault[0].place, fault[0].code))
