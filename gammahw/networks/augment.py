"""Fresh variations of labelled sequences, so that a small training set goes further."""

from dataclasses import replace

import numpy as np

from gammahw.networks.examples import Examples

WARP = 0.06
"""How far each end and the middle of a sequence move, as a standard deviation of its length."""
TILT = 0.2
"""The size of each of the smooth offsets across the channels, in the scaled input's units."""
_TILTS = 4


def varied(examples: Examples, rng: np.random.Generator) -> Examples:
    """Each sequence warped in time and coloured, as by another speaker and microphone."""
    runs, frames, channels = examples.inputs.shape
    along = np.linspace(0, 1, frames)
    bends = np.array([1 - along, along, np.sin(np.pi * along)])
    places = np.clip(along + rng.normal(0, WARP, (runs, len(bends))) @ bends, 0, 1)
    picks = np.rint(places * (frames - 1)).astype(int) + frames * np.arange(runs)[:, None]
    inputs = examples.inputs.reshape(-1, channels).take(picks, axis=0)
    across = np.cos(np.pi * np.outer(np.arange(_TILTS), np.arange(channels) + 0.5) / channels)
    inputs += (rng.normal(0, TILT, (runs, 1, _TILTS)) @ across).astype(inputs.dtype)
    return replace(examples, inputs=inputs)
