"""A kernel's memory: its parameters, state and counters, as 64-bit cells for each run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gammahw.arrays import Ints
from gammahw.engines.native.ir import DOUBLE, Reg, type_bits
from gammahw.engines.native.lanes import Array, Lanes

COUNTDOWN, LEFT, EVERY = range(3)
"""The first cells: samples to the end of this block, of the run, and in a whole block."""
LINE = 8
"""Cells in a cache line."""


class Frame:
    """Hands out cells while code is written. Cell c of lane r is at `c * runs + r`."""

    def __init__(self, lanes: Lanes, variants: int, *, literal: bool) -> None:
        self.lanes = lanes
        self.variants = variants
        self.literal = literal
        """Constants go into the code rather than into cells."""
        self.kept: list[Any] = []
        """Arrays whose addresses are in the cells."""
        self._columns: list[Ints] = []
        self._cells = 0
        self.reserve(3)

    def table(self) -> Ints:
        """What every cell starts as: a row for each variant."""
        self.reserve(0, aligned=True)
        return np.concatenate(self._columns, axis=1)

    def reserve(self, count: int, *, aligned: bool = False) -> slice:
        """Cells that start at 0."""
        if aligned:
            self.reserve(-self._cells % max(LINE // self.lanes.runs, 1))
        return self._add(np.zeros((self.variants, count), dtype=np.int64))

    def _add(self, columns: Ints) -> slice:
        self._columns.append(columns)
        self._cells += columns.shape[1]
        return slice(self._cells - columns.shape[1], self._cells)

    def pointer(self, cell: int) -> Reg:
        return self.lanes.function.at(Reg("%frame", "ptr"), cell * self.lanes.runs)

    def read(self, cells: slice, scalar: str) -> Array:
        stored = scalar if scalar == DOUBLE else "i64"
        array = self.lanes.load(self.pointer(cells.start), cells.stop - cells.start, stored)
        return self.lanes.resize(array, scalar)

    def write(self, cells: slice, array: Array) -> None:
        stored = array if array.scalar == DOUBLE else self.lanes.resize(array, "i64")
        self.lanes.store(stored, self.pointer(cells.start))

    def constant(self, rows: Sequence[Any] | Any, scalar: str, *, literal: bool = False) -> Array:
        """A number, or a row of numbers, for each variant."""
        values = np.asarray(rows, dtype=object).reshape(self.variants, -1)
        if literal or self.literal:
            return self.lanes.constant(values[0].tolist(), scalar)
        if scalar == DOUBLE:
            return self.read(self._add(values.astype(np.float64).view(np.int64)), DOUBLE)
        if type_bits(scalar) <= 64:
            return self.read(self._add(values.astype(np.int64)), scalar)
        function, narrower = self.lanes.function, f"i{type_bits(scalar) - 64}"

        def joined(low: Reg, high: Reg) -> Reg:
            moved = function.binary("shl", function.resize(high, scalar), 64)
            return function.binary("or", moved, function.convert("zext", low, scalar))

        low = (values + (1 << 63)) % (1 << 64) - (1 << 63)
        return self.lanes.map(
            joined, self.constant(low, "i64"), self.constant(values >> 64, narrower)
        )

    def data(self, array: Any) -> Reg:
        """A pointer to an array that all variants share."""
        self.kept.append(np.ascontiguousarray(array))
        address = np.full((self.variants, 1), self.kept[-1].ctypes.data, dtype=np.int64)
        return self.lanes.function.load(self.pointer(self._add(address).start), "ptr")
