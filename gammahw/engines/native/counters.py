"""Reads the peaks and overflow counts that a kernel's casts leave in its frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.graph.ops import Each, lsb


@dataclass(frozen=True)
class Counter:
    """Where one cast keeps its peaks, as doubles in LSBs, and as many counts of overflows."""

    signal: str | None
    fractions: Each
    peak: slice
    count: slice


class Counters:
    """The cells of all counters, sorted by signal so that one reduction reads them."""

    def __init__(self, counters: Sequence[Counter]) -> None:
        ordered = sorted(counters, key=lambda counter: counter.signal or "")
        owners = [c for c in ordered for _ in range(c.peak.start, c.peak.stop)]
        # A port without a format, such as `freeze`, has None for its signal.
        _, self._starts = np.unique([c.signal or "" for c in owners], return_index=True)
        self._signals = [owners[start].signal or "" for start in self._starts]
        self._peaks = np.concatenate([np.r_[counter.peak] for counter in ordered])
        self._counts = np.concatenate([np.r_[counter.count] for counter in ordered])
        self._lsbs = lsb(np.stack([counter.fractions for counter in owners], axis=-1))[:, None]

    def read(self, cells: Ints) -> tuple[dict[str, Floats], dict[str, Ints]]:
        """Peaks and overflows by signal, from cells of shape (variants, runs, cells)."""
        sizes = cells[..., self._peaks].view(np.float64) * self._lsbs
        peaks = np.maximum.reduceat(sizes, self._starts, axis=-1).transpose(2, 0, 1)
        counts = np.add.reduceat(cells[..., self._counts], self._starts, axis=-1).transpose(2, 0, 1)
        names = self._signals
        return dict(zip(names, peaks, strict=True)), dict(zip(names, counts, strict=True))
