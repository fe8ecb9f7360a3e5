"""Fresh variations of labelled sequences, so that a small training set goes further.

Sizes are in the scaled input's units, or are fractions of a sequence's length.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gammahw.networks.examples import Examples

_WARP = 0.06
"""The standard deviation by which each end and the middle of a sequence move."""
_TILT, _TILTS = 0.2, 4
"""The size and the number of smooth offsets across the channels."""
_NOISE = 0.3
_BLANK = 1 / 8
"""The most that is blanked on either side of a random frame."""
_NOISE_SHIFTS = 1 << 20


def variations(examples: Examples, rng: np.random.Generator) -> Iterator[Examples]:
    """The examples again and again: warped in time, coloured, in noise, with a segment blanked."""
    runs, frames, channels = examples.inputs.shape
    size, dtype = examples.inputs.size, examples.inputs.dtype
    lengths = examples.lengths[:, None]
    along = np.minimum(np.arange(frames) / np.maximum(lengths - 1, 1), 1)
    bends = np.array([1 - along, along, np.sin(np.pi * along)])
    across = np.cos(np.pi * np.outer(np.arange(_TILTS), np.arange(channels) + 0.5) / channels)
    # New noise would take as long to draw as an epoch takes, so one draw is read at new offsets.
    noise = _NOISE * rng.standard_normal(size + _NOISE_SHIFTS, dtype=np.float32)
    while True:
        places = along + np.einsum("rb,brf->rf", rng.normal(0, _WARP, (runs, len(bends))), bends)
        picks = np.rint(np.clip(places, 0, 1) * (lengths - 1)).astype(int)
        picks += frames * np.arange(runs)[:, None]
        inputs = examples.inputs.reshape(-1, channels).take(picks, axis=0)
        inputs += (rng.normal(0, _TILT, (runs, _TILTS)) @ across).astype(dtype)[:, None]
        inputs += noise[rng.integers(_NOISE_SHIFTS) :][:size].reshape(inputs.shape)
        distances = np.abs(np.arange(frames) - rng.integers(lengths))
        inputs[distances < np.floor(rng.uniform(0, _BLANK * lengths))] = 0
        yield replace(examples, inputs=inputs)
