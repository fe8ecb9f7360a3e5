"""One unit of a sweep: some designs on some signals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.cases import Batch
from gammahw.design import Design
from gammahw.graph.cost import costs
from gammahw.graph.graph import Graph
from gammahw.studies.evaluate import learns
from gammahw.studies.scoring import loss_db

COLUMNS = (
    "loss_db", "quantization_db", "fixed_db", "float_db", "learns", "mu", "overflows", "area",
    "register_bits", "multipliers",
)  # fmt: skip
"""A classifier's table has `accuracy` in place of `mu`."""
_COSTS = COLUMNS[-3:]


def with_costs(results: Floats, graphs: Sequence[Graph]) -> Floats:
    """A task's stored results with its designs' costs in today's model, which may be another."""
    results = results.copy()
    for row, cost in zip(results, costs(graphs), strict=True):
        row[:, -len(_COSTS) :] = [getattr(cost, name) for name in _COSTS]
    return results


@dataclass(frozen=True, eq=False)
class Task:
    """Every design is run on every case of the batch. Loss is against `original` in float."""

    original: Design
    designs: Sequence[Design]
    batch: Batch

    def run(self) -> Floats:
        """(designs, cases, `COLUMNS`)."""
        batch, graphs = self.batch, [self.batch.graph(design) for design in self.designs]
        ideals = [design.updated({"formats": None}) for design in (self.original, *self.designs)]
        distinct = list(dict.fromkeys(ideals))
        errors = dict(zip(distinct, map(batch.error_db, batch.run(distinct, "float")), strict=True))
        record = ["mu"] if all("mu" in graph.columns for graph in graphs) else []
        traces, rows = batch.run(self.designs, "fixed", record), []
        for trace, ideal, cost in zip(traces, ideals[1:], costs(graphs), strict=True):
            fixed_db, float_db = batch.error_db(trace), errors[ideal]
            columns = [
                *(self._loss(fixed_db, against) for against in (errors[ideals[0]], float_db)),
                fixed_db[:, 0],
                float_db[:, 0],
                learns(batch, float_db).any(axis=1),
                batch.outcome(trace),
                sum(trace.overflows.values()),
                *(getattr(cost, name) for name in _COSTS),
            ]
            rows.append(np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float64))
        return np.array(rows)

    def _loss(self, error_db: Floats, reference_db: Floats) -> Floats:
        counted = learns(self.batch, reference_db)
        worst = np.where(counted, loss_db(error_db, reference_db), -np.inf).max(axis=1)
        return np.where(counted.any(axis=1), worst, np.nan)
