"""Work on every processor, with its results in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from gammahw import progress
from gammahw.engines.native.execute import cores

T = TypeVar("T")


def in_parallel(label: str, count: int, job: Callable[[int, int], T], size: int = 1) -> Iterator[T]:
    """`job(start, stop)` over `count` items, `size` at a time.

    Only a few jobs are under way at once, so memory does not grow with `count`.
    """
    threads = cores()
    waiting: deque[tuple[int, Future[T]]] = deque()
    with progress.task(label, count) as advance, threadpool_limits(1):
        pool = ThreadPoolExecutor(threads)
        try:
            for start in range(0, count, size):
                stop = min(start + size, count)
                waiting.append((stop - start, pool.submit(job, start, stop)))
                while len(waiting) > (2 * threads if stop < count else 0):
                    done, future = waiting.popleft()
                    yield future.result()
                    advance(done)
        finally:
            pool.shutdown(cancel_futures=True)
