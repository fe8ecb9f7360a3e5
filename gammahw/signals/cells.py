"""The cells of a text table: splitting a line, and reading a number, a word or a time."""

import csv
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from gammahw.errors import InputError

SPACES = " "
"""The separator that stands for any run of white space."""

_NUMBER = r"[+-]?(?:(?:[0-9]+(?:MARK[0-9]*)?|MARK[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)"
_NUMBERS = {
    decimal: re.compile(_NUMBER.replace("MARK", f"[{decimal or '.,'}]"), re.IGNORECASE | re.ASCII)
    for decimal in (".", ",", None)
}
GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PREFIXED = re.compile(r"(?:0|[0-9]*'s?)([xhb])([0-9a-fxzu?_-]+)", re.IGNORECASE)
_UNKNOWN = re.compile(r"[xzu?]+", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9a-fxzuw?_-]+", re.IGNORECASE)
_TIME_OF_DAY = re.compile(
    r"(?:(?:[0-9]+(?:[./-][0-9a-z]+[./-][0-9]+,?| days) +(?=.*:.*:))?([0-9]{1,4}):)?"
    r"([0-9]{1,2}):([0-9]{2}(?:[.,][0-9]+|:[0-9]{3})?)(?: ?([ap])m)?",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A|##)")


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without their quotes and padding."""
    line = line.replace("−", "-")
    if separator == SPACES:
        return [cell.strip('"') for cell in line.split()]
    cells = line.split(separator)
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return [line.strip()]
    return [cell.strip() for cell in cells]


def is_comment(line: str) -> bool:
    """Whether a line starts with #, other than in a spreadsheet's error such as #DIV/0!."""
    return _COMMENT.match(line) is not None


def number(cell: str, decimal: str | None = None) -> float | None:
    """The cell's value, or None if it is no number. With no `decimal`, either mark will do."""
    return float(cell.replace(",", ".")) if _NUMBERS[decimal].fullmatch(cell) else None


def cell_at(row: Sequence[str], place: int) -> str:
    """That cell, which is empty past the end of the row."""
    return row[place] if place < len(row) else ""


def is_prefixed(cell: str) -> bool:
    """Whether a cell names its own radix, as `0x1f` and `16'h001f` do."""
    return _PREFIXED.fullmatch(cell) is not None


def read_cell(cell: str, radix: int | None = None, decimal: str | None = None) -> float | None:
    """A cell's value: NaN if it has X or Z bits, and None if it is unreadable.

    With a `radix` or a prefix it is a word, and is read as an exact `int`.
    """
    try:
        if (found := int(cell, radix) if radix else number(cell, decimal)) is not None:
            return found
    except ValueError:
        pass
    if prefixed := _PREFIXED.fullmatch(cell):
        return read_cell(prefixed[2], 2 if prefixed[1] in "bB" else 16)
    in_bits = radix in (2, 8, 16) and _DIGITS.fullmatch(cell) and re.search("(?i)[xzuw?-]", cell)
    return math.nan if in_bits or _UNKNOWN.fullmatch(cell) else None


def decimal_mark(columns: Sequence[Sequence[str]], separator: str, file: str) -> str | None:
    """The mark that these columns use, or None if they hold only whole numbers."""
    numbers = [cell for cells in columns for cell in cells if number(cell) is not None]
    commas = [cell for cell in numbers if "," in cell]
    points = sum("." in cell for cell in numbers)
    doubtful = [("comma", commas)] if commas and (separator != ";" or points) else []
    for cells in columns:
        # Whole numbers up to 999 beside 1.058 and 2.340 are most likely counts in thousands.
        pointed = [cell for cell in cells if "." in cell]
        if len(pointed) >= 8 and any(re.fullmatch(r"[+-]?[0-9]{3}", cell) for cell in cells):
            doubtful.append(("point", pointed))
    for mark, cells in doubtful:
        if all(map(GROUPED.fullmatch, cells)):
            raise InputError(
                f"{file}: the {mark} in {cells[0]!r} may be a decimal mark or may group thousands. "
                "Save the numbers with no grouping, or all with a point and as many decimals"
            )
    if not commas:
        return "." if points else None
    return "," if len(commas) >= points else "."


def clock(cell: str) -> float | None:
    """The seconds in an ISO 8601 date and time, or else since midnight; None if it is no time.

    Any other date ahead of the time is passed over, since its order of day and month is unknown.
    """
    if "-" in cell:
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
            since = datetime(2020, 1, 1, tzinfo=UTC if moment.tzinfo else None)
            return (moment - since).total_seconds()
    if not (match := _TIME_OF_DAY.fullmatch(cell)):
        return None
    hours = int(match[1] or 0)
    if match[4]:
        hours = hours % 12 + (12 if match[4] in "pP" else 0)
    return 3600 * hours + 60 * int(match[2]) + float(re.sub("[,:]", ".", match[3]))
