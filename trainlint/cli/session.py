"""One run of `check`, `fix` or `explain`, from its arguments to its findings."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from trainlint.cli import console
from trainlint.report.diagnostics import Diagnostic, diagnose, location_of, shown_name
from trainlint.report.progress import progress_bar
from trainlint.report.understanding import Understanding
from trainlint.workflow.coverage import checks_a_file, runs_a_rule, unknown_files
from trainlint.workflow.project import Project, find_projects
from trainlint.workflow.review import Review, review
from trainlint.workflow.settings import Overrides, SettingsTree


class Session:
    """The projects that the given paths belong to, with the options for checking them."""

    def __init__(
        self,
        paths: Iterable[Path],
        overrides: Overrides,
        stdin: bytes | None,
        *,
        force_exclude: bool,
        cache: bool,
        jobs: int,
    ) -> None:
        self.stdin = stdin  # where given, the contents of the only path
        self._cache = cache
        self._jobs = jobs
        found = find_projects(paths, SettingsTree(overrides), force_exclude=force_exclude)
        self.projects = [project for project in found if project.targets]
        for project in found:
            for warning in project.warnings:
                console.warn(warning)
        self.checks_anything = any(checks_a_file(project, self.piped(project)) for project in self.projects)
        self._warn_of_what_is_unchecked()

    def piped(self, project: Project) -> dict[str, bytes]:
        """Standard input as the contents of the project's one target, or nothing if it is not used."""
        return {} if self.stdin is None else dict.fromkeys(project.targets, self.stdin)

    def _warn_of_what_is_unchecked(self) -> None:
        for project in self.projects:
            for path in unknown_files(project):
                name = shown_name(project.root / path)
                console.warn(f"{name} was not checked: it is not a script, notebook or dependency file.")
        if self.checks_anything:
            return
        if self.projects and not any(map(runs_a_rule, self.projects)):
            console.warn("No rule is selected for the given paths, so nothing was checked.")
        else:
            console.warn("No scripts, notebooks or dependency files were found, so nothing was checked.")

    def review(
        self,
        project: Project,
        overlays: Mapping[str, bytes] | None = None,
        *,
        use_baselines: bool = True,
        explains: bool = False,
        asks_if_decided: bool = False,
    ) -> Review:
        """Check `project`, with `overlays` in place of those files' contents on disk."""
        with progress_bar(sys.stderr) as progress:
            return review(
                project,
                {**self.piped(project), **(overlays or {})},
                cache=self._cache,
                jobs=self._jobs,
                use_baselines=use_baselines,
                explains=explains,
                asks_if_decided=asks_if_decided,
                progress=progress,
            )


def diagnostics_of(reviews: Iterable[Review]) -> list[Diagnostic]:
    """The findings of `reviews`, sorted by place. One that is in two nested projects comes once."""
    found = (
        diagnose(finding, reviewed.project.root, reviewed.contents.source)
        for reviewed in reviews
        for finding in reviewed.findings
    )
    by_order = {diagnostic.order: diagnostic for diagnostic in found}
    return [by_order[order] for order in sorted(by_order)]


def understanding_of(reviews: Sequence[Review]) -> Understanding:
    """The training loops and undecided checks of `reviews`."""
    understanding = Understanding(sum(reviewed.files for reviewed in reviews))
    for reviewed in reviews:
        locate = partial(location_of, root=reviewed.project.root, source_of=reviewed.contents.source)
        understanding.add(reviewed.loops, reviewed.undecided, locate)
    return understanding


def report_errors(reviews: Iterable[Review]) -> bool:
    """Print the internal errors, and tell whether there were any."""
    errors = [message for reviewed in reviews for message in reviewed.errors]
    for message in errors:
        console.error(message)
    return bool(errors)
