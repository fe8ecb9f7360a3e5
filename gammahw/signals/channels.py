"""Choosing one of a file's channels by its header or its number."""

import re
from collections.abc import Sequence

from gammahw.errors import InputError
from gammahw.signals.signal import Column


def choose(names: Sequence[str], column: Column, file: str) -> int:
    """The place of a header in `names`, or else of a number from 1. A lone one needs neither."""
    choices = ", ".join(repr(name) for name in names[:24])
    if len(names) > 24:
        choices += ", ..."
    if column is None:
        if len(names) == 1:
            return 0
        raise InputError(
            f"{file} holds {len(names)} signals: {choices}. Choose one by its header or its "
            "number from 1 (--input-column, --desired-column; in a design or in Python, column)"
        )
    wanted = str(column).strip()
    for spelling in (str, _folded, _bare_name, _without_path):
        found = [at for at, name in enumerate(names) if spelling(name) == spelling(wanted)]
        if len(found) == 1:
            return found[0]
        if found:
            numbers = " and ".join(str(at + 1) for at in found)
            raise InputError(f"{file}: {wanted!r} could be signal {numbers}: give its number")
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(f"{file} has no signal {wanted!r}; it holds {choices}")


def numbered(count: int) -> list[str]:
    """Names for channels that have none."""
    return [str(number + 1) for number in range(count)]


def _bare_name(header: str) -> str:
    """A header in lower case, without a unit in brackets: `Time (ms)` gives `time`."""
    name = _folded(header)
    if name.endswith((")", "]")):
        return name[: max(name.rfind("("), name.rfind("["), 0)].strip() or name
    return name


def _without_path(header: str) -> str:
    """`top/adc[15:0]`, `top|adc` and `record.adc` give `adc`. A number stays whole."""
    return re.sub(r".*[/|.](?=[a-z])", "", _bare_name(header))


def _folded(header: str) -> str:
    return " ".join(header.lower().replace("_", " ").split())
