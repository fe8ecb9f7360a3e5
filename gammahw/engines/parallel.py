"""Work on every processor, with its results in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from gammahw import progress
from gammahw.background import Workers
from gammahw.capacity import cores

T = TypeVar("T")

_POLL = 0.1
"""Seconds between two reports of progress during a wait, by which an outer job can end this one."""


class _SerialBlas:
    """Holds NumPy's own threads at one, from the start of the first user to the end of the last."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def used(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(threadpool_limits(1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


_serial_blas = _SerialBlas()


def in_parallel(
    label: str, count: int, job: Callable[[int, int], T], size: int = 1, *, most: int | None = None
) -> Iterator[T]:
    """`job(start, stop)` over `count` items, `size` at a time, on at most `most` threads.

    Only a few jobs are under way at once, so memory does not grow with `count`.
    """
    threads = min(cores(), most or count or 1)
    waiting: deque[tuple[int, Future[T]]] = deque()
    with progress.task(label, count) as advance, _serial_blas.used(), Workers(threads) as workers:
        for start in range(0, count, size):
            stop = min(start + size, count)
            waiting.append((stop - start, workers.start(partial(job, start, stop))))
            while len(waiting) > (2 * threads if stop < count else 0):
                done, future = waiting.popleft()
                while wait([future], _POLL).not_done:
                    advance(0)
                yield future.result()
                advance(done)
