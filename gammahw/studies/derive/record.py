"""The signals that a design is derived from, with what is known of them and a way to run them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.reference.laguerre import laguerre_coefficients
from gammahw.reference.profile import Profile, wiener_profile
from gammahw.reference.wiener import DataProblem
from gammahw.studies.scoring import Scoring
from gammahw.traces import Trace

_DIVERGED = 1e4
"""A block whose error has this many times the power of the loudest desired block ran away."""


@dataclass(frozen=True, eq=False)
class Record:
    """`u` and `d` are as they were recorded; everything computed from them is less the offsets."""

    order: int
    u: Floats
    d: Floats | None
    offset: float
    desired_offset: float

    @classmethod
    def of(cls, design: Design, u: Floats, d: Floats | None) -> "Record":
        order, signal = design.require_filter("derive").order, design.signal
        return cls(order, u, d, signal.offset or 0.0, signal.desired_offset or 0.0)

    @cached_property
    def input(self) -> Floats:
        return self.u - self.offset if self.offset else self.u

    @cached_property
    def target(self) -> Floats:
        """The desired signal, or the input if there is none."""
        if self.d is None:
            return self.input
        return self.d - self.desired_offset if self.desired_offset else self.d

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring.of(self.u, self.d)

    @cached_property
    def scored(self) -> DataProblem:
        """The fit to the scored samples."""
        return DataProblem(self.order, self.input, self.target, self.scoring.mask)

    @cached_property
    def whole(self) -> DataProblem:
        """The fit to every sample."""
        return DataProblem(self.order, self.input, self.target)

    @cached_property
    def profile(self) -> Profile:
        return wiener_profile(self.scored)

    @cached_property
    def duty(self) -> float:
        """The share of the record that is active."""
        return float(self.scoring.active.mean())

    @cached_property
    def input_power(self) -> float:
        """The input's mean square while the record is active."""
        return float(self.input @ self.input) / (len(self.u) * self.duty)

    def tap_variances(self, mu: float) -> Floats:
        """What each tap's noise is held against; for a constant input, its mean square."""
        powers = np.diag(self.whole.tap_moments(mu)[0])[:-1]
        means = self.whole.means(mu) @ laguerre_coefficients(np.eye(self.order + 1), mu)
        variances = powers - means**2 if np.ptp(self.u) else powers
        # A tap that the signal never reaches, in a record shorter than the order, asks nothing.
        return np.where(variances > 1e-14 * powers.max(), variances, powers.max() or 1.0)

    def excerpt(self, samples: int) -> "Record":
        """At most this many samples, up to the last active one."""
        if len(self.u) <= samples:
            return self
        stop = max(int(self.scoring.ends[self.scoring.active][-1]) + 1, samples)
        kept = slice(stop - samples, stop)
        d = None if self.d is None else self.d[kept]
        return Record(self.order, self.u[kept], d, self.offset, self.desired_offset)

    def run(
        self, designs: Sequence[Design], engine: Literal["float", "fixed"], *record: str
    ) -> list[Trace]:
        """Scored runs side by side, recording these signals at the end of each block."""
        from gammahw.engines.run import run_variants

        inputs = {"u": self.u} if self.d is None else {"u": self.u, "d": self.d}
        graphs = [gamma_filter(design) for design in designs]
        return run_variants(
            graphs, inputs, engine=engine, record=record, every=self.scoring.block, score=True
        )

    def burst(self, trace: Trace) -> float:
        """The run's worst block of error, over the loudest block of the desired signal."""
        return float(np.nan_to_num(np.asarray(trace.score).max(), nan=1e300)) / self._loudest

    def diverged(self, trace: Trace) -> bool:
        """Whether the run's error at any time left the signal's scale far behind."""
        finite = all(np.isfinite(values).all() for values in trace.state.values())
        return not finite or self.burst(trace) > _DIVERGED

    @cached_property
    def _loudest(self) -> float:
        return max(float(self.scoring.score(self.target).max()), self.scoring.variance)
