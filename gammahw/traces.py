"""What a simulation returns: recorded signals, with the overflows and peaks of the run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gammahw.arrays import Floats

State = Mapping[str, Floats]
"""Each register's values by name; for a batch, with the runs on a first axis."""


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Mapping[str, Floats]):
    """Recorded columns by name, each shaped like the input: (samples,) or (runs, samples).

    `arrays` holds the signals that have several elements, with those on the last axes; it is
    reached by the same indexing, so `trace["x"][..., 2]` is `trace["x2"]`. `peaks` (the largest
    magnitude before any saturation or wrap) and `overflows` have one number for each run.
    """

    columns: Mapping[str, Floats]
    arrays: Mapping[str, Floats] = field(default_factory=dict)
    peaks: Mapping[str, Any] = field(default_factory=dict)
    overflows: Mapping[str, Any] = field(default_factory=dict)
    state: State = field(default_factory=dict)
    """The registers after the last sample. Pass it to the next call to continue the run."""
    score: Floats | None = None
    """Mean square of the unquantized target less the output over each block, if asked for."""
    sample_rate: float | None = None

    def __getitem__(self, name: str) -> Floats:
        if name in self.columns:
            return self.columns[name]
        if name in self.arrays:
            return self.arrays[name]
        raise KeyError(f"{name!r} was not recorded; the trace holds {', '.join(self.columns)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        shape = next((column.shape for column in self.columns.values()), ())
        return f"<Trace {shape}: {', '.join(self.columns)}>"


def continued(earlier: Trace, later: Trace) -> Trace:
    """`later`, which went on from the state of `earlier`, with the peaks and overflows of both."""
    peaks = {name: np.maximum(peak, earlier.peaks[name]) for name, peak in later.peaks.items()}
    counts = {name: count + earlier.overflows[name] for name, count in later.overflows.items()}
    return replace(later, peaks=peaks, overflows=counts)


def one_run(trace: Trace, run: int = 0) -> Trace:
    """One run of a batch."""
    parts = (trace.columns, trace.arrays, trace.peaks, trace.overflows, trace.state)
    columns, arrays, peaks, counts, state = ({k: v[run] for k, v in p.items()} for p in parts)
    score = None if trace.score is None else trace.score[run]
    return Trace(columns, arrays, peaks, counts, state, score, trace.sample_rate)
