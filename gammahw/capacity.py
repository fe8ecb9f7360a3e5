"""This machine's processors and memory, and refusing a job that the memory cannot hold.

Linux grants any allocation and kills the process once it is used, with no message.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from gammahw.errors import InputError

_SMALL = 1 << 27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_limit() -> float:
    """Bytes: the least of the machine's memory, its container's and the process's `ulimit -v`."""
    limits = [float("inf")]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        if (soft := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(soft)
        for path in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):
                limits.append(int(Path(path).read_bytes()))
    return min(limits)


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise if `size` bytes, which `what` takes, can never be had here."""
    if size > _SMALL and size > (limit := memory_limit()):
        raise InputError(
            f"{what} would take about {size / 1e9:.3g} GB of memory, and there is "
            f"{limit / 1e9:.3g} GB: {remedy}"
        )
