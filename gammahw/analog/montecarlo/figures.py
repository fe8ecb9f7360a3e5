"""The three figures that a trial or a corner is judged by, each against its own limit.

Each is a fraction of its signal's swing.
"""

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.design.limits import Limits

FIGURES = ("circuit", "offset", "distortion")
"""By their keys in `[limits]`. The first is the error of gain and delay."""
TITLES = ("gain and delay", "offset", "distortion")


def figure_limits(limits: Limits) -> Floats:
    return np.array([getattr(limits, name) for name in FIGURES])


def used(worst: Floats, limits: Floats) -> Floats:
    """The largest fraction of any limit, for the figures of the worst signals on the last axis."""
    return np.asarray((worst / limits).max(axis=-1))


def passes(worst: Floats, limits: Floats) -> Bools:
    """Whether all are within their limits, for the same."""
    return np.asarray((worst <= limits).all(axis=-1))


def nearest(figures: Floats, limits: Floats) -> tuple[int, int]:
    """The figure and the signal of one circuit that use most of their limit."""
    figure, signal = np.unravel_index(np.argmax(figures / limits[:, None]), figures.shape)
    return int(figure), int(signal)
