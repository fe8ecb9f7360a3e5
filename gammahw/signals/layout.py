"""Working out from its first lines how a text table is laid out."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, product
from statistics import mode

from gammahw.errors import InputError
from gammahw.signals import headers
from gammahw.signals.buses import TableColumn, bit_range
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
_MISSING = re.compile(r"[-?*]*|-?\d.*|\w+ -?\d+|null|none|missing|err(or)?|[+-]?over\w*", re.I)
_SPLIT_DECIMAL = re.compile(r"[+-]?[0-9]+(,[0-9]+([eE][+-]?[0-9]+)?)?")
ANALYSER_HEADER = re.compile(r"Sample in (Buffer|Window)|time unit: ?\w+", re.IGNORECASE)
"""How Vivado's ILA and Signal Tap begin a header. LabVIEW's begins `X_Value`."""
_RADIX_CELL = re.compile(r"(Radix - )?(HEX|BINARY|OCTAL|ASCII|(UN)?SIGNED)", re.IGNORECASE)

Table = Sequence[Row]
Rows = dict[int, list[str]]
"""The cells of each line that has any, by its number from 0."""
Kinds = dict[int, str]
"""What each column of a usual row holds, by its place from 0: a "number" or a "time"."""


@dataclass(frozen=True)
class Ports:
    """What the reader of a trace knows of a header: whether it names a port, and its radix."""

    named: Callable[[str], object]
    radix: Callable[[str], int | None]


@dataclass
class Layout:
    """Where a table's numbers are, and what the lines above them state."""

    separator: str
    decimal: str | None
    """None while all the numbers have been whole."""
    start: int
    """The number of lines before the first row of numbers."""
    spacing: int
    """The lines from one row to the next: 2 if an empty line follows each."""
    width: int
    columns: dict[int, TableColumn]
    """The columns to fill, by their place from 0."""
    recurring: frozenset[str]
    """A known header, and the first cells of the lines about it. LabVIEW repeats these."""
    from_analyser: bool
    sample_rate: float | None


def find_layout(lines: Sequence[str], file: str, ports: Ports | None = None) -> Layout:
    """The layout that a file's first lines show.

    A header that names ports, or that a known instrument wrote, says where the rows begin. In any
    other file the last of these lines say what a row looks like.
    """
    line, separator = _known_header(lines, file, ports) or (None, _separator(lines, file))
    rows = {at: cells for at, text in enumerate(lines) if any(cells := _cells(text, separator))}
    body = {at: row for at, row in rows.items() if not is_comment(lines[at])}
    if line is None:
        kinds = _usual_kinds(list(body.values()), file)
        start, names, units = _inferred_head(rows, body, kinds)
    else:
        kinds, (start, names, units) = {}, _known_head(rows, line)
    above = [row for at, row in rows.items() if at < start]
    keys = {row[0] for row in above if row[0] and read_cell(row[0], 16 if ports else None) is None}
    recurring = frozenset(() if line is None else {*keys, lines[line].strip()})
    body = {at: row for at, row in body.items() if at >= start and row[0] not in recurring}
    data = list(body.values())
    width = mode(map(len, data[-_TYPICAL:])) if kinds else len(names)
    if width > MAX_COLUMNS or (len(data) == 1 and width > 2 and not names):
        raise InputError(f"{file} has {width:,} values along a row: save each signal as a column")
    # R numbers its rows in a column that has no header cell.
    numbered = all(row[0] == str(at) for at, row in enumerate(data[:_TYPICAL], 1))
    if len(names) == width - 1 > 0 and data[-1][-1] and numbered:
        names = ["", *names]
    if not (columns := dict(_columns(names, units, above, data, kinds, ports))):
        raise InputError(f"{file} holds no samples")
    plain = [[cell_at(row, at) for row in data] for at in columns if not columns[at].radix]
    decimal = decimal_mark(plain, separator, file)
    # Tektronix writes its settings beside the first rows of numbers.
    settings = [*above, *(row[: min(columns)] for row in data[:_TYPICAL])]
    return Layout(
        separator,
        decimal,
        start,
        min((after - before for before, after in pairwise(body)), default=1),
        max(width, max(columns) + 1),
        columns,
        recurring,
        any(map(ANALYSER_HEADER.fullmatch, names)),
        headers.stated_rate(settings, decimal),
    )


def _columns(
    names: Row, units: Row, above: Table, data: Table, kinds: Kinds, ports: Ports | None
) -> Iterator[tuple[int, TableColumn]]:
    # Signal Tap ends the line that defines a group with its radix.
    groups = {row[0].rstrip(" ="): row[-1] for row in above if row[0].endswith("=")}
    for at in sorted({*range(min(len(names), MAX_COLUMNS)), *kinds}):
        name, unit = cell_at(names, at), cell_at(units, at)
        cells = [cell_at(row, at) for row in data]
        radix = None if kinds else _radix(name, groups.get(name, unit), cells, ports)
        if not radix and any(map(is_prefixed, cells)):
            radix = 10
        is_clock = not ports and _is_clock(name, cells)
        wanted = name and (ports or radix or _meant_as_numbers(cells))
        if kinds.get(at) == "number" or is_clock or wanted:
            yield at, TableColumn(name, [] if radix else array("d"), radix, "", unit, is_clock)


def _known_header(lines: Sequence[str], file: str, ports: Ports | None) -> tuple[int, str] | None:
    """The number and separator of the line with the most known headers, if any has one."""

    def known(cell: str) -> bool:
        is_port = ports and ports.named(cell)
        return bool(is_port or cell == "X_Value" or ANALYSER_HEADER.fullmatch(cell))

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


def _known_head(rows: Rows, line: int) -> tuple[int, Row, Row]:
    """The line on which the numbers begin, the header on that `line`, and any units or radixes."""
    below = next((at for at in rows if at > line), line + 1)
    cells = rows.get(below, [])
    worded = any(cell == "-" or read_cell(cell, 16) is None for cell in cells if cell)
    if worded and not any(map(_LIKE_A_NUMBER.match, cells)):
        return below + 1, rows[line], cells
    return below, rows[line], ()


def _inferred_head(rows: Rows, body: Rows, kinds: Kinds) -> tuple[int, Row, Row]:
    """The line on which the numbers begin, and any header and units above it."""
    start = _first_row(body, kinds)
    places = [at for at in kinds if kinds[at] == "number"]
    names, units = headers.names_and_units([rows[at] for at in rows if at < start], places)
    if len(places) > 1 and headers.seconds_per_unit(cell_at(names, 0), cell_at(units, 0)):
        # Oscilloscopes write times with no samples before the record begins.
        start = next(at for at, row in body.items() if at >= start and any(row[1:]))
    return start, names, units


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
    return ports.radix(name) if ports else None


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
        rows = [row for row in rows if "number" in map(_kind, row)]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return 0
        return sum(len(cell.rstrip(",")) for row in rows for cell in row if _kind(cell) == "number")

    alone = [line.strip() for line in lines if number(line.strip().strip('"')) is not None]
    best = max(_SEPARATORS, key=score)
    if best == "," and alone and all(map(_SPLIT_DECIMAL.fullmatch, alone)):
        # One column with decimal commas, or two of whole numbers? These occur only in the first.
        signs = any(re.search(r"^-0,|,0[0-9]|^\W?[0-9]{1,3},[0-9]+[eE]", line) for line in alone)
        if signs or 1 < sum("," not in line for line in alone) < len(alone):
            return ";"
    if best == SPACES and sum(map(len, alone)) >= score(best):
        return ";"
    return best if score(best) else ";"


def _kind(cell: str) -> str:
    if number(cell) is not None or is_prefixed(cell):
        return "number"
    return "time" if clock(cell) is not None else ""


def _usual_kinds(rows: Sequence[Row], file: str) -> Kinds:
    """Later rows count for more, so that a long preamble does not outvote a short table."""
    found = ({at: kind for at, c in enumerate(row) if (kind := _kind(c))} for row in reversed(rows))
    votes: Counter[tuple[tuple[int, str], ...]] = Counter()
    for age, kinds in enumerate(islice((k for k in found if "number" in k.values()), _TYPICAL)):
        votes[tuple(kinds.items())] += len(kinds) * (_TYPICAL - age) ** 4
    if not votes:
        sample = " ".join(rows[-1])[:60] if rows else ""
        raise InputError(
            f"{file} holds no samples: no number is in its first {HEAD_LINES} lines, "
            f"the last of which reads {sample!r}"
        )
    return dict(votes.most_common(1)[0][0])


def _first_row(rows: Rows, kinds: Kinds) -> int:
    """The first line of numbers. A damaged row counts, so that it is reported and not skipped."""
    lines, table = list(rows), list(rows.values())
    lead, *rest = kinds

    def fits(row: Row, place: int) -> bool:
        return _kind(cell_at(row, place)) == kinds[place]

    # Yokogawa leaves the first cell of its samples empty, and has settings above them.
    keyed = next((at for at, row in enumerate(table) if not row[0]), 0)
    if lead != 1 or fits(table[keyed - 1], lead):
        keyed = 0
    complete = [at for at, row in enumerate(table) if all(fits(row, place) for place in kinds)]
    full = first = next((at for at in complete if at >= keyed), complete[0])
    while first:
        row, cell = table[first - 1], cell_at(table[first - 1], lead)
        # A header of channel numbers, as pandas writes `,0,1`, has no other header above it.
        headed = first > 1 and cell_at(table[first - 2], max(kinds))
        channels = not headed and first == full and all(cell_at(row, at).isdigit() for at in rest)
        lacks_lead = _MISSING.fullmatch(cell) and any(fits(row, at) for at in rest) and not channels
        remark = first > 1 and re.fullmatch(r"\w+ -?[0-9]+\.[0-9]+", cell)
        if not (fits(row, lead) or lacks_lead or remark or _DAMAGED.fullmatch(cell)):
            break
        first -= 1
    return lines[first]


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
