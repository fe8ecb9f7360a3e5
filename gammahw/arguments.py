"""Holding the arguments of a public function against its type hints."""

import inspect
import math
import numbers
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from gammahw.errors import InputError

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LISTS = (Iterable, Collection, Sequence)
_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text",
    os.PathLike: "a path",
    Mapping: "a dictionary",
}


class _MisfitError(Exception):
    """A value is not of the kind that a hint names."""


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Give `function` only the kinds of value that its hints name, or raise `InputError`.

    A whole float such as 1e6 becomes an int, NumPy's scalars become Python's, and one value stands
    for a list of one. Ranges and choices are the function's to judge, and so are arrays.
    """
    parameters = inspect.signature(function).parameters.values()
    hints = {p.name: p.annotation for p in parameters if _is_plain(p.annotation)}
    places = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    def fitted(name: str, value: Any) -> Any:
        try:
            return _fitted(value, hints[name]) if name in hints else value
        except (_MisfitError, OverflowError):
            raise InputError(
                f"{name} must be {_words(hints[name])}, not {reprlib.repr(value)}"
            ) from None

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        given: Any = [*map(fitted, places, args), *args[len(places) :]]
        return function(*given, **{name: fitted(name, value) for name, value in kwargs.items()})

    return call


@cache
def _options(hint: Any) -> tuple[tuple[Any, tuple[Any, ...]], ...]:
    """Each kind that a hint allows, with the hints for what that holds."""
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        return tuple(option for part in get_args(hint) for option in _options(part))
    return ((str, ()),) if kind is Literal else ((kind, get_args(hint)),)


@cache
def _is_plain(hint: Any) -> bool:
    """Whether `isinstance` can decide it, which it cannot for the protocols of an array."""
    return hint is not Any and all(
        isinstance(kind, type) and not kind.__module__.startswith("numpy")
        for kind, _ in _options(hint)
    )


def _fitted(value: Any, hint: Any) -> Any:
    if type(value) is hint or not _is_plain(hint):
        return value
    for kind, inner in _options(hint):
        try:
            return _as_kind(value, kind, inner)
        except _MisfitError:
            continue
    raise _MisfitError


def _as_kind(value: Any, kind: type, inner: tuple[Any, ...]) -> Any:
    if kind in _LISTS and value is not None:
        several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return [_fitted(item, inner[0]) for item in (value if several else [value])]
    if kind is Mapping and isinstance(value, Mapping):
        if inner[1] not in (int, float, str):
            return value
        return {_fitted(key, inner[0]): _fitted(item, inner[1]) for key, item in value.items()}
    if kind in (int, float, bool):
        return _as_number(value, kind)
    if isinstance(value, kind):
        return value
    raise _MisfitError


def _as_number(value: Any, kind: type) -> Any:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise _MisfitError
    if kind is float and not isinstance(value, bool):
        number = float(value)
        return value if isinstance(value, int) else number
    if kind is int and not isinstance(value, bool) and value % 1 == 0:
        return math.floor(value)
    if kind is bool and value in (0, 1):
        return bool(value)
    raise _MisfitError


def _words(hint: Any) -> str:
    words: dict[str, None] = {}
    for kind, inner in _options(hint):
        if kind in _LISTS:
            words[f"a list, each item {_words(inner[0])}"] = None
        elif kind is Mapping and inner[1] in (int, float, str):
            words[f"a dictionary, each value {_words(inner[1])}"] = None
        elif kind is not NoneType:
            words[_WORDS.get(kind, f"a {kind.__name__}")] = None
    if "a path" in words:
        words.pop("text", None)
    return " or ".join(words)
