"""How far a circuit's signals lie from a reference, as a fraction of each signal's swing."""

import numpy as np

from gammahw.arrays import Floats

QUIET = 1e-4
"""A signal's swing counts as at least this fraction of its neighbours'."""
_ROUNDING = 1e-7


def magnitudes(signals: Floats) -> Floats:
    """Each signal's largest magnitude."""
    return np.maximum(signals.max(axis=-1), -signals.min(axis=-1)) + 0.0


def swings(reference: Floats, weights: Floats) -> Floats:
    """The peak-to-peak swing of x0 to xK and y, raised where a signal hardly moves.

    A tap's floor comes from the most active tap. That of y comes from the terms of its sum, which
    may cancel. Nothing is judged finer than the rounding of its own level.
    """
    swing = np.ptp(reference, axis=-1)
    floor = np.full_like(swing, QUIET * swing[1:-1].max())
    if weights.any():
        floor[-1] = QUIET * np.abs(weights) @ np.maximum(swing, floor)[:-1]
    level = magnitudes(reference)
    level[-1] = np.abs(weights) @ level[:-1]
    return np.maximum(np.maximum(swing, floor), _ROUNDING * level + np.finfo(float).tiny)


def relative_errors(actual: Floats, reference: Floats, weights: Floats) -> Floats:
    """The largest error of each signal over its swing. `actual` may have leading batch axes."""
    with np.errstate(over="ignore"):
        return magnitudes(actual - reference) / swings(reference, weights)
