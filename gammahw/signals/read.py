"""Reading signals from a file of any supported kind."""

import stat
from pathlib import Path

from gammahw.arguments import checked
from gammahw.errors import InputError
from gammahw.files import PathLike
from gammahw.signals.npy import open_npy, open_npz
from gammahw.signals.signal import Column, Signal
from gammahw.signals.table import SignalTable, open_text
from gammahw.signals.wav import open_wav

_BINARY = {".wav": "a WAV", ".npy": "an NPY", ".npz": "an NPZ"}


@checked
def read_signal(path: PathLike, column: Column = None) -> Signal:
    """One signal of a WAV, CSV, TSV, NPY or NPZ file.

    `column` is its header, or its number from 1; time and index columns are not counted. It may be
    left out if the file holds only one signal.
    """
    table = read_table(path)
    return Signal(table[column], table.sample_rate, table.recording(column).name)


@checked
def read_table(path: PathLike) -> SignalTable:
    """Every signal of a file, by name. The file's content tells its kind, not its name."""
    file = Path(path).expanduser()
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise InputError(f"cannot read {path}: it is not a regular file")
        with file.open("rb") as opened:
            magic = opened.read(12)
        if not magic:
            raise InputError(f"{file.name} is empty")
        if magic.startswith((b"RIFF", b"RIFX", b"RF64", b"riff.", b"fLaC")):
            return SignalTable.of_channels(file.name, open_wav(file))
        if magic.startswith(b"\x93NUMPY"):
            return open_npy(file)
        if magic.startswith(b"PK\x03\x04"):
            return open_npz(file)
        if kind := _BINARY.get(file.suffix.lower()):
            raise InputError(f"{file.name} is not {kind} file: it starts with {magic!r}")
        return open_text(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
