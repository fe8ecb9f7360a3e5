"""Work on further threads. Kernels and their compiler release the GIL, so that one job's Python
can run during another's simulation."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from gammahw import progress

_T = TypeVar("_T")


class Workers:
    """Threads for one `with` block. Leaving it early, as Ctrl-C does, drops the jobs that wait,
    and ends each other one when it next reports progress."""

    def __init__(self, count: int) -> None:
        self._pool, self._left = ThreadPoolExecutor(count), threading.Event()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *error: object) -> None:
        self._left.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, job: Callable[[], _T]) -> Future[_T]:
        def work() -> _T:
            with progress.shown_by(self._watched):
                return job()

        return self._pool.submit(work)

    @contextmanager
    def _watched(self, label: str, total: float | None) -> Iterator[progress.Advance]:
        self._checkpoint(0)
        yield self._checkpoint

    def _checkpoint(self, amount: float) -> None:
        if self._left.is_set():
            raise CancelledError


@contextmanager
def in_background(label: str, job: Callable[[], _T]) -> Iterator[Callable[[], _T]]:
    """Start `job`. Call what this yields to wait for its result, which is shown as `label`."""

    def result() -> _T:
        with progress.task(label):
            return future.result()

    with Workers(1) as workers:
        future = workers.start(job)
        yield result
