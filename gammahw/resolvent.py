"""The states of a linear system at many frequencies at once, by sparse elimination."""

from typing import Any

import numpy as np

from gammahw.arrays import Complexes, Floats


def resolve(a: Floats, pushes: Floats, turns: Complexes) -> Complexes:
    """(s − a)⁻¹·pushes at each s of `turns`, shaped (..., states, pushes, turns).

    A ladder's matrix is banded and diagonally dominant, so elimination needs no pivots, skips
    the zeros, and keeps the relative accuracy of taps that are far down.
    """
    size = a.shape[-1]
    used = (a != 0).reshape(-1, size, size).any(axis=0)
    rows = [
        {int(j): -a[..., i, j, None, None] + 0j for j in np.flatnonzero(used[i])}
        for i in range(size)
    ]
    right = [pushes[..., i, :, None] + 0 * turns for i in range(size)]
    return np.stack(eliminate(rows, right, turns), axis=-3)


def eliminate(rows: list[dict[int, Any]], right: list[Any], turns: Any) -> list[Any]:
    """Solve (`turns` + the sparse `rows`)·z = `right`, in place, for any kind of number."""
    for i, row in enumerate(rows):
        row[i] = row.get(i, 0) + turns
        while (j := min(row)) < i:
            factor = row.pop(j) / rows[j][j]
            right[i] = right[i] - factor * right[j]
            for k in rows[j].keys() - {j}:
                row[k] = row.get(k, 0) - factor * rows[j][k]
    for i, row in reversed(list(enumerate(rows))):
        right[i] = (right[i] - sum(row[k] * right[k] for k in row if k > i)) / row[i]
    return right
