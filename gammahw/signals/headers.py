"""What the rows above a table's numbers say: names, units, and the sample rate."""

import re
from collections.abc import Sequence
from itertools import pairwise

from gammahw.design.values import parse_si
from gammahw.errors import InputError
from gammahw.signals.cells import number

Row = Sequence[str]

_SECONDS = {
    spelling: scale
    for short, long, scale in (
        ("", "", 1.0), ("m", "milli", 1e-3), ("u", "micro", 1e-6), ("µ", "micro", 1e-6),
        ("μ", "micro", 1e-6), ("n", "nano", 1e-9), ("p", "pico", 1e-12),
    )
    for spelling in (f"{short}s", f"{short}sec", f"{short}secs", f"{long}second", f"{long}seconds")
} | {
    "millis": 1e-3, "micros": 1e-6, "min": 60.0, "minute": 60.0, "minutes": 60.0, "h": 3600.0,
    "hr": 3600.0, "hour": 3600.0, "hours": 3600.0, "day": 86400.0, "days": 86400.0,
}  # fmt: skip
_OTHER_UNIT = re.compile(
    r"[kmuµμn]?(v|volts?|a|amps?|amperes?|w|watts?|pa|g)|db\w?|sequence|%|-|°c|[(\[].*[)\]]"
)
_TIME_WORDS = {"time", "times", "timestamp", "datetime", "t", "zeit", "temps", "tiempo", "tempo"}
_COUNT_WORDS = {"sample", "samples", "index", "tick", "ticks", "step", "steps", "cycles"}
_INDEX_NAMES = _COUNT_WORDS | {"", "n", "k", "i", "x", "no", "nr", "id", "idx", "row", "sequence"}
_INDEX_NAMES |= {"sample number", "sample no", "sample index", "unnamed 0", "point", "x axis"}

_SETTING = (
    r"(?:^|\t|, )(?:(?:x|time|horizontal)[ _]?)?(?:{key})\s*[=:,]?\s*"
    r"([0-9]+(?:[.,][0-9]+)?(?:e[+-]?[0-9]+)? ?(?-i:[pnuµμmkKMG]?))(?:{unit})?\s*(?:\t|, |,*$)"
)
_INTERVAL, _RATE = (
    re.compile(_SETTING.format(key=key, unit=unit), re.IGNORECASE)
    for key, unit in (
        ("sampl(?:e|ing)[ _]?(?:interval|period)|t?inc(?:rement)?|dt|delta[ _]t", "s"),
        ("sampl(?:e|ing)[ _]?(?:rate|frequency)|(?-i:[fF]s)", "hz|sa?/s|sps"),
    )
)


def cell_at(row: Row, place: int) -> str:
    """That cell, which is empty past the end of the row."""
    return row[place] if place < len(row) else ""


def names_and_units(above: Sequence[Row], places: Sequence[int]) -> tuple[Row, Row]:
    """The header and the row of units among the rows `above` the numbers; each may be empty."""

    def spans(row: Row) -> bool:
        cells = [cell_at(row, place) for place in places]
        filled = sum(map(bool, cells))
        measured = any(number(cell) is not None and not cell.isdigit() for cell in cells)
        return not measured and (2 * filled > len(cells) or (not cells[0] and filled > 0))

    def units(row: Row) -> bool:
        cells = [cell.lower() for place in places if (cell := cell_at(row, place))]
        known = sum(bool(c in _SECONDS or _OTHER_UNIT.fullmatch(c)) for c in cells)
        return 2 * known > len(cells) or any(c in _SECONDS or c == "sequence" for c in cells[:1])

    if len(above) > 1 and units(above[-1]) and spans(above[-2]):
        return above[-2], above[-1]
    return next((row for row in reversed(above[-3:]) if spans(row)), ()), ()


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", text).lower())


def names_time(name: str) -> bool:
    """Whether a header can mean nothing but the time."""
    words = [word for word in _words(name) if word not in _SECONDS]
    return words in (["time"], ["timestamp"])


def seconds_per_unit(name: str, unit: str) -> float | None:
    """The unit of a column whose header suggests time, such as `Time (ms)`; else None."""
    words = _words(name) + _words(unit)
    if counts_samples(name, unit) and not any(word in _SECONDS for word in _words(unit)):
        return None
    scales = [_SECONDS[word] for word in words if word in _SECONDS]
    if scales and (words[-1] in _SECONDS or _TIME_WORDS.intersection(words)):
        return scales[-1]
    return 1.0 if _TIME_WORDS.intersection(words) else None


def counts_samples(name: str, unit: str) -> bool:
    """Whether a header suggests a running number, such as `n` or `Time (samples)`."""
    words = _words(name)
    timed = bool(_TIME_WORDS.intersection(words[:1]) and _COUNT_WORDS.intersection(words[1:]))
    return timed or " ".join(words) in _INDEX_NAMES or unit.lower() in ("sequence", "samples")


def stated_rate(rows: Sequence[Row]) -> float | None:
    """The rate in `Sample Interval,1e-6` or `fs = 8 kHz`, or under a header `Increment`."""
    lines = ["\t".join(row) for row in rows]
    for row, below in pairwise(rows):
        lines += [
            f"dt {cell_at(below, at)}" for at, c in enumerate(row) if c.lower() == "increment"
        ]
    for pattern in (_INTERVAL, _RATE):
        for match in filter(None, (pattern.search(line[:1000]) for line in lines)):
            if pattern is _RATE and re.match(r"[0-9]{1,3}[.,][0-9]{3} ?$", match[1]):
                continue
            try:
                value = parse_si(match[1].replace(",", "."))
            except InputError:
                continue
            if 1e-30 < value < 1e30:
                return value if pattern is _RATE else float(f"{1 / value:.12g}")
    return None
