"""The error that a lag too slow for the record will add in a longer run.

Within the record such a lag has hardly moved, and the filter and its offset have taken up most of
what it did. But the rest still follows from the input. So the slow part of the errors is fitted
with several sets of lags, in noise of several colours. Each fit is a guess at what the filter
lacks, and says what that will do in the long run. Of the guesses that fit about as well as the
best, the worst counts.

Time is in lengths of the record, and frequency in cycles a record.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Complexes, Floats
from gammahw.recurrence import prefix_scan, squarings

_LEAST_SAMPLES, _MAX_POINTS = 128, 4096
_SKIPPED = 1 / 16
"""The plant need not have been at rest when the record began."""
_STILL_STARTING = 2.0**-6
"""From this time constant on, a lag's start outlasts the skipped part."""
_COSINES = 112
"""The errors' slow part. Quick errors leak far less into cosines than into the means of blocks."""
_QUICK, _QUICK_STAGES = 2.0**-8, 10
"""Every guess has a cascade of so many such lags, for whatever the filter lacks that is quick."""
_OCTAVES = 2.0 ** np.arange(-7, 3)
"""The slower time constants. The record cannot tell the last one from a longer one."""
_SEEN_WHOLE = 6
"""So many of those are short enough for a guess to have them all."""
_NOISE_CORNERS = (math.inf, 32.0, 8.0)
"""The noise is white, or falls from this cosine on. Slower noise cannot be told from a lag."""
_AS_GOOD = 4.0
"""A guess counts if its Bayesian information criterion is within this of the best."""
_CYCLES = np.r_[0.0, np.geomspace(1e-3, 6, 64)]
_INPUT_CYCLES = 8
"""The input's spectrum up to this frequency stands for all that is slower than the record."""
_LEAKING = 0.01
"""If a taper leaves less than this fraction of that spectrum, the rest was leakage."""
_SEEN = 0.03
"""That is, if the taper keeps more than this fraction of the variance of the running sum."""
_LIKELY_SIZE = 10.0
"""A term is expected within so many times the plant's gain, unless the errors say otherwise.
Without this prior, lags of huge gains that cancel stand in for ringing that the filter lacks."""
_STANDARD_ERRORS = 2.0
"""So much of a gain or an offset may be noise. That is all of it where the input does not reach."""


class _Term(NamedTuple):
    """A signal that the errors may hold, and its gain from the input at `_CYCLES`."""

    cosines: Floats
    gain: Complexes


class _Guess(NamedTuple):
    """What some terms make of the errors: the least gain and constant that noise leaves them."""

    criterion: float
    gain: Floats
    offset: float

    def power(self, density: float) -> float:
        """In the long run, on an input of this two-sided power density."""
        squares = self.gain**2
        variance = density * np.diff(_CYCLES) @ (squares[1:] + squares[:-1])
        # The offset is the mean error if the input keeps the record's mean, which it will not.
        return float(variance + self.offset**2 + squares[0] * density)


def slow_lag_power(
    u: Floats, d: Floats, output: Floats, filter_gain: Callable[[Floats], Complexes]
) -> float:
    """The mean square in the long run of the slow errors between `d` and a filter's `output`.

    Args:
        u: The input.
        d: The desired signal.
        output: The filter's answer to `u`.
        filter_gain: Its complex gain at frequencies in cycles a sample.
    """
    if len(u) < _LEAST_SAMPLES:
        return 0.0
    block = math.ceil(len(u) / _MAX_POINTS)
    u, d, output = (_block_means(each, block) for each in (u, d, output))
    gain = filter_gain(_CYCLES / (block * len(u)))
    mean, density = _mean_and_density(u)
    u, output, errors = u - mean, output - mean * gain[0].real, d - output
    if not (u.any() and _cosines(errors).any()):
        return 0.0
    # From here on, the input's RMS is 1, and so is the plant's gain at its largest.
    rms = float(np.sqrt(np.mean(u**2)))
    level = max(float(np.abs(gain).max()) * rms, float(d.std()))
    u, output, gain = u / rms, output / level, gain * rms / level
    slow_errors = _cosines(errors / level)
    always = [
        _term(np.ones(len(u)), 0.0),
        _term(output, gain),
        _term(u, 1.0),
        *_cascade(u, _QUICK, _QUICK_STAGES),
    ]
    guesses = [
        _fitted([*always, *lags], slow_errors, corner)
        for lags in _sets_of_lags(u)
        for corner in _NOISE_CORNERS
    ]
    best = min(guess.criterion for guess in guesses)
    as_good = [guess for guess in guesses if guess.criterion <= best + _AS_GOOD]
    return level**2 * max(guess.power(density / rms**2) for guess in as_good)


def _mean_and_density(u: Floats) -> tuple[float, float]:
    """The input's mean, and its power density near zero frequency.

    Both are steadier without a taper. But a tone, a chirp or a repeating sequence has no slow part,
    and then they are only what leaks from its ends. A taper also hides an input that moves only
    near the ends. The running sum tells these apart, since it then wanders there and nowhere else.
    """

    def under(taper: Floats) -> tuple[float, float]:
        mean = float(np.average(u, weights=taper))
        spectrum = np.fft.rfft((u - mean) * taper)[1 : _INPUT_CYCLES + 1]
        return mean, float(np.mean(np.abs(spectrum) ** 2) / (len(u) * (taper @ taper)))

    taper = np.hanning(len(u)) ** 3
    plain, tapered = under(np.ones(len(u))), under(taper)
    running_sum = np.cumsum(u - tapered[0])
    seen = np.cov(running_sum, aweights=taper) > _SEEN * running_sum.var()
    return tapered if seen and tapered[1] < _LEAKING * plain[1] else plain


def _sets_of_lags(u: Floats) -> Iterator[list[_Term]]:
    """Every octave up to some one, alone and with each single lag beyond the next."""
    lags = [[*_cascade(u, constant, 1), *_start(len(u), constant)] for constant in _OCTAVES]
    for count in range(_SEEN_WHOLE + 1):
        shorter = [term for lag in lags[:count] for term in lag]
        yield shorter
        for longer in lags[count + 1 :]:
            yield shorter + longer


def _fitted(terms: Sequence[_Term], errors: Floats, corner: float) -> _Guess:
    """By ridge regression, weighted for noise of this corner. The first term is the constant."""
    whitening = np.hypot(1, np.arange(_COSINES) / corner)
    whitening /= np.exp(np.log(whitening).mean())  # So that the colours' likelihoods compare.
    columns = np.column_stack([term.cosines * whitening for term in terms])
    errors, gains = errors * whitening, np.array([term.gain for term in terms])
    basis, strengths, directions = np.linalg.svd(columns, full_matrices=False)
    parts, freedom = basis.T @ errors, _COSINES - len(terms)
    left = max(np.sum((errors - basis @ parts) ** 2), 1e-20 * (errors @ errors))
    ridge = left / freedom / _LIKELY_SIZE**2
    inverse = directions.T * (strengths / (strengths**2 + ridge)) @ basis.T
    left += np.sum(parts**2 * ridge / (strengths**2 + ridge))
    noise = math.sqrt(left / freedom)

    def least(estimators: Complexes | Floats) -> Floats:
        doubt = _STANDARD_ERRORS * noise * np.linalg.norm(estimators, axis=-1)
        return np.asarray(np.maximum(np.abs(estimators @ errors) - doubt, 0.0))

    parameters = len(terms) + math.isfinite(corner)
    return _Guess(
        criterion=_COSINES * math.log(left) + parameters * math.log(_COSINES),
        gain=least(gains.T @ inverse),
        offset=float(least(inverse[0])),
    )


def _cascade(u: Floats, constant: float, stages: int) -> Iterator[_Term]:
    """`u` after each of some equal lags in a row."""
    pole = np.exp([-1 / (constant * len(u))])
    stage_gain = (1 - pole) / (1 - pole * np.exp(-2j * np.pi * _CYCLES / len(u)))
    states = u[:, None]
    for stage in range(1, stages + 1):
        states = (1 - pole) * states
        prefix_scan(states, squarings(pole, product=np.multiply), product=np.multiply)
        yield _term(states[:, 0], stage_gain**stage)


def _start(points: int, constant: float) -> Iterator[_Term]:
    """How a lag forgets where it stood when the record began, if that shows."""
    if constant >= _STILL_STARTING:
        yield _term(np.exp(-np.arange(points) / (constant * points)), 0.0)


def _term(signal: Floats, gain: Complexes | float) -> _Term:
    return _Term(_cosines(signal), gain + np.zeros(len(_CYCLES), np.complex128))


def _cosines(signal: Floats) -> Floats:
    from scipy.fft import dct

    return np.asarray(dct(signal[round(_SKIPPED * len(signal)) :], norm="ortho")[:_COSINES])


def _block_means(signal: Floats, block: int) -> Floats:
    """Without the first samples, if they do not fill a block."""
    return np.asarray(signal[len(signal) % block :].reshape(-1, block).mean(axis=1))
