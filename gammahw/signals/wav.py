"""Reading WAV files of any width, a part at a time."""

import io
import struct
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals.rate import ASSUMED_COMMENT
from gammahw.signals.signal import CHUNK, Recording

_UNKNOWN_SIZES = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 1 << 32))
"""What recorders write for the size when they cannot seek back, as into a pipe. Some, such as
SoX, round it down to whole frames; others leave it 0."""


class _Amended(io.FileIO):
    """A file that reads as if `patch` stood at the offset `at`."""

    def __init__(self, path: Path, at: int, patch: bytes) -> None:
        super().__init__(path)
        self._at, self._patch = at, patch

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        for place, byte in enumerate(self._patch, self._at - start):
            if 0 <= place < count:
                memoryview(buffer)[place] = byte
        return count


def open_wav(path: Path) -> list[Recording]:
    """Each channel of a WAV file. Integer samples span [-1, 1)."""
    import soundfile

    amendment = _true_size(path)

    def source() -> Any:
        return _Amended(path, *amendment) if amendment else nullcontext(path)

    try:
        with source() as opened, soundfile.SoundFile(opened) as info:
            count, samples = info.channels, info.frames
            rate = None if info.comment == ASSUMED_COMMENT else float(info.samplerate)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path.name} is not a readable WAV file: {error.error_string}") from None

    def channel(index: int) -> Recording:
        def fetch(start: int, stop: int) -> Floats:
            values = np.empty(stop - start)
            try:
                with source() as opened, soundfile.SoundFile(opened) as file:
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

        name = path.name if count == 1 else f"{path.name}, channel {index + 1}"
        return Recording(name, samples, rate, fetch)

    return [channel(index) for index in range(count)]


def _true_size(path: Path) -> tuple[int, bytes] | None:
    """The offset and the right bytes of a size that the recorder never filled in.

    libsndfile reads what there is of a cut file without a word, so that is refused here.
    """
    total = path.stat().st_size
    with path.open("rb") as file:
        riff = file.read(12)
        if riff[:4] not in (b"RIFF", b"RIFX", b"RF64"):
            return None
        order = ">" if riff[:4] == b"RIFX" else "<"
        closed = riff[4:8] == struct.pack(f"{order}I", (total - 8) % (1 << 32))
        long_size = None
        for _ in range(1000):
            if len(header := file.read(8)) < 8:
                raise InputError(f"{path.name} is truncated: it ends before its samples begin")
            name, size = struct.unpack(f"{order}4sI", header)
            start = file.tell()
            if name == b"ds64":
                long_size = start + 8, "<Q", int.from_bytes(file.read(16)[8:], "little")
            elif name == b"data":
                at, form, promised = long_size or (start - 4, f"{order}I", size)
                present = total - start
                unknown = not long_size and any(size in sizes for sizes in _UNKNOWN_SIZES)
                if (unknown or not promised) and not (closed and promised <= present):
                    if not long_size and present >> 32:
                        raise InputError(f"{path.name} is over the 4 GiB of a WAV: save it as RF64")
                    return at, struct.pack(form, present)
                if present < promised:
                    raise InputError(
                        f"{path.name} is truncated: its header promises {promised:,} bytes of "
                        f"samples, and {present:,} are there"
                    )
                return None
            file.seek(start + size + size % 2)
    return None
