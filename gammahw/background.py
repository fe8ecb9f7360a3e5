"""Work on a second thread. Kernels and their compiler release the GIL, so that one job's Python
can run during another's simulation."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from gammahw import progress

_T = TypeVar("_T")


@contextmanager
def in_background(label: str, job: Callable[[], _T]) -> Iterator[Callable[[], _T]]:
    """Start `job`. Call what this yields to wait for its result, which is shown as `label`.

    Leaving the block early, as Ctrl-C does, ends the job when it next reports progress.
    """
    left = threading.Event()

    def checkpoint(amount: float) -> None:
        if left.is_set():
            raise CancelledError

    @contextmanager
    def watched(label: str, total: float | None) -> Iterator[progress.Advance]:
        checkpoint(0)
        yield checkpoint

    def work() -> _T:
        with progress.shown_by(watched):
            return job()

    def result() -> _T:
        with progress.task(label):
            return future.result()

    with ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(work)
            yield result
        finally:
            left.set()
