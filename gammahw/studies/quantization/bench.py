"""Paired runs: designs in fixed point beside the subject's own design in float."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.design import Design
from gammahw.studies.subject import Subject, Trial
from gammahw.traces import Trace

_HELD_VALUES = 1 << 24
_MAX_VARIANTS = 512
UNSTABLE_DB = 3.0
"""A run whose error is this far above a constant's has run away."""


@dataclass(frozen=True, eq=False)
class Paired:
    """One design's runs. `losses` has a figure in dB for each trial, NaN if that is void."""

    design: Design
    trace: Trace
    errors: Floats
    losses: Floats


class Bench:
    """Trials with their float runs. One in which float learns nothing is void."""

    def __init__(self, subject: Subject, trials: Sequence[Trial], *, watch: bool = False) -> None:
        self.subject, self.trials = subject, tuple(trials)
        self.batch = subject.batch(self.trials)
        self._record = [*subject.watched, *filter(None, [subject.probe])] if watch else []
        (self.floating,) = self.batch.run([subject.design], "float", self._record)
        self.float_db = self.batch.error_db(self.floating)
        self.counted = self.batch.counts(self.float_db)
        self.touchy = np.zeros(len(self.trials), dtype=bool)
        """Trials that are void because no words are wide enough for them."""

    @property
    def valid(self) -> Bools:
        """For each trial, whether it is not void."""
        return self.counted.any(axis=1) & ~self.touchy

    @property
    def unstable(self) -> Bools:
        """For each trial, whether float itself runs away."""
        calm = self.float_db[:, 0] <= self.batch.constant_db[:, 0] + UNSTABLE_DB
        return ~calm & ~self.batch.calm(self.floating) & ~self.counted.any(axis=1)

    def paired(
        self, designs: Sequence[Design], engine: Literal["fixed", "float"] = "fixed"
    ) -> Iterator[Paired]:
        """Run the designs, as many at a time as a bounded memory allows."""
        recorded = [*self.floating.values(), np.asarray(self.floating.score)]
        size = min(max(_HELD_VALUES // sum(each.size for each in recorded), 1), _MAX_VARIANTS)
        for start in range(0, len(designs), size):
            chosen = designs[start : start + size]
            for design, trace in zip(
                chosen, self.batch.run(chosen, engine, self._record), strict=True
            ):
                errors = self.batch.error_db(trace)
                with np.errstate(invalid="ignore"):
                    worst = np.where(self.counted, errors - self.float_db, -np.inf).max(axis=1)
                yield Paired(design, trace, errors, np.where(self.valid, worst, np.nan))

    def losses(
        self, designs: Sequence[Design], engine: Literal["fixed", "float"] = "fixed"
    ) -> Floats:
        """(designs, trials): the loss in dB, NaN for a void trial."""
        rows = [runs.losses for runs in self.paired(designs, engine)]
        return np.array(rows).reshape(len(designs), len(self.trials))

    def peaks(self, design: Design | None = None) -> dict[str, float]:
        """Each signal's largest magnitude in the float runs that count."""
        trace = self.floating if design is None else self.batch.run([design], "float", ())[0]
        found = {name: np.asarray(peak)[self.valid] for name, peak in trace.peaks.items()}
        return {name: float(peak[peak < 1e30].max(initial=0.0)) for name, peak in found.items()}

    def why_void(self) -> str:
        """Why no trial counts."""
        if self.touchy.any():
            return "even the widest words lose, so the run hangs on tiny differences"
        if self.unstable.any():
            return "the design is unstable even in float"
        return (
            "nothing to learn: float does not beat the best constant by 1 dB on samples that it "
            "has not seen, so any format would pass"
        )


def worst(losses: Floats) -> Floats:
    """The largest loss along the last axis, passing over void trials."""
    return np.where(np.isnan(losses), -np.inf, losses).max(axis=-1)
