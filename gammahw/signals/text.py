"""The one reader of text tables, for signals and for traces.

The file is taken in large blocks. A library parses each at once; a block that it refuses is read
again line by line, which copes with empty rows and notes, and names the line of a real fault.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from gammahw import progress
from gammahw.errors import InputError
from gammahw.files import open_text
from gammahw.signals.bulk import parse_block
from gammahw.signals.buses import TableColumn, join_buses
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
        lines = _lines(file, path.name)
        head = list(islice(lines, HEAD_LINES))
        if "\0" in "".join(head):
            raise InputError(f"{path.name} is not text: it has zero bytes")
        layout = find_layout(head, path.name, ports)
        reader = _Reader(layout, path.name, is_trace=ports is not None)
        block = last = "".join(head[layout.start :])
        with progress.task(f"Reading {path.name}", size) as advance:
            while block:
                reader.take(block)
                advance(len(block))
                last, block = block, file.read(BLOCK) + next(lines, "")
    if not last.endswith("\n"):
        reader.check_ending(head[layout.start : -1], last.rpartition("\n")[2])
    columns = list(layout.columns.values())
    return layout, join_buses(columns) if layout.from_analyser else columns


def _lines(file: TextIO, name: str) -> Iterator[str]:
    while line := file.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise InputError(
                f"{name} has a line of over {MAX_LINE:,} characters: save each signal as a column"
            )
        yield line


class _Reader:
    """Fills a layout's columns from the blocks of its file. A fault spoils only its own column."""

    def __init__(self, layout: Layout, file: str, *, is_trace: bool) -> None:
        self._layout, self._file, self._is_trace = layout, file, is_trace
        self._columns, self._line = layout.columns, layout.start
        self._ended: dict[int, str] = {}
        """The fault of each column of a trace that has ended, should more numbers follow."""
        self._break = ""
        """The fault in a line that has no samples, should more numbers follow it."""
        self._due = math.inf
        """The line on which the next row is due, once there has been one."""

    def take(self, block: str) -> None:
        """Read the next whole lines."""
        places = [place for place, column in self._columns.items() if not column.fault]
        raw = block.encode()
        lines = int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))
        if places and not self._in_bulk(raw, lines, places):
            self._by_line(block, places)
        self._line += lines
        if sum(len(column.cells) for column in self._columns.values()) > MAX_HELD:
            raise InputError(f"{self._file} has over {MAX_HELD:,} values: save it as NPY or WAV")

    def check_ending(self, rows: Sequence[str], last: str) -> None:
        """Find a last number that is cut short, in a column whose numbers all look alike."""
        place, column = max(self._columns.items())
        cells = [cell_at(split(line, self._layout.separator), place) for line in (*rows, last)]
        *shapes, ending = (re.sub("[0-9+-]", "0", c.lstrip("+-0123456789")) for c in cells)
        alike = len(shapes) >= 8 and len(set(shapes)) == 1 and not (column.radix or column.fault)
        if alike and len(ending) < len(shapes[0]) and number(cells[-1]) is not None:
            where = f"{self._file}, line {self._line + 1}"
            column.fault = f"{where}: the file is truncated inside the number {cells[-1]!r}"

    def _in_bulk(self, raw: bytes, lines: int, places: list[int]) -> bool:
        """Read a block at once, or return False."""
        wanted = len(raw) >= BULK and not (self._break or self._ended)
        if not (found := parse_block(raw, self._layout, places) if wanted else None):
            return False
        if self._layout.width == 1:
            first = self._line + 1 + raw.count(b"\n", 0, len(raw) - len(raw.lstrip()))
            last = self._line + 1 + lines - raw[len(raw.rstrip()) :].count(b"\n")
            if first > self._due or last - first != (len(found[0]) - 1) * self._layout.spacing:
                return False
            self._due = last + self._layout.spacing
        for place, values in zip(places, found, strict=True):
            self._columns[place].cells.frombytes(values.tobytes())
        return True

    def _by_line(self, block: str, places: list[int]) -> None:
        rows, layout = list(self._rows(block)), self._layout
        if layout.decimal is None:
            plain = [at for at in places if not self._columns[at].radix]
            cells = [[cell_at(row, at) for _, row in rows] for at in plain]
            layout.decimal = decimal_mark(cells, layout.separator, self._file)
        for place in places:
            self._fill(place, rows)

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
            unfilled = layout.from_analyser and set("".join(row[1:])) == {"X"}
            if empty or (unfilled and self._due == math.inf):
                continue
            if words := "X" if unfilled else self._words(row):
                fault = f"{self._file}, line {line}: {words[:40]!r} stands among the numbers"
                self._break = self._break or fault
                continue
            if self._break:
                raise InputError(self._break)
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

    def _words(self, row: list[str]) -> str:
        """The first cell of a row that has only words; nothing for a row of samples."""
        first = next(filter(None, row), "0")
        if not first[0].isalpha() and any(map(str.isalnum, first)):
            return ""
        values = (read_cell(cell_at(row, at), column.radix) for at, column in self._columns.items())
        return first if all(value is None for value in values) else ""

    def _fill(self, place: int, rows: Sequence[tuple[int, list[str]]]) -> None:
        """Append the values of one column, up to its first fault."""
        column, decimal = self._columns[place], self._layout.decimal
        for line, row in rows:
            cell = cell_at(row, place)
            value = clock(cell) if column.is_clock else read_cell(cell, column.radix, decimal)
            usable = value is not None and (self._is_trace or -math.inf < value < math.inf)
            if usable and place not in self._ended:
                column.cells.append(value)
                continue
            fault = self._ended.pop(place, "") or self._describe(line, row, place, value)
            if cell or not self._is_trace:
                column.fault = fault
                return
            self._ended[place] = fault

    def _describe(self, line: int, row: list[str], place: int, value: float | None) -> str:
        column, cell = self._columns[place], cell_at(row, place)
        where = f"{self._file}, line {line}, column {column.name or place + 1!r}"
        if place >= len(row):
            return f"{where}: the row ends early; is the file truncated?"
        if not cell:
            return f"{where}: the cell is empty"
        if number(cell) is not None and value is not None:
            return f"{where}: {cell[:40]!r} is not finite"
        if number(cell) is not None and not column.radix:
            return f"{where}: {cell[:40]!r} has another decimal mark than the other numbers"
        fault = f"{where}: {cell[:40]!r} is not a {'whole ' if column.radix else ''}number"
        if self._is_trace and re.fullmatch("[0-9a-fA-F]+", cell):
            return f"{fault}: for hexadecimal cells give --numbers hex"
        return fault
