"""The error that a lag as slow as the whole record will add in a longer run.

Within the record such a lag only integrates the input, and has hardly moved. But what it has done
still follows from the input, which gives its gain, and so how far it will wander.
"""

import numpy as np

from gammahw.arrays import Floats
from gammahw.recurrence import prefix_scan, squarings

_MAX_POINTS, _BLOCKS, _SKIPPED_BLOCKS, _INPUT_PARTS = 4096, 128, 8, 16
_QUICK, _SLOW = 2.0 ** np.arange(-10, -3), 4.0
"""Time constants, in lengths of the record: those that it shows whole, and the one assumed for
what it does not. It cannot tell that one from a longer one."""
_STILL_STARTING = 2.0**-6
"""From this time constant on, a lag's start outlasts the skipped blocks."""
_STANDARD_ERRORS = 2.0
"""So much of the slow lag's gain may be noise."""


def slow_lag_power(u: Floats, d: Floats, output: Floats) -> float:
    """The mean square in the long run of a slow lag from `u` to `d` that `output` lacks."""
    if not (points := min(len(u), _MAX_POINTS) // _BLOCKS * _BLOCKS):
        return 0.0
    u, d, output = (_averaged(each - each.mean(), points) for each in (u, d, output))
    constants = [*_QUICK, _SLOW]
    starts = [np.exp(-np.arange(points) / (c * points)) for c in constants if c >= _STILL_STARTING]
    lags = [_lagged(u, constant * points) for constant in constants]
    signals = (np.ones(points), output, u, *starts, *lags, d - output)
    *known, slow, errors = (_averaged(each, _BLOCKS)[_SKIPPED_BLOCKS:] for each in signals)
    slow, errors = _unexplained(np.column_stack(known), np.column_stack([slow, errors])).T
    if not (power := slow @ slow):
        return 0.0
    gain = slow @ errors / power
    noise = np.sum((errors - gain * slow) ** 2) / (len(errors) - len(known) - 1)
    least_gain = max(abs(gain) - _STANDARD_ERRORS * np.sqrt(noise / power), 0.0)
    # Twice the lag's variance, since the filter's offset holds where it stood during the record.
    wander = _averaged(u, _INPUT_PARTS).var(ddof=1) / (_INPUT_PARTS * _SLOW)
    return float(least_gain**2 * wander)


def _unexplained(known: Floats, columns: Floats) -> Floats:
    """What least squares on the `known` columns leaves of each of the others."""
    known = known / (np.linalg.norm(known, axis=0) + 1e-300)
    return np.asarray(columns - known @ np.linalg.lstsq(known, columns, rcond=None)[0])


def _averaged(signal: Floats, count: int) -> Floats:
    """The means of `count` parts, whose lengths differ by a sample at most."""
    edges = np.arange(count + 1) * len(signal) // count
    return np.asarray(np.add.reduceat(signal, edges[:-1]) / np.diff(edges))


def _lagged(u: Floats, samples: float) -> Floats:
    """`u` through a lag of this time constant and a gain of 1."""
    pole = np.exp([-1 / samples])
    states = (1 - pole) * u[:, None]
    prefix_scan(states, squarings(pole, product=np.multiply), product=np.multiply)
    return np.asarray(states[:, 0])
