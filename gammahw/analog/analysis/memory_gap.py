"""The discrete memory beside its continuous twin. The gamma memory has closed forms."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Complexes, Floats
from gammahw.design import Design
from gammahw.errors import required
from gammahw.memories import Memory, Values, memory_of
from gammahw.memories.base import impulse_responses
from gammahw.memories.gamma import Gamma
from gammahw.reference import continuous, discrete
from gammahw.resolvent import resolve

AGREEMENT = 0.02
"""The fraction of its peak gain within which a response counts as the same in both memories."""
_MAX_KERNEL_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class MemoryGap:
    """Responses have a row for each tap and a last one for the weighted sum."""

    memory: Memory
    values: Values
    sample_rate: float
    hertz: Floats
    discrete: Complexes
    continuous: Complexes

    @classmethod
    def of(cls, design: Design, sample_rate: float) -> "MemoryGap":
        """The two memories of a design whose μ and weights are filled in."""
        memory, table = memory_of(design), design.require_filter("a memory")
        values, weights = memory.values(table), np.array(table.weights)
        twin = memory.twin(values)
        cycles = np.geomspace(twin.rate / memory.order / 200, 0.5, 600)
        if twin.pitch > 1:
            peak = twin.rate * (twin.pitch + np.linspace(-4, 4, 81)) / (2 * math.pi)
            cycles = np.union1d(cycles, np.clip(peak, cycles[0], 0.5))
        with np.errstate(all="ignore"):
            responses = [np.vstack([r, weights @ r]) for r in _responses(memory, values, cycles)]
        return cls(memory, values, sample_rate, cycles * sample_rate, *responses)

    @property
    def order(self) -> int:
        return self.memory.order

    @property
    def mu(self) -> float:
        return self.values["mu"]

    @property
    def depth(self) -> float:
        """In seconds."""
        return self.memory.depth(self.values) / self.sample_rate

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
        if not isinstance(self.memory, Gamma):
            return self._state_space_kernels()
        samples = math.ceil(
            (self.order + 4 * math.sqrt(self.order) + 2) / min(self.mu, 2 - self.mu)
        )
        lags = np.linspace(0, samples, 600)
        smooth = continuous.kernels(self.order, self.mu, lags)
        if samples * self.order > _MAX_KERNEL_VALUES:
            return lags, smooth, None
        return lags, smooth, discrete.kernels(self.order, self.mu, samples + 1)

    def _state_space_kernels(self) -> tuple[Floats, Floats, Floats | None]:
        from scipy.linalg import expm

        memory, values = self.memory, self.values
        samples = memory.filling_samples(values)
        a, b = required(memory.continuous(values, 1.0), "a continuous memory")
        lags = np.linspace(0, samples, 2000)
        smooth = impulse_responses((expm(a * lags[1]), b), len(lags) + 1)[:, 1:]
        sampled = samples * self.order <= _MAX_KERNEL_VALUES
        kernels = memory.kernels(values, samples + 1) if sampled else None
        return lags, np.pad(smooth, ((1, 0), (0, 0))), kernels


def _responses(memory: Memory, values: Values, cycles: Floats) -> list[Complexes]:
    """The gains of x0 to xK in the discrete memory, and in the continuous one."""
    sampled = memory.gains(values, cycles)
    if isinstance(memory, Gamma):
        return [sampled, continuous.frequency_response(memory.order, values["mu"], cycles)]
    a, b = required(memory.continuous(values, 1.0), "a continuous memory")
    taps = resolve(a, b[:, None], np.asarray(2j * np.pi * cycles))[: memory.order, 0]
    return [sampled, np.vstack([np.ones(len(cycles)), taps])]
