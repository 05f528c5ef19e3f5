"""Share files out among processes. A worker that dies costs time, or at most the file that kills it."""

import multiprocessing
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from trainlint.engine.request import Request
from trainlint.engine.results import FileResult, Inputs
from trainlint.engine.worker import Checked, check_here, serve
from trainlint.engine.workspace import Workspace

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

_FILES_PER_TASK = 12  # neighbours import the same modules, so they go to one worker
_FILES_PER_WORKER = 24  # each worker has to start and to load shared modules, so it needs enough work


def check_files(request: Request, paths: list[str]) -> Iterator[Checked]:
    """Check `paths`, in worker processes where that pays, and yield the results in any order."""
    tasks = deque(_tasks(paths))
    # A worker keeps a crash from losing other files' results. Editors and fix rounds cannot wait for one.
    if len(request.files) > 1 and not (request.overlays and len(paths) < _FILES_PER_WORKER):
        yield from _Pool(request, tasks).run(max(1, min(request.jobs, len(paths) // _FILES_PER_WORKER)))
    if tasks:  # also where no worker can be started
        workspace = Workspace(request)
        for task in tasks:
            yield from check_here(workspace, request, task)


def _tasks(paths: list[str]) -> Iterator[list[str]]:
    """Split `paths` into batches that shrink towards the end, so that the workers finish together."""
    start = 0
    while start < len(paths):
        size = min(_FILES_PER_TASK, 1 + (len(paths) - start) // _FILES_PER_TASK)
        yield paths[start : start + size]
        start += size


@dataclass
class _Worker:
    process: "BaseProcess"
    has_started: bool = False
    assigned: deque[str] = field(default_factory=deque)  # it is checking the first


class _Pool:
    """Hands batches of files to worker processes, and replaces workers that die."""

    def __init__(self, request: Request, tasks: deque[list[str]]) -> None:
        self._request = replace(
            request, overlays=dict(request.overlays), progress=None, selects=None, counts=None
        )
        self._tasks = tasks
        self._workers: dict[Connection, _Worker] = {}
        self._suspects: set[str] = set()  # a worker has died on each of these

    def run(self, size: int) -> Iterator[Checked]:
        """Yield the results of `size` workers. Tasks are taken off the queue as they are handed out."""
        from multiprocessing.connection import wait

        try:
            for _ in range(size):
                self._start_worker()
            while self._workers:
                ready = wait(list(self._workers))
                for connection in [pipe for pipe in self._workers if pipe in ready]:
                    yield from self._receive(connection)
        finally:
            for connection in list(self._workers):
                self._stop_worker(connection)

    def _receive(self, connection: "Connection") -> Iterator[Checked]:
        """Take one message from a worker, and send it more work if it has none left."""
        worker = self._workers[connection]
        try:
            checked = connection.recv()
        except (EOFError, OSError):
            yield from self._replace(connection)
            return
        with suppress(OSError):  # it has died, which the next `recv` shows
            if worker.has_started:
                worker.assigned.popleft()
            else:
                worker.has_started = True
                connection.send(self._request)
            if not worker.assigned and self._tasks:
                worker.assigned.extend(self._tasks.popleft())
                connection.send(list(worker.assigned))
        if worker.has_started and not worker.assigned:
            self._stop_worker(connection)
        if checked:
            yield checked

    def _replace(self, connection: "Connection") -> Iterator[Checked]:
        """Replace a dead worker. Its file is retried once, as the death may have had another cause."""
        assigned = self._stop_worker(connection).assigned
        if not assigned:  # it died as it started, and so might the next
            return
        if assigned[0] in self._suspects:
            path = assigned.popleft()
            yield FileResult(path, errors=(f"{path}: the process that checked it was killed",)), Inputs()
        else:
            self._suspects.add(assigned[0])
        if assigned:
            self._tasks.appendleft(list(assigned))
        if self._tasks:
            self._start_worker()

    def _start_worker(self) -> None:
        context = multiprocessing.get_context("fork") if _can_fork() else multiprocessing.get_context("spawn")
        with suppress(OSError), _ignoring_ctrl_c():
            ours, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=serve, args=(theirs,), daemon=True)
                process.start()
            self._workers[ours] = _Worker(process)

    def _stop_worker(self, connection: "Connection") -> _Worker:
        worker = self._workers.pop(connection)
        worker.process.kill()
        worker.process.join()
        connection.close()
        return worker


def _can_fork() -> bool:
    """Forking a process that has other threads, as an editor's server does, can deadlock."""
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """A worker inherits this, so that Ctrl-C during its start prints no traceback."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
