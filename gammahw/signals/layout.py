"""Working out from its first lines how a text table is laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gammahw.errors import InputError
from gammahw.signals.cells import SPACES, clock, decimal_mark, is_comment, number, split
from gammahw.signals.headers import Row, cell_at, names_and_units, seconds_per_unit, stated_rate

HEAD_LINES = 500
"""How many lines are looked at. The numbers must begin among them."""
MAX_COLUMNS = 2048

_TYPICAL = 20
_SEPARATORS = (",", "\t", ";", "|", SPACES)
_LIKE_A_NUMBER = re.compile(r"(?![0-9]+(?::|([-/.])[0-9]+\1[0-9]))[+-]?[.,]?[0-9]")
_DAMAGED = re.compile(r"#?[Nn]/?[Aa]|#[A-Z/0]+[!?]|[(+-]?\d[\d,' ]*[.．]\d+[)%-]?")
_POINT_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_SPLIT_DECIMAL = re.compile(r"[+-]?[0-9]+(,[0-9]+([eE][+-]?[0-9]+)?)?")


@dataclass(frozen=True)
class Layout:
    """Where a table's numbers are. `places` are the numeric columns, counted from 0."""

    separator: str
    decimal: str | None
    start: int
    """The number of lines before the first row of numbers."""
    width: int
    places: tuple[int, ...]
    names: tuple[str, ...]
    """The header of each of `places`, or nothing if the table has none."""
    units: tuple[str, ...]
    clock: int | None
    """The one of `places` that holds dates or times of day."""
    sample_rate: float | None
    """The rate that the lines above the numbers state."""


def find_layout(lines: Sequence[str], file: str) -> Layout:
    """The layout that a file's first lines show. The last of them say what a row looks like."""
    content = [line for line in lines if line.strip(' \t\n,;|"') and not is_comment(line)]
    if not content:
        raise InputError(f"{file} holds no samples")
    separator = _separator(content[-_TYPICAL:])
    rows = {at: cells for at, line in enumerate(lines) if any(cells := _cells(line, separator))}
    body = {at: row for at, row in rows.items() if not is_comment(lines[at])}
    numeric = _numeric_places(list(body.values()), file)
    start = _first_row(body, numeric)
    above = [row for at, row in rows.items() if at < start]
    data = [row for at, row in body.items() if at >= start]
    while len(numeric) > 1 and above and _time_alone(above[-1], numeric):
        above.pop()
    header, units = names_and_units(above, numeric)
    width = Counter(map(len, data[-_TYPICAL:])).most_common(1)[0][0]
    if width > MAX_COLUMNS or (len(data) == 1 and width > 2 and not header):
        raise InputError(f"{file} has {width:,} values along a row: save each signal as a column")
    if header and len(header) == width - 1 and data[-1][-1] and _counts_up(data):
        header = ["", *header]
    for at in numeric:
        _refuse_grouping_points([cell_at(row, at) for row in data], file)
    places, timed = _all_places(numeric, header, data)
    return Layout(
        separator,
        decimal_mark((cell_at(row, at) for row in data for at in numeric), separator, file),
        start,
        max(width, places[-1] + 1),
        places,
        tuple(cell_at(header, place) for place in places) if header else (),
        tuple(cell_at(units, place) for place in places),
        timed,
        # Tektronix writes its settings beside the first rows of numbers.
        stated_rate([*above, *(row[: places[0]] for row in data[:_TYPICAL])]),
    )


def _cells(line: str, separator: str) -> list[str]:
    """The cells of a line that may be a header behind a comment sign."""
    if is_comment(line) and line.strip()[1:].lstrip(" ")[:1] != separator:
        line = line.lstrip("# ")
    if separator == SPACES:
        line = re.sub(r"(?<=\S) (?=[(\[])", "", line)
    return split(line, separator)


def _separator(lines: Sequence[str]) -> str:
    """The separator that most lines have, and that leaves the most text inside numbers."""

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


def _first_row(rows: dict[int, list[str]], numeric: Sequence[int]) -> int:
    """The first line of numbers. A damaged row counts, so that it is reported and not skipped."""
    lines = list(rows)
    found = [[number(cell_at(rows[line], at)) is not None for at in numeric] for line in lines]
    first = next(at for at, cells in enumerate(found) if all(cells))
    while first and not _time_alone(rows[lines[first - 1]], numeric):
        cells = [cell_at(rows[lines[first - 1]], at) for at in numeric]
        remark = first > 1 and re.fullmatch(r"\w+ -?[0-9]+\.[0-9]+", cells[0])
        headed = first > 1 and not any(found[first - 2])
        damaged = _DAMAGED.fullmatch(cells[0]) or (headed and _lacks_first_number(cells))
        if not (found[first - 1][0] or remark or damaged):
            break
        first -= 1
    return lines[first]


def _lacks_first_number(cells: Row) -> bool:
    """Whether a row is one of samples but for its first cell, and no header of channel numbers."""
    values = [number(cell) for cell in cells[1:]]
    channels = [[str(first + at) for at in range(len(values))] for first in (0, 1)]
    if not values or None in values or list(cells[1:]) in channels:
        return False
    return re.fullmatch(r"((\w+ )?-?\d+)?", cells[0]) is not None


def _refuse_grouping_points(cells: Sequence[str], file: str) -> None:
    """Whole numbers up to 999 beside 1.058 and 2.340 are most likely counts in thousands."""
    pointed = [cell for cell in cells if "." in cell]
    hundreds = any(re.fullmatch(r"[+-]?[0-9]{3}", cell) for cell in cells)
    if hundreds and len(pointed) >= 8 and all(map(_POINT_GROUPED.fullmatch, pointed)):
        raise InputError(
            f"{file}: the point in {pointed[0]!r} may be a decimal mark or may group thousands. "
            "Save the numbers with no grouping, or all with the same number of decimals"
        )


def _time_alone(row: Row, numeric: Sequence[int]) -> bool:
    """Whether a row has only its first number, as oscilloscopes write before the data begin."""
    cells = [cell_at(row, at) for at in numeric]
    return len(cells) > 1 and number(cells[0]) is not None and not any(cells[1:])


def _counts_up(data: Sequence[Row]) -> bool:
    """Whether the rows are numbered, as R does in a column that has no header cell."""
    return all(row[0] == str(at + 1) for at, row in enumerate(data[:_TYPICAL]))


def _all_places(
    numeric: Sequence[int], header: Row, data: Sequence[Row]
) -> tuple[tuple[int, ...], int | None]:
    """Add the columns that were meant as numbers but are short or damaged, and a clock's."""
    places, timed = set(numeric), None
    for at in range(min(max(len(header), len(data[0])), MAX_COLUMNS)):
        if at in places:
            continue
        name = cell_at(header, at)
        suggests_time = seconds_per_unit(name, "") is not None or name.lower() == "date"
        if clock(cell_at(data[0], at)) is not None and (suggests_time or not header):
            timed = at if timed is None or ":" in cell_at(data[0], at) else timed
        elif name and 2 * sum(bool(_LIKE_A_NUMBER.match(cell_at(r, at))) for r in data[:4]) > 2:
            places.add(at)
    return tuple(sorted(places if timed is None else places | {timed})), timed
