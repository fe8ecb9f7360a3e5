"""The final choice: the likeliest candidates are completed and run in fixed point."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gammahw import progress
from gammahw.studies.filters.comparison import FilterComparison
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.fitting.candidate import Candidate
from gammahw.studies.fitting.goal import Goal
from gammahw.studies.fitting.holdout import margin_db

_MAX_RUNS = 8


@dataclass(frozen=True, eq=False)
class Selection:
    """The candidates, with the error of each that was run, and the chosen one's place and runs."""

    candidates: Sequence[Candidate]
    chosen: int
    runs: FilterComparison


def select(
    complete: Callable[[Candidate], FilterDatapath],
    candidates: Sequence[Candidate],
    goal: Goal,
    *,
    settles: bool,
    follows: bool,
) -> Selection:
    """Run the preferred candidate until one is still preferred once its error is measured.

    Args:
        complete: Gives a candidate's complete design with its data.
        candidates: Those of the search.
        goal: What makes one better than another.
        settles: The record is long enough to show where learning ends. If it is not, and no run
            meets the goal, the choice goes by the expected errors.
        follows: A filter may owe its error to adapting all the time. Otherwise it earns nothing by
            beating the frozen one, as a large step can by following the residual.
    """
    pool, runs = list(candidates), dict[int, FilterComparison]()

    def run(at: int) -> None:
        runs[at] = FilterComparison(complete(pool[at]))
        pool[at] = _measured(pool[at], runs[at])
        measured = [pool[other] for other in runs]
        pool[:] = [_estimated(each, measured, follows=follows) for each in pool]

    first = at = pool.index(goal.preferred(pool))
    with progress.task("Running the best candidates"):
        while at not in runs:
            run(at)
            among = pool if len(runs) < _MAX_RUNS else [pool[other] for other in runs]
            at = pool.index(goal.preferred(among))
            if not (settles or goal.is_met(pool[at])):
                pool = [pool[at] if at in runs else each for at, each in enumerate(candidates)]
                at = first
    return Selection(pool, at, runs[at])


def _measured(candidate: Candidate, runs: FilterComparison) -> Candidate:
    fixed = runs.fixed
    margin = margin_db(runs.datapath.record, np.asarray(fixed.trace.score)[0])
    return replace(candidate, fixed_db=float(fixed.error_db[0, 0]), margin_db=margin)


def _estimated(candidate: Candidate, measured: Sequence[Candidate], *, follows: bool) -> Candidate:
    """With its error as it was measured, or as far from the expected one as the likest run's.

    The bad news of one memory says nothing of another.
    """
    own, error_db = candidate.structure, candidate.fixed_db
    if error_db is None:
        surprises = [
            (each.structure, (each.fixed_db or 0.0) - each.expected_db)
            for each in measured
            if each.structure.learns_poles == own.learns_poles
        ]
        alike = [
            (abs(math.log(other.order / own.order)), surprise)
            for other, surprise in surprises
            if other.memory == own.memory
        ]
        best = min([0.0, *(surprise for _, surprise in surprises)])
        error_db = candidate.expected_db + (min(alike)[1] if alike else best)
    return replace(candidate, mse_db=error_db if follows else max(error_db, candidate.frozen_db))
