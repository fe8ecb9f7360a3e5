"""Running a chosen design on many trials, and what the count of passes shows."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.design import Design
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.judge import overflowed
from gammahw.studies.subject import Subject, Trial
from gammahw.studies.yields import least_yield

REQUIRED_SHARE = 29 / 30
_BENCH_TRIALS = 16


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One design on some trials. A loss is NaN where float learns nothing or is `unstable`, and
    in the `touchy` trials, which the design failed but wide words do not follow float in either."""

    trials: tuple[Trial, ...]
    losses: Floats
    overflows: Bools
    unstable: Bools
    touchy: frozenset[Trial] = frozenset()

    def failed(self, limit: float) -> Bools:
        return (self.losses > limit) | self.overflows

    def without(self, void: Collection[Trial]) -> "Outcomes":
        kept = np.array([trial not in void for trial in self.trials])
        losses = np.where(kept, self.losses, np.nan)
        return Outcomes(self.trials, losses, self.overflows & kept, self.unstable, frozenset(void))

    def hardest(self, limit: float, most: int) -> list[Trial]:
        """The trials that fail, worst first."""
        order = np.argsort(-np.nan_to_num(self.losses), kind="stable")
        return [self.trials[at] for at in order if self.failed(limit)[at]][:most]


def outcomes(
    subject: Subject, designs: Sequence[Design], trials: Sequence[Trial]
) -> list[Outcomes]:
    """Each design on every trial, of which only a few are in memory at a time."""
    parts: list[list[tuple[Floats, Bools, Bools]]] = [[] for _ in designs]
    for chosen in _benchfuls(trials):
        bench = Bench(subject, chosen)
        for found, runs in zip(parts, bench.paired(designs), strict=True):
            found.append((runs.losses, overflowed(bench, runs), bench.unstable))
    joined = (map(np.concatenate, zip(*found, strict=True)) for found in parts)
    return [Outcomes(tuple(trials), losses, over, unstable) for losses, over, unstable in joined]


def touchy(subject: Subject, wide: Design, trials: Sequence[Trial], bar: float) -> set[Trial]:
    """The trials in which even `wide` ends more than `bar` dB from float, for better or worse."""
    found: set[Trial] = set()
    for chosen in _benchfuls(trials):
        bench = Bench(subject, chosen)
        (runs,) = bench.paired([wide])
        with np.errstate(invalid="ignore"):
            strays = bench.counted & (np.abs(runs.errors - bench.float_db) > bar)
        found.update(compress(chosen, map(any, strays)))
    return found


def _benchfuls(trials: Sequence[Trial]) -> Iterator[Sequence[Trial]]:
    for start in range(0, len(trials), _BENCH_TRIALS):
        yield trials[start : start + _BENCH_TRIALS]


@dataclass(frozen=True)
class Tally:
    """The trials at one level. `judged` leaves out the void, `unstable` and `touchy` ones.

    Trials on one piece of a recording are not independent, so `least_yield` counts each piece once.
    """

    level: float
    trials: int
    judged: int
    passes: int
    unstable: int
    touchy: int
    worst_loss_db: float
    independent: int
    least_yield: float
    confidence: float

    @property
    def met(self) -> bool:
        return self.passes >= REQUIRED_SHARE * (self.judged + self.unstable) - 1e-9

    @property
    def shown(self) -> bool:
        """Whether it is still met with the touchy trials counted as the failures that they were."""
        return self.passes >= REQUIRED_SHARE * (self.judged + self.unstable + self.touchy) - 1e-9


def tallies(found: Outcomes, limit: float, pieces: int | None, confidence: float) -> list[Tally]:
    """The count at each level, with the Clopper-Pearson bound on the share that would pass."""
    counts = []
    for level in dict.fromkeys(trial.level for trial in found.trials):
        here = np.array([trial.level == level for trial in found.trials])
        judged, failed = here & ~np.isnan(found.losses), here & found.failed(limit)
        source = np.array([t.index if pieces is None else t.index % pieces for t in found.trials])
        strayed = here & np.array([trial in found.touchy for trial in found.trials])
        lost = here & found.unstable | strayed
        used = set(source[judged | lost])
        clean = used - set(source[failed | lost])
        counts.append(
            Tally(
                level,
                int(here.sum()),
                int(judged.sum()),
                int((judged & ~failed).sum()),
                int((here & found.unstable).sum()),
                int(strayed.sum()),
                float(found.losses[judged].max()) if judged.any() else math.nan,
                len(used),
                least_yield(len(clean), len(used), confidence),
                confidence,
            )
        )
    return counts
