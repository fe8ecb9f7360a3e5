"""Putting a file's signals on an even grid of time."""

import math
from dataclasses import replace

import numpy as np

from gammahw.arrays import Floats
from gammahw.errors import InputError
from gammahw.signals import timing
from gammahw.signals.signal import Recording, refuse_too_long
from gammahw.signals.table import SignalTable


def resampled(table: SignalTable, rate: float | None) -> SignalTable:
    """A file's signals at an even rate, from its first time on.

    Args:
        table: The signals, evenly spaced or not.
        rate: In hertz. With None, even signals stay as they are and uneven ones take their mean
            rate, rounded by at most 1%.

    Raises:
        InputError: If the file has no times, or they go back.
    """
    if table.uneven:
        times = table.uneven.seconds
    elif rate in (None, table.sample_rate):
        return table
    elif table.sample_rate:
        longest = max((c.samples for c in table.channels if isinstance(c, Recording)), default=1)
        refuse_too_long(longest, table.file)
        times = np.arange(longest) / table.sample_rate
    else:
        raise InputError(f"{table.file} has no times and no sample rate to resample from")
    if len(back := np.flatnonzero(np.diff(times) < 0)):
        raise InputError(f"{table.file}: the time goes back after {back[0] + 1:,} samples")
    mean_rate = (len(times) - 1) / (times[-1] or 1.0)
    rate = rate or timing.roundest(mean_rate, 0.01)
    channels = tuple(
        channel if isinstance(channel, str) else _on_grid(channel, times, rate, mean_rate)
        for channel in table.channels
    )
    return replace(table, channels=channels, sample_rate=rate, uneven=None)


def _on_grid(channel: Recording, times: Floats, rate: float, mean_rate: float) -> Recording:
    """Straight lines between the samples. For a lower rate, a filter then stops aliasing."""
    if channel.samples != len(times):
        raise InputError(f"{channel.name} has {channel.samples:,} samples at {len(times):,} times")
    factor = min(math.ceil(mean_rate / rate - 0.1), len(times)) if mean_rate > rate else 1
    size = math.floor(min(times[-1] * rate * factor + 1e-6, 1e18)) + 1
    refuse_too_long(size, f"{channel.name}, resampled,")
    values = np.interp(np.arange(size) / (rate * factor), times, channel.read(0, channel.samples))
    if factor > 1:
        from scipy.signal import resample_poly

        level = values.mean()
        values = level + resample_poly(values - level, 1, factor, padtype="edge")
    return Recording.of(values, f"{channel.name} (resampled)", rate)
