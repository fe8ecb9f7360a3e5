"""The preferred values of IEC 60063."""

import math

import numpy as np

from gammahw.design.analog import Series

_E24 = (
    100, 110, 120, 130, 150, 160, 180, 200, 220, 240, 270, 300,
    330, 360, 390, 430, 470, 510, 560, 620, 680, 750, 820, 910,
)  # fmt: skip
# From E48 up the values follow the geometric rule, but for 920 in place of 919.
_E192 = tuple(920 if n == 185 else round(100 * 10 ** (n / 192)) for n in range(192))


def decade(series: Series) -> tuple[int, ...]:
    """One decade of a series, from 100."""
    count = int(series[1:])
    return _E24[:: 24 // count] if count <= 24 else _E192[:: 192 // count]


def stocked(series: Series | None) -> Series | None:
    """The series of the capacitors that go with resistors of `series`: E12 at best."""
    return series if series in (None, "E6") else "E12"


def preferred(value: float, series: Series | None) -> float:
    """The value of the series that is nearest in ratio. With no series, the value to 15 digits."""
    if series is None or math.isinf(value):
        return float(f"{value:.15g}")
    exponent = math.floor(math.log10(value)) - 2
    choices = np.array([float(f"{digits}e{exponent}") for digits in (*decade(series), 1000)])
    return float(choices[np.argmin(np.abs(np.log(choices / value)))])
