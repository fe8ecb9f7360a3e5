"""Progress of long work. It is silent unless a display is installed, as the command line does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def task(label: str, total: float | None = None) -> Iterator[Advance]:
    """Announce a piece of work. Call what this yields, from any thread, with each amount done."""
    display = _display.get()
    if display is None:
        yield lambda amount: None
    else:
        with display(label, total) as advance:
            yield advance


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks that start inside this block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
