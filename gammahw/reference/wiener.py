"""The best fixed weights for a given μ: on recorded samples, or for a plant with white input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.correlation import lagged_products
from gammahw.errors import InputError
from gammahw.reference.laguerre import (
    Ladder,
    StateSpace,
    gamma_weights,
    laguerre_coefficients,
    memory_samples,
)

_RIDGE = 1e-13
"""Added to the correlation matrix, as a fraction of its trace: it covers the rounding in it."""
_MAX_RESPONSE = 1 << 24


def best_mixture(gram: Floats, cross: Floats) -> Floats:
    """The weights of least error for signals with these mean products: mutual, and with d."""
    ridge = _RIDGE * np.trace(gram) or 1.0
    return np.asarray(np.linalg.solve(gram + ridge * np.eye(len(gram)), cross), np.float64)


def mixture_mse(weights: Floats, gram: Floats, cross: Floats, power: float) -> float:
    """The error of any weights for such signals. `power` is the mean square of d."""
    with np.errstate(over="ignore", invalid="ignore"):
        mse = power + weights @ (gram @ weights - 2 * cross)
    return max(float(mse), 0.0) if np.isfinite(mse) else np.inf


@dataclass(frozen=True, eq=False)
class Solution:
    """The Wiener filter at one μ. `mse` is in the desired signal's units, squared."""

    mu: float
    mse: float
    coefficients: Floats
    """The filter in the Laguerre basis."""
    remainder: float
    """The error's correlation with the next Laguerre element, which the filter lacks."""

    @property
    def weights(self) -> Floats:
        """w0 to wK. At high order they can be far too large for LMS or for hardware."""
        return gamma_weights(self.coefficients, self.mu)

    @property
    def slope(self) -> float:
        """The derivative of `mse` by μ, with the weights kept at their best."""
        order = len(self.coefficients) - 1
        return 2 * order * self.coefficients[-1] * self.remainder / (self.mu * (2 - self.mu))


class Problem(ABC):
    """A desired signal to be matched by a gamma filter of `order`."""

    order: int
    power: float
    """The desired signal's mean square, which is the error of zero weights."""
    lowest_mu: float
    """Where a profile starts unless told otherwise."""

    @abstractmethod
    def moments(self, mu: float) -> tuple[Floats, Floats]:
        """Mean products of Laguerre elements 0 to order + 1: with each other, and with d."""

    def solve(self, mu: float) -> Solution:
        """The weights of least mean square error at this μ.

        Args:
            mu: μ, from 0 to 2.

        Raises:
            InputError: If the memory is not stable at `mu`.
        """
        products, cross = self.moments(mu)
        gram, target = products[:-1, :-1], cross[:-1]
        best = best_mixture(gram, target)
        remainder = float(cross[-1] - products[-1, :-1] @ best)
        return Solution(float(mu), mixture_mse(best, gram, target, self.power), best, remainder)

    def mse(self, mu: float, weights: ArrayLike) -> float:
        """The mean square error of the filter frozen at this μ and these weights.

        Args:
            mu: μ, from 0 to 2.
            weights: w0 to wK.

        Raises:
            InputError: If the memory is not stable at `mu`.
        """
        products, cross = self.moments(mu)
        coefficients = laguerre_coefficients(np.asarray(weights, dtype=np.float64), mu)
        return mixture_mse(coefficients, products[:-1, :-1], cross[:-1], self.power)

    def tap_moments(self, mu: float) -> tuple[Floats, Floats]:
        """Mean products of taps 0 to order + 1: with each other, and with d.

        Args:
            mu: μ, from 0 to 2.

        Raises:
            InputError: If the memory is not stable at `mu`.
        """
        products, cross = self.moments(mu)
        basis = laguerre_coefficients(np.eye(len(cross)), mu)
        with np.errstate(over="ignore", invalid="ignore"):
            return basis.T @ products @ basis, basis.T @ cross


class PlantProblem(Problem):
    """A plant b(z) / a(z) driven by white noise of variance 1, in closed form.

    Args:
        order: K, the number of stages.
        b: The numerator; alone, an impulse response.
        a: The denominator.
        noise: The variance of noise added to the plant's output.

    Raises:
        InputError: If the plant does not settle.
    """

    def __init__(self, order: int, b: ArrayLike, a: ArrayLike = (1.0,), *, noise: float = 0.0):
        from scipy.signal import lfilter, unit_impulse

        top, bottom = np.atleast_1d(b), np.atleast_1d(a)
        radius = np.abs(np.roots(bottom)).max(initial=0.0)
        tail = memory_samples(len(bottom), 1 - radius) if radius < 1 else np.inf
        if tail > _MAX_RESPONSE:
            raise InputError(f"the plant has a pole of radius {radius:.9g}, so it does not settle")
        self._response = lfilter(top, bottom, unit_impulse(len(top) + int(tail)))
        self.order, self.lowest_mu = order, 2.0**-12
        self.power = float(self._response @ self._response) + noise

    def moments(self, mu: float) -> tuple[Floats, Floats]:
        cross = Ladder(self.order + 1, mu).project(self._response)
        return np.eye(self.order + 2), np.concatenate([self._response[:1], cross])


class DataProblem(Problem):
    """Least squares over the samples where `active` is true, with the taps run from sample 0.

    The result is exact, edges and gaps included, yet the record is filtered for no μ: the moments
    follow from its correlations, taken once, and the states where the active segments end.

    Args:
        order: K, the number of stages.
        u: The input.
        d: The desired signal.
        active: Which samples count; by default, all.

    Raises:
        InputError: If the signals differ in length or are not finite, or no sample is active.
    """

    def __init__(self, order: int, u: ArrayLike, d: ArrayLike, active: ArrayLike | None = None):
        self._u, self._d = np.asarray(u, dtype=np.float64), np.asarray(d, dtype=np.float64)
        self._active = np.ones(self._u.shape, bool) if active is None else np.asarray(active, bool)
        if self._u.ndim != 1 or not self._u.shape == self._d.shape == self._active.shape:
            raise InputError(
                "the input, the desired signal and the mask must be rows of one length, not "
                f"{self._u.shape}, {self._d.shape} and {self._active.shape}"
            )
        self._count = int(np.count_nonzero(self._active))
        if not self._count:
            raise InputError("no sample is active, so there is nothing to fit")
        self._edges = np.flatnonzero(np.diff(self._active, prepend=False, append=False))
        self.order = order
        self.lowest_mu = min(max(order / len(self._u), 2.0**-12), 2.0**-6)
        self._correlate(memory_samples(order + 1, self.lowest_mu))

    def _correlate(self, lags: int) -> None:
        """Mean of u[n]·u[n − lag] and of d[n]·u[n − lag] over the active n."""
        self._lags, lags = lags, min(lags, int(self._edges[-1]))
        sums = lagged_products(self._u, self._d, lags, self._active)
        self._auto, self._cross = sums / self._count
        self.power = float(np.einsum("n,n,n", self._active, self._d, self._d)) / self._count
        if not np.isfinite(self.power + self._auto[0]):
            raise InputError("the signals hold a value that is not finite, or too large to square")

    def correlations(self) -> tuple[Floats, Floats]:
        """The means of u[n]·u[n − lag] and of d[n]·u[n − lag], from lag 0 on."""
        return self._auto, self._cross

    def moments(self, mu: float) -> tuple[Floats, Floats]:
        return self.moments_of(Ladder(self.order + 1, mu))

    def moments_of(self, ladder: StateSpace) -> tuple[Floats, Floats]:
        """Mean products of the input and any system's states: with each other, and with d."""
        if self._lags < min(ladder.memory, len(self._u)):
            self._correlate(2 * ladder.memory)
        with_input = ladder.project(self._auto)
        states = ladder.states(self._u, self._edges)
        starts, stops = states[0::2], states[1::2]
        # Summing s[n + 1] s[n + 1]ᵀ over a segment gives the sum of s[n] s[n]ᵀ, moved by a sample.
        mixed = np.outer(ladder.transition @ with_input, ladder.feed)
        source = mixed + mixed.T + self._auto[0] * np.outer(ladder.feed, ladder.feed)
        source += (starts.T @ starts - stops.T @ stops) / self._count
        products = np.empty((len(ladder.feed) + 1,) * 2)
        products[1:, 1:] = ladder.accumulate(source)
        products[0] = products[:, 0] = np.concatenate([self._auto[:1], with_input])
        return products, np.concatenate([self._cross[:1], ladder.project(self._cross)])

    def means(self, mu: float) -> Floats:
        """The mean of Laguerre elements 0 to order over the active samples."""
        return self.means_of(Ladder(self.order, mu))

    def means_of(self, ladder: StateSpace) -> Floats:
        """The mean of the input and of any system's states over the active samples."""
        mean = self._u.mean(where=self._active)
        states = ladder.states(self._u, self._edges)
        source = ladder.feed * mean + (states[0::2] - states[1::2]).sum(axis=0) / self._count
        return np.append(mean, np.linalg.solve(np.eye(len(source)) - ladder.transition, source))
