"""Make the `Program` that rules ask about a file."""

from functools import cache, partial

from trainlint.engine.workspace import Workspace
from trainlint.facts.program import Program
from trainlint.interpreter.configuration import Configuration
from trainlint.interpreter.contexts import Site
from trainlint.interpreter.dialect import Dialect
from trainlint.interpreter.entries.following import follow
from trainlint.interpreter.harmless import apply_harmless_calls


def program_of(
    workspace: Workspace,
    path: str,
    opened: frozenset[Site] = frozenset(),
    configuration: Configuration | None = None,
) -> Program:
    """Follow the file at `path`, with the literals at `opened` counted as unknown."""
    trace, kinds = follow(workspace, path, opened, configuration)
    apply_harmless_calls(trace, workspace.catalogue.harmless)
    others = cache(partial(program_of, workspace))
    return Program(
        trace,
        kinds,
        workspace.read,
        workspace.summary,
        workspace.declarations,
        others,
        Dialect(workspace, path),
    )
