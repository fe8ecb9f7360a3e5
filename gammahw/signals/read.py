"""Reading a signal from a file."""

from pathlib import Path
from typing import Any

from gammahw.files import PathLike
from gammahw.signals.channels import choose, numbered
from gammahw.signals.signal import Column, Recording, Signal, refuse_too_long
from gammahw.signals.wav import open_wav


def read_signal(path: PathLike, column: Column = None) -> Signal:
    """One signal of a file, chosen by its header or its number from 1."""
    recording = open_recording(Path(path), column)
    refuse_too_long(recording.samples, recording.name)
    return Signal(recording.read(0, recording.samples), recording.sample_rate, recording.name)


def open_recording(
    path: Path, column: Column, *, tables: dict[Path, Any] | None = None
) -> Recording:
    """One signal of a file, to be read a part at a time."""
    channels = open_wav(path)
    return channels[choose(numbered(len(channels)), column, path.name)]
