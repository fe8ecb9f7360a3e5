"""Variants of a datapath on test cases, each beside one design's run in floating point."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.cases import Arithmetic, Batch, Case, TestCases
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design
from gammahw.studies.scoring import LEARNING_DB, loss_db
from gammahw.traces import Trace

_HELD_VALUES = 1 << 24
_MAX_VARIANTS = 512


@dataclass(frozen=True, eq=False)
class Outcome:
    """One variant's runs.

    Attributes:
        error_db: (cases, views): its error.
        gap_db: The same over the reference's, whether or not that means anything. Where a few
            blocks swamp the reference's error, it is the larger of the gaps with and without them.
        loss_db: For each case, the worst gap of the views that count; NaN if none does.
    """

    design: Design
    trace: Trace
    error_db: Floats
    gap_db: Floats
    loss_db: Floats

    def overflows(self, idle: Collection[str] = ()) -> Floats:
        """For each case, the overflows that count: of signals that work and that may not."""
        formats, total = self.design.formats, np.zeros(len(self.loss_db))
        for name, count in self.trace.overflows.items():
            if name not in idle and not formats[name].allow_overflow:
                total += count
        return total


class Evaluation:
    """A batch with the float run of a reference design. `record` names what every run records.

    Attributes:
        floating: The reference's trace. It is run unless it is given.
        float_db: (cases, views): its error.
        counted: (cases, views): where it learns enough for a loss against it to mean something.
        excluded: Cases so ill-conditioned that even wide words do not follow float in them.
    """

    def __init__(
        self,
        batch: Batch,
        reference: Design,
        record: Sequence[str] = (),
        floating: Trace | None = None,
    ) -> None:
        self.batch, self.reference, self._record = batch, reference, record
        self.floating = batch.run([reference], "float", record)[0] if floating is None else floating
        self.float_db = batch.error_db(self.floating)
        self._without_spikes = batch.without_spikes(self.floating)
        self.counted = learns(batch, self.float_db)
        self.excluded = np.zeros(len(self.float_db), dtype=bool)

    @property
    def valid(self) -> Bools:
        """For each case, whether a loss in it counts."""
        return self.counted.any(axis=1) & ~self.excluded

    @property
    def unstable(self) -> Bools:
        """For each case, whether float learns nothing since it diverges."""
        return self.batch.diverged(self.floating) & ~self.counted.any(axis=1)

    def outcomes(
        self, designs: Sequence[Design], engine: Arithmetic = "fixed"
    ) -> Iterator[Outcome]:
        """Run the designs, as many at a time as a bounded memory allows."""
        recorded = [*self.floating.values(), np.asarray(self.floating.score)]
        size = min(max(_HELD_VALUES // sum(each.size for each in recorded), 1), _MAX_VARIANTS)
        for start in range(0, len(designs), size):
            chosen = designs[start : start + size]
            traces = self.batch.run(chosen, engine, self._record)
            yield from map(self.judged, chosen, traces)

    def judged(self, design: Design, trace: Trace) -> Outcome:
        """The outcome of a design's run on the batch."""
        errors = self.batch.error_db(trace)
        gaps = loss_db(errors, self.float_db)
        if calm := self._without_spikes:
            gaps = np.maximum(gaps, loss_db(calm(trace), calm(self.floating)))
        losses = np.where(self.counted, gaps, -np.inf).max(axis=1)
        return Outcome(design, trace, errors, gaps, np.where(self.valid, losses, np.nan))

    def outcome(self, design: Design | None = None, engine: Arithmetic = "fixed") -> Outcome:
        """The outcome of one design: by default, of the reference."""
        return next(self.outcomes([design or self.reference], engine))

    def losses(self, designs: Sequence[Design], engine: Arithmetic = "fixed") -> Floats:
        """(designs, cases): the loss in dB, NaN for a case that does not count."""
        rows = [outcome.loss_db for outcome in self.outcomes(designs, engine)]
        return np.array(rows).reshape(len(designs), len(self.float_db))

    def peaks(self, design: Design | None = None) -> dict[str, float]:
        """Each signal's largest magnitude in the float runs that count."""
        trace = self.floating
        if design is not None and design != self.reference:
            (trace,) = self.batch.run([design], "float")
        return largest_peaks(trace, self.valid)

    def why_none_counts(self) -> str:
        """Why no case counts."""
        if self.excluded.any():
            return "even the widest words lose, so the run hangs on tiny differences"
        if self.unstable.any():
            return "the design is unstable even in float"
        return (
            f"nothing to learn: float does not beat the best constant by {LEARNING_DB:g} dB on "
            "samples that it has not seen, so any format would pass"
        )


def learns(batch: Batch, error_db: Floats) -> Bools:
    """(cases, views): where a run with these errors beats the best constant by enough."""
    found = batch.constant_db - error_db >= LEARNING_DB
    if batch.rehearsed:
        found[:, 0] &= found[:, 1:].any(axis=1)
    return found


def largest_peaks(trace: Trace, chosen: Bools | None = None) -> dict[str, float]:
    """Each signal's largest magnitude in the `chosen` cases, passing over runs that ran away."""
    found = {name: np.atleast_1d(peak) for name, peak in trace.peaks.items()}
    kept = np.True_ if chosen is None else chosen
    return {name: float(p.max(initial=0.0, where=kept & (p < 1e100))) for name, p in found.items()}


def worst(losses: Floats) -> Floats:
    """The largest loss along the last axis, passing over cases that do not count."""
    return np.where(np.isnan(losses), -np.inf, losses).max(axis=-1)


class CaseEvaluation(Evaluation):
    """Some of a datapath's test cases. With `watch`, every run records what it learns."""

    def __init__(
        self, datapath: Datapath, source: TestCases, chosen: Sequence[Case], *, watch: bool = False
    ) -> None:
        self.datapath, self.source, self.cases = datapath, source, tuple(chosen)
        record = [*datapath.watched, "output"] if watch else []
        super().__init__(source.batch(self.cases), datapath.design, record)
        self._parts: dict[tuple[Case, ...], CaseEvaluation] = {}

    def on(self, chosen: Sequence[Case]) -> "CaseEvaluation":
        """The same datapath on other cases."""
        return CaseEvaluation(self.datapath, self.source, chosen)

    def part(self, chosen: tuple[Case, ...]) -> "CaseEvaluation":
        """`on` some of its own cases. It is kept, for every search that asks for the same."""
        if chosen not in self._parts:
            self._parts[chosen] = self.on(chosen)
        return self._parts[chosen]

    @property
    def nominal(self) -> Bools:
        """For each case, whether it is at or below the nominal level."""
        return np.array([case.level <= 1 for case in self.cases])

    def overflowed(self, outcome: Outcome) -> Bools:
        """For each case at or below the nominal level, whether it overflows as `verify` forbids.

        A rare peak beyond a locked format is no search's fault, and counts by its loss alone.
        """
        formats = outcome.design.formats
        spared = [*self.datapath.idle, *filter(formats.is_locked, outcome.trace.overflows)]
        excess = outcome.overflows(spared) > outcome.design.limits.overflow
        return np.asarray(excess & self.nominal & self.valid)
