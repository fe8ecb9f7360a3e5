"""Least squares for any memory at many bulk delays at once, on one window of a record."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.memories import Memory, Values
from gammahw.reference.laguerre import StateSpace
from gammahw.reference.wiener import DataProblem

MAX_LAGS = 1 << 16
"""No memory is tried whose taps remember for longer."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Mean products of the taps x₀ to x_K and the desired signal, about their levels.

    Attributes:
        gram: Of the taps with each other. It is the same at every delay.
        cross: Of the taps with the desired signal, a row for each delay.
        powers: Of the desired signal with itself, for each delay.
        tap_levels: What was taken from each tap.
        levels: What was taken from the desired signal, for each delay.
    """

    gram: Floats
    cross: Floats
    powers: Floats
    tap_levels: Floats
    levels: Floats

    def errors(self, weights: Floats) -> Floats:
        """The mean square error at each delay, given a row of weights for each."""
        return self.powers + np.einsum("dk,dk->d", weights, weights @ self.gram - 2 * self.cross)


class Window:
    """The taps on samples `start` to `stop`, against the desired signal some delay later.

    Moving the desired signal, and not the taps, leaves one correlation matrix for all delays.
    The record is never filtered. With `intercept`, a constant is fitted beside the weights.
    """

    def __init__(self, u: Floats, d: Floats, start: int, stop: int, *, intercept: bool) -> None:
        from scipy.fft import next_fast_len, rfft

        self.count, self._d, self._start, self._intercept = stop - start, d, start, intercept
        self._lags = min(stop, MAX_LAGS)
        self._size = next_fast_len(self.count + self._lags, real=True)
        past = np.pad(u[max(start - self._lags, 0) : stop], (max(self._lags - start, 0), 0))
        self._spectrum = rfft(past, self._size)
        self._problem = DataProblem(1, u[:stop], u[:stop], np.arange(stop) >= start)
        self._means = self._correlation(np.ones(self.count))
        self._rows: dict[int, tuple[Floats, float, float]] = {}

    def kernels(self, memory: Memory, values: Values) -> Floats:
        """The impulse responses of x₀ to x_K, for as long as they matter."""
        lags = min(memory.settling_samples(values), 2 * memory.filling_samples(values))
        return memory.kernels(values, min(lags, self._lags))

    def moments(self, memory: Memory, values: Values, delays: Sequence[int]) -> Moments:
        """Those of a memory that has no bulk delay of its own, at each of these delays."""
        size, settling = memory.order + 1, memory.settling_samples(values)
        system = StateSpace(*memory.state_space(values), settling)
        gram = self._problem.moments_of(system)[0][:size, :size]
        rows, row_powers, row_means = zip(*map(self._row, delays), strict=True)
        by_lag = np.array([row[:settling] for row in (*rows, self._means)])
        by_tap = np.column_stack([by_lag[:, 0], system.project(by_lag)])[:, :size]
        cross, tap_levels, levels = by_tap[:-1], np.zeros(size), np.zeros(len(delays))
        if self._intercept:
            tap_levels, levels = by_tap[-1], np.array(row_means)
        return Moments(
            gram - np.outer(tap_levels, tap_levels),
            cross - np.outer(levels, tap_levels),
            np.array(row_powers) - levels**2,
            tap_levels,
            levels,
        )

    def _row(self, delay: int) -> tuple[Floats, float, float]:
        """The later desired signal's correlation with the input, its mean square and its mean."""
        if delay not in self._rows:
            later = self._d[self._start + delay :][: self.count]
            power = float(later @ later) / self.count
            self._rows[delay] = self._correlation(later), power, float(later.mean())
        return self._rows[delay]

    def _correlation(self, signal: Floats) -> Floats:
        """For each lag, the mean over the window of `signal` times the input that much earlier."""
        from scipy.fft import irfft, rfft

        sums = irfft(rfft(signal, self._size).conj() * self._spectrum, self._size)
        return np.asarray(sums[self._lags : 0 : -1] / self.count)
