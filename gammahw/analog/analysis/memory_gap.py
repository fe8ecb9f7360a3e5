"""The discrete memory beside the continuous one of the same mean depth, in closed form."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Complexes, Floats
from gammahw.design import Design
from gammahw.reference import continuous, discrete

AGREEMENT = 0.02
"""The fraction of its peak gain within which a response counts as the same in both memories."""
_MAX_KERNEL_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class MemoryGap:
    """Responses have a row for each tap and a last one for the weighted sum."""

    order: int
    mu: float
    sample_rate: float
    hertz: Floats
    discrete: Complexes
    continuous: Complexes

    @classmethod
    def of(cls, design: Design, sample_rate: float) -> "MemoryGap":
        """The two memories of a design whose μ and weights are filled in."""
        memory = design.require_filter("a memory")
        order, mu, weights = memory.order, memory.mu or 1.0, np.array(memory.weights)
        cycles = np.geomspace(mu / order / 200, 0.5, 600)
        with np.errstate(all="ignore"):
            responses = [
                np.vstack([rows, weights @ rows])
                for rows in (
                    discrete.frequency_response(order, mu, cycles),
                    continuous.frequency_response(order, mu, cycles),
                )
            ]
        return cls(order, mu, sample_rate, cycles * sample_rate, *responses)

    @property
    def depth(self) -> float:
        """In seconds."""
        return discrete.depth(self.order, self.mu) / self.sample_rate

    @property
    def gaps(self) -> Floats:
        """The distance between the complex gains, as a fraction of the discrete one's peak."""
        peaks = np.abs(self.discrete).max(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            return np.abs(self.discrete - self.continuous) / np.where(peaks > 0, peaks, 1.0)

    @property
    def agrees_up_to(self) -> Floats:
        """For each row, the frequency below which the gap stays within `AGREEMENT`."""
        within = np.logical_and.accumulate(self.gaps <= AGREEMENT, axis=1)
        return np.where(within, self.hertz, 0.0).max(axis=1)

    def kernels(self) -> tuple[Floats, Floats, Floats | None]:
        """Lags in samples with the continuous kernels there, and the discrete ones at every lag.

        Those are None for a memory so deep that the two could not be told apart.
        """
        samples = math.ceil(
            (self.order + 4 * math.sqrt(self.order) + 2) / min(self.mu, 2 - self.mu)
        )
        lags = np.linspace(0, samples, 600)
        smooth = continuous.kernels(self.order, self.mu, lags)
        if samples * self.order > _MAX_KERNEL_VALUES:
            return lags, smooth, None
        return lags, smooth, discrete.kernels(self.order, self.mu, samples + 1)
