"""Rounding the summing resistors to a series together, so that each makes up for the others."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.analog.fitting.ladder import Ladder
from gammahw.analog.topologies.series import neighbours, preferred_pair
from gammahw.arrays import Bools, Floats
from gammahw.design.analog import Series

_BEAM = 32
_PART = 0.002
"""The fraction of the error for which it is worth leaving out a resistor."""


@dataclass(frozen=True, eq=False)
class _Path:
    """The weights that are rounded so far, with the error that each has added."""

    weights: Floats
    losses: Floats
    cost: float


def rounded_weights(ladder: Ladder, series: Series, allowed: float) -> Floats:
    """The best weights that are each a power of ten over a resistor of a series, or over a pair.

    Pairs are used, one more at a time, until the rounding costs no more than is allowed.

    Args:
        ladder: The memory with its best weights.
        series: That of the resistors.
        allowed: What the rounding may add to the expected error.
    """
    paired = np.zeros(len(ladder.weights), bool)
    while True:
        path = _search(ladder, series, paired, _PART * ladder.mse)
        if path.losses.sum() <= allowed or paired.all():
            return path.weights
        paired[np.argmax(np.where(paired, -1.0, path.losses))] = True


def _search(ladder: Ladder, series: Series, paired: Bools, part: float) -> _Path:
    """A beam search. After each weight is rounded, those that are left are fitted again.

    The largest terms go first, as they need the most making up for, and pairs last.
    """
    best, size = ladder.weights, len(paired)
    order = np.lexsort((best**2 * np.diag(ladder.products), ~paired))
    products = ladder.priced_products[np.ix_(order, order)]
    # The added error is |factor · (weights − best)|², and row k has only the weights from k on.
    ridge = 1e-13 * np.trace(products) or 1.0
    factor = np.linalg.cholesky(products + ridge * np.eye(size)).T
    paths = [_Path(best.copy(), np.zeros(size), 0.0)]
    for row in reversed(range(size)):
        tap, longer = order[row], []
        for path in paths:
            wanted = best[tap] - factor[row] @ (path.weights - best)[order] / factor[row, row]
            for weight in _choices(float(wanted), series, bool(paired[tap])):
                weights, losses = path.weights.copy(), path.losses.copy()
                weights[tap], losses[tap] = weight, (factor[row, row] * (weight - wanted)) ** 2
                longer.append(_Path(weights, losses, path.cost + losses[tap] + part * bool(weight)))
        paths = sorted(longer, key=lambda path: path.cost)[:_BEAM]
    return paths[0]


def _choices(weight: float, series: Series, paired: bool) -> list[float]:
    if not weight:
        return [0.0]
    ohms = 1 / abs(weight)
    values = [sum(preferred_pair(ohms, series))] if paired else neighbours(ohms, series)
    return [0.0, *(math.copysign(1 / value, weight) for value in values)]
