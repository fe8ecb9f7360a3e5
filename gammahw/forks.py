"""Pure Python on several cores, for jobs that cannot be pickled, such as drawing figures.

A fork is safe only in a process whose threads are all known, so a library call never makes one.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import TypeVar

from gammahw import progress
from gammahw.capacity import cores
from gammahw.unfinished import on_abandon

T = TypeVar("T")

_allowed = ContextVar("forks_allowed", default=False)


def allow_forks() -> None:
    """For the command line, on its main thread. The system libraries of macOS do not bear forks."""
    _allowed.set(sys.platform == "linux")


def in_forks(label: str, jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The jobs' results, in order. No other thread may be at work, and a job may have no effect.

    The share of a fork that fails is done here, where its error can be raised.
    """
    count = max(min(cores(), len(jobs)), 1) if _allowed.get() else 1
    shares, found = [range(first, len(jobs), count) for first in range(count)], dict[int, T]()
    with ExitStack() as stack:
        forks: list[Callable[[], list[T]]] = [list]  # The first share is done here.
        forks += [stack.enter_context(_forked([jobs[at] for at in share])) for share in shares[1:]]
        with progress.task(label, len(jobs)) as advance:
            for share, results in zip(shares, forks, strict=True):
                found.update(zip(share, results(), strict=False))
                for at in share:
                    if at not in found:
                        found[at] = jobs[at]()
                    advance(1)
    return [found[at] for at in range(len(jobs))]


@contextmanager
def _forked(jobs: Sequence[Callable[[], T]]) -> Iterator[Callable[[], list[T]]]:
    """Start the jobs in a copy of this process. What this yields has their results, or none."""
    read, write = os.pipe()
    with open(read, "rb") as reader, open(write, "wb") as writer:  # noqa: PTH123
        try:
            child = os.fork()
        except OSError:
            yield list
            return
        if child == 0:
            try:
                reader.close()
                with progress.shown_by(lambda label, total: nullcontext(lambda amount: None)):
                    pickle.dump([job() for job in jobs], writer)
                writer.close()
            finally:
                os._exit(0)
        writer.close()

        def results() -> list[T]:
            with suppress(EOFError, pickle.UnpicklingError):
                return list(pickle.load(reader))
            return []

        try:
            with on_abandon(lambda: os.kill(child, signal.SIGKILL)):
                yield results
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
