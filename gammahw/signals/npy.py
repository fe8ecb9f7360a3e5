"""Reading NPY and NPZ files, without pickle."""

import json
import zipfile
import zlib
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals import timing
from gammahw.signals.layout import MAX_COLUMNS
from gammahw.signals.signal import CHUNK, Recording, as_samples, refuse_too_long
from gammahw.signals.table import SignalTable

_DAMAGED = (ValueError, TypeError, EOFError, SyntaxError, OverflowError, TokenError)
_RATE_KEYS = ("sample_rate", "fs")


def open_npy(path: Path) -> SignalTable:
    """The channels of an array, whose longer axis is time. They are read a part at a time."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except _DAMAGED as error:
        cause = (
            "is truncated"
            if "mmap length" in str(error)
            else f"is not an array of numbers: {error}"
        )
        raise InputError(f"{path.name} {cause}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{path.name} must hold real numbers, not {array.dtype}")
    if array.size == 0:
        raise InputError(f"{path.name} holds no samples")
    shape = np.atleast_1d(array.squeeze()).shape
    if len(shape) > 2 or array.size > max(shape) * MAX_COLUMNS:
        raise InputError(f"{path.name} has the shape {array.shape}: save (samples, channels)")
    samples, count = max(shape), array.size // max(shape)
    interleaved = (shape[0] == samples) == array.flags.c_contiguous
    kind, offset = array.dtype, array.offset

    # Plain reads, since every mapped page that is touched would count as the process's memory.
    def fetch(channel: int, start: int, stop: int) -> Floats:
        stride = count if interleaved else 1
        first = start * count if interleaved else channel * samples + start
        values = np.empty(stop - start)
        with path.open("rb") as file:
            file.seek(offset + first * kind.itemsize)
            for at in range(0, len(values), span := max(CHUNK * 8 // stride, 1)):
                part = values[at : at + span]
                found = np.fromfile(file, kind, len(part) * stride)
                if len(found) < len(part) * stride:
                    raise InputError(f"{path.name} is truncated")
                part[:] = found[channel::stride] if interleaved else found
        return values

    names = [f"{path.name}, channel {at + 1}" for at in range(count)] if count > 1 else [path.name]
    channels = [Recording(name, samples, None, partial(fetch, at)) for at, name in enumerate(names)]
    return SignalTable.of_channels(path.name, channels)


def open_npz(path: Path) -> SignalTable:
    """The one-dimensional arrays of an archive, such as a trace."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            members = archive.zip.infolist()
            if not all(member.filename.endswith(".npy") for member in members):
                raise InputError(f"{path.name} is a workbook or a ZIP archive: save it as CSV")
            refuse_too_long(sum(member.file_size for member in members) // 8, path.name)
            arrays = {name: archive[name] for name in archive.files}
            comment = archive.zip.comment
            stated = json.loads(comment).get("sample_rate") if comment.startswith(b"{") else None
    except InputError:
        raise
    except (*_DAMAGED, zipfile.BadZipFile, zlib.error, MemoryError, RuntimeError) as error:
        raise InputError(f"{path.name} is truncated or is not an NPZ of numbers: {error}") from None
    for key in _RATE_KEYS:
        stated = arrays.pop(key) if key in arrays and np.size(arrays[key]) == 1 else stated
    rate = None if stated is None else as_samples(stated, f"{path.name}: the sample rate").item()
    if rate is not None and not 0 < rate < np.inf:
        raise InputError(f"{path.name} states a sample rate of {rate}")
    columns = {
        name: as_samples(array, f"{path.name}, column {name}")
        for name, array in arrays.items()
        if np.ndim(array) == 1 and array.dtype.kind not in "SU"
    }
    for name in ("time", "t"):
        if name in columns:
            rate = timing.sample_rate(columns.pop(name), f"{path.name}: column {name!r}") or rate
    if not columns:
        raise InputError(f"{path.name} holds no one-dimensional array of samples")
    channels = (Recording.of(v, f"{path.name}, column {name}", rate) for name, v in columns.items())
    return SignalTable(path.name, tuple(columns), tuple(channels), rate)
