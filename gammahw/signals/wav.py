"""Reading WAV files of any width, a part at a time."""

import struct
from pathlib import Path

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals.signal import CHUNK, Recording

_UNKNOWN_SIZES = (0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
"""What recorders write for the size when they cannot seek back, as into a pipe."""


def open_wav(path: Path) -> list[Recording]:
    """Each channel of a WAV file. Integer samples span [-1, 1)."""
    import soundfile

    _refuse_truncated(path)
    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path.name} is not a readable WAV file: {error.error_string}") from None

    def channel(index: int) -> Recording:
        def fetch(start: int, stop: int) -> Floats:
            values = np.empty(stop - start)
            try:
                with soundfile.SoundFile(path) as file:
                    file.seek(start)
                    for at in range(0, len(values), CHUNK):
                        part = values[at : at + CHUNK]
                        frames = file.read(len(part), always_2d=True)
                        if len(frames) < len(part):
                            raise InputError(f"{path.name} is truncated")
                        part[:] = frames[:, index]
            except soundfile.LibsndfileError as error:
                raise InputError(f"cannot read {path.name}: {error.error_string}") from None
            return values

        name = path.name if info.channels == 1 else f"{path.name}, channel {index + 1}"
        return Recording(name, info.frames, float(info.samplerate), fetch)

    return [channel(index) for index in range(info.channels)]


def _refuse_truncated(path: Path) -> None:
    """libsndfile reads what there is of a cut file without a word, so the header is checked."""
    with path.open("rb") as file:
        kind = file.read(12)[:4]
        if kind not in (b"RIFF", b"RIFX", b"RF64"):
            return
        layout = ">4sI" if kind == b"RIFX" else "<4sI"
        long_size = None
        for _ in range(1000):
            if len(header := file.read(8)) < 8:
                raise InputError(f"{path.name} is truncated: it ends before its samples begin")
            name, size = struct.unpack(layout, header)
            start = file.tell()
            if name == b"ds64":
                long_size = int.from_bytes(file.read(16)[8:], "little")
            elif name == b"data":
                promised = long_size or (0 if size in _UNKNOWN_SIZES else size)
                if (present := path.stat().st_size - start) < promised:
                    raise InputError(
                        f"{path.name} is truncated: its header promises {promised:,} bytes of "
                        f"samples, and {present:,} are there"
                    )
                return
            file.seek(start + size + size % 2)
