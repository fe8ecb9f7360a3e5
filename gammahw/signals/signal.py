"""A sampled signal, in memory or still in its file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError

CHUNK = 1 << 16
"""Stimuli are made in pieces of this many samples, whoever asks, so their bits never vary."""

MAX_HELD = 1 << 28
"""The most samples of one signal that are held in memory at once."""

Column = int | str | None
"""A column's header, or a channel's number from 1."""


@dataclass(frozen=True, eq=False)
class Signal:
    """Evenly spaced samples in their real units. `sample_rate` is None if the file has none."""

    samples: Floats
    sample_rate: float | None = None
    name: str = ""

    def __len__(self) -> int:
        return len(self.samples)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.samples, dtype=dtype, copy=copy)


@dataclass(frozen=True)
class Recording:
    """One channel that is read a part at a time: `fetch(start, stop)` gives those samples."""

    name: str
    samples: int
    sample_rate: float | None
    fetch: Callable[[int, int], Floats]

    def __post_init__(self) -> None:
        if self.samples == 0:
            raise InputError(f"{self.name} holds no samples")

    @classmethod
    def of(cls, samples: Any, name: str, sample_rate: float | None = None) -> "Recording":
        """A recording of samples that are already in memory."""
        values = as_samples(samples, name)
        if values.ndim != 1:
            raise InputError(f"{name} must be one-dimensional here, not of shape {values.shape}")
        return cls(name, len(values), sample_rate, lambda start, stop: values[start:stop])

    def read(self, start: int, stop: int) -> Floats:
        """Those samples, which are all finite."""
        values = self.fetch(start, stop)
        require_finite(values, self.name, start)
        if len(values) and 9.89e37 < max(values.max(), -values.min()) < 9.92e37:
            raise InputError(
                f"{self.name} is 9.9e37 at sample {start + np.abs(values).argmax()}, counting from "
                "0: that is an instrument's mark for an overload or a missing reading"
            )
        return values

    def chunks(self) -> Iterator[Floats]:
        """The whole recording, `CHUNK` samples at a time."""
        for start in range(0, self.samples, CHUNK):
            yield self.read(start, min(start + CHUNK, self.samples))


def as_samples(values: Any, name: str) -> Floats:
    """Real numbers as float64, with no copy if they already are."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked samples: fill them in")
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array.astype(np.float64, copy=False)


def require_finite(values: Floats, name: str, start: int = 0) -> None:
    """Raise at the first NaN or infinity of one run or a batch, which begins at sample `start`."""
    finite = np.isfinite(values)
    if not finite.all():
        *run, at = place = np.unravel_index(finite.argmin(), values.shape)
        where = f"sample {start + at}" + "".join(f" of run {row}" for row in run)
        raise InputError(f"{name} is {values[place]} at {where}, counting from 0")


def refuse_too_long(samples: int, name: str) -> None:
    """Raise if so many samples cannot be held at once."""
    if samples > MAX_HELD:
        raise InputError(
            f"{name} has {samples:,} samples, and at most {MAX_HELD:,} are held in memory: "
            "set signal.samples lower, or stream it with `gammahw simulate`"
        )
