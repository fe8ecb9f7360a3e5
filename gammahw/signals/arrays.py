"""Reading files of arrays: NPY and NPZ, without pickle, and MATLAB's MAT."""

import json
import pickle
import sys
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals import timing
from gammahw.signals.buses import TableColumn
from gammahw.signals.headers import rate_of_constant
from gammahw.signals.layout import MAX_COLUMNS
from gammahw.signals.signal import (
    CHUNK,
    MAX_HELD,
    Recording,
    as_samples,
    refuse_too_long,
    require_finite,
)
from gammahw.signals.table import SignalTable
from gammahw.tools import run_tool
from gammahw.unfinished import scratch_folder

_DAMAGED = (ValueError, TypeError, EOFError, SyntaxError, OverflowError, TokenError)
_TIMES = ("t", "time", "tout", "timestamp")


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
            notes = json.loads(comment) if comment.startswith(b"{") else {}
    except InputError:
        raise
    except (*_DAMAGED, zipfile.BadZipFile, zlib.error, MemoryError, RuntimeError) as error:
        raise InputError(f"{path.name} is truncated or is not an NPZ of numbers: {error}") from None
    if notes.get("sample_rate") is not None:
        arrays = {"sample_rate": np.asarray(notes["sample_rate"])} | arrays
    elif "assumed_sample_rate" in notes:
        arrays.pop("time", None)
    vectors = {name: a for name, a in arrays.items() if a.size == max(a.shape, default=1)}
    return _of_arrays(vectors, path.name)


def open_mat(path: Path) -> SignalTable:
    """The real vectors and matrices of a MAT file up to version 7, those in structures too."""
    with scratch_folder() as folder:
        limits = str(MAX_HELD), str(MAX_COLUMNS)
        program = [sys.executable, "-P", str(Path(__file__).with_name("load_mat.py"))]
        done = run_tool([*program, str(path.absolute()), *limits], folder=folder, timeout=3600)
        if done.returncode:
            cause = done.stdout.strip().rpartition("\n")[2] or "it is damaged"
            raise InputError(
                f"{path.name} is truncated or is no MAT file that can be read ({cause:.80}): save "
                "plain arrays with save -v7"
            )
        with (folder / "arrays.pickle").open("rb") as file:
            return _of_arrays(pickle.load(file), path.name)


def _of_arrays(arrays: Mapping[str, Any], file: str) -> SignalTable:
    """Vectors are signals or times; a scalar such as `fs` or `Ts` states the rate.

    Scalars that disagree state none: one of them means something else.
    """
    rates, times, signals = [], [], {}
    for name, array in arrays.items():
        if array.dtype.kind in "SU":
            continue
        label, leaf = f"{file}, column {name}", name.rpartition(".")[2]
        if array.size == 1 and rate_of_constant(leaf, 1.0):
            value = as_samples(array, label).item()
            if not (rate := rate_of_constant(leaf, value)):
                raise InputError(f"{file} states a sample rate or period of {value} in {name}")
            rates.append(rate)
        elif array.ndim and leaf.lower() in _TIMES:
            require_finite(values := as_samples(array, label).ravel(), label)
            times.append(TableColumn("time", values))
        elif array.ndim:
            signals[name] = as_samples(array, label).ravel()
    if not signals:
        raise InputError(f"{file} holds no one-dimensional array of real samples")
    stated = rates[0] if rates and np.allclose(rates, rates[0], rtol=1e-6, atol=0) else None
    rate, uneven = timing.rate_of_columns(times, file, stated)
    channels = (Recording.of(v, f"{file}, column {name}", rate) for name, v in signals.items())
    return SignalTable(file, tuple(signals), tuple(channels), rate, uneven)
