"""Check the files that the pool hands over, in a process of their own or in this one."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from trainlint.engine.checking import check_file
from trainlint.engine.request import Request
from trainlint.engine.results import FileResult, Inputs
from trainlint.engine.stack import with_deep_stack
from trainlint.engine.workspace import Workspace

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Checked = tuple[FileResult, Inputs]


def check_here(workspace: Workspace, request: Request, paths: Iterable[str]) -> list[Checked]:
    """Check `paths` in this process."""
    return with_deep_stack(lambda: [_check(workspace, request, path) for path in paths])


def serve(pool: "Connection") -> None:
    """Say that this process has started, take the request, then answer each list of paths file by file."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_die_with_parent, daemon=True).start()
    gc.freeze()

    def answer() -> None:
        pool.send(None)
        request = pool.recv()
        workspace = Workspace(request)
        while True:
            for path in pool.recv():
                pool.send(_check(workspace, request, path))

    with suppress(EOFError, ConnectionError, MemoryError):  # the pool tries again, and reports it
        with_deep_stack(answer)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check(workspace: Workspace, request: Request, path: str) -> Checked:
    # A trace is all cycles and all alive until its file is done, so look for garbage only then, once.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return check_file(workspace, path, request.codes, explains=request.explains), workspace.take_inputs()
    finally:
        gc.collect(0)
        if was_collecting:
            gc.enable()
