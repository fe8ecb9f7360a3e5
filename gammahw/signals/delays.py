"""The bulk delays worth trying: those from before the response starts up to its peak."""

import numpy as np

from gammahw.arrays import Floats
from gammahw.correlation import convolved
from gammahw.design.filter import MAX_ORDER

_WHITENING_ORDER = 32
_WHITENING_FLOOR = 1e-4
"""Parts of the input's spectrum that are weaker than this hold only the desired signal's noise."""
_SIGNIFICANT = 5.0
"""Standard deviations of the estimate's noise, which 65,536 lags do not reach by chance."""
_FIRST_PEAK = 0.8
"""A periodic input repeats the peak, so the first lag that comes this near to it stands for it."""
_STEPS = (0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144)


def likely_delays(u: Floats, d: Floats, longest: int) -> list[int]:
    """Rising delays from 0 to at most `longest`, closest together where the response starts.

    They leave a quarter of the samples to fit on.
    """
    longest = min(longest, 3 * len(u) // 4)
    response = np.abs(_rough_response(u, d))
    noise = float(np.median(response[: len(u) // 2])) / 0.6745
    # The taps reach past the longest delay.
    response = response[: longest + MAX_ORDER]
    if not (top := response.max()) > _SIGNIFICANT * noise:
        return [0]
    peak = int(np.argmax(response >= _FIRST_PEAK * top))
    start = int(np.argmax(response >= min(max(_SIGNIFICANT * noise, 0.02 * top), response[peak])))
    peak += int(np.argmax(response[peak : 2 * peak - start + 3]))
    # Noise hides the beginning of a response that rises slowly.
    reach = 3 + 2 * (peak - start)
    around = [start + sign * step for step in _STEPS if step <= reach for sign in (-1, 1)]
    spread = np.linspace(start - reach, peak, 10).round().astype(int).tolist()
    return sorted({0, *(min(delay, longest) for delay in (*around, *spread) if 0 <= delay <= peak)})


def _rough_response(u: Floats, d: Floats) -> Floats:
    """The correlation of the two signals, after the filter that makes the input white."""
    from scipy.linalg import solve_toeplitz

    u, d = u - u.mean(), d - d.mean()
    order = min(_WHITENING_ORDER, len(u) // 16)
    auto = np.array([u[lag:] @ u[: len(u) - lag] for lag in range(order + 1)])
    if not auto[0]:
        return np.zeros(len(u))
    auto[0] *= 1 + _WHITENING_FLOOR
    whitening = np.append(1.0, -solve_toeplitz(auto[:-1], auto[1:]))
    white_u, white_d = (np.convolve(x, whitening, "valid") for x in (u, d))
    return convolved(white_d, white_u[::-1])[len(white_u) - 1 :]
