"""The signals of one file, by name, apart from its time and index columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals import timing
from gammahw.signals.buses import TableColumn, bus_samples
from gammahw.signals.channels import choose, numbered
from gammahw.signals.headers import counts_samples, names_time, rate_of_constant, seconds_per_unit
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
        name, unit, values = column.field.name, column.field.unit, column.values
        certain = column.field.is_clock or names_time(name)
        timed = len(columns) > 1 and seconds_per_unit(name, unit)
        # Only a first column is taken for an axis on the strength of its values alone.
        leads = at == 0 and len(columns) > 1
        indexes = (leads or (at > 0 and len(name + unit) > 1)) and counts_samples(name, unit)
        axis = leads and (name.lower() in ("", "x", "x-axis", "x axis") or timing.unix_unit(values))
        if column.fault and (certain or name == "t" or (leads and (timed or indexes))):
            raise InputError(column.fault)
        if len(columns) > 1 and (rate := _constant_rate(column)):
            stated = stated or rate
        elif column.fault:
            signals.append(column)
        elif indexes and not certain and timing.counts(values):
            timing.check_count(values, f"{file}: column {name or 1!r}")
        elif certain or (timed and timing.rises(values)) or (axis and timing.climbs_evenly(values)):
            times.append(column)
        elif not (layout.from_analyser and name.upper() == "TRIGGER"):
            signals.append(column)
    if not signals:
        raise InputError(f"{file} holds times but no signal")
    rate, uneven = timing.rate_of_columns(times, file, stated)
    names = tuple(column.field.name or str(at + 1) for at, column in enumerate(signals))
    channels = tuple(
        column.fault or Recording.of(bus_samples(column), f"{file}, column {name}", rate)
        for name, column in zip(names, signals, strict=True)
    )
    return SignalTable(file, names, channels, rate, uneven)


def _constant_rate(column: TableColumn) -> float | None:
    """The rate in a column such as `Period (ms)`, filled in once or alike in every row."""
    name, unit, values = column.field.name, column.field.unit, column.values
    rate = rate_of_constant(f"{name} {unit}".strip(), values[0]) if len(values) else None
    return rate if rate and (values == values[0]).all() else None
