"""A kernel's memory: its parameters, state and counters, for each run.

It is two tables: 64-bit cells, and 32-bit words that vectors of 32-bit lanes take as they lie.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.engines.native.ir import DOUBLE, Reg, type_bits
from gammahw.engines.native.lanes import Array, Constant, Lanes

COUNTDOWN, LEFT, EVERY = range(3)
"""The first cells: samples to the end of this block, of the run, and in a whole block."""
_LINE_BYTES = 64


class Table:
    """Hands out places while code is written. Place p of lane r is at `p * runs + r`."""

    def __init__(self, lanes: Lanes, variants: int, argument: str, scalar: str) -> None:
        self._lanes, self._variants = lanes, variants
        self._base, self._scalar = Reg(argument, "ptr"), scalar
        self._dtype = np.dtype(f"int{type_bits(scalar)}")
        self._filled: list[tuple[slice, NDArray[Any]]] = []
        self._size = 0

    def start(self) -> NDArray[Any]:
        """What every place starts as: a row for each variant."""
        table = np.zeros((self._variants, self.reserve(0, aligned=True).stop), self._dtype)
        for places, columns in self._filled:
            table[:, places] = columns
        return table

    def reserve(self, count: int, *, aligned: bool = False) -> slice:
        """Places that start at 0. If `aligned`, the first is at the start of a cache line."""
        if aligned:
            self._size += -self._size % max(
                _LINE_BYTES // self._dtype.itemsize // self._lanes.runs, 1
            )
        self._size += count
        return slice(self._size - count, self._size)

    def fill(self, columns: NDArray[Any]) -> slice:
        """Places that start with a row for each variant."""
        self._filled.append((self.reserve(columns.shape[1]), columns))
        return self._filled[-1][0]

    def pointer(self, place: int) -> Reg:
        return self._lanes.function.at(self._base, place * self._lanes.runs, self._scalar)


class Frame:
    """The tables of one kernel, and the constants that it reads from them."""

    def __init__(self, lanes: Lanes, variants: int, *, literal: bool) -> None:
        self.lanes = lanes
        self.variants = variants
        self.literal = literal
        """Constants go into the code rather than into the tables."""
        self.kept: list[Any] = []
        """Arrays whose addresses are in the cells."""
        self.cells = Table(lanes, variants, "%frame", "i64")
        self.words = Table(lanes, variants, "%words", "i32")
        self.cells.reserve(3)

    def table(self, scalar: str) -> Table:
        """The table whose places are as wide as a lane of 32 or 64 bits."""
        return self.words if scalar == "i32" else self.cells

    def read(self, places: slice, scalar: str) -> Array:
        pointer = self.table(scalar).pointer(places.start)
        return self.lanes.load(pointer, places.stop - places.start, scalar)

    def write(self, places: slice, array: Array) -> None:
        self.lanes.store(array, self.table(array.scalar).pointer(places.start))

    def constant(self, rows: Sequence[Any] | Any, scalar: str, *, literal: bool = False) -> Array:
        """A number, or a row of numbers, for each variant."""
        values = np.asarray(rows, dtype=object).reshape(self.variants, -1)
        if literal or self.literal:
            made = partial(self._in_code, values[0].tolist())
        else:
            made = partial(self._in_table, values, {})
        return Constant(values.shape[1], scalar, made)

    def _in_code(self, values: list[Any], scalar: str) -> Array:
        return self.lanes.constant([_wrapped(value, scalar) for value in values], scalar)

    def _in_table(self, values: NDArray[Any], places: dict[str, slice], scalar: str) -> Array:
        if type_bits(scalar) > 64:
            return self._joined(values, scalar)
        table = self.table(scalar)
        if scalar not in places:
            if scalar == DOUBLE:
                places[scalar] = table.fill(values.astype(np.float64).view(np.int64))
            else:
                places[scalar] = table.fill(_wrapped(values, scalar))
        pointer = table.pointer(places[scalar].start)
        return self.lanes.load(pointer, values.shape[1], scalar, constant=True)

    def _joined(self, values: NDArray[Any], scalar: str) -> Array:
        """Integers that are wider than a cell."""
        function, narrower = self.lanes.function, f"i{type_bits(scalar) - 64}"

        def joined(low: Reg, high: Reg) -> Reg:
            moved = function.binary("shl", function.resize(high, scalar), 64)
            return function.binary("or", moved, function.convert("zext", low, scalar))

        return self.lanes.map(
            joined, self.constant(values, "i64"), self.constant(values >> 64, narrower)
        )

    def data(self, array: Any) -> Reg:
        """A pointer to an array that all variants share."""
        self.kept.append(np.ascontiguousarray(array))
        address = np.full((self.variants, 1), self.kept[-1].ctypes.data, dtype=np.int64)
        return self.lanes.function.load(self.cells.pointer(self.cells.fill(address).start), "ptr")


def _wrapped(values: Any, scalar: str) -> Any:
    """Numbers as a lane holds them: an integer loses the bits that do not fit."""
    if scalar == DOUBLE:
        return values
    half = 1 << type_bits(scalar) - 1
    return (values + half) % (2 * half) - half
