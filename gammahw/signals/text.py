"""Reading the numbers of a CSV or TSV file.

The file is taken in large blocks. A library parses each at once; a block that it refuses is read
again line by line, which copes with empty rows and notes, and names the line of a real fault.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals.bulk import Growing, Pieces, parse_block
from gammahw.signals.cells import clock, decimal_mark, is_comment, number, split
from gammahw.signals.headers import cell_at
from gammahw.signals.layout import HEAD_LINES, Layout, find_layout
from gammahw.signals.signal import MAX_HELD

MAX_BYTES = 1 << 33
MAX_LINE = 1 << 16
BLOCK = 1 << 22
BULK = 1 << 17
"""A shorter block is read line by line, which is quicker than importing the library."""


@dataclass(frozen=True)
class Numbers:
    """The columns of `layout.places`. One with a fault is that fault's message instead."""

    layout: Layout
    columns: list[Floats | str]


def read_numbers(path: Path) -> Numbers:
    """Every numeric column of a text table."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes: save it as NPY")
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = _head(file, path.name)
            reader = _Reader(find_layout(head, path.name), path.name, size)
            first = "".join(head[reader.layout.start :])
            with progress.task(f"Reading {path.name}", size) as advance:
                last = first
                for last in chain([first], _blocks(file, path.name)):
                    reader.take(last)
                    advance(len(last))
    except UnicodeDecodeError:
        raise InputError(
            f"{path.name} is not UTF-8 text, nor a WAV or NPY file: save it as CSV in UTF-8"
        ) from None
    if not last.endswith("\n"):
        reader.check_ending(head[reader.layout.start : -1], last.rpartition("\n")[2])
    return Numbers(reader.layout, reader.columns())


def _head(file: TextIO, name: str) -> list[str]:
    lines: list[str] = []
    while len(lines) < HEAD_LINES and (line := _rest_of_line(file, name)):
        if "\0" in line:
            raise InputError(f"{name} is not UTF-8 text, nor a WAV or NPY file: it has zero bytes")
        lines.append(line)
    return lines


def _blocks(file: TextIO, name: str) -> Iterator[str]:
    while block := file.read(BLOCK):
        yield block + _rest_of_line(file, name)


def _rest_of_line(file: TextIO, name: str) -> str:
    line = file.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise InputError(
            f"{name} has a line of over {MAX_LINE:,} characters: save each signal as a column"
        )
    return line


class _Reader:
    """Gathers the blocks of one file. A fault spoils only its own column."""

    def __init__(self, layout: Layout, file: str, size: int) -> None:
        self.layout = layout
        self._file = file
        self._decimal = layout.decimal
        self._line = layout.start
        self._size, self._taken = size, 0
        self._parts = {place: Growing() for place in layout.places}
        self._faults: dict[int, str] = {}
        self._note: str | None = None
        """The fault in a line of words, should more numbers follow it."""

    def take(self, block: str) -> None:
        """Read the next whole lines."""
        if not self._parts:
            return
        raw, found = block.encode(), None
        if len(raw) >= BULK and not self._note:
            found = parse_block(raw, self.layout, list(self._parts), self._decimal or ".")
        self._taken += len(raw)
        for place, pieces in (found or self._by_line(block)).items():
            if place in self._parts:
                self._parts[place].extend(pieces, max(self._taken, 1) / self._size)
        self._line += int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))
        if sum(column.size for column in self._parts.values()) > MAX_HELD:
            raise InputError(f"{self._file} has over {MAX_HELD:,} values: save it as NPY or WAV")

    def columns(self) -> list[Floats | str]:
        """Each column, or its first fault."""
        return [self._faults.get(at) or self._parts[at].values for at in self.layout.places]

    def check_ending(self, rows: Sequence[str], last: str) -> None:
        """Find a last number that is cut short, in a column whose numbers all look alike."""
        place = self.layout.places[-1]
        cells = [cell_at(split(line, self.layout.separator), place) for line in (*rows, last)]
        *shapes, ending = (re.sub("[0-9+-]", "0", c.lstrip("+-0123456789")) for c in cells)
        usual = set(shapes) - {""} if len(shapes) >= 8 and all(shapes) else set()
        if len(usual) == 1 and len(ending) < len(usual.pop()) and number(cells[-1]) is not None:
            where = f"{self._file}, line {self._line + 1}"
            self._spoil(place, f"{where}: the file is truncated inside the number {cells[-1]!r}")

    def _by_line(self, block: str) -> dict[int, Pieces]:
        layout = self.layout
        # In a table of one column, a pair of quotes is how a missing value is saved.
        alone, blank = layout.width == 1, f' \t"{layout.separator}'
        rows = [
            (at, split(line, layout.separator))
            for at, line in enumerate(block.split("\n"), self._line + 1)
            if not is_comment(line) and (line.strip(blank) or (alone and line == '""'))
        ]
        if self._decimal is None:
            cells = (cell_at(row, place) for _, row in rows for place in self._parts)
            self._decimal = decimal_mark(cells, layout.separator, self._file)
        found: dict[int, list[float]] = {place: [] for place in self._parts}
        for at, row in rows:
            if (alone or any(row)) and self._is_data(at, row):
                for place, values in found.items():
                    cell = cell_at(row, place)
                    value = clock(cell) if place == layout.clock else number(cell, self._decimal)
                    if value is not None and math.isfinite(value):
                        values.append(value)
                    elif place in self._parts:
                        self._spoil(place, self._describe(at, row, place, value))
        return {place: [np.array(values)] for place, values in found.items()}

    def _is_data(self, line: int, row: list[str]) -> bool:
        """False for a line of words, which may only come after the last row of numbers."""
        first = next(filter(None, row), "0")
        words = first[0].isalpha() or not any(map(str.isalnum, first))
        if words and all(number(cell_at(row, at)) is None for at in self.layout.places):
            self._note = self._note or (
                f"{self._file}, line {line}: {first[:40]!r} stands among the numbers"
            )
            return False
        if self._note:
            raise InputError(self._note)
        if any(number(cell) is not None for cell in row[self.layout.width :]):
            raise InputError(
                f"{self._file}, line {line}: there are {len(row)} values where other rows have "
                f"{self.layout.width}"
            )
        return True

    def _describe(self, line: int, row: list[str], place: int, value: float | None) -> str:
        layout, cell = self.layout, cell_at(row, place)
        name = cell_at(layout.names, layout.places.index(place))
        where = f"{self._file}, line {line}, column {repr(name) if name else place + 1}"
        if place >= len(row):
            return f"{where}: the row ends early; is the file truncated?"
        if not cell:
            return f"{where}: the cell is empty"
        if value is None and number(cell) is not None:
            return f"{where}: {cell[:40]!r} has another decimal mark than the other numbers"
        return f"{where}: {cell[:40]!r} is not {'a number' if value is None else 'finite'}"

    def _spoil(self, place: int, message: str) -> None:
        self._faults.setdefault(place, message)
        self._parts.pop(place, None)
