"""Log-mel frames of a recording."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gammahw.arrays import Floats
from gammahw.design.training import FrontEnd
from gammahw.errors import InputError

QUIET_DB = 35.0
"""The sound lasts from the first to the last moment within this of the loudest."""
FLOOR_DB = 60.0
"""Levels stop this far below the loudest band."""


def log_mel(samples: Floats, sample_rate: float, settings: FrontEnd) -> Floats:
    """Levels in dB below the recording's loudest, shaped (frames, bands).

    `samples` is (samples,) or (samples, channels), whose powers are added. The result depends on
    neither gain nor DC level. The frames span the sound, less the quiet before and after it; with
    a `hop` they are centred on it.
    """
    top = (settings.sample_rate or sample_rate) / 2
    if sample_rate < 2 * top:
        raise InputError(
            f"its rate of {sample_rate:g} Hz is below the front end's {2 * top:g} Hz: "
            "lower network.front_end.sample_rate"
        )
    length = max(round(settings.window * sample_rate), 4)
    taper, filters = _analysis(length, sample_rate, top, settings.bands)
    channels = samples.reshape(len(samples), -1).T
    channels = channels - channels.mean(axis=1, keepdims=True)
    first, last = _sound(channels, length // 4)
    if settings.hop is None:
        centres = np.linspace(first, last, settings.frames + 2)[1:-1]
    else:
        steps = np.arange(settings.frames) - (settings.frames - 1) / 2
        centres = (first + last) / 2 + steps * settings.hop * sample_rate
    padded = np.zeros((len(channels), channels.shape[1] + 2 * length))
    padded[:, length:-length] = channels
    starts = np.clip(np.rint(centres) + length // 2, 0, padded.shape[1] - length).astype(int)
    spectra = np.fft.rfft(sliding_window_view(padded, length, axis=1)[:, starts] * taper)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=0) @ filters
    return 10 * np.log10(power / (power.max() or 1) + 10 ** (-FLOOR_DB / 10))


def _sound(channels: Floats, block: int) -> tuple[int, int]:
    """The first sample of the sound, and the one after its last."""
    power = np.add.reduceat((channels**2).sum(axis=0), np.arange(0, channels.shape[1], block))
    loud = np.flatnonzero(power >= power.max() * 10 ** (-QUIET_DB / 10))
    return int(loud[0]) * block, min(int(loud[-1] + 1) * block, channels.shape[1])


@lru_cache(maxsize=16)
def _analysis(length: int, sample_rate: float, top: float, bands: int) -> tuple[Floats, Floats]:
    """A Hann window, and triangles evenly spaced in mel from 0 to `top`, shaped (bins, bands)."""
    edges = 700 * np.expm1(np.linspace(0, np.log1p(top / 700), bands + 2))
    bins = np.fft.rfftfreq(length, 1 / sample_rate)
    filters = np.stack([np.interp(bins, edges[b : b + 3], [0, 1, 0]) for b in range(bands)], axis=1)
    if not filters.any(axis=0).all():
        raise InputError(
            f"a window of {length} samples is too short for {bands} bands: in network.front_end, "
            "lengthen window or lower bands"
        )
    return np.hanning(length + 1)[:-1], filters
