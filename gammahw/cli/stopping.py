"""Stopping on Ctrl-C, SIGTERM or SIGHUP: by unwinding, and by force if that takes too long."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gammahw import unfinished

GRACE = 1.5
"""Seconds that a job has to unwind."""

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if name in dir(signal)]


@contextmanager
def unwinding_on_stop() -> Iterator[None]:
    """The first signal raises `SystemExit`. Later ones do not cut the clearing up short.

    Outside programs run in sessions of their own, so a terminal's signals do not reach them.
    A signal that the caller ignores, as `nohup` does, stays ignored.
    """
    stopping = False

    def unwind(number: int, frame: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            raise SystemExit(128 + number)

    usual = (signal.SIG_DFL, signal.default_int_handler)
    earlier = {s: signal.signal(s, unwind) for s in _STOPS if signal.getsignal(s) in usual}
    try:
        yield
    finally:
        for stop, handler in earlier.items():
            signal.signal(stop, handler)


def exit_if_held_up() -> None:
    """From now on, end the process `GRACE` seconds after a signal to stop.

    Python runs no handler during a native call, such as a long compile or a large FFT, and drops
    an exception that is raised in a finalizer. The wake-up descriptor hears of a signal at once.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while (number := heard.recv(1)[0]) not in _STOPS:
            pass
        time.sleep(GRACE)
        try:
            unfinished.abandon()
        finally:
            os._exit(128 + number)

    threading.Thread(target=watch, daemon=True).start()
