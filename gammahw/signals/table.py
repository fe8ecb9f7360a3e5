"""The signals of one file, by name, apart from its time and index columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals import timing
from gammahw.signals.buses import TableColumn, bus_samples
from gammahw.signals.channels import choose, numbered
from gammahw.signals.headers import counts_samples, names_time, rate_of_constant, seconds_per_unit
from gammahw.signals.layout import ANALYSER_HEADER
from gammahw.signals.rate import ASSUMED_TIME
from gammahw.signals.signal import Column, Recording, refuse_too_long
from gammahw.signals.text import read_columns


@dataclass(frozen=True, eq=False, repr=False)
class SignalTable(Mapping[str, Floats]):
    """A file's signals by header; those that have none are named "1", "2" and so on.

    Indexing ignores letter case and a unit in brackets, and takes a number from 1 too. A column
    with an empty or unreadable cell raises `InputError` only when it is asked for.
    """

    file: str
    names: tuple[str, ...]
    channels: tuple[Recording | str, ...]
    """Each signal, or the message of its fault."""
    sample_rate: float | None = None
    uneven: timing.UnevenTimesError | None = None
    """Set while signals at uneven times wait to be resampled."""

    def recording(self, column: Column = None) -> Recording:
        """One signal, not yet read. With no `column`, the file must hold only one."""
        channel = self.channels[choose(self.names, column, self.file)]
        if isinstance(channel, str):
            raise InputError(channel)
        return channel

    def __getitem__(self, column: Column) -> Floats:
        recording = self.recording(column)
        refuse_too_long(recording.samples, recording.name)
        return recording.read(0, recording.samples)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<SignalTable {self.file}: {', '.join(self.names)}>"

    @classmethod
    def of_channels(cls, file: str, channels: Sequence[Recording]) -> "SignalTable":
        """The table of channels that have only numbers."""
        return cls(file, tuple(numbered(len(channels))), tuple(channels), channels[0].sample_rate)


def open_table(path: Path) -> SignalTable:
    """The signals of a text table: its columns, less those that give times, counts or the rate."""
    layout, columns = read_columns(path)
    file, stated = path.name, layout.sample_rate
    signals: list[TableColumn] = []
    times: list[TableColumn] = []
    for at, column in enumerate(columns):
        if layout.from_analyser and not ANALYSER_HEADER.fullmatch(column.name):
            if column.name.upper() != "TRIGGER":
                signals.append(column)  # a probe, even if it is named like a time
        elif len(columns) > 1 and (rate := _constant_rate(column)):
            stated = stated or rate
        elif column.name == ASSUMED_TIME or _is_index(column, at, len(columns), file):
            continue
        elif _is_time(column, len(columns), times, leads=not signals):
            times.append(column)
        else:
            signals.append(column)
    if not signals:
        raise InputError(f"{file} holds times but no signal")
    rate, uneven = timing.rate_of_columns(times, file, stated)
    names = tuple(column.name or str(at + 1) for at, column in enumerate(signals))
    channels = tuple(
        column.fault or Recording.of(bus_samples(column), f"{file}, column {name}", rate)
        for name, column in zip(names, signals, strict=True)
    )
    return SignalTable(file, names, channels, rate, uneven)


def _is_index(column: TableColumn, at: int, count: int, file: str) -> bool:
    """Whether a column numbers the rows. It may then have no fault and no gap."""
    placed = len(column.name + column.unit) > 1 if at else count > 1
    if not (placed and counts_samples(column.name, column.unit)) or column.is_clock:
        return False
    if column.fault and not at:
        raise InputError(column.fault)
    if column.fault or names_time(column.name) or not timing.counts(column.values):
        return False
    timing.check_count(column.values, f"{file}: column {column.name or 1!r}")
    return True


def _is_time(column: TableColumn, count: int, times: list[TableColumn], *, leads: bool) -> bool:
    """Whether a column is a time. Its values alone show that if it `leads`, or repeats `times`."""
    name, values = column.name, column.values
    certain = column.is_clock or names_time(name)
    timed = count > 1 and seconds_per_unit(name, column.unit)
    first = count > 1 and leads and not times
    if column.fault:
        if certain or name == "t" or (first and timed):
            raise InputError(column.fault)
        return False
    if certain or (timed and timing.rises(values)):
        return True
    axis = re.fullmatch(r"|x[- ]axis|(.* )?x", name.lower())
    if first:
        return bool(axis or timing.unix_unit(values)) and timing.climbs_evenly(values)
    return bool(axis and times) and np.array_equal(values, times[0].values)


def _constant_rate(column: TableColumn) -> float | None:
    """The rate in a constant column such as `Period (ms)`, which may begin with a 0."""
    values = column.values
    rate = rate_of_constant(f"{column.name} {column.unit}", values[-1]) if len(values) else None
    if not rate or rate < 1e-6:  # a Unix time headed `ts` is no period
        return None
    return rate if values[0] in (0, values[-1]) and (values[1:] == values[-1]).all() else None
