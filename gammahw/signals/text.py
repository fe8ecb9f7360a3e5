"""The one reader of text tables, for signals and for traces.

The file is taken in large blocks. A library parses each at once; a block that it refuses is read
again line by line, which copes with empty rows and notes, and names the line of a real fault.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from gammahw import progress
from gammahw.errors import InputError
from gammahw.files import open_text
from gammahw.signals.bulk import Growing, Pieces, parse_block
from gammahw.signals.buses import TableColumn, as_floats, join_buses
from gammahw.signals.cells import cell_at, clock, decimal_mark, is_comment, number, read_cell, split
from gammahw.signals.layout import HEAD_LINES, Layout, Ports, find_layout
from gammahw.signals.signal import MAX_HELD

MAX_BYTES = 1 << 33
MAX_LINE = 1 << 16
BLOCK = 1 << 22
BULK = 1 << 17
"""A shorter block is read line by line, which is quicker than importing the library."""


def read_columns(path: Path, ports: Ports | None = None) -> tuple[Layout, list[TableColumn]]:
    """The layout of a text table, and each of its columns of numbers.

    Args:
        path: The file.
        ports: Given for a trace, whose columns may hold X or NaN, and may end early. In a signal,
            each of these is the column's fault.

    Raises:
        InputError: If the file is no table, or has a fault that spoils every column.
    """
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes: save it as NPY")
    with open_text(path) as file:
        head = _head(file, path.name)
        layout = find_layout(head, path.name, ports)
        reader = _Reader(layout, path.name, size, is_trace=ports is not None)
        with progress.task(f"Reading {path.name}", size) as advance:
            last = "".join(head[layout.start :])
            for last in chain([last], _blocks(file, path.name)):  # noqa: B020 - the last is kept
                reader.take(last)
                advance(len(last))
    if not last.endswith("\n"):
        reader.check_ending(head[layout.start : -1], last.rpartition("\n")[2])
    return layout, join_buses(reader.columns()) if layout.from_analyser else reader.columns()


def _head(file: TextIO, name: str) -> list[str]:
    lines: list[str] = []
    while len(lines) < HEAD_LINES and (line := _rest_of_line(file, name)):
        if "\0" in line:
            raise InputError(f"{name} is not text: it has zero bytes")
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

    def __init__(self, layout: Layout, file: str, size: int, *, is_trace: bool) -> None:
        self._layout, self._file, self._is_trace = layout, file, is_trace
        self._decimal = layout.decimal
        self._line = layout.start
        self._size, self._taken = size, 0
        self._values = {place: Growing() for place in layout.fields}
        self._words: dict[int, list[float]] = {p: [] for p, f in layout.fields.items() if f.radix}
        self._faults: dict[int, str] = {}
        self._ended: dict[int, str] = {}
        """The fault of each column of a trace that has ended, should more numbers follow."""
        self._note = ""
        """The fault in a line of words, should more numbers follow it."""
        self._due = math.inf
        """The line on which the next row is due."""

    def take(self, block: str) -> None:
        """Read the next whole lines."""
        places = [place for place in self._values if place not in self._faults]
        if not places:
            return
        raw = block.encode()
        lines = int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))
        self._taken += len(raw)
        found = self._in_bulk(raw, lines, places) or self._by_line(block, places)
        for place, pieces in found.items():
            self._values[place].extend(pieces, max(self._taken, 1) / self._size)
        self._line += lines
        if sum(column.size for column in self._values.values()) > MAX_HELD:
            raise InputError(f"{self._file} has over {MAX_HELD:,} values: save it as NPY or WAV")

    def columns(self) -> list[TableColumn]:
        """Each column, as far as its first fault."""
        return [
            TableColumn(
                field, self._values[at].values, self._words.get(at), self._faults.get(at, "")
            )
            for at, field in self._layout.fields.items()
        ]

    def check_ending(self, rows: Sequence[str], last: str) -> None:
        """Find a last number that is cut short, in a column whose numbers all look alike."""
        place = max(self._layout.fields)
        cells = [cell_at(split(line, self._layout.separator), place) for line in (*rows, last)]
        *shapes, ending = (re.sub("[0-9+-]", "0", c.lstrip("+-0123456789")) for c in cells)
        usual = set(shapes) - {""} if len(shapes) >= 8 and all(shapes) else set()
        cut = len(usual) == 1 and len(ending) < len(usual.pop()) and number(cells[-1]) is not None
        if cut and place not in self._words:
            fault = f"line {self._line + 1}: the file is truncated inside the number {cells[-1]!r}"
            self._faults.setdefault(place, f"{self._file}, {fault}")

    def _in_bulk(self, raw: bytes, lines: int, places: list[int]) -> dict[int, Pieces] | None:
        if len(raw) < BULK or self._note or self._ended:
            return None
        found = parse_block(raw, self._layout, places, self._decimal or ".")
        if found and self._layout.width == 1:
            rows, spacing = sum(map(len, found[0])), self._layout.spacing
            first = self._line + 1 + raw.count(b"\n", 0, len(raw) - len(raw.lstrip()))
            last = self._line + 1 + lines - raw[len(raw.rstrip()) :].count(b"\n")
            if first > self._due or last - first != (rows - 1) * spacing:
                return None
            self._due = last + spacing
        return found

    def _by_line(self, block: str, places: list[int]) -> dict[int, Pieces]:
        rows = list(self._rows(block))
        if self._decimal is None:
            cells = (cell_at(row, at) for _, row in rows for at in places if at not in self._words)
            self._decimal = decimal_mark(cells, self._layout.separator, self._file)
        found = {place: list(self._cells(rows, place)) for place in places}
        for place in self._words.keys() & found:
            self._words[place] += found[place]
        return {place: [as_floats(values)] for place, values in found.items()}

    def _rows(self, block: str) -> Iterator[tuple[int, list[str]]]:
        """The rows of samples, each with its line. Words may only come after the last of them."""
        layout, recurring = self._layout, self._layout.recurring
        for line, text in enumerate(block.split("\n"), self._line + 1):
            row = split(text, layout.separator)
            if is_comment(text) or not recurring.isdisjoint([*row[:1], text.strip()]):
                self._due += layout.spacing
                continue
            # In a table of one column, a pair of quotes is how a missing value is saved.
            empty = not any(row) and not (layout.width == 1 and text == '""')
            if empty or not self._has_samples(line, row):
                continue
            if self._note:
                raise InputError(self._note)
            if any(read_cell(cell) is not None for cell in row[layout.width :]):
                raise InputError(
                    f"{self._file}, line {line}: there are {len(row)} values where other rows have "
                    f"{layout.width}"
                )
            if layout.width == 1 and line > self._due:
                raise InputError(
                    f"{self._file}, line {line - 1} is empty, which in a table of one column may "
                    "be a missing sample: fill it in, or delete the line"
                )
            self._due = line + layout.spacing
            yield line, row

    def _has_samples(self, line: int, row: list[str]) -> bool:
        """False for a line of words, and for a place that a logic analyser left unfilled."""
        if self._layout.from_analyser and set("".join(row[1:])) == {"X"}:
            return False
        first = next(filter(None, row), "0")
        if not first[0].isalpha() and any(map(str.isalnum, first)):
            return True
        fields = self._layout.fields.items()
        if any(read_cell(cell_at(row, at), field.radix) is not None for at, field in fields):
            return True
        if not self._note:
            self._note = f"{self._file}, line {line}: {first[:40]!r} stands among the numbers"
        return False

    def _cells(self, rows: Sequence[tuple[int, list[str]]], place: int) -> Iterator[float]:
        """The values of one column, up to its first fault."""
        field = self._layout.fields[place]
        for line, row in rows:
            cell = cell_at(row, place)
            value = clock(cell) if field.is_clock else read_cell(cell, field.radix, self._decimal)
            if self._is_trace and not cell:
                if place not in self._ended:
                    self._ended[place] = self._describe(line, row, place, value)
            elif place in self._ended:
                self._faults[place] = self._ended.pop(place)
                return
            elif value is not None and (self._is_trace or -math.inf < value < math.inf):
                yield value
            else:
                self._faults[place] = self._describe(line, row, place, value)
                return

    def _describe(self, line: int, row: list[str], place: int, value: float | None) -> str:
        name, cell = self._layout.fields[place].name, cell_at(row, place)
        where = f"{self._file}, line {line}, column {repr(name) if name else place + 1}"
        if place >= len(row):
            return f"{where}: the row ends early; is the file truncated?"
        if not cell:
            return f"{where}: the cell is empty"
        if number(cell) is not None and value is not None:
            return f"{where}: {cell[:40]!r} is not finite"
        if number(cell) is not None and place not in self._words:
            return f"{where}: {cell[:40]!r} has another decimal mark than the other numbers"
        fault = f"{where}: {cell[:40]!r} is not a {'whole ' if place in self._words else ''}number"
        if self._is_trace and re.fullmatch("[0-9a-fA-F]+", cell):
            return f"{fault}: for hexadecimal cells give --numbers hex"
        return fault
