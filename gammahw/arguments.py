"""Checking the arguments of a public function against its type hints, with pydantic."""

import inspect
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, wraps
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from pydantic import BeforeValidator, Field, GetPydanticSchema, Strict, TypeAdapter, ValidationError
from pydantic_core import core_schema

from gammahw.errors import InputError

_P = ParamSpec("_P")
_R = TypeVar("_R")
_LISTS = (Iterable, Collection, Sequence)
_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text",
    os.PathLike: "a path",
    Mapping: "a dictionary",
    NoneType: "",
}


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A decorator that passes on only the kinds of value that the hints name.

    A whole float such as 1e6 becomes an int, NumPy's scalars become Python's, and one value stands
    for a list of one. Any other value raises `InputError`. Ranges and choices are the function's
    to check, and so are arrays, hints in quotes, and protocols that are not runtime-checkable.
    """
    parameters = inspect.signature(function).parameters.values()
    hints = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    def validated(name: str, value: Any) -> Any:
        validate, expected = _validator(hints.get(name, Any))
        try:
            return validate(value)
        except ValidationError:
            raise InputError(f"{name} must be {expected}, not {reprlib.repr(value)}") from None

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        given: Any = [*map(validated, positional, args), *args[len(positional) :]]
        return function(*given, **{name: validated(name, value) for name, value in kwargs.items()})

    return call


@cache
def _validator(hint: Any) -> tuple[Callable[[Any], Any], str]:
    """The validator of a hint, built when first used, and what it expects in words."""
    annotation, expected = _translated(hint)
    return TypeAdapter(annotation).validator.validate_python, expected


def _translated(hint: Any) -> tuple[Any, str]:
    """The hint as pydantic is to read it, and in words.

    Left to itself pydantic would read "3" as a number, and would rebuild dataclasses and models.
    """
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        options, words = zip(*map(_translated, inner), strict=True)
        if Any in options:
            return Any, ""
        names = [name for name in dict.fromkeys(words) if name]
        if "a path" in names and "text" in names:
            names.remove("text")
        union = Union[options]  # type: ignore[valid-type]  # noqa: UP007
        return Annotated[union, Field(union_mode="left_to_right")], " or ".join(names)
    if kind is Literal:
        return _translated(type(inner[0]))
    if kind in _LISTS and inner:
        item, name = _translated(inner[0])
        items = GenericAlias(list, item)
        return Annotated[items, Strict(), BeforeValidator(_as_list)], f"a list, each item {name}"
    if kind is Mapping and inner and inner[1] in (int, float, str):
        (key, _), (item, name) = map(_translated, inner)
        return GenericAlias(dict, (key, item)), f"a dictionary, each value {name}"
    if kind in _CONVERTERS:
        return Annotated[kind, Strict(), BeforeValidator(_CONVERTERS[kind])], _NAMES[kind]
    if not _is_checkable(kind):
        return Any, ""
    instance = GetPydanticSchema(lambda *_: core_schema.is_instance_schema(kind))
    return Annotated[object, instance], _NAMES.get(kind, f"a {kind.__name__}")


def _is_checkable(kind: Any) -> bool:
    """Whether `isinstance` decides it. Much that NumPy converts is none of its array protocols."""
    try:
        isinstance(None, kind)
    except TypeError:
        return False
    return not kind.__module__.startswith("numpy")


def _as_list(value: Any) -> Any:
    if value is None:
        return None
    value = _as_scalar(value)
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if several else [value]


def _as_scalar(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


def _as_int(value: Any) -> Any:
    value = _as_scalar(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_bool(value: Any) -> Any:
    value = _as_scalar(value)
    return bool(value) if isinstance(value, int | float) and value in (0, 1) else value


_CONVERTERS = {int: _as_int, float: _as_scalar, bool: _as_bool}
