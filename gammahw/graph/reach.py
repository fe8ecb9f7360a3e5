"""The walk that finds what nodes or operations depend on."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_T = TypeVar("_T", bound=Hashable)


def reachable(roots: Iterable[_T], sources: Callable[[_T], Iterable[_T]]) -> list[_T]:
    """The roots, their `sources`, and so on: each once, depth first from the last root."""
    found: dict[_T, None] = {}
    waiting = list(roots)
    while waiting:
        if (item := waiting.pop()) not in found:
            found[item] = None
            waiting += sources(item)
    return list(found)
