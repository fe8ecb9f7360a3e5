"""The one definition of an adaptive filter's error that every study uses.

It is the mean square over the last third of the active samples, relative to the desired signal's
variance, with a floor added so that a noise-free plant is judged fairly.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Bools, Floats, Ints
from gammahw.design.limits import FLOOR
from gammahw.signals import activity

LEARNING_DB = 1.0
"""A filter that does not beat the best constant by this much has learned nothing."""


def settled_from(count: int) -> int:
    """The first of `count` active blocks or samples that is scored."""
    return 2 * count // 3


def floored_db(relative: ArrayLike, floor: float = FLOOR) -> Floats:
    """A relative error in decibels, with its floor; infinite if it is not finite."""
    return 10 * np.log10(_floored(relative, floor))


def _floored(relative: ArrayLike, floor: float = FLOOR) -> Floats:
    return np.where(np.isfinite(relative), np.add(relative, floor), np.inf)[()]


@dataclass(frozen=True, eq=False)
class Scoring:
    """Which samples of a record count. Run with `every=scoring.block, score=True`.

    A `score` is then the trace's block mean squares. Leading axes are runs; a single run gives
    plain numbers. A run with any non-finite block has an infinite error.
    """

    samples: int
    block: int
    active: Bools
    """For each block, whether the signals are more than silence there."""
    scored: Bools
    """For each block, whether it is active and the filter has had time to settle."""
    variance: float
    """What errors are relative to: the desired signal's variance on the scored samples."""
    constant_mse: float
    """The error of the best constant there, which is `variance` unless that would be about 0."""

    @classmethod
    def of(cls, u: Floats, d: Floats | None = None) -> "Scoring":
        """The scoring of one record. Offsets make no difference to it."""
        d, samples = u if d is None else d, len(u)
        size = max(min(samples // 1024, activity.BLOCK), samples // 8192, 1)
        block = 1 << size.bit_length() - 1
        active = _active_blocks(u, d, block)
        places = np.flatnonzero(active)
        scored = np.zeros_like(active)
        scored[places[settled_from(len(places)) :]] = True
        settled = _variance(d[np.repeat(scored, block)[:samples]])
        # The scored samples can be the dead tail of an impulse response, or a constant.
        variance = max(settled, 1e-3 * _variance(d)) or float(d[0]) ** 2 or 1.0
        return cls(samples, block, active, scored, variance, settled)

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
            return _floored(np.asarray(mean_square, dtype=np.float64) / self.variance)

    def relative_db(self, mean_square: ArrayLike) -> Floats:
        """`relative`, in decibels."""
        return 10 * np.log10(self.relative(mean_square))

    def mse_db(self, score: ArrayLike | None) -> Floats:
        """The error of each run, in decibels."""
        blocks = np.asarray(score, dtype=np.float64)
        if blocks.shape[-1:] != self.scored.shape:
            raise ValueError(f"expected the scores of a run with every={self.block}, score=True")
        sizes = np.diff(self.ends, prepend=-1)[self.scored]
        with np.errstate(over="ignore", invalid="ignore"):
            mean = blocks[..., self.scored] @ (sizes / sizes.sum())
        return self.relative_db(np.where(np.isfinite(blocks).all(axis=-1), mean, np.inf))

    def loss_db(self, score: ArrayLike | None, reference: ArrayLike | None) -> Floats:
        """The error of each run over that of `reference`; infinite if either is."""
        with np.errstate(invalid="ignore"):
            loss = self.mse_db(score) - self.mse_db(reference)
        return np.where(np.isfinite(loss), loss, np.inf)[()]

    def gain_db(self, score: ArrayLike | None) -> Floats:
        """By how much each run beats the best constant."""
        return self.relative_db(self.constant_mse) - self.mse_db(score)

    def learns(self, score: ArrayLike | None) -> bool:
        """Whether every run beats the best constant by enough for a loss against it to matter."""
        return bool(np.all(self.gain_db(score) >= LEARNING_DB))


def _variance(samples: Floats) -> float:
    return float(samples.var()) if np.ptp(samples) else 0.0


def _active_blocks(u: Floats, d: Floats, block: int) -> Bools:
    """Where the desired signal is active, leaving out its noise while the input is silent."""
    wanted, driven = activity.active_blocks(d, block), activity.active_blocks(u, block)
    if not (wanted & driven).any() or driven.all():
        return wanted
    powers = activity.block_powers(d, block)
    noise = np.median(powers[~driven])
    ringing = powers > min(4 * noise, 0.25 * powers[wanted & driven].mean())
    return wanted & (driven | ringing)
