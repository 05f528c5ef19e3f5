"""Tell whether a run has anything to check, so that an empty run is not taken for a clean one."""

from collections.abc import Mapping

from trainlint.dependencies import is_dependency_file
from trainlint.sources import is_notebook, is_python, read_file
from trainlint.sources.configurations import is_configuration
from trainlint.workflow.project import Project


def unknown_files(project: Project) -> list[str]:
    """The files that were given by name and that nothing reads, such as `notes.txt`."""
    return sorted(filter(_is_unknown, project.targets))


def runs_a_rule(project: Project) -> bool:
    return any(_has_rules(project, path) for path in project.targets)


def checks_a_file(project: Project, overlays: Mapping[str, bytes]) -> bool:
    """Whether any target of `project` has both code to check and a selected rule."""
    return any(
        _has_rules(project, path) and not _is_unknown(path) and _has_content(project, path, overlays)
        for path in sorted(project.targets, key=is_notebook)  # notebooks last, as they have to be read
    )


def _is_unknown(path: str) -> bool:
    return not (is_python(path) or is_dependency_file(path) or is_configuration(path))


def _has_rules(project: Project, path: str) -> bool:
    settings = project.settings_of(path)
    return any(settings.reports(code, project.root / path) for code in settings.chosen_codes)


def _has_content(project: Project, path: str, overlays: Mapping[str, bytes]) -> bool:
    """A notebook in another language has no cell to check."""
    if not is_notebook(path):
        return True
    source = read_file(project.root, path, overlays)
    return bool(source.cells or source.problems)
