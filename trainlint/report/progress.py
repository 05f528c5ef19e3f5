"""A progress bar that only a long run on a terminal shows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from trainlint.report.terminal import is_interactive

QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_WIDTH = 30


@contextmanager
def progress_bar(stream: TextIO) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a callback for (done, total), or None off a terminal. The bar is erased at the end."""
    due = time.monotonic() + QUIET_SECONDS
    drawn = ""

    def draw(done: int, total: int) -> None:
        nonlocal due, drawn
        if total and time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_SECONDS
            drawn = f"Checking [{'#' * (_WIDTH * done // total):-<{_WIDTH}}] {100 * done // total:>3}%"
            print(f"\r{drawn}", end="", file=stream, flush=True)

    try:
        yield draw if is_interactive(stream) else None
    finally:
        if drawn:
            print(f"\r{' ' * len(drawn)}\r", end="", file=stream, flush=True)
