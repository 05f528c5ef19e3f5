"""Find, by their text alone, the scripts whose findings a configuration file can change."""

import re
from collections.abc import Set

from trainlint.engine.dynamic_imports import module_name
from trainlint.engine.importers import Importers
from trainlint.engine.request import Request
from trainlint.sources.configurations import JSON, TOML, YAML

_READS = {
    YAML: re.compile(r"hydra|OmegaConf|yaml\w*\.\w*load|from yaml |LightningCLI"),
    JSON: re.compile(r"json\.load|from json |OmegaConf"),
    TOML: re.compile(r"toml\w*\.load|from toml"),
}
_MAX_SEARCHED = 2_000  # YAML files searched for the name of a module


def with_readers(request: Request, importers: Importers, connected: set[str]) -> set[str]:
    """`connected`, and the scripts that may read one of these files or reach it through a configuration."""
    if not request.configurations or connected.issuperset(request.files):
        return connected
    formats = [suffixes for suffixes in _READS if any(path.endswith(suffixes) for path in connected)]
    if YAML not in formats and _is_named(request, importers, connected):
        formats.append(YAML)
    readers = [
        path for path in request.files if any(_READS[kind].search(importers.text(path)) for kind in formats)
    ]
    return connected | importers.of(*readers) if readers else connected


def _is_named(request: Request, importers: Importers, modules: Set[str]) -> bool:
    """Whether a YAML file has a dotted name that leads through one of `modules`."""
    names = {module_name(path) for path in modules if path.endswith(".py")}
    searched = [path for path in request.configurations if path.endswith(YAML)][:_MAX_SEARCHED]
    return bool(names) and any(
        not names.isdisjoint(re.findall(r"\b(\w+)\.(?!ya?ml\b)(?=[^\W\d])", importers.text(path)))
        for path in searched
    )
