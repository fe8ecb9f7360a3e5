"""A trace that knows the design it came from, and which of its columns were asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError, unknown
from gammahw.files import PathLike
from gammahw.results import Shown
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.write import Extent, write_blocks
from gammahw.traces import Trace

Circuit = Literal["analog", "ngspice"]

STIMULUS = ("time", "u", "d")
"""Columns that may be recorded beside an engine's own."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Trace, Shown):
    """A trace, with the complete design that was run.

    `derived` says, by dotted key, why each value that the design left out was chosen. A run that
    went to a file holds no columns.
    """

    kind = "trace"

    design: Design
    derived: Mapping[str, str] = field(default_factory=dict)
    samples: int = 0

    def save(self, path: PathLike) -> Path:
        """Write the columns of one run to a .csv, .tsv, .npz, .wav or .vcd file."""
        first = next(iter(self.columns.values()), None)
        if first is None:
            raise InputError("this trace holds no columns: it went to a file, or recorded none")
        if first.ndim > 1:
            raise InputError(f"a trace file holds one run, and this trace has {len(first):,}")
        extent = Extent(len(first), self.sample_rate, double=True)
        return write_blocks(path, [self.columns], extent, inputs=self.design.input_files())


@dataclass(frozen=True)
class Columns:
    """The columns to record, in order. `outputs` are those that the engine supplies."""

    names: tuple[str, ...]

    @classmethod
    def of(
        cls, record: Iterable[str] | None, groups: Mapping[str, list[str]], *, has_desired: bool
    ) -> "Columns":
        """`groups` gives the columns of each of the engine's signals. None records them all."""
        if record is None:
            record = ["u", *["d"] * has_desired, *groups]
        names: list[str] = []
        for name in record:
            if name == "d" and not has_desired:
                raise InputError("cannot record d: this run has no desired signal")
            if name in groups:
                names += groups[name]
            elif name in STIMULUS or any(name in group for group in groups.values()):
                names.append(name)
            else:
                columns = [column for group in groups.values() for column in group]
                raise unknown(
                    "signal to record", name, dict.fromkeys([*groups, *STIMULUS, *columns])
                )
        return cls(tuple(dict.fromkeys(names)))

    @cached_property
    def outputs(self) -> list[str]:
        return [name for name in self.names if name not in STIMULUS]

    def gather(
        self, trace: Trace, u: Floats, d: Floats | None, sample_rate: float | None, start: int = 0
    ) -> dict[str, Floats]:
        """The columns of a stretch that begins at sample `start`. Nothing is copied."""
        found = dict(trace.columns)
        if any(name in STIMULUS for name in self.names):
            stimulus = {"u": u} if d is None else {"u": u, "d": d}
            if "time" in self.names:
                stimulus["time"] = np.arange(start, start + u.shape[-1]) / (
                    sample_rate or ASSUMED_RATE
                )
            shape = np.broadcast_shapes(*(values.shape for values in stimulus.values()))
            found |= {name: np.broadcast_to(values, shape) for name, values in stimulus.items()}
        return {name: found[name] for name in self.names}
