"""Test cases: the data on which a datapath's variants are compared, and the metric on it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.results import Check
from gammahw.traces import Trace

Arithmetic = Literal["fixed", "float"]

JITTER = 0.05
"""How far a plant's parameters are moved: a true μ on a coarse grid would flatter that grid."""
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Case:
    """One run's data. Equal cases give equal samples.

    Attributes:
        index: From 0 up, without end: a seed, or a choice of segment or of sequences.
        level: The gain on the signals.
        jitter: The fraction by which the plant's parameters are off, if it has any.
        unseen: The data is of the part that is kept from a search, to confirm its result.
    """

    index: int
    level: float = 1.0
    jitter: float = 0.0
    unseen: bool = False


def cases(
    count: int, levels: Sequence[float] = (1.0,), *, first: int = 0, unseen: bool = False
) -> list[Case]:
    """`count` seeds or segments, each at every level, with jitters spread over ±`JITTER`."""
    return [
        Case(index, level, JITTER * math.cos(index * _GOLDEN_ANGLE), unseen)
        for index in range(first, first + count)
        for level in levels
    ]


def start_fraction(index: int) -> float:
    """Where in a record case `index` starts, from 0 to 1. Any count of cases is evenly spread."""
    return index * (math.sqrt(5) - 1) / 2 % 1


class Batch(ABC):
    """Test cases that run side by side, and the metric by which each run is judged.

    A run may be judged in several views, such as on line and frozen.

    Attributes:
        every: Samples in a block of the score.
        constant_db: (cases, views): the error of the best constant output.
        rehearsed: The first view is of samples that the run has met before. It then shows a loss,
            but is no evidence that anything was learned.
    """

    every: int
    constant_db: Floats
    rehearsed: bool = False

    @abstractmethod
    def graph(self, design: Design) -> Graph:
        """What is run for a design."""

    @abstractmethod
    def run(
        self, designs: Sequence[Design], engine: Arithmetic, record: Sequence[str] = ()
    ) -> list[Trace]:
        """A trace for each design, with a row for each case."""

    @abstractmethod
    def error_db(self, trace: Trace) -> Floats:
        """(cases, views): the error on the scale of `constant_db`; infinite if not finite."""

    def without_spikes(self, reference: Trace) -> Callable[[Trace], Floats] | None:
        """`error_db` less the few blocks that swamp the error of `reference`, if there are such."""
        return None

    def diverged(self, trace: Trace) -> Bools:
        """For each case, whether the run burst or ran away."""
        return np.asarray(~np.isfinite(self.error_db(trace)).all(axis=1))

    def settled(self, case: int) -> Bools:
        """For each block of a case, whether it is scored in the first view."""
        raise NotImplementedError("only a batch on which something learns has blocks that settle")

    def learning_curve(self, trace: Trace, case: int) -> Floats:
        """A case's error in each block, not in dB, with NaN where it is kept from learning."""
        return np.asarray(trace.score)[case]

    def outcome(self, trace: Trace) -> Floats:
        """For each case, the one further figure that a table of runs shows: where μ ends."""
        if "mu" in trace.columns:
            return trace["mu"][:, -1]
        return np.full(len(self.constant_db), np.nan)


class TestCases(ABC):
    """The test cases of `study` and `optimize`, made so that no short word looks good by luck.

    Attributes:
        notes: Sentences for the report on how the cases are made and judged.
        cautions: Sentences for its summary on what the cases cannot show.
        pieces: How many independent pieces the unseen data has: case i uses piece i modulo this.
            None if each case is drawn afresh.
        holds_out: The unseen data is part of the record on which `verify` runs.
        ranges: The range that a signal must have, whatever the cases reach.
    """

    __test__ = False  # no test of pytest's

    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()
    pieces: int | None = None
    holds_out: bool = False
    ranges: Mapping[str, float] = {}

    def ranges_at(self, level: float) -> Mapping[str, float]:
        """`ranges`, for signals that are up to `level` times as loud."""
        return self.ranges

    @abstractmethod
    def batch(self, chosen: Sequence[Case]) -> Batch:
        """The data of these cases."""

    @abstractmethod
    def limits_used(self, designs: Sequence[Design]) -> list[dict[str, float]]:
        """For each design, a quick estimate of the fraction that it uses of some checks' limits."""

    @abstractmethod
    def checks(self, design: Design) -> list[Check]:
        """The checks of `verify` that formats can fail, on all the data that a search may use."""

    def final_checks(self, design: Design) -> list[Check]:
        """Checks of a finished search's result, on data that nothing else has run."""
        return []
