"""What the headers and cells of a captured trace mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gammahw.arrays import Bools, Floats, Ints
from gammahw.codegen.ports import Hardware, Port
from gammahw.errors import InputError, unknown
from gammahw.hwverify.exports import RESTART
from gammahw.hwverify.wiring import HANDSHAKE
from gammahw.signals.cells import decimal_mark, number

CONTROL = "control"
"""The test bench's own file, whose lowest bit asks for a reset."""

_ALSO = {"in_u": ("input",), "in_d": ("desired",), "clk": ("clock",), "out_valid": ("valid",)}
_PATTERN = re.compile(r"(?:0|[0-9]*'s?)([xhb])([0-9a-fxzu?_-]+)", re.IGNORECASE)
_UNKNOWN = re.compile(r"[xzu?]+|[+-]?(nan|inf|infinity)", re.IGNORECASE)
_HUGE = 1 << 61


class Headers:
    """Gives each header's label: a port's name, or `NAME[i]` for one element of it."""

    def __init__(self, hardware: Hardware, names: Mapping[str, str]) -> None:
        labels = {name: name for name in (*HANDSHAKE, RESTART, CONTROL)}
        for port in hardware.ports.values():
            for alias in (port.name, port.key, port.name.removeprefix("out_")):
                labels[alias] = port.name
                for at in range(port.count if port.shape else 0):
                    labels |= {f"{alias}{end}": port.label(at) for end in (at, f"_{at}", f"[{at}]")}
        labels |= {alias: name for name, also in _ALSO.items() if name in labels for alias in also}
        for ours in names.keys() - labels.keys():
            raise InputError(f"--port OURS=YOURS: {unknown('port', ours, set(labels.values()))}")
        self.given = {theirs.lower(): labels[ours] for ours, theirs in names.items() if theirs}
        renamed = {labels[ours] for ours in names}
        self._labels = {
            a: label for a, label in labels.items() if label not in renamed
        } | self.given
        self.label = cache(self._label)

    def _label(self, header: str) -> str | None:
        """Letter case, a bit range, a unit and the path of scopes ahead of a name do not count."""
        whole = " ".join(header.lower().split())
        name = re.sub(r" ?(\[\d+:\d+\]|\([^()]*\))$", "", whole[-300:])
        ends = [name[found.end() :] for found in re.finditer("^|[./]", name)]
        return next(filter(None, map(self._labels.get, [whole, *ends])), None)


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers as they were written. `words` has them exactly, if they are bit patterns or wide."""

    numbers: Floats
    unknown: Bools
    words: Sequence[int] | None = None

    @classmethod
    def parse(cls, cells: Sequence[str], label: str, *, wide: bool = False) -> "Column":
        """Empty cells at the end are left off. X, Z and NaN are `unknown`."""
        end = len(cells)
        while end and not cells[end - 1]:
            end -= 1
        cells = cells[:end]
        if not wide:
            try:
                numbers = np.array(cells, dtype=np.float64)
                return cls(np.where(np.isfinite(numbers), numbers, 0), ~np.isfinite(numbers))
            except ValueError:
                decimal_mark(cells[:2000], ";", label)
        parsed = [_cell(cell, label, row) for row, cell in enumerate(cells, 1)]
        numbers = np.array([max(min(value or 0, _HUGE), -_HUGE) for value in parsed], np.float64)
        missing = np.array([value is None for value in parsed], dtype=bool)
        if wide and any(isinstance(value, float) for value in parsed):
            raise InputError(f"{label} packs several codes, so it must hold whole numbers")
        exact = wide or any(_PATTERN.fullmatch(cell) for cell in cells[:100])
        return cls(numbers, missing, [int(value or 0) for value in parsed] if exact else None)

    @property
    def whole(self) -> bool:
        return not (self.numbers % 1).any()

    def codes(self, port: Port) -> Ints:
        """As codes of a port, shaped (rows, elements). A negative code may be written unsigned,
        unless the column has a minus sign: there a number past the top is an overflow.
        """
        if self.words is None:
            codes = np.clip(self.numbers, -_HUGE, _HUGE).astype(np.int64)[:, None]
        else:
            mask, top = (1 << port.bits) - 1, port.bits * (port.count - 1)
            rows = [
                [*(word >> at & mask for at in range(0, top, port.bits)), _top(word >> top, port)]
                for word in self.words
            ]
            codes = np.array(rows, dtype=np.int64).reshape(-1, port.count)
        if port.count == 1 and (codes < 0).any() and self.words is None:
            return codes
        return np.where((codes >= 0) & (codes >> port.bits == 0), port.wrapped(codes), codes)


def _top(word: int, port: Port) -> int:
    """The highest element of a word, which may be sign-extended to a whole number of digits."""
    extended = word - (1 << word.bit_length())
    if word > 0 and word.bit_length() % 4 == 0 and port.low <= extended and word >> port.bits:
        return extended
    return max(min(word, _HUGE), -_HUGE)


def _cell(cell: str, label: str, row: int) -> int | float | None:
    try:
        if pattern := _PATTERN.fullmatch(cell):
            if re.search("[xzu?-]", pattern[2], re.IGNORECASE):
                return None
            return int(pattern[2].replace("_", ""), 2 if pattern[1] in "bB" else 16)
        if _UNKNOWN.fullmatch(cell):
            return None
        if re.fullmatch(r"[+-]?[0-9]+", cell):
            return int(cell)
        if (value := number(cell)) is not None and np.isfinite(value):
            return value
    except ValueError:
        pass
    hint = ": for hexadecimal cells give --numbers hex" * bool(re.fullmatch("[0-9a-fA-F]+", cell))
    raise InputError(f"{label}, row {row:,}: {cell!r:.40} is not a number{hint}")
