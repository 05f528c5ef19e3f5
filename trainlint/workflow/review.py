"""Analyse one project, and keep the findings that its settings and comments let through."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from trainlint import engine
from trainlint.engine.request import Request
from trainlint.findings import Finding, Ways
from trainlint.rules.meta import unreadable_file, unused_suppression
from trainlint.workflow.baseline import Entry, read_baseline, write_baseline
from trainlint.workflow.contents import Contents
from trainlint.workflow.project import Project, absolute
from trainlint.workflow.recognition import Recogniser
from trainlint.workflow.suppression import Suppressions

CACHE_FOLDER = ".trainlint_cache"


@dataclass(frozen=True)
class Review:
    project: Project
    contents: Contents
    faults: tuple[Ways, ...]  # sorted by place
    errors: tuple[str, ...]  # internal errors
    baselined: int  # how many findings a baseline hid

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Each fault is shown once, with the first chain that leads to it."""
        return tuple(ways[0] for ways in self.faults)


def review(
    project: Project,
    overlays: Mapping[str, bytes],
    *,
    cache: bool,
    jobs: int,
    use_baselines: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> Review:
    contents = Contents(project.root, overlays)
    if not project.targets:
        return Review(project, contents, (), (), 0)
    files = {each.baseline for each in project.all_settings if each.baseline and use_baselines}
    baselines = {file: read_baseline(file) for file in sorted(files)}
    request = Request(
        root=project.root,
        files=project.files,
        targets=project.targets,
        codes=project.codes,
        src=project.src,
        overlays=overlays,
        cache_dir=project.root / CACHE_FOLDER if cache else None,
        jobs=jobs,
        progress=progress,
        selects=lambda code, path: code in project.settings_of(path).codes,
    )
    outcome = engine.analyse(request)
    faults = _unsuppressed(outcome.faults, project, contents)
    new = faults
    for file, accepted in baselines.items():
        new = _outside_baseline(new, file, accepted, project, contents)
    return Review(project, contents, tuple(new), outcome.errors, len(faults) - len(new))


def record_baseline(file: Path, reviews: Sequence[Review]) -> None:
    """Earlier entries and callers stay where this run did not check their file for their rule."""
    checked = {
        each.project.root / path: each.project.settings_of(path).codes
        for each in reviews
        for path in each.project.targets
    }

    followed = {each.project.root / path for each in reviews for path in each.project.files}

    def stays(path: str, code: str) -> bool:
        return (file.parent / path).exists() and code not in checked.get(absolute(file.parent / path), ())

    def unchecked_part(entry: Entry) -> Entry | None:
        if entry.callers is None or not (file.parent / entry.path).exists():
            return entry if stays(entry.path, entry.code) else None
        callers = [each for each in entry.callers if stays(each.path, entry.code)]
        if not stays(entry.path, entry.code):  # checking a file follows all its callers but excluded ones
            callers = [each for each in callers if absolute(file.parent / each.path) not in followed]
        return replace(entry, callers=tuple(callers)) if callers else None

    earlier = read_baseline(file) if file.exists() and file.stat().st_size else []
    kept = Counter(filter(None, map(unchecked_part, earlier)))
    found = []
    for each in reviews:
        recogniser = Recogniser(each.contents, file)
        for ways, old in zip(each.faults, recogniser.entries_of(each.faults, kept.elements()), strict=True):
            entry = recogniser.entry_for(ways)
            if old is not None:
                kept[old] -= 1
                callers = (Counter(old.callers) | Counter(entry.callers)).elements()
                entry = old if old.callers is None else replace(entry, callers=tuple(sorted(callers)))
            found.append(entry)
    write_baseline(file, [*found, *kept.elements()])


def _outside_baseline(
    faults: list[Ways], file: Path, accepted: list[Entry], project: Project, contents: Contents
) -> list[Ways]:
    """A baseline only hides the findings whose settings name it."""
    governed = [ways for ways in faults if project.settings_of(ways[0].place.path).baseline == file]
    new = dict(zip(governed, Recogniser(contents, file).new_ways(governed, accepted), strict=True))
    return [shown for ways in faults if (shown := _narrowed(ways, new.get(ways, ways)))]


def _narrowed(ways: Ways, shown: Ways) -> Ways:
    """The fix would change the code for the callers that are not shown too, so it goes with them."""
    return ways if len(shown) == len(ways) else tuple(replace(each, fix=None) for each in shown)


def _unsuppressed(found: Sequence[Ways], project: Project, contents: Contents) -> list[Ways]:
    suppressions = Suppressions(contents)
    faults = [
        _narrowed(ways, tuple(each for each in ways if not suppressions.silence(each))) for ways in found
    ]
    if unused_suppression.CODE in project.codes:
        unreadable = {ways[0].place.path for ways in found if ways[0].code == unreadable_file.CODE}
        faults += [
            (each,)
            for path in project.targets - unreadable
            for each in suppressions.unused(path, project.settings_of(path).codes)
            if not suppressions.silence(each)
        ]

    def is_reported(finding: Finding) -> bool:
        path = finding.place.path
        return project.settings_of(path).reports(finding.code, project.root / path)

    reported = (ways for ways in faults if ways and is_reported(ways[0]))
    return sorted(reported, key=lambda ways: (ways[0].place, ways[0].code))
