"""An input and its desired signal, with what is known of them whatever the design is."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.core import Core
from gammahw.design import Design
from gammahw.memories import Memory
from gammahw.memories.least_squares import LeastSquares
from gammahw.studies.batches import LOOPED_SAMPLES, RecordBatch
from gammahw.studies.scoring import Scoring, settled_from

_LONGEST_LOOP = 1 << 20


class Loop(NamedTuple):
    """`refilling` marks the samples after each joint, on which the memory holds the wrong past."""

    scoring: Scoring
    refilling: Bools


@dataclass(frozen=True, eq=False)
class Record:
    """`u` and `d` are as they were recorded; everything computed from them is less the offsets.

    Attributes:
        loop: If it is a shorter record repeated, how that is scored and where it must not learn.
    """

    u: Floats
    d: Floats | None
    offset: float = 0.0
    desired_offset: float = 0.0
    loop: Loop | None = None
    _loops: dict[int, "Record"] = field(default_factory=dict, init=False)
    _fits: dict[tuple[Memory, bool], LeastSquares] = field(default_factory=dict, init=False)

    def for_design(self, design: Design) -> "Record":
        """The same samples with a design's offsets."""
        offsets = design.signal.offset or 0.0, design.signal.desired_offset or 0.0
        if offsets == (self.offset, self.desired_offset):
            return self
        return Record(self.u, self.d, *offsets)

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
        return self.loop.scoring if self.loop else Scoring.of(self.u, self.d)

    @cached_property
    def duty(self) -> float:
        """The fraction of the record that is active."""
        return float(self.scoring.active.mean())

    @cached_property
    def input_power(self) -> float:
        """The input's mean square while the record is active."""
        return float(self.input @ self.input) / (len(self.u) * self.duty)

    def scoring_after(self, samples: int) -> Scoring:
        """The scoring of a run that has no learning to wait for, only its memory's filling."""
        scoring = self.scoring
        return scoring.scoring(
            self.target, scoring.scored | scoring.active & (scoring.ends >= samples)
        )

    def least_squares(self, memory: Memory, *, whole: bool = False) -> LeastSquares:
        """The fit to the scored samples, or to the `whole` record."""
        if (memory, whole) not in self._fits:
            mask = None if whole else self.scoring.mask
            self._fits[memory, whole] = memory.least_squares(self.input, self.target, mask)
        return self._fits[memory, whole]

    def excerpt(self, samples: int) -> "Record":
        """At most this many samples, up to the last active one."""
        if len(self.u) <= samples:
            return self
        stop = max(int(self.scoring.ends[self.scoring.active][-1]) + 1, samples)
        kept = slice(stop - samples, stop)
        d = None if self.d is None else self.d[kept]
        return Record(self.u[kept], d, self.offset, self.desired_offset)

    def looped(self, filling: int, delay: int = 0) -> "Record":
        """The record at least twice, and often enough for any filter worth building to settle.

        It is scored on whole passes. For `filling` samples after each joint, nothing learns or is
        scored; a short record cuts that wait, but not the `delay` within it.
        """
        if self.loop:
            return self
        once = self.excerpt(_LONGEST_LOOP)
        block, blocks = once.scoring.block, len(once.u) // once.scoring.block
        waiting = min(1 << ((filling - delay) // block).bit_length(), blocks // 4)
        waiting = min(waiting + -(-delay // block), blocks - 1)
        if waiting not in self._loops:
            times = max(-(-LOOPED_SAMPLES // (blocks * block)), 2)
            u, d = (
                None if x is None else np.tile(x[: blocks * block], times) for x in (once.u, once.d)
            )
            assert u is not None
            refilling = np.arange(blocks) < waiting
            active = once.scoring.active[:blocks]
            active = np.tile(active & ~refilling if active[waiting:].any() else ~refilling, times)
            scored = active & (np.arange(blocks * times) >= settled_from(times) * blocks)
            scoring = Scoring.on(u if d is None else d, block, scored, active)
            loop = Loop(scoring, np.tile(np.repeat(refilling, block), times))
            self._loops[waiting] = Record(u, d, self.offset, self.desired_offset, loop)
        return self._loops[waiting]

    def batch(self, core: Core, scoring: Scoring | None = None) -> RecordBatch:
        """The record as one case."""
        ports = core.ports(self.u[None], None if self.d is None else self.d[None])
        if self.loop is None:
            return RecordBatch(core, ports, [[scoring or self.scoring]])
        ports["freeze"] = self.loop.refilling[None].astype(np.float64)
        joints = self.loop.refilling[:: self.scoring.block]
        start = ("rtl.load", False), ("rtl.freeze", True)
        return RecordBatch(core, ports, [[scoring or self.scoring]], start, joints=joints)
