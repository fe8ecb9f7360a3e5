"""The signals of one file, by name, apart from its time and index columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals import timing
from gammahw.signals.channels import choose, numbered
from gammahw.signals.headers import counts_samples, names_time, seconds_per_unit
from gammahw.signals.signal import Column, Recording, refuse_too_long
from gammahw.signals.text import read_numbers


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


def open_text(path: Path) -> SignalTable:
    """The signals of a CSV or TSV file."""
    numbers = read_numbers(path)
    layout, file = numbers.layout, path.name
    signals: list[tuple[str, Floats | str]] = []
    rates: list[float] = []
    for at, values in enumerate(numbers.columns):
        name, unit = layout.names[at] if layout.names else "", layout.units[at]
        label = f"{file}: column {repr(name) if name else layout.places[at] + 1}"
        is_clock = layout.places[at] == layout.clock
        certain = is_clock or names_time(name)
        scale = 1.0 if is_clock else seconds_per_unit(name, unit)
        # Only a first column is taken for an axis on the strength of its values alone.
        leads = at == 0 and len(numbers.columns) > 1
        numbers_rows = (leads or (at > 0 and len(name + unit) > 1)) and counts_samples(name, unit)
        if isinstance(values, str):
            if certain or name == "t" or (leads and (scale or numbers_rows)):
                raise InputError(values)
            signals.append((name, values))
        elif scale and (certain or (timing.rises(values) and len(numbers.columns) > 1)):
            rates += filter(None, [timing.sample_rate(values, label, scale)])
        elif numbers_rows and timing.counts(values):
            timing.check_count(values, label)
        elif leads and not name and timing.climbs_evenly(values):
            rate = timing.sample_rate(values, label)
            rates += [rate] if rate and (values % 1).any() else []
        else:
            signals.append((name, values))
    if not signals:
        raise InputError(f"{file} holds times but no signal")
    if not all(math.isclose(rate, rates[0], rel_tol=1e-3) for rate in rates):
        found = " and ".join(f"{rate:.6g} Hz" for rate in rates)
        raise InputError(f"{file} has time columns of different rates: {found}")
    return _assembled(file, signals, rates[0] if rates else layout.sample_rate)


def _assembled(
    file: str, signals: Sequence[tuple[str, Floats | str]], rate: float | None
) -> SignalTable:
    names = tuple(name or str(at + 1) for at, (name, _) in enumerate(signals))
    channels = tuple(
        values if isinstance(values, str) else Recording.of(values, f"{file}, column {name}", rate)
        for name, (_, values) in zip(names, signals, strict=True)
    )
    return SignalTable(file, names, channels, rate)
