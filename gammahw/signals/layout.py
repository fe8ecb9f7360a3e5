"""Working out from its first lines how a text table is laid out."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, product
from statistics import mode
from typing import NamedTuple

from gammahw.errors import InputError
from gammahw.signals import headers
from gammahw.signals.buses import Field, bit_range
from gammahw.signals.cells import (
    SPACES,
    cell_at,
    clock,
    decimal_mark,
    is_comment,
    is_prefixed,
    number,
    read_cell,
    split,
)
from gammahw.signals.headers import Row

HEAD_LINES = 500
"""How many lines are looked at. The numbers must begin among them."""
MAX_COLUMNS = 2048

_TYPICAL = 20
_SEPARATORS = (",", "\t", ";", "|", SPACES)
_LIKE_A_NUMBER = re.compile(r"(?![0-9]+(?::|([-/.])[0-9]+\1[0-9]))[+-]?[.,]?[0-9]")
_DAMAGED = re.compile(r"#?[Nn]/?[Aa]|#[A-Z/0]+[!?]|[(+-]?\d[\d,' ]*[.．]\d+[)%-]?")
_POINT_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_SPLIT_DECIMAL = re.compile(r"[+-]?[0-9]+(,[0-9]+([eE][+-]?[0-9]+)?)?")
_ANALYSER_HEADER = re.compile(r"Sample in (Buffer|Window)|time unit: ?\w+", re.IGNORECASE)
"""How Vivado's ILA and Signal Tap begin a header. LabVIEW's begins `X_Value`."""
_RADIX_CELL = re.compile(r"(Radix - )?(HEX|BINARY|OCTAL|ASCII|(UN)?SIGNED)", re.IGNORECASE)

Rows = dict[int, list[str]]
"""The cells of each line that has any, by its number from 0."""


@dataclass(frozen=True)
class Ports:
    """What the reader of a trace knows of a header: whether it names a port, and its radix."""

    named: Callable[[str], object]
    radix: Callable[[str], int | None]


@dataclass(frozen=True)
class Layout:
    """Where a table's numbers are, and what the lines above them state."""

    separator: str
    decimal: str | None
    start: int
    """The number of lines before the first row of numbers."""
    spacing: int
    """The lines from one row to the next: 2 if an empty line follows each."""
    width: int
    fields: dict[int, Field]
    """The columns to read, by their place from 0."""
    recurring: frozenset[str]
    """A known header, and the first cells of the lines about it. LabVIEW repeats these."""
    from_analyser: bool
    sample_rate: float | None


class _Head(NamedTuple):
    """What lies above the line `start`. `numeric` are the columns that showed where that is."""

    start: int
    above: list[Row]
    names: Row
    units: Row
    numeric: tuple[int, ...] = ()


def find_layout(lines: Sequence[str], file: str, ports: Ports | None = None) -> Layout:
    """The layout that a file's first lines show.

    A header that names ports, or that a known instrument wrote, says where the rows begin. In any
    other file the last of these lines say what a row looks like.
    """
    line, separator = _known_header(lines, file, ports) or (None, _separator(lines, file))
    rows = {at: cells for at, text in enumerate(lines) if any(cells := _cells(text, separator))}
    body = {at: row for at, row in rows.items() if not is_comment(lines[at])}
    head = _inferred_head(rows, body, file) if line is None else _known_head(rows, line)
    recurring: set[str] = set()
    if line is not None:
        keys = (row[0] for row in head.above if row[0])
        recurring = {key for key in keys if read_cell(key, 16 if ports else None) is None}
        recurring.add(lines[line].strip())
    body = {at: row for at, row in body.items() if at >= head.start and row[0] not in recurring}
    data = list(body.values())
    width = mode(map(len, data[-_TYPICAL:])) if head.numeric else len(head.names)
    if width > MAX_COLUMNS or (len(data) == 1 and width > 2 and not head.names):
        raise InputError(f"{file} has {width:,} values along a row: save each signal as a column")
    if len(head.names) == width - 1 > 0 and data[-1][-1] and _counts_up(data):
        head = head._replace(names=["", *head.names])
    if not (fields := dict(_fields(head, data, width, ports))):
        raise InputError(f"{file} holds no samples")
    plain = [[cell_at(row, at) for row in data] for at in fields if not fields[at].radix]
    for cells in plain:
        _refuse_grouping_points(cells, file)
    return Layout(
        separator,
        decimal_mark(chain(*plain), separator, file),
        head.start,
        min((after - before for before, after in pairwise(body)), default=1),
        max(width, max(fields) + 1),
        fields,
        frozenset(recurring),
        any(map(_ANALYSER_HEADER.fullmatch, head.names)),
        # Tektronix writes its settings beside the first rows of numbers.
        headers.stated_rate([*head.above, *(row[: min(fields)] for row in data[:_TYPICAL])]),
    )


def _fields(
    head: _Head, data: Sequence[Row], width: int, ports: Ports | None
) -> Iterator[tuple[int, Field]]:
    # Signal Tap ends the line that defines a group with its radix.
    groups = {row[0].rstrip(" ="): row[-1] for row in head.above if row[0].endswith("=")}
    for at in range(min(max(width, len(head.names)), MAX_COLUMNS)):
        name, unit = cell_at(head.names, at), cell_at(head.units, at)
        cells = [cell_at(row, at) for row in data]
        radix = None if head.numeric else _radix(name, groups.get(name, unit), cells, ports)
        is_clock = not ports and _is_clock(name, cells)
        wanted = name and (ports or radix or _meant_as_numbers(cells))
        if at in head.numeric or is_clock or wanted:
            yield at, Field(name, unit, radix, is_clock)


def _known_header(lines: Sequence[str], file: str, ports: Ports | None) -> tuple[int, str] | None:
    """The number and separator of the line with the most known headers, if any has one."""

    def known(cell: str) -> bool:
        is_port = ports and ports.named(cell)
        return bool(is_port or cell == "X_Value" or _ANALYSER_HEADER.fullmatch(cell))

    best, found = 0, None
    worded = [at for at, line in enumerate(lines) if re.search(r"(?<![\d.])[^\W\d]", line)]
    for separator, at in product(_SEPARATORS, worded):
        cells, below = (_cells(cell_at(lines, line), separator) for line in (at, at + 1))
        radixes = sum(bool(_RADIX_CELL.fullmatch(cell)) for cell in below)
        score = sum(map(known, set(cells))) + (radixes if 2 * radixes > len(below) else 0)
        if score > best and any(cells):
            best, found = score, (at, separator if len(cells) > 1 else ";")
    if ports and not found:
        raise InputError(
            f"{file} has no header that names a port, such as out_y or output: add one, or give "
            f"--port out_y=COLUMN. It begins {''.join(lines).lstrip()[:60]!r}"
        )
    return found


def _known_head(rows: Rows, line: int) -> _Head:
    """The numbers begin below the header on that `line`, or below a row of units or radixes."""
    above: list[Row] = [row for at, row in rows.items() if at <= line]
    below = next((at for at in rows if at > line), line + 1)
    cells = rows.get(below, [])
    worded = any(cell == "-" or read_cell(cell, 16) is None for cell in cells if cell)
    if worded and not any(map(_LIKE_A_NUMBER.match, cells)):
        return _Head(below + 1, [*above, cells], rows[line], cells)
    return _Head(below, above, rows[line], ())


def _inferred_head(rows: Rows, body: Rows, file: str) -> _Head:
    numeric = _numeric_places(list(body.values()), file)
    start = _first_row(body, numeric)
    above: list[Row] = [row for at, row in rows.items() if at < start]
    names, units = headers.names_and_units(above, numeric)
    if len(numeric) > 1 and headers.seconds_per_unit(cell_at(names, 0), cell_at(units, 0)):
        # Oscilloscopes write times with no samples before the record begins.
        start = next(at for at, row in body.items() if at >= start and any(row[1:]))
    return _Head(start, above, names, units, numeric)


def _radix(name: str, stated: str, cells: Row, ports: Ports | None) -> int | None:
    """The radix that the file or the user states, or else that the digits of a bus show."""
    if radix := headers.radix_named(stated):
        return None if any("." in cell for cell in cells) else radix
    if bus := bit_range(name):
        sizes = {len(cell) for cell in cells if cell}
        if sizes == {bus.bits} and bus.bits > 4:
            return 2
        padded = any(re.fullmatch(r"0\w+|[0-9]*[a-fA-F]\w*", cell) for cell in cells)
        if sizes == {-(-bus.bits // 4)} and padded:
            return 16
    return (ports.radix(name) if ports else None) or (10 if any(map(is_prefixed, cells)) else None)


def _cells(line: str, separator: str) -> list[str]:
    """The cells of a line that may be a header behind a comment sign."""
    if (is_comment(line) or line[:1] == "%") and line.strip()[1:].lstrip(" ")[:1] != separator:
        line = line.lstrip("#% ")
    if separator == SPACES:
        line = re.sub(r"(?<=\S) (?=[(\[])", "", line)
    return split(line, separator)


def _separator(head: Sequence[str], file: str) -> str:
    """The separator that most lines have, and that leaves the most text inside numbers."""
    lines = [line for line in head if line.strip(' \t\n,;|"') and not is_comment(line)][-_TYPICAL:]
    if not lines:
        raise InputError(f"{file} holds no samples")

    def score(separator: str) -> int:
        rows = [split(line, separator) for line in lines]
        rows = [row for row in rows if any(number(cell) is not None for cell in row)]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return 0
        lengths = [[len(cell) for cell in row if number(cell) is not None] for row in rows]
        return sum(map(sum, lengths))

    alone = [line.strip() for line in lines if number(line.strip().strip('"')) is not None]
    best = max(_SEPARATORS, key=score)
    if best == "," and alone and all(map(_SPLIT_DECIMAL.fullmatch, alone)):
        # One column with decimal commas, or two of whole numbers? These occur only in the first.
        if any(re.search(r"^-0,|,0[0-9]|,[0-9]+[eE]", line) for line in alone):
            return ";"
        if 1 < sum("," not in line for line in alone) < len(alone):
            return ";"
    if best == SPACES and sum(map(len, alone)) >= score(best):
        return ";"
    return best if score(best) else ";"


def _numeric_places(rows: Sequence[Row], file: str) -> tuple[int, ...]:
    patterns: list[tuple[int, ...]] = []
    for row in reversed(rows):
        if pattern := tuple(at for at, cell in enumerate(row) if number(cell) is not None):
            patterns.append(pattern)
            if len(patterns) == _TYPICAL:
                break
    if not patterns:
        sample = " ".join(rows[-1])[:60] if rows else ""
        raise InputError(
            f"{file} holds no samples: no number is in its first {HEAD_LINES} lines, "
            f"the last of which reads {sample!r}"
        )
    # Later rows count for more, so that a long preamble does not outvote a short table.
    votes: Counter[tuple[int, ...]] = Counter()
    for age, pattern in enumerate(patterns):
        votes[pattern] += len(pattern) * (_TYPICAL - age) ** 4
    return votes.most_common(1)[0][0]


def _first_row(rows: Rows, numeric: Sequence[int]) -> int:
    """The first line of numbers. A damaged row counts, so that it is reported and not skipped."""
    lines = list(rows)
    table = [[cell_at(row, at) for at in numeric] for row in rows.values()]
    # Yokogawa leaves the first cell of its samples empty, and has settings above them.
    keyed = next((at for at, line in enumerate(lines) if not rows[line][0]), 0)
    if numeric[0] != 1 or number(table[keyed - 1][0]) is not None:
        keyed = 0
    complete = [at for at, row in enumerate(table) if None not in map(number, row)]
    full = first = next((at for at in complete if at >= keyed), complete[0])
    while first:
        lead, *rest = table[first - 1]
        # A header of channel numbers, as pandas writes `,0,1`, has no other header above it.
        headed = first > 1 and table[first - 2][-1]
        channels = not headed and first == full and all(map(str.isdigit, rest))
        partial = any(number(cell) is not None for cell in rest) and not channels
        lacks_lead = partial and re.fullmatch(r"((\w+ )?-?\d+)?", lead)
        remark = first > 1 and re.fullmatch(r"\w+ -?[0-9]+\.[0-9]+", lead)
        if not (number(lead) is not None or lacks_lead or remark or _DAMAGED.fullmatch(lead)):
            break
        first -= 1
    return lines[first]


def _refuse_grouping_points(cells: Sequence[str], file: str) -> None:
    """Whole numbers up to 999 beside 1.058 and 2.340 are most likely counts in thousands."""
    pointed = [cell for cell in cells if "." in cell]
    hundreds = any(re.fullmatch(r"[+-]?[0-9]{3}", cell) for cell in cells)
    if hundreds and len(pointed) >= 8 and all(map(_POINT_GROUPED.fullmatch, pointed)):
        raise InputError(
            f"{file}: the point in {pointed[0]!r} may be a decimal mark or may group thousands. "
            "Save the numbers with no grouping, or all with the same number of decimals"
        )


def _counts_up(data: Sequence[Row]) -> bool:
    """Whether the rows are numbered, as R does in a column that has no header cell."""
    return all(row[0] == str(at + 1) for at, row in enumerate(data[:_TYPICAL]))


def _meant_as_numbers(cells: Row) -> bool:
    """Whether a column holds numbers, though they may be few or damaged."""
    alike = sum(bool(_LIKE_A_NUMBER.match(cell)) for cell in cells[:4])
    numbers = [number(cell) is not None for cell in cells if cell]
    return alike > 1 or 2 * sum(numbers) >= len(numbers) > 0


def _is_clock(name: str, cells: Row) -> bool:
    """Whether a column holds dates or times of day that advance."""
    if name and not headers.seconds_per_unit(name, "") and name.lower() != "date":
        return False
    return clock(cell_at(cells, 0)) is not None and len({*map(clock, cells)} - {None}) > 1
