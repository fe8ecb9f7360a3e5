"""Parsing a block of a text table at once, and gathering its columns."""

import io

import numpy as np

from gammahw.arrays import Floats
from gammahw.signals.cells import SPACES
from gammahw.signals.layout import Layout

Pieces = list[Floats]


class Growing:
    """A column that is appended to. Fresh memory is slow, so each value is copied only once."""

    def __init__(self) -> None:
        self._values = np.empty(0)
        self.size = 0

    def extend(self, pieces: Pieces, fraction: float) -> None:
        """Append the pieces, after which this `fraction` of the file has been read."""
        size = self.size + sum(map(len, pieces))
        if size > len(self._values):
            room = max(min(int(1.1 * size / fraction), 64 * size), size + size // 4)
            held, self._values = self.values, np.empty(room)
            self._values[: self.size] = held
        np.concatenate(pieces, out=self._values[self.size : size])
        self.size = size

    @property
    def values(self) -> Floats:
        return self._values[: self.size]


def parse_block(
    block: bytes, layout: Layout, places: list[int], decimal: str
) -> dict[int, Pieces] | None:
    """Those columns, or None unless every line is empty or a regular row of finite numbers."""
    plain = not any(field.is_clock or field.radix for field in layout.fields.values())
    if not plain or b"#" in block or block.isspace():
        return None
    parse = _parse_spaced if layout.separator == SPACES else _parse_separated
    try:
        columns = parse(block, layout, places, decimal)
    except ValueError:
        return None
    if not all(pieces and all(np.isfinite(p).all() for p in pieces) for pieces in columns):
        return None
    # A stray quote would make one cell of the lines after it.
    if b'"' in block and sum(map(len, columns[0])) != block.strip().count(b"\n") + 1:
        return None
    return dict(zip(places, columns, strict=True))


def _parse_separated(block: bytes, layout: Layout, places: list[int], decimal: str) -> list[Pieces]:
    import pyarrow
    from pyarrow import csv

    names = [str(place) for place in places]
    table = csv.read_csv(
        pyarrow.py_buffer(block),
        csv.ReadOptions(column_names=list(map(str, range(layout.width))), block_size=1 << 19),
        csv.ParseOptions(delimiter=layout.separator),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.float64()),
            include_columns=names,
            null_values=[],
            decimal_point=decimal,
        ),
    )
    return [
        [np.frombuffer(part.buffers()[1], np.float64, len(part)) for part in column.chunks if part]
        for column in table.columns
    ]


def _parse_spaced(block: bytes, layout: Layout, places: list[int], decimal: str) -> list[Pieces]:
    if decimal != ".":
        raise ValueError("NumPy reads only decimal points")
    rows = np.loadtxt(io.StringIO(block.decode()), ndmin=2)
    if rows.shape[1] != layout.width:
        raise ValueError("the rows changed their width")
    return [[rows[:, place]] for place in places]
