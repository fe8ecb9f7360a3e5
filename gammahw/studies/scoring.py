"""The one definition of a run's error, of its loss against float, and of divergence.

The error is the mean square over the last third of the active samples, relative to the desired
signal's variance, with a floor added so that a noise-free plant is judged fairly.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Bools, Floats, Ints
from gammahw.design.limits import FLOOR
from gammahw.signals import activity

LEARNING_DB = 1.0
"""A run that does not beat the best constant by this much has learned nothing."""
BURST = 4.0
"""A block of error with this many times the power of the loudest desired block is a burst."""
_SPIKES, _BLOCKS_PER_SPIKE = 8, 32
"""So few blocks, out of so many for each, are spikes if they hold most of a run's error."""


def settled_from(count: int) -> int:
    """The first of `count` active blocks or samples that is scored."""
    return 2 * count // 3


def last_third(chosen: Bools) -> Bools:
    """Those of the `chosen` blocks or samples that are scored."""
    places = np.flatnonzero(chosen)
    first = places[settled_from(len(places))] if len(places) else 0
    return chosen & (np.arange(len(chosen)) >= first)


def floored_db(relative: ArrayLike, floor: float = FLOOR) -> Floats:
    """A relative error in decibels, with its floor; infinite if it is not finite."""
    return 10 * np.log10(_floored(relative, floor))


def _floored(relative: ArrayLike, floor: float = FLOOR) -> Floats:
    return np.where(np.isfinite(relative), np.add(relative, floor), np.inf)[()]


def loss_db(error_db: ArrayLike, reference_db: ArrayLike) -> Floats:
    """One error over another; infinite if either is."""
    with np.errstate(invalid="ignore"):
        loss = np.subtract(error_db, reference_db)
    return np.where(np.isfinite(loss), loss, np.inf)[()]


def error_scale(scored_variance: float, whole_variance: float, sample: float) -> float:
    """What errors are relative to, given the desired signal's variances and any sample of it."""
    # The scored samples can be the dead tail of an impulse response, or a constant.
    return max(scored_variance, 1e-3 * whole_variance) or sample**2 or 1.0


def diverged(score: Floats, loudest: ArrayLike) -> Bools:
    """For each row of block mean squares, whether the run burst, ran away or is not finite.

    A run may start above the scale of its signal, as one from random weights does. That is no
    burst, unless it never comes down.
    """
    calm = score <= BURST * np.asarray(loudest)[..., None]
    bursts = np.maximum.accumulate(calm, axis=-1) & ~calm
    return np.asarray(bursts.any(axis=-1) | ~calm.any(axis=-1) | ~np.isfinite(score).all(axis=-1))


def spikes(parts: Floats, scored: ArrayLike) -> Bools:
    """Of each row of blocks' parts in an error, the few that swamp it. `scored` blocks count.

    A loss is judged without them too, since they would hide it.
    """
    few = np.zeros(parts.shape, dtype=bool)
    np.put_along_axis(few, np.argsort(parts, axis=-1)[..., -_SPIKES:], True, axis=-1)
    with np.errstate(over="ignore"):
        swamp = parts.sum(axis=-1, where=few) > parts.sum(axis=-1) / 2
    return few & (swamp & (np.asarray(scored) >= _BLOCKS_PER_SPIKE * _SPIKES))[..., None]


class Moments:
    """The mean and variance of each column of rows that arrive a few at a time."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Floats = np.zeros(())
        self._squares: Floats = np.zeros(())

    def add(self, rows: Floats) -> None:
        if size := len(rows):
            centred = rows - rows[0]  # so that a constant has a variance of exactly 0
            offset = np.einsum("n...->...", centred) / size
            squares = np.einsum("n...,n...->...", centred, centred) - size * offset**2
            shift, total = rows[0] + offset - self.mean, self.count + size
            self._squares = self._squares + squares + shift**2 * self.count * size / total
            self.mean, self.count = self.mean + shift * (size / total), total

    @property
    def variance(self) -> Floats:
        return np.maximum(self._squares, 0.0) / max(self.count, 1)


@dataclass(frozen=True, eq=False)
class Scoring:
    """Which samples of a record count. Run with `every=scoring.block, score=True`.

    A `score` is then the trace's block mean squares. Leading axes are runs; a single run gives
    plain numbers. A run with any non-finite block has an infinite error.

    Attributes:
        active: For each block, whether the signals are more than silence there.
        scored: For each block, whether it is active and the run has had time to settle.
        variance: What errors are relative to: the desired signal's variance on the scored samples.
        constant_mse: The error of the best constant there: `variance`, unless that is about 0.
        loudest: The power of the desired signal's loudest block.
        floor: What is added to every relative error.
    """

    samples: int
    block: int
    active: Bools
    scored: Bools
    variance: float
    constant_mse: float
    loudest: float
    floor: float = FLOOR

    @classmethod
    def of(cls, u: Floats, d: Floats | None = None) -> "Scoring":
        """The scoring of one record. Offsets make no difference to it."""
        d, block = u if d is None else d, block_for(len(u))
        active = _active_blocks(u, d, block)
        return cls.on(d, block, last_third(active), active)

    @classmethod
    def on(cls, d: Floats, block: int, scored: Bools, active: Bools | None = None) -> "Scoring":
        """The scoring of these blocks of a desired signal."""
        loudest = float(activity.block_powers(d, block).max())
        active = scored if active is None else active
        return cls(len(d), block, active, scored, 1.0, 0.0, loudest).scoring(d, scored)

    def scoring(self, d: Floats, scored: Bools) -> "Scoring":
        """The scoring of other blocks of the same desired signal."""
        settled = _variance(d[self.spread(scored)])
        variance = error_scale(settled, _variance(d), float(d[0]))
        loudest = max(self.loudest, variance)
        return replace(
            self, scored=scored, variance=variance, constant_mse=settled, loudest=loudest
        )

    def at_level(self, gain: float) -> "Scoring":
        """The scoring of the same signals, times `gain`."""
        powers = ("variance", "constant_mse", "loudest")
        return replace(self, **{name: getattr(self, name) * gain**2 for name in powers})

    @cached_property
    def weights(self) -> Floats:
        """Each block's part in the error."""
        sizes = np.diff(self.ends, prepend=-1) * self.scored
        return sizes / max(sizes.sum(), 1)

    @property
    def mask(self) -> Bools:
        """For each sample, whether it is scored."""
        return self.spread(self.scored)

    @property
    def ends(self) -> Ints:
        """The last sample of each block."""
        return np.minimum(np.arange(1, len(self.active) + 1) * self.block, self.samples) - 1

    def spread(self, blocks: Bools) -> Bools:
        """A choice of blocks, such as `active`, as a choice of samples."""
        return np.repeat(blocks, self.block)[: self.samples]

    def score(self, errors: ArrayLike) -> Floats:
        """Block mean squares of errors that were recorded at every sample."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.square(np.asarray(errors, dtype=np.float64))
            starts = np.arange(0, self.samples, self.block)
            return np.add.reduceat(squares, starts, axis=-1) / np.diff(self.ends, prepend=-1)

    def relative(self, mean_square: ArrayLike) -> Floats:
        """A mean square in real units, such as a Wiener error or a whole `score`, on this scale."""
        with np.errstate(over="ignore"):
            return _floored(np.asarray(mean_square, dtype=np.float64) / self.variance, self.floor)

    def relative_db(self, mean_square: ArrayLike) -> Floats:
        """`relative`, in decibels."""
        return 10 * np.log10(self.relative(mean_square))

    def mse_db(self, score: ArrayLike | None) -> Floats:
        """The error of each run, in decibels."""
        blocks = np.asarray(score, dtype=np.float64)
        if blocks.shape[-1:] != self.scored.shape:
            raise ValueError(f"expected the scores of a run with every={self.block}, score=True")
        with np.errstate(over="ignore", invalid="ignore"):
            return self.relative_db(blocks @ self.weights)

    def loss_db(self, score: ArrayLike | None, reference: ArrayLike | None) -> Floats:
        """The error of each run over that of `reference`; infinite if either is."""
        return loss_db(self.mse_db(score), self.mse_db(reference))

    def gain_db(self, score: ArrayLike | None) -> Floats:
        """By how much each run beats the best constant."""
        return self.relative_db(self.constant_mse) - self.mse_db(score)

    def learns(self, score: ArrayLike | None) -> bool:
        """Whether every run beats the best constant by enough for a loss against it to matter."""
        return bool(np.all(self.gain_db(score) >= LEARNING_DB))


def block_for(samples: int) -> int:
    """The samples in a block of the score: a power of two that gives a thousand blocks or more."""
    size = max(min(samples // 1024, activity.BLOCK), samples // 8192, 1)
    return 1 << size.bit_length() - 1


def block_parts(parts: Floats) -> Floats:
    """Each sample's part in an error, as each block's."""
    return np.add.reduceat(parts, np.arange(0, len(parts), block_for(len(parts))))


def _variance(samples: Floats) -> float:
    moments = Moments()
    moments.add(samples)
    return float(moments.variance)


def _active_blocks(u: Floats, d: Floats, block: int) -> Bools:
    """Where the desired signal is active, leaving out its noise while the input is silent."""
    wanted, driven = activity.active_blocks(d, block), activity.active_blocks(u, block)
    if not (wanted & driven).any() or driven.all():
        return wanted
    powers = activity.block_powers(d, block)
    noise = np.median(powers[~driven])
    ringing = powers > min(4 * noise, 0.25 * powers[wanted & driven].mean())
    return wanted & (driven | ringing)
