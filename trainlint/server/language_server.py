"""Check the open files again whenever they change."""

import asyncio
import io

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from trainlint import __version__
from trainlint.server.buffers import open_buffers
from trainlint.server.snapshot import Snapshot
from trainlint.workflow.errors import UserError

_PAUSE_SECONDS = 0.2  # typing that goes on within this is checked once

_CHANGES = (
    types.TEXT_DOCUMENT_DID_OPEN,
    types.TEXT_DOCUMENT_DID_CHANGE,
    types.TEXT_DOCUMENT_DID_SAVE,
    types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
)
_WATCHED = "**/{*.py,*.pyw,*.ipynb,*.toml,*.txt,*.in,*.lock,*.yml,*.yaml,.gitignore}"


class _Checker:
    """Runs one analysis at a time, off the thread that reads messages, and publishes only a current one."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._stale = False
        self._task: asyncio.Task[None] | None = None
        self._snapshot: Snapshot | None = None
        self._marked: set[str] = set()
        self._complaint = ""

    def notice_change(self) -> None:
        self._stale = True
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._catch_up())

    async def current(self) -> Snapshot | None:
        while self._task and not self._task.done():
            await asyncio.shield(self._task)  # a cancelled request must not cancel the analysis
        return self._snapshot

    async def _catch_up(self) -> None:
        while self._stale:
            self._stale = False
            await asyncio.sleep(_PAUSE_SECONDS)
            if not self._stale:
                self._snapshot = await self._analyse()
        diagnostics = self._snapshot.diagnostics() if self._snapshot else {}
        for uri in sorted(self._marked | diagnostics.keys()):
            self._server.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(uri, diagnostics.get(uri, []))
            )
        self._marked = {uri for uri, found in diagnostics.items() if found}

    async def _analyse(self) -> Snapshot | None:
        workspace, snapshot = self._server.workspace, None
        try:
            snapshot = await asyncio.to_thread(Snapshot, open_buffers(workspace), workspace.position_codec)
            complaint = "\n".join(snapshot.errors)
        except (UserError, OSError) as error:
            complaint = str(error)
        except Exception as error:
            complaint = f"The check failed. This is a bug; please report it. {error!r}"
        if complaint and complaint != self._complaint:
            self._server.window_show_message(
                types.ShowMessageParams(types.MessageType.Error, f"trainlint: {complaint}")
            )
        self._complaint = complaint
        return snapshot


def _protocol_lines(document: TextDocument) -> list[str]:
    return io.StringIO(document.source, newline="").readlines()


def serve() -> None:
    # pygls also ends a line at a form feed, and so puts the changes below one in the wrong place.
    TextDocument.lines = property(_protocol_lines)  # type: ignore[assignment,method-assign]
    notebooks = types.NotebookDocumentSyncOptions(
        [types.NotebookDocumentFilterWithNotebook("jupyter-notebook")]
    )
    server = LanguageServer("trainlint", __version__, notebook_document_sync=notebooks)
    checker = _Checker(server)

    for method in _CHANGES:
        server.feature(method)(lambda _parameters: checker.notice_change())

    @server.feature(types.INITIALIZED)
    def watch_files(_parameters: types.InitializedParams) -> None:
        workspace = server.client_capabilities.workspace
        watching = workspace and workspace.did_change_watched_files
        if watching and watching.dynamic_registration:
            options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            server.client_register_capability(types.RegistrationParams([registration]))

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
    async def quick_fixes(parameters: types.CodeActionParams) -> list[types.CodeAction]:
        only = parameters.context.only
        snapshot = None if only and types.CodeActionKind.QuickFix not in only else await checker.current()
        return list(snapshot.actions(parameters.text_document.uri, parameters.range)) if snapshot else []

    server.start_io()
