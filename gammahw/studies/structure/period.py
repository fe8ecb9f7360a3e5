"""An input that repeats, so that the held-out samples are no news to the fit."""

import numpy as np

from gammahw.correlation import convolved
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.records.record import Record
from gammahw.studies.structure.frozen import impulse_response

_SAME, _UNLIKE = 0.02, 0.5
"""Squared differences of two segments, as fractions of their power together."""
_TONES, _TONAL = 3, 0.95
"""So few lines with this much of the power are tones, of which there is no other sequence."""


def period(record: Record) -> int | None:
    """The shortest lag at which the held-out input repeats earlier samples. None for tones."""
    scored = np.flatnonzero(record.scoring.mask)
    u = record.input[: scored[-1] + 1]
    u = u - u.mean()
    held = u[scored[0] :]
    energy = np.r_[0.0, np.cumsum(u**2)]
    powers = energy[len(held) :] - energy[: -len(held)] + held @ held
    products = convolved(u, held[::-1])[len(held) - 1 : len(u)]
    differences = 1 - 2 * (products / np.where(powers, powers, 1))[::-1]
    # A smooth signal is like itself a moment ago, which is no repetition.
    repeats = (differences < _SAME) & np.maximum.accumulate(differences > _UNLIKE)
    if not repeats.any():
        return None
    first = int(repeats.argmax())
    lag = first + int(differences[first : first + first // 4 + 1].argmin())
    lines = np.sort(np.abs(np.fft.rfft(u[-lag:])) ** 2)
    return None if lines[-_TONES:].sum() >= _TONAL * lines.sum() else lag


def late_response_db(frozen: FilterDatapath, lag: int) -> float:
    """The power of what the filter answers after `lag` samples, on the scale of its error."""
    record, late = frozen.record, impulse_response(frozen)
    late[:lag] = 0.0
    output = convolved(record.input - record.input.mean(), late)[: len(record.u)]
    return float(record.scoring.mse_db(record.scoring.score(output)))
