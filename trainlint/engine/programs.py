"""Make the `Program` that rules ask about a file."""

from collections.abc import Callable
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
    others: Callable[[str], Program] | None = None,
) -> Program:
    """Follow the file at `path`, with the literals at `opened` counted as unknown.

    `others` is the `follow` of an earlier program of that file, which saves following other files again.
    """
    trace, kinds = follow(workspace, path, opened, configuration)
    apply_harmless_calls(trace, workspace.catalogue.harmless)
    return Program(
        trace,
        kinds,
        workspace.read,
        workspace.summary,
        workspace.declarations,
        others or cache(partial(program_of, workspace)),
        Dialect(workspace, path),
    )
