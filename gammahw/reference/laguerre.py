"""The orthonormal Laguerre basis, which spans the same filters as the gamma taps.

With a = 1 − μ, element 0 is the input and element k is √(1 − a²) z⁻¹ / (1 − a z⁻¹) · A^(k−1),
where A = (z⁻¹ − a) / (1 − a z⁻¹) is all-pass. The taps' own correlation matrix is singular in
floating point at high order; in this basis it is as well conditioned as the input's spectrum.
"""

import math

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.recurrence import prefix_scan
from gammahw.reference.discrete import require_stable

_LEVELS = 7
_BLOCK = 1 << _LEVELS
_FORGOTTEN = 1e-15


def memory_samples(order: int, mu: float) -> int:
    """A lag past which every element's impulse response is lost in rounding."""
    return math.ceil((2 * order + 16 * order ** (1 / 3) + 30) / min(mu, 2 - mu))


def gamma_weights(coefficients: Floats, mu: float) -> Floats:
    """The tap weights of a filter given in this basis. They can grow as 3^order."""
    # Element k is √((2 − μ) / μ) · G · A^(k−1), and A = (2 − μ) G − (1 − μ).
    return _substituted(coefficients, mu - 1, 2 - mu, math.sqrt((2 - mu) / mu))


def laguerre_coefficients(weights: Floats, mu: float) -> Floats:
    """The filter with these tap weights, in this basis."""
    return _substituted(weights, (1 - mu) / (2 - mu), 1 / (2 - mu), math.sqrt(mu / (2 - mu)))


def _substituted(values: Floats, constant: float, slope: float, gain: float) -> Floats:
    """Horner's rule: `values[1:]` as a polynomial in (constant + slope·x), expanded in x."""
    expanded = np.zeros_like(values, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        for value in values[:0:-1]:
            expanded[1:] = constant * expanded[1:] + slope * expanded[:-1]
            expanded[1] += value
        expanded *= gain
    expanded[0] = values[0]
    return expanded


class StateSpace:
    """A state s with s[n + 1] = transition · s[n] + feed · u[n].

    Past a lag of `memory` samples, its impulse response is lost in rounding.
    """

    def __init__(self, transition: Floats, feed: Floats, memory: int) -> None:
        self.transition, self.feed, self.memory = transition, feed, memory
        self._powers = [self.transition]
        while len(self._powers) <= _LEVELS or 1 << len(self._powers) < self.memory:
            square = self._powers[-1] @ self._powers[-1]
            square[np.abs(square) < _FORGOTTEN**4] = 0  # subnormal numbers are very slow
            self._powers.append(square)
        responses = self.feed[None]
        for power in self._powers[:_LEVELS]:
            responses = np.concatenate([responses @ power.T, responses])
        self._responses = responses

    def states(self, u: Floats, positions: Ints) -> Floats:
        """The state at each of the ascending `positions`, from rest, one a row.

        Only the samples that the memory still holds are read, each once.
        """
        whole, part = np.divmod(positions, _BLOCK)
        first = np.maximum(whole - self.memory // _BLOCK - 1, 0)
        first[1:] = np.maximum(first[1:], whole[:-1])
        counts = whole - first
        ends = np.cumsum(counts)
        blocks = u[: whole[-1] * _BLOCK].reshape(-1, _BLOCK)
        if ends[-1] < len(blocks):
            blocks = blocks[np.repeat(whole - ends, counts) + np.arange(ends[-1])]
        scanned = np.concatenate([np.zeros((1, len(self.feed))), blocks @ self._responses])
        prefix_scan(scanned, (power.T for power in self._powers[_LEVELS:]))
        states = scanned[ends]
        if part.any():
            for level, power in enumerate(self._powers[:_LEVELS]):
                states = np.where((part >> level & 1)[:, None], states @ power.T, states)
            back = np.arange(-_BLOCK, 0)
            recent = u[np.maximum(positions[:, None] + back, 0)]
            states += np.where(back >= -part[:, None], recent, 0.0) @ self._responses
        return states

    def project(self, sequence: Floats) -> Floats:
        """Each element's impulse response, summed against `sequence` from lag 1 on.

        Several sequences, one a row, give a row each.
        """
        lags = sequence[..., 1 : self.memory + 1]
        *rows, count = lags.shape
        backwards = np.concatenate([np.zeros((*rows, -count % _BLOCK)), lags[..., ::-1]], axis=-1)
        folded = backwards.reshape(*rows, -1, _BLOCK) @ self._responses
        for power in self._powers[_LEVELS:]:
            if folded.shape[-2] > 1:
                odd = folded.shape[-2] % 2
                pairs = folded[..., odd::2, :] @ power.T + folded[..., odd + 1 :: 2, :]
                folded = np.concatenate([folded[..., :odd, :], pairs], axis=-2)
        return folded.sum(axis=-2)

    def accumulate(self, source: Floats) -> Floats:
        """The X with X = transition · X · transitionᵀ + source, by repeated doubling."""
        for power in self._powers:
            source = source + power @ source @ power.T
        return source


class Ladder(StateSpace):
    """Laguerre elements 1 to `order`."""

    def __init__(self, order: int, mu: float) -> None:
        require_stable(mu)
        super().__init__(*ladder_system(order, mu), memory_samples(order, mu))


def ladder_system(order: int, mu: float) -> tuple[Floats, Floats]:
    """The transition and the feed of Laguerre elements 1 to `order`."""
    pole, scale = 1 - mu, mu * (2 - mu)
    alternating = (-pole) ** np.arange(order)
    below = np.subtract.outer(np.arange(order), np.arange(order))
    transition = np.where(below > 0, scale * alternating[below - 1], 0.0) + pole * np.eye(order)
    return transition, math.sqrt(scale) * alternating
