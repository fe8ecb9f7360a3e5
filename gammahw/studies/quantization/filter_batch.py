"""Runs of the filter side by side, each judged in its own views."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.design.limits import FLOOR
from gammahw.graph.graph import Graph
from gammahw.studies.quantization.sources import Material
from gammahw.studies.scoring import floored_db
from gammahw.studies.subject import Batch
from gammahw.traces import Trace


class FilterBatch(Batch):
    """`start` holds the design keys of the cold start.

    Errors are relative to the desired signal's variance in their view, with the usual floor. With
    a `floor` of their own they are relative to that of the whole run, as an output's SQNR is.
    """

    def __init__(
        self,
        runs: Sequence[tuple[Material, float]],
        every: int,
        start: Mapping[str, Any],
        floor: float | None = None,
    ) -> None:
        """Each run is its material and the level at which that is played."""
        first = runs[0][0]
        samples, freezes = len(first.u), first.frozen is not None
        self.every, self._floor, self._rehearsed = every, floor or FLOOR, first.rehearsed
        bare = {"signal": None, "rtl": {"freeze": freezes}}
        self._changes = {**start, **bare}
        inputs = {
            port: np.empty((len(runs), samples)) for port in ("u", "d", "freeze")[: 2 + freezes]
        }
        self._shares = np.zeros((len(runs), len(first.views), -(-samples // every)))
        self._variances, spreads = np.ones((2, *self._shares.shape[:2]))
        whole = samples // every * every
        for row, (material, level) in enumerate(runs):
            np.multiply(material.u, level, out=inputs["u"][row])
            np.multiply(material.d, level, out=inputs["d"][row])
            if freezes:
                inputs["freeze"][row] = material.frozen
            blocks, overall = inputs["d"][row, :whole].reshape(-1, every), inputs["d"][row].var()
            for view, chosen in enumerate(material.views):
                inside = np.flatnonzero(chosen[:whole].reshape(-1, every).all(axis=1))
                self._shares[row, view, inside] = 1 / max(len(inside), 1)
                spreads[row, view] = blocks[inside].var() if len(inside) else 0.0
                self._variances[row, view] = (
                    overall if floor else max(spreads[row, view], 1e-3 * overall)
                ) or 1.0
        self.inputs = inputs
        self.constant_db = floored_db(spreads / self._variances, self._floor)

    def graph(self, design: Design) -> Graph:
        return gamma_filter(design.updated(self._changes))

    def error_db(self, trace: Trace) -> Floats:
        score = np.asarray(trace.score)
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.einsum("rvb,rb->rv", self._shares, score) / self._variances
        return floored_db(errors, self._floor)

    def settled(self, trial: int, blocks: int) -> Bools:
        return np.asarray(self._shares[trial, 0] > 0)

    def counts(self, float_db: Floats) -> Bools:
        counted = super().counts(float_db)
        if self._rehearsed:
            counted[:, 0] &= counted[:, 1:].any(axis=1)
        return counted

    def calm(self, trace: Trace) -> Bools:
        """For each run, whether its error never leaves the desired signal's scale far behind."""
        loudest = np.square(np.abs(self.inputs["d"]).max(axis=1))
        return np.asarray(np.asarray(trace.score).max(axis=1) <= 4 * loudest)

    def drift_db(self, trace: Trace) -> Floats:
        """For each run, by how much its error falls from one half of the first view to the next."""
        shares, score = self._shares[:, 0], np.asarray(trace.score)
        late = np.cumsum(shares, axis=1) > 0.5
        with np.errstate(all="ignore"):
            first, second = (
                2 * (shares * half * score).sum(axis=1) / self._variances[:, 0] + self._floor
                for half in (~late, late)
            )
            return np.nan_to_num(10 * np.log10(first / second), posinf=0.0, neginf=0.0)
