"""Reading signals from a file of any supported kind."""

import math
import stat
from pathlib import Path

from gammahw.arguments import checked
from gammahw.errors import InputError
from gammahw.files import PathLike
from gammahw.signals.arrays import open_mat, open_npy, open_npz
from gammahw.signals.resample import resampled
from gammahw.signals.signal import Column, Signal
from gammahw.signals.table import SignalTable, open_table
from gammahw.signals.wav import open_wav

_BINARY = {".wav": "a WAV", ".npy": "an NPY", ".npz": "an NPZ"}


@checked
def read_signal(path: PathLike, column: Column = None, *, resample: bool | float = False) -> Signal:
    """One signal of a WAV, text, NPY, NPZ or MAT file.

    Args:
        path: The file.
        column: Its header, or its number from 1; time and index columns are not counted. It may be
            left out if the file holds only one signal.
        resample: As for `read_table`.

    Raises:
        InputError: If the file cannot be read, has no such column, or has a fault in it.
    """
    table = read_table(path, resample=resample)
    return Signal(table[column], table.sample_rate, table.recording(column).name)


@checked
def read_table(path: PathLike, *, resample: bool | float = False) -> SignalTable:
    """Every signal of a file, by name. The file's content tells its kind.

    Args:
        path: The file.
        resample: True interpolates signals at uneven times to their mean rate. A rate in hertz
            brings any signals to that rate.

    Raises:
        InputError: If the file cannot be read, or its times are uneven and `resample` is not set.
    """
    if resample is not False and not 0 < resample < math.inf:
        raise InputError(f"resample should be true, false or a rate in hertz, not {resample}")
    table = _opened(path)
    if resample:
        return resampled(table, None if resample is True else float(resample))
    if table.uneven:
        raise InputError(
            f"{table.uneven}. To interpolate it, put resample = true under [signal] in the design "
            "(signal.resample), or pass resample=True to read_signal"
        )
    return table


def _opened(path: PathLike) -> SignalTable:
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
        if magic.startswith(b"MATLAB 5.0 M") or file.suffix.lower() == ".mat":
            return open_mat(file)
        if kind := _BINARY.get(file.suffix.lower()):
            raise InputError(f"{file.name} is not {kind} file: it starts with {magic!r}")
        return open_table(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
