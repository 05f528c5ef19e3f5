"""Run work that recurses as deeply as the code that it reads."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_STACK_BYTES = 512 * 2**20  # reserved, and touched only as far as it is used
_RECURSION_LIMIT = 100_000
_FRAME_WORDS = 2**17


def with_deep_stack(work: Callable[[], T]) -> T:
    """Call `work` in a thread with a large stack and a high recursion limit, and return its result."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # CPython keeps frames in small blocks, and asks the system for one each time a call crosses into the
    # next. A huge first frame gets a block of twice its size, whose other half then holds all the rest.
    run.__code__ = run.__code__.replace(co_stacksize=_FRAME_WORDS)

    limit, size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        thread = threading.Thread(target=run, daemon=True)  # a daemon, so that Ctrl-C need not wait for it
        try:
            thread.start()
        except RuntimeError:
            outcome.set_exception(MemoryError("no room for a thread's stack"))
        else:
            thread.join()
        return outcome.result()
    finally:
        threading.stack_size(size)
        if outcome.done():
            sys.setrecursionlimit(limit)
