"""The preferred values of IEC 60063."""

import math
from functools import cache

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.analog import Series

_E24 = (
    100, 110, 120, 130, 150, 160, 180, 200, 220, 240, 270, 300,
    330, 360, 390, 430, 470, 510, 560, 620, 680, 750, 820, 910,
)  # fmt: skip
# From E48 up the values follow the geometric rule, but for 920 in place of 919.
_E192 = tuple(920 if n == 185 else round(100 * 10 ** (n / 192)) for n in range(192))
_EXACT = 2e-4
"""A miss by this fraction is lost in the tolerance of any resistor."""


def decade(series: Series) -> tuple[int, ...]:
    """One decade of a series, from 100."""
    count = int(series[1:])
    return _E24[:: 24 // count] if count <= 24 else _E192[:: 192 // count]


def stocked(series: Series | None) -> Series | None:
    """The series of the capacitors that go with resistors of `series`: E12 at best."""
    return series if series in (None, "E6") else "E12"


def neighbours(value: float, series: Series) -> tuple[float, float]:
    """The values of the series on either side of a value."""
    choices = _decades(math.floor(math.log10(value)) - 1, 3, series)
    above = int(np.searchsorted(choices, value))
    return float(choices[above - 1]), float(choices[above])


def preferred_pair(value: float, series: Series) -> tuple[float, ...]:
    """The one value of the series that is all but exact, or else the two whose sum is nearest."""
    single = preferred(value, series)
    if math.isinf(value) or abs(single / value - 1) <= _EXACT:
        return (single,)
    choices = _decades(math.floor(math.log10(value)) - 4, 5, series)
    larger = choices[(choices >= value / 2.5) & (choices < value)][::-1]
    above = np.searchsorted(choices, value - larger).clip(1, len(choices) - 1)
    smaller = choices[np.column_stack([above - 1, above])]
    misses = np.abs((larger[:, None] + smaller) / value - 1).round(9)
    row, side = np.unravel_index(np.argmin(misses), misses.shape)
    if misses[row, side] >= abs(single / value - 1):
        return (single,)
    return float(larger[row]), float(smaller[row, side])


@cache
def _decades(first: int, count: int, series: Series) -> Floats:
    """The values of several decades, from 10 to the power `first`."""
    exponents = range(first - 2, first - 2 + count)
    return np.array([float(f"{digits}e{e}") for e in exponents for digits in decade(series)])


def preferred(value: float, series: Series | None) -> float:
    """The value of the series that is nearest in ratio. With no series, the value to 15 digits."""
    if series is None or math.isinf(value):
        return float(f"{value:.15g}")
    return min(neighbours(value, series), key=lambda choice: abs(math.log(choice / value)))
