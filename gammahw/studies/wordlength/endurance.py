"""A run of 10⁸ samples, for formats whose weights still wander at the end of `drift`'s run.

On a narrow band they wander for far longer than that, and no straight line foretells the loss.
"""

import math
from functools import cached_property

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design, adapts
from gammahw.results import Check
from gammahw.studies.batches import ERRORS, RepeatedBatch
from gammahw.studies.scoring import loss_db
from gammahw.studies.wordlength.drift import AIM, Drift, drift_of
from gammahw.traces import Trace

_WINDOWS = 25


class Endurance:
    """The longest runs of a datapath that learns, for any formats."""

    def __init__(self, datapath: Datapath) -> None:
        self._datapath = datapath
        self._losses: dict[Design, float] = {}

    def holds(self, design: Design) -> bool:
        """Whether it passes with room to spare."""
        return (loss := self._loss(design)) is None or loss <= AIM * self._drift.limit

    def checks(self, design: Design) -> list[Check]:
        """`endurance`, if the run was needed."""
        if (loss := self._loss(design)) is None:
            return []
        detail = (
            f"the worst part of {self._batch.samples:,} samples, since the weights still wander"
        )
        if math.isinf(loss):
            detail += "; fixed point bursts on the way"
        return [Check.at_most("endurance", loss, self._drift.limit, unit="dB", detail=detail)]

    def _loss(self, design: Design) -> float | None:
        if not adapts(design) or self._datapath.endurance_samples <= self._drift.samples:
            return None
        if self._drift.settles(design):
            return None
        if design not in self._losses:
            with progress.task("Running fixed point for longer still"):
                (trace,) = self._batch.run([design], "fixed")
            loss = float(loss_db(_by_window(trace), self._float_db).max())
            # A pass is scored on its end alone, so a burst before that is in no window's error.
            self._losses[design] = math.inf if self._batch.diverged(trace).any() else loss
        return self._losses[design]

    @property
    def _drift(self) -> Drift:
        return drift_of(self._datapath)

    @cached_property
    def _batch(self) -> RepeatedBatch:
        return RepeatedBatch(self._datapath.replay, self._datapath.endurance_samples)

    @cached_property
    def _float_db(self) -> Floats:
        (trace,) = self._batch.run([self._datapath.design], "float")
        return _by_window(trace)


def _by_window(trace: Trace) -> Floats:
    """The error in dB of each part of a repeated run. Its first pass is `adaptation`'s."""
    errors = 10 ** (trace[ERRORS][0, 1:] / 10)
    windows = np.array_split(errors, min(_WINDOWS, len(errors)))
    return 10 * np.log10([window.mean() for window in windows])
