"""The points of a sweep, and how they are typed on the command line."""

import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.errors import InputError
from gammahw.graph.formats import Format

Changes = dict[str, Any]
GridLike = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]
"""Values by key, for all of their combinations; or the points one by one."""

MAX_ROWS = 1_000_000
_RANGE = re.compile(r"(.*?)(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})")


def points(grid: GridLike, seeds: int | None) -> list[Changes]:
    """Each row's dotted keys. The last key runs fastest, and `seeds` after it."""
    if isinstance(grid, Mapping):
        axes = {_key(key): _values(key, values) for key, values in grid.items()}
        if len(axes) < len(grid):
            raise InputError("the grid has a key twice")
        _refuse_size(math.prod(map(len, axes.values())) * (seeds or 1))
        rows = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    elif isinstance(grid, Sequence) and grid and all(isinstance(row, Mapping) for row in grid):
        rows = [{_key(key): _plain(value) for key, value in row.items()} for row in grid]
    else:
        raise InputError('a grid is values by key, as in {"formats.mu": ["UQ1.12", "UQ1.16"]}')
    if seeds is None:
        _refuse_size(len(rows))
        return rows
    if seeds < 1 or any("signal.seed" in row for row in rows):
        raise InputError("give at least one seed, and either seeds or signal.seed, not both")
    _refuse_size(len(rows) * seeds)
    return [row | {"signal.seed": seed} for row in rows for seed in range(1, seeds + 1)]


def parse_axes(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Read each `KEY=A,B,C`. A value that ends in a range, as `1..8`, `UQ1.10..20` or `2^-8..-4`
    do, stands for each of its integers. A TOML array is taken as it is."""
    axes: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not key or not values:
            raise InputError(
                f"--set takes KEY=VALUES, as in formats.mu=UQ1.10..20, not {text!r:.80}"
            )
        if _key(key) in axes:
            raise InputError(f"--set has {key} twice: put its values in one list")
        if values.startswith("["):
            if not isinstance(array := _literal(values), list):
                raise InputError(f"the values of {key} are not a TOML array: {values!r:.80}")
            axes[_key(key)] = array
        else:
            words = (word for part in values.split(",") for word in _expanded(part.strip()))
            axes[_key(key)] = [_literal(word) for word in words if word]
    return axes


def _expanded(word: str) -> list[str]:
    if not (match := _RANGE.fullmatch(word)):
        return [word]
    first, last = int(match[2]), int(match[3])
    _refuse_size(abs(last - first) + 1)
    step = 1 if first <= last else -1
    return [f"{match[1]}{number}" for number in range(first, last + step, step)]


def _literal(word: str) -> Any:
    """A number, truth value or array as TOML reads it, and anything else as text."""
    try:
        value = tomllib.loads(f"value = {word}")["value"]
    except (ValueError, RecursionError):
        return word
    return value if isinstance(value, str | int | float | list) else word


def _key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def _values(key: str, values: Any) -> Sequence[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        return [_plain(values)]
    if isinstance(values, range):
        _refuse_size(len(values))
    if not (found := [_plain(value) for value in values]):
        raise InputError(f"the grid has no values for {key}")
    return found


def _plain(value: Any) -> Any:
    """The value in JSON's own types."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Format | Path):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{value!r:.60} cannot be the value of a design key")


def _refuse_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the grid has {rows:,} rows, and the limit is {MAX_ROWS:,}: split it")
