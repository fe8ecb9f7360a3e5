"""The errors that users are meant to read. The command line shows them and exits with 2."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TypeVar

_T = TypeVar("_T")


class GammaError(Exception):
    """A failure whose message names the cause."""


class InputError(GammaError, ValueError):
    """A design, signal, file or argument that cannot be used."""


class ToolError(GammaError):
    """An outside program is missing, failed or ran out of time."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    choices = list(known)
    near = get_close_matches(name, choices, n=1, cutoff=0.5)
    hint = f"did you mean {near[0]!r}?" if near else f"the choices are {', '.join(choices)}"
    return InputError(f"unknown {what} {name!r}: {hint}")


def required(value: _T | None, key: str) -> _T:
    """The value of a design's key, which a complete design has."""
    if value is None:
        raise InputError(f"{key} is needed here: give it, or let it be derived from a signal")
    return value
