"""Writing a trace block by block, as CSV, TSV, NPZ, WAV or VCD."""

import json
import math
import tempfile
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.files import PathLike, write_file
from gammahw.signals.rate import ASSUMED_COMMENT, ASSUMED_RATE, ASSUMED_TIME

Block = Mapping[str, Floats]
"""The same segment of every column, by name."""

_CSV_VALUES = 1 << 17
_FORMATTERS = 4


@dataclass(frozen=True)
class Extent:
    """What a file's header must know before the first block."""

    samples: int
    sample_rate: float | None
    """None if it is not known. A file that needs one takes the assumed rate, and says so."""
    double: bool = False
    """A WAV needs 64-bit samples, since the words are wider than a float32 holds."""


def check_kind(path: PathLike) -> str:
    """The kind of trace file that `path` names, by its suffix."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"cannot write a trace as {Path(path).name}: use {', '.join(_WRITERS)}")
    return suffix


def write_blocks(
    path: PathLike, blocks: Iterable[Block], extent: Extent, *, inputs: Iterable[PathLike] = ()
) -> Path:
    """Write the blocks as they come. The file appears only if all of them do."""
    writer = _WRITERS[check_kind(path)]

    def write(staged: Path) -> None:
        rest = iter(blocks)
        first = next(rest)
        writer(staged, list(first), chain([first], rest), extent)

    return write_file(path, write, inputs=inputs)


def _write_text(path: Path, names: list[str], blocks: Iterator[Block], extent: Extent) -> None:
    """Each number has the fewest digits that read back exactly."""
    import pyarrow
    from pyarrow import csv

    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    options = csv.WriteOptions(include_header=False, delimiter=separator, batch_size=8192)

    def text(columns: list[Floats]) -> Any:
        arrays = [
            pyarrow.Array.from_buffers(pyarrow.float64(), len(c), [None, pyarrow.py_buffer(c)])
            for c in map(np.ascontiguousarray, columns)
        ]
        sink = pyarrow.BufferOutputStream()
        csv.write_csv(pyarrow.RecordBatch.from_arrays(arrays, names), sink, options)
        return sink.getvalue()

    headers = [ASSUMED_TIME if n == "time" and not extent.sample_rate else n for n in names]
    rows = max(_CSV_VALUES // len(names), 1)
    pending: deque[Future[Any]] = deque()
    with path.open("wb") as file, ThreadPoolExecutor(_FORMATTERS) as pool:
        file.write(f"{separator.join(headers)}\n".encode())
        for block in blocks:
            for start in range(0, len(block[names[0]]), rows):
                pending.append(pool.submit(text, [block[n][start : start + rows] for n in names]))
                if len(pending) > _FORMATTERS:
                    file.write(pending.popleft().result())
        file.writelines(piece.result() for piece in pending)


def _write_npz(path: Path, names: list[str], blocks: Iterator[Block], extent: Extent) -> None:
    """An archive takes one member at a time, so all columns but the first wait in a spool."""
    header = {"descr": "<f8", "fortran_order": False, "shape": (extent.samples,)}
    with zipfile.ZipFile(path, "w") as archive, tempfile.TemporaryFile(dir=path.parent) as spool:
        assumed = {} if extent.sample_rate else {"assumed_sample_rate": ASSUMED_RATE}
        archive.comment = json.dumps({"sample_rate": extent.sample_rate, **assumed}).encode()

        def member(name: str) -> IO[bytes]:
            file = archive.open(f"{name}.npy", "w", force_zip64=True)
            np.lib.format.write_array_header_1_0(file, header)
            return file

        done, size = 0, 8 * extent.samples
        with member(names[0]) as file:
            for block in blocks:
                first, *others = (np.ascontiguousarray(block[name], "<f8") for name in names)
                file.write(first.data.cast("B"))
                for place, column in enumerate(others):
                    spool.seek(place * size + done)
                    spool.write(column.data)
                done += first.nbytes
        spool.seek(0)
        for name in names[1:]:
            with member(name) as file:
                for start in range(0, size, 1 << 20):
                    file.write(spool.read(min(1 << 20, size - start)))


def _write_wav(path: Path, names: list[str], blocks: Iterator[Block], extent: Extent) -> None:
    """One channel for each column. The samples are floats, so none is clipped or scaled."""
    import soundfile

    hertz = extent.sample_rate or ASSUMED_RATE
    rate = round(hertz)
    if not 1 <= rate < 2**31 or not math.isclose(rate, hertz, rel_tol=1e-4):
        raise InputError(f"a WAV cannot hold the rate {hertz:g} Hz: use .csv or .npz")
    kind, subtype = (np.float64, "DOUBLE") if extent.double else (np.float32, "FLOAT")
    large = extent.samples * len(names) * np.dtype(kind).itemsize > 2**32 - 2**16
    try:
        with soundfile.SoundFile(
            path, "w", rate, len(names), subtype, format="RF64" if large else "WAV"
        ) as file:
            if not extent.sample_rate:
                file.comment = ASSUMED_COMMENT
            for block in blocks:
                with np.errstate(over="ignore"):
                    frames = np.stack([block[name] for name in names], axis=1, dtype=kind)
                if not np.isfinite(frames).all():
                    raise InputError("the run diverged past what a WAV holds: use .csv or .npz")
                file.write(frames)
    except (soundfile.LibsndfileError, AssertionError) as error:
        # soundfile asserts that every frame was written, which a full disk makes false.
        cause = f"is the disk full? {error}".strip()
        raise InputError(f"cannot write {path.name}: {cause}") from None


def _write_vcd(path: Path, names: list[str], blocks: Iterator[Block], extent: Extent) -> None:
    """Real-valued variables, in the coarsest time unit that keeps the period to six digits."""
    from vcd import VCDWriter

    period = 1 / (extent.sample_rate or ASSUMED_RATE)
    for step, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs")):
        ticks, timescale = period * 1000.0**step, f"1 {unit}"
        if ticks >= 1e6 or (ticks >= 0.5 and math.isclose(ticks, round(ticks))):
            break
    if ticks < 1:
        raise InputError(f"a VCD cannot hold the rate {extent.sample_rate:g} Hz: use .csv or .npz")
    comment = "" if extent.sample_rate else ASSUMED_COMMENT
    with path.open("w") as file, VCDWriter(file, timescale, date="", comment=comment) as writer:
        variables = [writer.register_var("gammahw", name, "real") for name in names]
        done, last = 0, np.full(len(names), np.nan)
        for block in blocks:
            rows = np.column_stack([block[name] for name in names])
            at, column = np.nonzero(rows != np.vstack([last, rows[:-1]]))
            times = np.rint((done + at) * ticks).tolist()
            for time, place, value in zip(
                times, column.tolist(), rows[at, column].tolist(), strict=True
            ):
                writer.change(variables[place], time, value)
            done, last = done + len(rows), rows[-1]
        writer.flush(round(done * ticks))


_WRITERS: dict[str, Callable[[Path, list[str], Iterator[Block], Extent], None]] = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".npz": _write_npz,
    ".wav": _write_wav,
    ".vcd": _write_vcd,
}
