"""Analyse one project, and keep the findings that its settings and comments let through."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainlint import engine
from trainlint.engine.request import Request
from trainlint.findings import Finding
from trainlint.rules.meta import unreadable_file, unused_suppression
from trainlint.workflow import baseline
from trainlint.workflow.contents import Contents
from trainlint.workflow.project import Project, absolute
from trainlint.workflow.suppression import Suppressions

CACHE_FOLDER = ".trainlint_cache"


@dataclass(frozen=True)
class Review:
    project: Project
    contents: Contents
    findings: tuple[Finding, ...]  # sorted by place
    errors: tuple[str, ...]  # internal errors
    baselined: int  # how many findings a baseline hid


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
    baselines = {file: baseline.read_baseline(file) for file in sorted(files)}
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
    findings = _unsuppressed(outcome.findings, project, contents)
    known = {
        each for file in baselines for each in _known(findings, file, baselines[file], project, contents)
    }
    new = tuple(each for each in findings if each not in known)
    return Review(project, contents, new, outcome.errors, len(findings) - len(new))


def record_baseline(file: Path, reviews: Sequence[Review]) -> None:
    checked = {
        each.project.root / path: each.project.settings_of(path).codes
        for each in reviews
        for path in each.project.targets
    }
    found = [
        baseline.entry_for(finding, each.contents, file) for each in reviews for finding in each.findings
    ]
    baseline.write_baseline(file, found, lambda path, code: code in checked.get(absolute(path), ()))


def _known(
    findings: Sequence[Finding],
    file: Path,
    accepted: list[baseline.Entry],
    project: Project,
    contents: Contents,
) -> set[Finding]:
    """The findings that one baseline hides, among those whose settings name it."""
    governed = [each for each in findings if project.settings_of(each.place.path).baseline == file]
    entries = [baseline.entry_for(each, contents, file) for each in governed]
    return set(governed) - {governed[index] for index in baseline.unmatched(entries, accepted)}


def _unsuppressed(found: Sequence[Finding], project: Project, contents: Contents) -> list[Finding]:
    suppressions = Suppressions(contents)
    findings = [each for each in found if not suppressions.silence(each)]
    if unused_suppression.CODE in project.codes:
        unreadable = {each.place.path for each in found if each.code == unreadable_file.CODE}
        findings += [
            each
            for path in project.targets - unreadable
            for each in suppressions.unused(path, project.settings_of(path).codes)
            if not suppressions.silence(each)
        ]
    return sorted(
        (
            each
            for each in findings
            if project.settings_of(each.place.path).reports(each.code, project.root / each.place.path)
        ),
        key=lambda each: (each.place, each.code),
    )
