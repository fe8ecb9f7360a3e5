"""One unit of a sweep: some designs on some signals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.cases import Batch
from gammahw.design import Design
from gammahw.graph.cost import costs
from gammahw.graph.graph import Graph
from gammahw.studies.evaluate import Evaluation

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
        floats = {
            ideal: Evaluation(batch, ideal, floating=trace)
            for ideal, trace in zip(distinct, batch.run(distinct, "float"), strict=True)
        }
        record = ["mu"] if all("mu" in graph.columns for graph in graphs) else []
        traces, rows = batch.run(self.designs, "fixed", record), []
        for design, trace, ideal, cost in zip(
            self.designs, traces, ideals[1:], costs(graphs), strict=True
        ):
            outcome = floats[ideal].judged(design, trace)
            columns = [
                floats[ideals[0]].judged(design, trace).loss_db,
                outcome.loss_db,
                outcome.error_db[:, 0],
                floats[ideal].float_db[:, 0],
                floats[ideal].valid,
                batch.outcome(trace),
                sum(trace.overflows.values()),
                *(getattr(cost, name) for name in _COSTS),
            ]
            rows.append(np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float64))
        return np.array(rows)
