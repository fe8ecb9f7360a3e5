"""What the frozen filter does in floating point, to an impulse and on the whole record."""

import numpy as np

from gammahw.arrays import Floats
from gammahw.studies.filters.datapath import FilterDatapath


def float_output(frozen: FilterDatapath, u: Floats) -> Floats:
    from gammahw.engines.run import run

    return run(frozen.graph, {"u": u}, engine="float", record=["output"])["output"]


def impulse_response(frozen: FilterDatapath) -> Floats:
    """With its bulk delay, and no longer than the record."""
    record, memory = frozen.record, frozen.memory
    samples = min(memory.bulk_delay + memory.settling_samples(frozen.values), len(record.u))
    size = float(record.input.std())
    return float_output(frozen, record.offset + size * np.eye(1, samples)[0]) / size


def whole_record_db(frozen: FilterDatapath, output: Floats, held_out_db: float) -> float:
    """The error of `output` on all active samples, which need not be like the held-out ones.

    The plant need not have been at rest when the record began. So the samples count from when the
    rest of the filter's response is below its error.
    """
    rest = np.cumsum(impulse_response(frozen)[::-1] ** 2)
    starting = int(np.count_nonzero(rest > 10 ** (held_out_db / 10) * rest[-1]))
    scoring = frozen.record.scoring_after(starting)
    return float(scoring.mse_db(scoring.score(frozen.record.target - output)))
