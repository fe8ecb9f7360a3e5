"""Running a chosen design on many cases, and what the count of passes shows."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import TypeVar

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.cases import Case
from gammahw.design import Design
from gammahw.engines.parallel import in_parallel
from gammahw.reference.yields import least_yield
from gammahw.results import Check
from gammahw.studies.evaluate import CaseEvaluation

T = TypeVar("T")

REQUIRED_YIELD = 29 / 30
_CASES_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One design on some cases.

    A loss is NaN where float learns nothing or is `unstable`, and in the `excluded` cases, which
    the design failed but wide words do not follow float in either.
    """

    cases: tuple[Case, ...]
    losses: Floats
    overflows: Bools
    unstable: Bools
    excluded: frozenset[Case] = frozenset()

    def failed(self, limit: float) -> Bools:
        return (self.losses > limit) | self.overflows

    def without(self, excluded: Collection[Case]) -> "Outcomes":
        kept = np.array([case not in excluded for case in self.cases])
        losses = np.where(kept, self.losses, np.nan)
        return Outcomes(
            self.cases, losses, self.overflows & kept, self.unstable, frozenset(excluded)
        )

    def hardest(self, limit: float, most: int) -> list[Case]:
        """The cases that fail, worst first."""
        order = np.argsort(-np.nan_to_num(self.losses), kind="stable")
        failed = self.failed(limit)
        return [self.cases[at] for at in order if failed[at]][:most]


def outcomes(like: CaseEvaluation, design: Design, cases: Sequence[Case]) -> Outcomes:
    """The design on every case."""

    def run(evaluation: CaseEvaluation) -> tuple[Floats, Bools, Bools]:
        runs = evaluation.outcome(design)
        return runs.loss_db, evaluation.overflowed(runs), evaluation.unstable

    losses, overflows, unstable = zip(*_by_batch(like, cases, run), strict=True)
    return Outcomes(tuple(cases), np.hstack(losses), np.hstack(overflows), np.hstack(unstable))


def ill_conditioned(
    like: CaseEvaluation, wide: Design, cases: Sequence[Case], bar: float
) -> set[Case]:
    """The cases in which even `wide` ends more than `bar` dB from float, for better or worse."""

    def run(evaluation: CaseEvaluation) -> list[Case]:
        departs = evaluation.counted & (np.abs(evaluation.outcome(wide).gap_db) > bar)
        return list(compress(evaluation.cases, map(any, departs)))

    return set(chain(*_by_batch(like, cases, run)))


def _by_batch(
    like: CaseEvaluation, cases: Sequence[Case], job: Callable[[CaseEvaluation], T]
) -> Iterator[T]:
    """Only two batches are in memory at a time: one can run while the other is made."""
    return in_parallel(
        "Running test cases",
        len(cases),
        lambda start, stop: job(like.on(cases[start:stop])),
        _CASES_AT_ONCE,
        most=2,
    )


@dataclass(frozen=True)
class Tally:
    """The cases at one level. `judged` leaves out those in which float learns nothing or is
    `unstable`, and the ill-conditioned ones. The fields are keys of `report.json`, in which the
    cases are `trials` and the ill-conditioned ones `touchy`.

    Cases on one piece of a recording are not independent, so `least_yield` counts each piece once.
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
        return self.passes >= REQUIRED_YIELD * (self.judged + self.unstable) - 1e-9

    @property
    def shown(self) -> bool:
        """Whether it is met even with the ill-conditioned cases counted as failures."""
        return self.passes >= REQUIRED_YIELD * (self.judged + self.unstable + self.touchy) - 1e-9


def tallies(found: Outcomes, limit: float, pieces: int | None, confidence: float) -> list[Tally]:
    """The count at each level, with the Clopper-Pearson bound on the fraction that would pass."""
    counts = []
    for level in dict.fromkeys(case.level for case in found.cases):
        here = np.array([case.level == level for case in found.cases])
        judged, failed = here & ~np.isnan(found.losses), here & found.failed(limit)
        source = np.array([t.index if pieces is None else t.index % pieces for t in found.cases])
        excluded = here & np.array([case in found.excluded for case in found.cases])
        lost = here & found.unstable | excluded
        used = set(source[judged | lost])
        clean = used - set(source[failed | lost])
        counts.append(
            Tally(
                level,
                int(here.sum()),
                int(judged.sum()),
                int((judged & ~failed).sum()),
                int((here & found.unstable).sum()),
                int(excluded.sum()),
                float(found.losses[judged].max()) if judged.any() else math.nan,
                len(used),
                least_yield(len(clean), len(used), confidence),
                confidence,
            )
        )
    return counts


def level_check(tally: Tally, limit: float) -> Check:
    """The yield at one level."""
    name, counted = f"yield at {tally.level:g}×", tally.judged + tally.unstable
    ran = counted + tally.touchy
    detail = f"{tally.passes} of {ran} cases lose at most {limit:g} dB"
    if tally.unstable:
        detail += f"; {tally.unstable} run away even in float"
    if tally.touchy:
        detail += f"; in {tally.touchy} even wide words do not follow float"
    if idle := tally.trials - ran:
        detail += f"; in {idle} more, float learns nothing"
    if tally.met and (doubt := _doubt(tally)):
        return Check(name, "not-run", None, REQUIRED_YIELD, "", f"{detail}. {doubt}")
    detail += f": a yield of at least {tally.least_yield:.1%} at {tally.confidence:.0%} confidence"
    if tally.independent < counted:
        pieces = "piece" if tally.independent == 1 else "pieces"
        detail += f", from {tally.independent} independent {pieces} of data"
    if tally.met:
        return Check(name, "pass", tally.passes / ran, REQUIRED_YIELD, "", detail)
    if tally.unstable:
        advice = "No format fixes that: the steps are too large for this level."
    else:
        advice = "Wider words did not fix it."
    return Check(name, "fail", tally.passes / ran, REQUIRED_YIELD, "", detail, advice)


def _doubt(tally: Tally) -> str:
    """Why a count that is met shows nothing, if it does not."""
    if not tally.shown:
        return "The design is too near to instability at this level for any format to be judged."
    if 2 * (tally.judged + tally.unstable) < tally.trials:
        return "That leaves too few to judge."
    return ""
