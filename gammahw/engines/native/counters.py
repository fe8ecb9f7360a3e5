"""Reads the peaks and overflow counts that a kernel's casts leave in its frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats, Ints
from gammahw.engines.native.ir import DOUBLE
from gammahw.graph.ops import Each, lsb


@dataclass(frozen=True)
class Counter:
    """Where one cast keeps its peaks, in LSBs, and as many counts of overflows.

    Attributes:
        scalar: The type of the peaks, which have no sign. It says which table has them.
        count: Words, which one call of a kernel is too short to fill.
    """

    signal: str | None
    fractions: Each
    scalar: str
    peak: slice
    count: slice


class Counters:
    """The places of all counters, sorted by signal so that one reduction reads them."""

    def __init__(self, counters: Sequence[Counter]) -> None:
        slots = [
            (counter, slot)
            for counter in sorted(counters, key=lambda counter: counter.signal or "")
            for slot in range(counter.peak.stop - counter.peak.start)
        ]
        # A port without a format, such as `freeze`, has None for its signal.
        signals = [counter.signal or "" for counter, _ in slots]
        self._signals = list(dict.fromkeys(signals))
        self._starts = [signals.index(signal) for signal in self._signals]
        self.counts = np.array([counter.count.start + slot for counter, slot in slots])
        """The words that count overflows."""
        self._peaks = np.array([counter.peak.start + slot for counter, slot in slots])
        scalars = np.array([counter.scalar for counter, _ in slots])
        self._kinds = [np.flatnonzero(scalars == scalar) for scalar in ("i32", "i64", DOUBLE)]
        self._lsbs = lsb(np.array([counter.fractions for counter, _ in slots]).T)[:, None]

    def read(
        self, cells: Ints, words: NDArray[Any], counts: Ints
    ) -> tuple[dict[str, Floats], dict[str, Ints]]:
        """Peaks and overflows by signal. Each argument has the shape (variants, runs, places)."""
        sizes = np.empty(counts.shape)
        tables: list[NDArray[Any]] = [words.view("u4"), cells.view("u8"), cells.view("f8")]
        for chosen, table in zip(self._kinds, tables, strict=True):
            sizes[..., chosen] = table[..., self._peaks[chosen]]
        peaks = np.maximum.reduceat(sizes * self._lsbs, self._starts, axis=-1).transpose(2, 0, 1)
        totals = np.add.reduceat(counts, self._starts, axis=-1).transpose(2, 0, 1)
        names = self._signals
        return dict(zip(names, peaks, strict=True)), dict(zip(names, totals, strict=True))
