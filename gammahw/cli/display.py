"""Progress on standard error: bars in a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gammahw.progress import Advance, Display

if TYPE_CHECKING:
    from rich.progress import Progress

LOG_INTERVAL = 10.0
"""Seconds between two lines about one task, where there is no terminal."""


def display_for_stderr() -> Display:
    """The display that suits where standard error goes."""
    return _Bars().task if sys.stderr.isatty() else _logged


class _Bars:
    """One bar for each open task. They vanish when the last one ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bars: Progress | None = None

    @contextmanager
    def task(self, label: str, total: float | None) -> Iterator[Advance]:
        with self._lock:
            bars = self._bars = self._bars or _started_bars()
            task = bars.add_task(label, total=total)
        try:
            yield lambda amount: bars.advance(task, amount) if task in bars.task_ids else None
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.task_ids:
                    bars.stop()
                    self._bars = None


def _started_bars() -> "Progress":
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    bars.start()
    return bars


@contextmanager
def _logged(label: str, total: float | None) -> Iterator[Advance]:
    done = 0.0
    lock, ended = threading.Lock(), threading.Event()

    def advance(amount: float) -> None:
        nonlocal done
        with lock:
            done += amount

    def log() -> None:
        seconds = 0.0
        while not ended.wait(LOG_INTERVAL):
            seconds += LOG_INTERVAL
            percent = f"{min(done / total, 1):.0%}" if total else "running"
            print(f"{label}: {percent} after {seconds:.0f} s", file=sys.stderr, flush=True)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield advance
    finally:
        ended.set()
