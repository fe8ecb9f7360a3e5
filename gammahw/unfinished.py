"""What must not outlive this process: scratch folders and outside programs.

A job that unwinds ends its own. One that is held up in a native call cannot unwind, so the command
line calls `abandon` from another thread before it exits.
"""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

indivisible = threading.RLock()
"""Held during a step that `abandon` must wait for, and that never starts after it."""

_endings: dict[object, Callable[[], object]] = {}


@contextmanager
def on_abandon(ending: Callable[[], object]) -> Iterator[None]:
    """Have `abandon` call `ending` while this block runs.

    Once `abandon` has begun, no thread gets past the block, to find its program killed or its
    folder gone and report that as an error.
    """
    key = object()
    try:
        with indivisible:
            _endings[key] = ending
        yield
    finally:
        with indivisible:
            _endings.pop(key, None)


def abandon() -> None:
    """End all that is unfinished, the latest first. The process must exit next."""
    indivisible.acquire()
    for ending in reversed(list(_endings.values())):
        ending()


@contextmanager
def scratch_folder(prefix: str = "gammahw-", *, inside: Path | None = None) -> Iterator[Path]:
    """A new folder, among the system's temporary files by default, that goes with the block."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=inside))

    def remove() -> None:
        shutil.rmtree(folder, ignore_errors=True)

    with on_abandon(remove):
        try:
            yield folder
        finally:
            remove()
