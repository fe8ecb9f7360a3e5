"""What other means reach on a record, to set a design's error beside."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Floats
from gammahw.correlation import convolved, lagged_products
from gammahw.design.filter import MAX_BULK_DELAY
from gammahw.signals.delays import likely_delays
from gammahw.studies.records.record import Record
from gammahw.studies.scoring import Scoring

_LENGTHS = (16, 128, 1024, 4096)
_SAMPLES_PER_TAP, _SAMPLES, _REFINEMENTS = 8, 1 << 18, 2
_WORTH_MORE_TAPS_DB = 0.5


class LongFilter(NamedTuple):
    """An FIR filter, and its error on the scored samples in dB of the desired variance."""

    taps: int
    error_db: float
    bulk_delay: int = 0

    def __str__(self) -> str:
        delay = f" behind a delay of {self.bulk_delay:,} samples" if self.bulk_delay else ""
        return f"An FIR filter of {self.taps:,} taps{delay} reaches {self.error_db:.1f} dB"


def last_sample_db(record: Record, scoring: Scoring) -> float:
    """The error of a predictor that repeats its input."""
    assert record.d is not None
    return float(scoring.mse_db(scoring.score(record.d - record.u)))


def long_filter(record: Record, bulk_delay: int = 0) -> LongFilter | None:
    """The best of some FIR filters, each fitted to the samples before the scored ones.

    They are tried behind the response's dead time too, and behind a design's `bulk_delay`. None if
    the record is too short for any, or its input is silent there.
    """
    record = record.excerpt(_SAMPLES)
    scoring, best = record.scoring, None
    u, d = (x / (np.sqrt(scoring.variance) or 1.0) for x in (record.input, record.target))
    known = int(scoring.mask.argmax())
    if known < _SAMPLES_PER_TAP * _LENGTHS[0] or not 1e-200 < u[:known] @ u[:known] < 1e200:
        return None
    earliest = likely_delays(u[:known], d[:known], MAX_BULK_DELAY)[:2]
    delays = sorted({*earliest, bulk_delay})
    fits = {at: _Fit(u[: known - at], d[at:known]) for at in delays if at < known}
    for taps, delay in product(_LENGTHS, delays):
        # Taps that start at 0 cover a delay that is short beside them.
        if known - delay < _SAMPLES_PER_TAP * taps or 0 < delay < taps // 8:
            continue
        past = u[known - delay - taps + 1 : len(u) - delay]
        errors = np.zeros(len(u))
        errors[known:] = (
            d[known:] - convolved(past, fits[delay].weights(taps))[taps - 1 : len(past)]
        )
        error_db = float(scoring.mse_db(scoring.score(errors) * scoring.variance))
        if best is None or error_db < best.error_db - _WORTH_MORE_TAPS_DB:
            best = LongFilter(taps, error_db, delay)
    return best


@dataclass(frozen=True, eq=False)
class _Fit:
    """FIR filters of any length from `u` to `d`."""

    u: Floats
    d: Floats

    def weights(self, taps: int) -> Floats:
        """Levinson's solution takes `d` to be 0 after the record, where the filter still rings.
        Each refinement puts the last solution's ringing in place of that, and undoes the ridge."""
        from scipy.linalg import solve_toeplitz

        auto, cross = self._correlations[:, :taps]
        ridge, last = 1e-9 * auto[0], self.u[-taps:]
        column = np.r_[auto[0] + ridge, auto[1:]]
        weights = solve_toeplitz(column, cross)
        for _ in range(_REFINEMENTS):
            ringing = convolved(last, weights)[taps:]
            after = np.r_[0.0, convolved(ringing, last[::-1])[: taps - 1]]
            weights = solve_toeplitz(column, cross + after + ridge * weights)
        return np.asarray(weights)

    @cached_property
    def _correlations(self) -> Floats:
        return lagged_products(self.u, self.d, _LENGTHS[-1])
