"""Where a signal is active rather than silent, whatever DC level it rests on."""

import numpy as np

from gammahw.arrays import Bools, Floats

BLOCK = 256
SILENCE_DB = 30.0
"""A block this far below the signal's typical loud block is silent."""


def block_powers(samples: Floats, block: int) -> Floats:
    """The mean square of each block about the signal's resting level. The last may be short."""
    starts = np.arange(0, len(samples), block)
    sizes = np.diff(starts, append=len(samples))
    # The median of the block means is the DC level even beside a run of digital zeros.
    rest = np.median(np.add.reduceat(samples, starts) / sizes)
    centred = samples - rest
    powers = np.add.reduceat(np.square(centred, out=centred), starts) / sizes
    # Flat blocks are silent at any level.
    flat = np.maximum.reduceat(samples, starts) == np.minimum.reduceat(samples, starts)
    return np.where(flat & (block > 1), 0.0, powers)


def active_blocks(samples: Floats, block: int = BLOCK) -> Bools:
    """For each of the ceil(n / block) blocks, whether it is active. Some always are.

    Blocks shorter than `BLOCK` are judged together with their neighbours, so that a slow wave is
    not called silent wherever it crosses its mean.
    """
    group = -(-BLOCK // block)
    powers = block_powers(samples, block * group)
    # One click must not silence the rest, so the loudest hundredth is passed over.
    moving = np.sort(powers[powers > 0])
    loud = moving[-1 - min(len(moving) // 100 + 2, len(moving) // 2)] if len(moving) else 0.0
    active = powers >= loud * 10 ** (-SILENCE_DB / 10)
    if len(active) > 1 and len(samples) % (block * group) == 1:
        active[-1] = active[-2]  # One sample is always flat.
    return np.repeat(active, group)[: -(-len(samples) // block)]


def most_active(samples: Floats, length: int) -> slice:
    """The segment of `length` samples that varies most, or all of a signal no longer than that."""
    if len(samples) <= length:
        return slice(0, len(samples))
    hop = max(1, length // 16)
    blocks = samples[: len(samples) // hop * hop].reshape(-1, hop) - samples.mean()
    span = length // hop

    def moving_mean(values: Floats) -> Floats:
        sums = np.concatenate([[0.0], np.cumsum(values)])
        return (sums[span:] - sums[:-span]) / (span * hop)

    squares = moving_mean(np.einsum("ij,ij->i", blocks, blocks))
    variances = squares - moving_mean(blocks.sum(axis=1)) ** 2
    # Of segments that tie, as those around an impulse do, the last shows most of its response.
    best = np.flatnonzero(variances >= variances.max() - 1e-9 * abs(variances.max()))
    last = best[0] + np.searchsorted(best - np.arange(len(best)), best[0], side="right") - 1
    start = min(max(int(best[0]), int(last) - 1) * hop, len(samples) - length)
    return slice(start, start + length)
