"""The cells of a text table: splitting a line, and reading a number or a time of day."""

import csv
import re
from collections.abc import Iterable
from datetime import datetime

from gammahw.errors import InputError

SPACES = " "
"""The separator that stands for any run of white space."""

_NUMBER = r"[+-]?(?:(?:[0-9]+(?:MARK[0-9]*)?|MARK[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)"
_NUMBERS = {
    decimal: re.compile(_NUMBER.replace("MARK", f"[{decimal or '.,'}]"), re.IGNORECASE | re.ASCII)
    for decimal in (".", ",", None)
}
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_TIME_OF_DAY = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,2}):([0-9]{2}(?:[.,][0-9]+)?)")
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


def decimal_mark(cells: Iterable[str], separator: str, file: str) -> str | None:
    """The mark that these cells use, or None if they are all whole numbers."""
    numbers = [cell for cell in cells if number(cell) is not None]
    commas = [cell for cell in numbers if "," in cell]
    points = sum("." in cell for cell in numbers)
    if not commas:
        return "." if points else None
    if all(map(_GROUPED.fullmatch, commas)) and (separator != ";" or points):
        raise InputError(
            f"{file}: the comma in {commas[0]!r} may be a decimal mark or may group thousands. "
            "Save the numbers with a decimal point and no grouping"
        )
    return "," if len(commas) >= points else "."


def clock(cell: str) -> float | None:
    """The seconds in `12:30:05.25` or in an ISO 8601 date and time, or None."""
    if match := _TIME_OF_DAY.fullmatch(cell):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    if "-" not in cell:
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    return (
        (moment - datetime(2020, 1, 1)).total_seconds() if not moment.tzinfo else moment.timestamp()
    )
