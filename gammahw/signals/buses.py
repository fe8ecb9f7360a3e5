"""The columns of a table or a dump, and buses: bit ranges, joining split bits, and signs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gammahw.arrays import Floats

_RANGE = re.compile(r"(.+?) ?[\[(](-?\d{1,4})(?:(?::|\.\.| downto | to )(-?\d{1,4}))?[\])]")


@dataclass(eq=False)
class TableColumn:
    """A column as far as its `fault`. With a `radix` its `cells` are exact words; X or Z is NaN."""

    name: str
    cells: Any
    radix: int | None = None
    fault: str = ""
    unit: str = ""
    is_clock: bool = False

    @cached_property
    def values(self) -> Floats:
        """The cells as an array. A word too wide for a float is clipped."""
        cells = [min(max(word, -1e300), 1e300) for word in self.cells] if self.radix else self.cells
        return np.asarray(cells, dtype=np.float64)

    def words(self, *, signed: bool = False) -> list[int]:
        """The exact values, with 0 for X or Z. If `signed`, a bus's top bit is its sign."""
        words = [int(word) if -np.inf < word < np.inf else 0 for word in self.cells]
        if signed and (bus := bit_range(self.name)):
            return [word - (1 << bus.bits) if word >> bus.bits - 1 == 1 else word for word in words]
        return words


class Bits(NamedTuple):
    """The bits `high` down to `low` of a bus."""

    bus: str
    high: int
    low: int

    @property
    def bits(self) -> int:
        return self.high - self.low + 1


def bit_range(name: str, *, single: bool = False) -> Bits | None:
    """The range in `u[15:0]`, `u[15..0]` or `u(0 downto -15)`; with `single`, in `u[3]` too."""
    match = _RANGE.fullmatch(name)
    if not match or not (match[3] or single):
        return None
    ends = int(match[2]), int(match[3] or match[2])
    return Bits(match[1], max(ends), min(ends))


def join_buses(columns: Sequence[TableColumn]) -> list[TableColumn]:
    """The columns, with the bits or slices of each bus as one. The highest index is the top bit."""
    buses: dict[str | int, list[tuple[Bits, TableColumn]]] = {}
    for at, column in enumerate(columns):
        part = bit_range(column.name, single=True)
        buses.setdefault(part.bus if part else at, []).append((part or Bits("", 0, 0), column))
    return [_joined(parts) for parts in buses.values()]


def _joined(parts: Sequence[tuple[Bits, TableColumn]]) -> TableColumn:
    whole = Bits(parts[0][0].bus, max(p.high for p, _ in parts), min(p.low for p, _ in parts))
    for part, column in parts:
        if part == whole:
            return column
    name = f"{whole.bus}[{whole.high}:{whole.low}]"
    present = {bit for part, _ in parts for bit in range(part.low, part.high + 1)}
    faults = [column.fault for _, column in parts if column.fault]
    if missing := set(range(whole.low, whole.high)) - present:
        faults.append(f"the bus {name} lacks bit {max(missing)}: capture all of its bits")
    size = min(len(column.cells) for _, column in parts)
    words, unknown = np.zeros(size, dtype=object), np.zeros(size, dtype=bool)
    for part, column in parts:
        pattern = np.array(column.words()[:size], dtype=object) % (1 << part.bits)
        words |= pattern << (part.low - whole.low)
        unknown |= np.isnan(column.values[:size])
    words[unknown] = np.nan
    return TableColumn(name, words.tolist(), 2, faults[0] if faults else "")


def bus_samples(column: TableColumn) -> Floats:
    """A column as a signal. The words of a bus are two's complement unless printed as unsigned.

    A radix says only how the bus was displayed. So the other reading is taken where this one leaps
    from end to end of the range and the other never does, as with an offset-binary converter.
    """
    unsigned, bus = column.values, bit_range(column.name)
    if not (column.radix and bus and 1 < bus.bits <= 64) or unsigned.min(initial=0) < 0:
        return unsigned
    signed = TableColumn(column.name, column.words(signed=True), 10).values
    usual, other = (unsigned, signed) if column.radix == 10 else (signed, unsigned)
    leaps = [abs(np.diff(read)).max(initial=0) > 0.875 * 2**bus.bits for read in (usual, other)]
    return other if leaps == [True, False] and len(np.unique(usual)) > 2 else usual
