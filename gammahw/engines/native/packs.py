"""The memory of a job's runs, in packs of as many as a kernel takes side by side."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Ints
from gammahw.engines.native.kernel import Kernel
from gammahw.engines.native.vectors import aligned

_GAP = 512
"""Bytes between packs, which threads write at once: a core fetches lines near those it uses."""


class Packs:
    """A kernel's arguments for each pack. The last run fills what is left of the last pack.

    What goes in and comes out has the shape (variants, runs, places). Within, variants of one run
    are neighbours, so that they read its samples from the cache.
    """

    def __init__(self, kernel: Kernel, cells: Ints, words: NDArray[Any], cursors: Ints) -> None:
        self._variants, self._runs = cells.shape[:2]
        self._lanes, self._counters = kernel.runs, kernel.counters.counts
        self.count = -(-self._variants * self._runs // kernel.runs)
        self._jobs = np.arange(self.count * kernel.runs)
        self._word_jobs = self._jobs.reshape(self.count, -1)[:, kernel.word_runs].ravel()
        self._cells = self._packed(cells, self._jobs)
        self._words = self._packed(words, self._word_jobs)
        self._cursors = self._packed(cursors, self._jobs)
        self._counts = np.zeros((self.count, len(self._counters), kernel.runs), dtype=np.int64)

    def addresses(self, pack: int) -> list[int]:
        """Where a pack's cells, words and cursors start."""
        return [table[pack].ctypes.data for table in (self._cells, self._words, self._cursors)]

    def carry_counts(self, pack: int) -> None:
        """Empty a pack's counts of overflows, before their 32 bits run out."""
        self._counts[pack] += self._words[pack, self._counters]
        self._words[pack, self._counters] = 0

    def unpacked(self) -> tuple[Ints, NDArray[Any], Ints]:
        """The cells, the words, and the whole counts of overflows."""
        places, counts = self._word_jobs.argsort(), self._counts + self._words[:, self._counters]
        cells = self._unpacked(self._cells, self._jobs)
        return cells, self._unpacked(self._words, places), self._unpacked(counts, places)

    def _packed(self, table: NDArray[Any], jobs: Ints) -> NDArray[Any]:
        """As (packs, places, lanes), from the start of a cache line."""
        run, variant = np.divmod(np.minimum(jobs, self._variants * self._runs - 1), self._variants)
        rows = table[variant, run].reshape(self.count, self._lanes, -1)
        places = rows.shape[-1]
        spare = _GAP // (rows.itemsize * self._lanes) if self._lanes > 1 else 0
        memory = aligned(self.count * (places + spare) * self._lanes * rows.itemsize // 8)
        memory = memory.view(rows.dtype).reshape(self.count, -1, self._lanes)[:, :places]
        memory.transpose(0, 2, 1)[:] = rows
        return memory

    def _unpacked(self, memory: NDArray[Any], places: Ints) -> NDArray[Any]:
        rows = memory.transpose(0, 2, 1).reshape(len(places), -1)
        jobs = rows[places[: self._variants * self._runs]]
        return jobs.reshape(self._runs, self._variants, -1).swapaxes(0, 1)
