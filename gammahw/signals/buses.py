"""The columns of a table or a dump, and buses: bit ranges, joining split bits, and signs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Floats

_RANGE = re.compile(r"(.+?) ?[\[(](-?\d{1,4})(?:(?::|\.\.| downto | to )(-?\d{1,4}))?[\])]")


@dataclass(frozen=True)
class Field:
    """A column's header and unit. It holds words in `radix`, times of day, or else numbers."""

    name: str
    unit: str = ""
    radix: int | None = None
    is_clock: bool = False


@dataclass(frozen=True, eq=False)
class TableColumn:
    """A column as far as its `fault`, with NaN for X or Z. `words` has bit patterns exactly."""

    field: Field
    values: Floats
    words: Sequence[float] | None = None
    fault: str = ""

    def integers(self) -> list[int]:
        """The exact values, with 0 for X or Z."""
        exact = self.values.tolist() if self.words is None else self.words
        return [int(word) if -np.inf < word < np.inf else 0 for word in exact]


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


def as_floats(values: Sequence[float]) -> Floats:
    """Numbers as an array. A word too wide for a float is clipped."""
    try:
        return np.array(values, dtype=np.float64)
    except OverflowError:
        return np.array([min(max(value, -1e300), 1e300) for value in values], dtype=np.float64)


def join_buses(columns: Sequence[TableColumn]) -> list[TableColumn]:
    """The columns, with the bits or slices of each bus as one. The highest index is the top bit."""
    buses: dict[str | int, list[tuple[Bits, TableColumn]]] = {}
    for at, column in enumerate(columns):
        part = bit_range(column.field.name, single=True)
        buses.setdefault(part.bus if part else at, []).append((part or Bits("", 0, 0), column))
    return [_joined(parts) for parts in buses.values()]


def _joined(parts: Sequence[tuple[Bits, TableColumn]]) -> TableColumn:
    whole = Bits(parts[0][0].bus, max(p.high for p, _ in parts), min(p.low for p, _ in parts))
    for part, column in parts:
        if part == whole:
            return column
    field = Field(f"{whole.bus}[{whole.high}:{whole.low}]", radix=2)
    present = {bit for part, _ in parts for bit in range(part.low, part.high + 1)}
    faults = [column.fault for _, column in parts if column.fault]
    if missing := set(range(whole.low, whole.high)) - present:
        faults.append(f"the bus {field.name} lacks bit {max(missing)}: capture all of its bits")
    size = min(len(column.values) for _, column in parts)
    words, unknown = np.zeros(size, dtype=object), np.zeros(size, dtype=bool)
    for part, column in parts:
        pattern = np.array(column.integers()[:size], dtype=object) % (1 << part.bits)
        words |= pattern << (part.low - whole.low)
        unknown |= np.isnan(column.values[:size])
    values = np.where(unknown, np.nan, as_floats(words.tolist()))
    return TableColumn(field, values, words.tolist(), faults[0] if faults else "")


def bus_samples(column: TableColumn) -> Floats:
    """A column as a signal. The words of a bus are two's complement unless printed as unsigned.

    A radix says only how the bus was displayed. So the other reading is taken where this one leaps
    from end to end of the range and the other never does, as with an offset-binary converter.
    """
    unsigned, bus = column.values, bit_range(column.field.name)
    if column.words is None or not bus or not 1 < bus.bits <= 64 or unsigned.min(initial=0) < 0:
        return unsigned
    span = 2.0**bus.bits
    signed = as_floats([word - (word >> (bus.bits - 1) << bus.bits) for word in column.integers()])
    usual, other = (unsigned, signed) if column.field.radix == 10 else (signed, unsigned)
    leaps = [abs(np.diff(reading)).max(initial=0) > 0.875 * span for reading in (usual, other)]
    return other if leaps == [True, False] and len(np.unique(usual)) > 2 else usual
