"""What the rows above a table's numbers say: names, units, radixes and the sample rate."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from gammahw.design.values import parse_si
from gammahw.errors import InputError
from gammahw.signals.cells import GROUPED, cell_at, number

Row = Sequence[str]

_SECONDS = {
    spelling: scale
    for short, long, scale in (
        ("", "", 1.0), ("m", "milli", 1e-3), ("u", "micro", 1e-6), ("µ", "micro", 1e-6),
        ("μ", "micro", 1e-6), ("n", "nano", 1e-9), ("p", "pico", 1e-12), ("f", "femto", 1e-15),
    )
    for spelling in (f"{short}s", f"{short}sec", f"{short}secs", f"{long}second", f"{long}seconds")
} | {
    "millis": 1e-3, "micros": 1e-6, "nanos": 1e-9, "min": 60.0, "minute": 60.0, "minutes": 60.0,
    "h": 3600.0, "hr": 3600.0, "hour": 3600.0, "hours": 3600.0, "day": 86400.0, "days": 86400.0,
}  # fmt: skip
_OTHER_UNIT = re.compile(
    r"[kmuµμn]?(v|volts?|a|amps?|amperes?|w|watts?|pa|g)|db\w?|sequence|%|-|°c|[(\[].*[)\]]"
)
_TIME_WORDS = {"time", "times", "timestamp", "datetime", "t", "ts", "epoch", "unix", "unixtime"}
_TIME_WORDS |= {"elapsed", "zeit", "temps", "tiempo", "tempo"}
_COUNT_WORDS = {"sample", "samples", "index", "tick", "ticks", "step", "steps", "cycles"}
_INDEX_NAMES = _COUNT_WORDS | {"", "n", "k", "i", "x", "no", "nr", "id", "idx", "row", "sequence"}
_INDEX_NAMES |= {"sample number", "sample no", "sample index", "unnamed 0", "point", "x axis"}
_INDEX_NAMES |= {"number", "scan", "x value", "sample in buffer", "sample in window"}
_RADIXES = {"hex": 16, "bin": 2, "oct": 8, "ascii": 256, "signed": 10, "dec": 10}

_SETTING = (
    r"(?:^[;%\s]*|^META |\t|, )(?:(?:x|time|horizontal)[\s_]?)?(?:{key})"
    r"(?:[\s_]?[(\[]?(?P<ahead>{prefix})(?:{unit})[)\]]?)?[\s=:,]*(?:ch[0-9]:)?"
    r"\+?(?P<value>[0-9]+(?:[.,][0-9]+)?(?:e[+-]?[0-9]+)?)"
    r"(?:\s|, ?)?(?P<prefix>{prefix})(?:{unit})?"
    r" *(?:\t|[,.;] |[,;]*$| \w+ ?=)(?!min|h\b|hr|hour|day)"
)
_INTERVAL, _RATE = (
    re.compile(_SETTING.format(key=key, unit=unit, prefix="(?-i:[pnuµμmkKMG]?)"), re.IGNORECASE)
    for key, unit in (
        (
            r"(?:sampl(?:e|ing)|time)[\s_]?(?:interval|period|step)|t?inc(?:rement)?|dt"
            r"|delta[\s_]?[tx]|(?-i:Ts)|^interval(?=.*[0-9]\s?[mu]?s$)",
            "s|secs?|seconds?",
        ),
        (
            r"(?:sampl(?:e|ing)|scan)[\s_]?(?:rate|frequency)|(?-i:[fF]s)",
            "hz|(?:sa?|samples)/s|sps",
        ),
    )
)
_SIGROK_CHANNELS = re.compile(r"[;, ]+Channels \([0-9/]+\): (.*)")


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

    def repeats(row: Row) -> bool:
        cells = [cell for place in places if (cell := cell_at(row, place))]
        return len(set(cells)) < len(cells)

    for row in above:
        if listed := _SIGROK_CHANNELS.match(", ".join(row)):
            channels = listed[1].split(", ")
            return [*above[-1][: max(len(places) - len(channels), 0)], *channels], ()
    above = [row for row in above if row[0] != ";"]  # the comments of SoX
    named_above = len(above) > 1 and spans(above[-2])
    if named_above and (units(above[-1]) or (repeats(above[-1]) and not repeats(above[-2]))):
        return above[-2], above[-1]
    return next((row for row in reversed(above[-3:]) if spans(row)), ()), ()


def radix_named(text: str) -> int | None:
    """The radix in a logic analyser's words for it, such as `HEX` or `signed_dec`."""
    return next((radix for word, radix in _RADIXES.items() if word in text.lower()), None)


def _words(text: str) -> list[str]:
    """In lower case. `timeMs`, `timems` and `10ms` are two words each."""
    parted = re.sub(
        r"(?<=[a-z]{3})(?=[A-Z])|(?i:(?:(?<=\bt)|(?<=0)|(?<=time))(?=[muµn]s\b))", " ", text
    )
    return re.findall(r"[^\W_]+", parted.lower())


def names_time(name: str) -> bool:
    """Whether a header can mean nothing but the time."""
    words = [word for word in _words(name) if word not in _SECONDS]
    return words in (["time"], ["timestamp"])


def seconds_per_unit(name: str, unit: str) -> float | None:
    """The unit of a column whose header suggests time, such as `Time (ms)`; else None."""
    words = _words(name) + _words(unit)
    scales = [_SECONDS[word] for word in words if word in _SECONDS]
    if not scales and counts_samples(name, unit):
        return 1.0 if words == ["x", "value"] else None  # LabVIEW's time
    if scales and (words[-1] in _SECONDS or _TIME_WORDS.intersection(words)):
        multiple = re.search(r"[(\[]x?(10+) ?[muµn]?s[)\]]", name + unit)
        return scales[-1] * (float(multiple[1][:9]) if multiple else 1)
    return 1.0 if _TIME_WORDS.intersection(words) else None


def names_unit(name: str, unit: str) -> bool:
    """Whether a header says in what unit of time its column counts."""
    return bool(_SECONDS.keys() & {*_words(name), *_words(unit)})


def counts_samples(name: str, unit: str) -> bool:
    """Whether a header suggests a running number, such as `n` or `Time (samples)`."""
    words = _words(name)
    if _SECONDS.keys() & _words(unit):
        return False
    # Signal Tap heads its sample numbers `time unit: ns`, whatever the clock.
    timed = bool(_TIME_WORDS & {*words[:1]} and {*_COUNT_WORDS, "unit"} & {*words[1:]})
    return timed or " ".join(words) in _INDEX_NAMES or unit.lower() in ("sequence", "samples")


def stated_rate(rows: Sequence[Row], decimal: str | None = None) -> float | None:
    """The rate in `Sample Interval,1e-6` or `fs = 8 kHz`, or under a header `Increment`.

    Only the table's own `decimal` mark tells what `250.000 Hz` or `48,000 Hz` means.
    """
    lines = [re.sub(r"([:= ]\d{1,3})\t(?=\d{3}\b)", r"\1,", "\t".join(row)) for row in rows]
    for row, below in pairwise(rows):
        lines += [
            f"dt {cell_at(below, at)}" for at, c in enumerate(row) if c.lower() == "increment"
        ]
    for pattern in (_INTERVAL, _RATE):
        for match in filter(None, (pattern.search(line[:1000]) for line in lines)):
            digits, prefix = match["value"], match["prefix"] or match["ahead"] or ""
            if pattern is _RATE and not prefix and GROUPED.fullmatch(digits):
                if not decimal:
                    continue
                digits = re.sub(f"[^0-9{decimal}]", "", digits)
            with suppress(InputError):
                if 1e-30 < (value := parse_si(digits.replace(",", ".") + prefix)) < 1e30:
                    return value if pattern is _RATE else float(f"{1 / value:.12g}")
    return None


def rate_of_constant(name: str, value: float) -> float | None:
    """The rate that a constant states, if its name is one such as `fs`, `Ts` or `Period (ms)`."""
    key = re.sub(r"(?i)^(ts|tinterval|period|interval)(?![a-z])", "dt", name)
    return stated_rate([[key, f"{value:.17e}"]])
