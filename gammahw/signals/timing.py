"""Telling a time or index column from a signal, and taking the sample rate from it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals.buses import TableColumn
from gammahw.signals.headers import names_unit, seconds_per_unit

JITTER = 0.1
"""How far a time may lie from the even grid, in sample periods, beside its own rounding."""

_LOOK = 4096
_PIECE = 1 << 13
_LOGGED = [unit * n for unit in (0.01, 1, 60, 3600) for n in (1, 2, 5, 10, 15, 20, 30, 50)]
"""The periods, in seconds, to which loggers are set."""


class UnevenTimesError(InputError):
    """Times that lie on no even grid. `seconds` counts from the first of them."""

    seconds: Floats


def rises(values: Floats) -> bool:
    """Whether a column climbs as time does, allowing for a few faults and for coarse rounding."""
    steps = np.diff(values[:_LOOK])
    return bool((steps < 0).sum() * 4 < (steps > 0).sum())


def counts(values: Floats) -> bool:
    """Whether a column mostly counts up in ones."""
    steps = np.diff(values[:_LOOK])
    return bool(len(steps) and (steps == 1).mean() > 0.7)


def climbs_evenly(values: Floats) -> bool:
    """Whether a column that has no header is plainly an axis."""
    steps = np.diff(values[:_LOOK])
    if len(steps) < 2 or (usual := np.median(steps)) <= 0:
        return False
    return bool((abs(steps - usual) <= 0.51 * usual).mean() > 0.9 and rises(values))


def check_count(values: Floats, name: str) -> None:
    """Raise if an index column skips or repeats."""
    if len(odd := np.flatnonzero(np.diff(values) != 1)):
        raise InputError(
            f"{name} goes from {values[odd[0]]:.15g} to {values[odd[0] + 1]:.15g} after "
            f"{odd[0] + 1:,} samples: rows are missing, repeated or out of order"
        )


def rate_of_columns(
    columns: Sequence[TableColumn], file: str, stated: float | None
) -> tuple[float | None, UnevenTimesError | None]:
    """The rate that a file's time columns give, or else the one `stated`; and any uneven times.

    Raises:
        InputError: If a column does not increase, or the columns disagree.
    """
    rates, uneven = [], None
    for column in columns:
        label = f"{file}: column {column.name or 1!r}"
        times = _past_midnight(column.values) if column.is_clock else column.values
        named = 1.0 if column.is_clock else seconds_per_unit(column.name, column.unit)
        unix = unix_unit(times) if named in (None, 1) else None
        # Whole numbers with no unit may be ticks of any length, so a stated rate comes first.
        whole = named in (None, 1) and not unix and not (times[:_LOOK] % 1).any()
        ticks = whole and (stated or not named or abs(times[:1]).sum() > 1e11)
        try:
            rate = sample_rate(times, label, unix or named or 1.0)
        except UnevenTimesError as error:
            if ticks or (uneven and not np.array_equal(uneven.seconds, error.seconds)):
                raise InputError(str(error)) from None
            uneven = error
        else:
            if rate and not (column.is_clock or names_unit(column.name, column.unit)):
                _refuse_dates(times[0], rate, label)
            rates += [rate] if rate and not ticks else []
    if not all(math.isclose(rate, rates[0], rel_tol=1e-3) for rate in rates):
        found = " and ".join(f"{rate:.6g} Hz" for rate in rates)
        raise InputError(f"{file} has time columns of different rates: {found}")
    return rates[0] if rates else stated, uneven


def _refuse_dates(first: float, rate: float, label: str) -> None:
    """A spreadsheet's dates of this century count days, and look like the seconds of a day."""
    period = 86400 / rate
    if 36526 < first < 73051 and any(math.isclose(period, p, rel_tol=1e-3) for p in _LOGGED):
        raise InputError(
            f"{label} may be a spreadsheet's dates, {period:.4g} s apart, or seconds at "
            f"{rate:.6g} Hz: add (days) or (s) to its header"
        )


def unix_unit(values: Floats) -> float | None:
    """The unit, from seconds to nanoseconds, in which a column is a Unix time of this century."""
    first = values[0] if len(values) else 0
    return next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if 9.4e8 < first * unit < 4.2e9), None)


def _past_midnight(times: Floats) -> Floats:
    """Times of day as a count that goes on from one day into the next."""
    day = 86400
    return times + day * np.cumsum((np.diff(times, prepend=times[:1]) < -day / 2) & (times < day))


def sample_rate(times: Floats, name: str, unit: float = 1.0) -> float | None:
    """The rate of evenly spaced `times`, counted in `unit` seconds. A single time gives None.

    Printed times are rounded, so a line is fitted through them, and the roundest rate within the
    fit's uncertainty is taken.

    Raises:
        UnevenTimesError: If they are not evenly spaced.
        InputError: If they do not increase.
    """
    count = len(times)
    if count < 2:
        return None
    if not 1e-100 < float(times[-1]) - float(times[0]) < 1e100 or _peak(times) > 1e100:
        raise InputError(f"{name} does not increase: it goes from {times[0]:g} to {times[-1]:g}")
    period = (times[-1] - times[0]) / (count - 1)
    leverage = count * (count * count - 1) / 12
    sums = [(off.sum(), (index * off).sum()) for index, off in _distances(times, period, 0.0)]
    mean, tilt = np.sum(sums, axis=0) / (count, leverage)
    period += tilt
    misses = [
        (_peak(off), (off * off).sum())
        for _, off in _distances(times, period, mean - tilt * (count - 1) / 2)
    ]
    worst, peak = max(miss for miss, _ in misses), max(abs(times[0]), abs(times[-1]))
    # Some instruments keep their times in single precision.
    allowed = JITTER * period + min(1.2e-7 * peak, 0.2 * period)
    if not period > 0 or (worst > allowed and not _only_rounded(times, period, worst)):
        error = UnevenTimesError(_unevenness(times, name))
        error.seconds = (times - times[0]) * unit
        raise error
    spread = math.sqrt(sum(square for _, square in misses) / leverage / count)
    doubt = max(3 * spread, 4e-16 * peak / count) / period
    return roundest(1 / (period * unit), max(doubt, 1e-13))


def _distances(times: Floats, period: float, shift: float) -> Iterator[tuple[Floats, Floats]]:
    """Sample numbers about the middle one, and each time less its place on a grid, in pieces."""
    for start in range(0, len(times), _PIECE):
        part = times[start : start + _PIECE]
        index = np.arange(start, start + len(part), dtype=np.float64)
        yield index - (len(times) - 1) / 2, part - times[0] - (period * index + shift)


def _peak(values: Floats) -> float:
    return float(max(values.max(), -values.min()))


def _only_rounded(times: Floats, period: float, worst: float) -> bool:
    """Whether the digits that the times were printed to explain their distance from the grid."""
    largest = times[-_LOOK:] if abs(times[-1]) >= abs(times[0]) else times[:_LOOK]
    grid = 10.0 ** math.ceil(math.log10(worst / 0.65))
    if abs(largest / grid - np.round(largest / grid)).max() > 1e-3:
        return False
    steps = np.diff(times)
    if steps.min() < 0 or grid > (times[-1] - times[0]) / 8:
        return False
    # With a period of one last digit, a lone long or short step is a lost or a repeated row.
    odd = np.count_nonzero(abs(steps - grid) > grid / 2)
    return bool(odd >= max(4, 0.01 * len(steps)))


def _unevenness(times: Floats, name: str) -> str:
    steps = np.diff(times)
    usual = float(np.median(steps))
    at = int(abs(steps - usual).argmax())
    return (
        f"{name} is unevenly spaced: after {at + 1:,} samples it goes from {times[at]:.10g} to "
        f"{times[at + 1]:.10g}, where the usual step is {usual:.6g}"
    )


def roundest(rate: float, doubt: float) -> float:
    """The rate, or period, of the fewest digits within the fraction `doubt` of `rate`."""
    candidates = [11025.0 * 2**octave for octave in range(5)]
    for digits in range(1, 13):
        candidates += [float(f"{rate:.{digits}g}"), 1 / float(f"{1 / rate:.{digits}g}")]
    return float(next((near for near in candidates if abs(near / rate - 1) <= doubt), rate))
