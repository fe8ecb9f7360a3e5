"""A record in two parts: one to fit filters on, and the scored samples to judge them on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gammahw.arrays import Floats
from gammahw.correlation import convolved
from gammahw.memories import Memory, Values
from gammahw.reference.wiener import best_mixture
from gammahw.signals.delays import likely_delays
from gammahw.studies.records.record import Record
from gammahw.studies.structure.window import Window

_GROUPS = 12
_STANDARD_ERRORS = 2.5
_DRIFTING, _DRIFT_GROWTH = 0.25, 10.0
"""A mean that is this fraction of the squared error is a drift, which may grow this many times."""


@dataclass(frozen=True, eq=False)
class Holdout:
    """The held-out samples are those that `verify` scores: the last third of the active ones.

    Attributes:
        record: The signals, less their offsets.
        longest_delay: The longest bulk delay that may be tried.
        intercept: The desired signal's offset is fitted too.
    """

    record: Record
    longest_delay: int
    intercept: bool

    @cached_property
    def split(self) -> int:
        """The first held-out sample."""
        return int(self.record.scoring.mask.argmax())

    @cached_property
    def delays(self) -> list[int]:
        """The bulk delays to start from."""
        u, d = self.record.input[: self.split], self.record.target[: self.split]
        return likely_delays(u, d, self.longest_delay)

    @cached_property
    def training(self) -> Window:
        return self._window(self.split - self.delays[-1])

    def _window(self, stop: int) -> Window:
        # The plant need not have been at rest when the record began.
        start = (self.split - self.delays[-1]) // 16
        return Window(self.record.input, self.record.target, start, stop, intercept=self.intercept)

    def least_squares(self, memory: Memory, values: Values) -> tuple[Floats, float]:
        """The best weights on both parts together, and the constant that goes with them."""
        delay, memory = memory.bulk_delay, replace(memory, bulk_delay=0)
        moments = self._window(len(self.record.u) - delay).moments(memory, values, [delay])
        weights = best_mixture(moments.gram, moments.cross[0])
        return weights, float(moments.levels[0] - weights @ moments.tap_levels)

    def errors(self, response: Floats, delay: int, constant: float) -> Floats:
        """The errors of the filter with this impulse response; 0 before the held-out samples."""
        u, d = self.record.input, self.record.target
        first = max(self.split - delay - len(response), 0)
        output = convolved(u[first : len(u) - delay], response)[self.split - delay - first :]
        errors = np.zeros(len(d))
        errors[self.split :] = d[self.split :] - constant - output[: len(d) - self.split]
        return errors


def drift_margin_db(record: Record, errors: Floats) -> float:
    """By how much errors that keep to one side may grow on a longer record.

    They come from something slower than the record, of which it shows only the beginning.
    """
    scoring = record.scoring
    scored = errors[scoring.mask]
    with np.errstate(over="ignore", invalid="ignore"):
        fraction = scored.mean() ** 2 / (np.mean(scored**2) + scoring.floor * scoring.variance)
    return 10 * math.log10(1 + _DRIFT_GROWTH * fraction) if fraction > _DRIFTING else 0.0


def margin_db(record: Record, score: Floats) -> float:
    """By how much the error with this score may be higher on other data of the same kind.

    It is a multiple of the error's standard error, from its spread over the scored samples.
    """
    scoring = record.scoring
    powers = scoring.score(record.target - record.target[scoring.mask].mean())
    blocks = np.flatnonzero(scoring.scored)
    groups = np.array_split(blocks, min(_GROUPS, len(blocks)))
    errors, powers = (np.array([each[at].sum() for at in groups]) for each in (score, powers))
    errors += scoring.floor * powers
    if len(groups) < 2 or not (np.isfinite(errors).all() and powers.any()):
        return math.inf
    spread = np.std(errors / errors.mean() - powers / powers.mean(), ddof=1)
    return 10 * math.log10(1 + _STANDARD_ERRORS * spread / math.sqrt(len(groups)))
