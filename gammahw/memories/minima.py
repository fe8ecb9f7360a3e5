"""The local minima of a cost over a memory's parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph.nodes import Bounds
from gammahw.memories.base import Memory, Values

_GRID_POINTS = {1: 48, 2: 20}
"""Along each parameter, by how many there are."""
_UNSTABLE = 1e300
_APART = 0.01
"""Minima nearer than this on the parameters' unbounded scale are one."""


def local_minima(
    cost: Callable[[Values], float],
    memory: Memory,
    bounds: Mapping[str, Bounds],
    guesses: Sequence[Values] = (),
    *,
    count: int,
    grid: bool = True,
) -> list[Values]:
    """The lowest dips of a grid and of the `guesses`, each refined, best first.

    Args:
        cost: What to minimise, on a logarithmic scale. It is asked only about stable memories.
        memory: Gives the parameters.
        bounds: The range of each.
        guesses: Further places to look, such as valleys too narrow for the grid.
        count: The most minima to return. There is always one.
        grid: Look on the grid. Without it there must be guesses.
    """
    parameters = memory.parameters
    ends = np.array([[p.unbounded(end) for end in bounds[p.name]] for p in parameters])
    if not parameters or not np.ptp(ends, axis=1).any():
        return [{name: low for name, (low, _) in bounds.items()}]
    from scipy.optimize import minimize

    def values_at(position: Floats) -> Values:
        pairs = zip(parameters, position, strict=True)
        return {p.name: float(np.clip(p.bounded(at), *bounds[p.name])) for p, at in pairs}

    def cost_at(position: Floats) -> float:
        values = values_at(position)
        found = cost(values) if memory.decay(values) > 0 else math.inf
        return found if math.isfinite(found) else _UNSTABLE

    points = _GRID_POINTS[len(parameters)]
    starts: list[tuple[float, Floats]] = []
    if grid:
        nodes = np.array(list(product(*(np.linspace(low, high, points) for low, high in ends))))
        costs = np.array([cost_at(position) for position in nodes])
        starts = [(costs[at], nodes[at]) for at in _dips(costs.reshape([points] * len(parameters)))]
    for guess in guesses:
        position = np.clip([p.unbounded(guess[p.name]) for p in parameters], *ends.T)
        starts.append((cost_at(position), position))
    starts = [start for start in starts if start[0] < _UNSTABLE] or starts[:1]

    spacing = np.diff(ends, axis=1)[:, 0] / points
    found: list[tuple[float, Floats]] = []
    for _, start in sorted(starts, key=lambda pair: pair[0])[: count + 1 if grid else count]:
        # A valley is about as wide as the poles are far from the unit circle.
        values = values_at(start)
        widths = np.array([memory.decay(values) / p.room(values[p.name]) for p in parameters])
        widths = np.clip(widths, 1e-4, 1.0)
        inward = np.where(start > ends.mean(axis=1), -spacing, spacing) * widths / 2
        simplex = np.vstack([start, start + np.diag(inward)])
        tolerances = {"xatol": 2e-3 * widths.min(), "fatol": 2e-3}
        options = {"initial_simplex": simplex, "maxfev": 120, **tolerances}
        end = minimize(cost_at, start, method="Nelder-Mead", bounds=ends, options=options)
        if all(np.abs(end.x - other).max() > _APART for _, other in found):
            found.append((end.fun, end.x))
    return [values_at(at) for _, at in sorted(found, key=lambda pair: pair[0])[:count]]


def _dips(costs: Floats) -> list[int]:
    """The flat indices of the points that no neighbour lies below."""
    padded = np.pad(costs, 1, constant_values=np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3,) * costs.ndim)
    return np.flatnonzero(costs <= windows.reshape(*costs.shape, -1).min(axis=-1)).tolist()
