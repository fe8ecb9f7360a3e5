"""Parsing a block of a text table at once."""

import io

import numpy as np

from gammahw.arrays import Floats
from gammahw.signals.cells import SPACES
from gammahw.signals.layout import Layout


def parse_block(block: bytes, layout: Layout, places: list[int]) -> list[Floats] | None:
    """Those columns, or None unless every line is empty or a regular row of finite numbers."""
    plain = not any(column.is_clock or column.radix for column in layout.columns.values())
    if not plain or b"#" in block or block.isspace():
        return None
    parse = _parse_spaced if layout.separator == SPACES else _parse_separated
    try:
        columns = parse(block, layout, places)
    except ValueError:
        return None
    # A stray quote would make one cell of the lines after it.
    if b'"' in block and len(columns[0]) != block.strip().count(b"\n") + 1:
        return None
    return columns if all(np.isfinite(column).all() for column in columns) else None


def _parse_separated(block: bytes, layout: Layout, places: list[int]) -> list[Floats]:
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
            decimal_point=layout.decimal or ".",
        ),
    )
    whole = (column.combine_chunks() for column in table.columns)
    return [np.frombuffer(column.buffers()[1], np.float64, len(column)) for column in whole]


def _parse_spaced(block: bytes, layout: Layout, places: list[int]) -> list[Floats]:
    rows = np.loadtxt(io.StringIO(block.decode()), ndmin=2)
    if rows.shape[1] != layout.width or layout.decimal == ",":
        raise ValueError("the rows changed their width or their decimal mark")
    return [rows[:, place] for place in places]
