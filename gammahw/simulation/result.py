"""A trace that knows the design it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gammahw.datapaths.data import Completion
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.files import PathLike
from gammahw.results import Shown
from gammahw.signals.rate import rate_text
from gammahw.signals.write import Extent, write_blocks
from gammahw.traces import Trace

Circuit = Literal["analog", "ngspice"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Trace, Shown):
    """A trace, with the complete design that was run.

    `derived` says, by dotted key, why each value that the design left out was chosen, and under
    `time` whether that column rests on an assumed rate. A run that went to a file holds no columns.
    """

    kind = "trace"

    design: Design
    derived: Mapping[str, str] = field(default_factory=dict)
    samples: int = 0

    @classmethod
    def of(cls, trace: Trace, completion: Completion, samples: int) -> "Simulation":
        derived = dict(completion.notes)
        if "time" in trace.columns and not trace.sample_rate:
            derived["time"] = f"no sample rate is known, so it is in seconds at {rate_text(None)}"
        return cls(**vars(trace), design=completion.design, derived=derived, samples=samples)

    def save(self, path: PathLike) -> Path:
        """Write the columns of one run to a .csv, .tsv, .npz, .wav or .vcd file."""
        first = next(iter(self.columns.values()), None)
        if first is None:
            raise InputError("this trace holds no columns: it went to a file, or recorded none")
        if first.ndim > 1:
            raise InputError(f"a trace file holds one run, and this trace has {len(first):,}")
        extent = Extent(len(first), self.sample_rate, double=True)
        return write_blocks(path, [self.columns], extent, inputs=self.design.input_files())
