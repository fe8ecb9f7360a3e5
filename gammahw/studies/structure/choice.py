"""The final choice: the likeliest candidates are completed and run in fixed point."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gammahw import progress
from gammahw.studies.filters.comparison import FilterComparison
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.structure.candidate import Candidate
from gammahw.studies.structure.goal import Goal
from gammahw.studies.structure.holdout import margin_db

_MAX_RUNS = 8


@dataclass(frozen=True, eq=False)
class Selection:
    """The candidates, with the error of each that was run, and the chosen one's place and runs."""

    candidates: Sequence[Candidate]
    chosen: int
    runs: FilterComparison


def select(
    tune: Callable[[Candidate], FilterDatapath],
    candidates: Sequence[Candidate],
    goal: Goal,
    *,
    settles: bool,
    follows: bool,
) -> Selection:
    """Run the preferred candidate until one is still preferred once its error is measured.

    Args:
        tune: Gives a candidate's design, complete but for its formats, with its data.
        candidates: Those of the search.
        goal: What makes one better than another.
        settles: The record is long enough to show where learning ends. If it is not, and no run
            meets the goal, the choice goes by the expected errors.
        follows: A filter may owe its error to adapting all the time. Otherwise it earns nothing by
            beating the frozen one, as a large step can by following the residual.
    """
    pool, tuned, runs = list(candidates), dict[int, FilterDatapath](), dict[int, FilterComparison]()

    def advance(at: int) -> Candidate:
        """Formats take far longer to derive than steps, so a run in float comes first."""
        if at not in tuned:
            tuned[at] = tune(pool[at])
            run = tuned[at].float_run
            found, trace = replace(pool[at], float_db=float(run.float_db[0, 0])), run.floating
        else:
            runs[at] = FilterComparison(tuned[at].with_formats())
            fixed = runs[at].fixed
            found, trace = replace(pool[at], fixed_db=float(fixed.error_db[0, 0])), fixed.trace
        margin = margin_db(tuned[at].record, np.asarray(trace.score)[0])
        # Adapting hides a drift that the frozen weights showed.
        return replace(found, margin_db=margin if follows else max(margin, found.margin_db))

    first = at = pool.index(goal.preferred(pool))
    with progress.task("Running the best candidates"):
        while at not in runs:
            pool[at] = advance(at)
            measured = [pool[other] for other in tuned]
            pool = [_estimated(each, measured, follows=follows) for each in pool]
            among = pool if len(tuned) < _MAX_RUNS else [pool[other] for other in tuned]
            at = pool.index(goal.preferred(among))
            if not (settles or goal.is_met(pool[at])):
                pool = [pool[n] if n in tuned else each for n, each in enumerate(candidates)]
                at = first
    return Selection(pool, at, runs[at])


def _estimated(candidate: Candidate, measured: Sequence[Candidate], *, follows: bool) -> Candidate:
    """With its error as it was measured, or as far from the expected one as the likest run's.

    The bad news of one memory says nothing of another.
    """
    own, error_db = candidate.structure, candidate.measured_db
    if error_db is None:
        surprises = [
            (each.structure, (each.measured_db or 0.0) - each.expected_db)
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
