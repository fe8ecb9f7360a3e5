"""All that `study` and `optimize` know of a datapath: its graph, inputs to try, and their score."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.design import Design
from gammahw.engines.run import run_variants
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.results import Check
from gammahw.studies.scoring import LEARNING_DB, settled_from
from gammahw.traces import Trace

JITTER = 0.05
"""A true μ that happens to lie on a coarse grid would flatter it."""
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass(frozen=True)
class Trial:
    """One run's data. Equal trials give equal samples."""

    index: int
    """From 0 up, without end: a seed, or a choice of segment or of sequences."""
    level: float = 1.0
    """The gain on the signals."""
    jitter: float = 0.0
    """The share by which the plant's μ is off, if there is such a thing."""
    unseen: bool = False
    """Whether the data is of the part that is kept from the search, to confirm its result."""


def trials(
    count: int, levels: Sequence[float] = (1.0,), *, first: int = 0, unseen: bool = False
) -> list[Trial]:
    """`count` seeds or segments, each at every level, with jitters spread over ±`JITTER`."""
    return [
        Trial(index, level, JITTER * math.cos(index * _GOLDEN_ANGLE), unseen)
        for index in range(first, first + count)
        for level in levels
    ]


class Batch(ABC):
    """The inputs of some trials, a run for each, and how those runs are judged.

    A run may be judged in several views, such as on line and frozen; the worst one counts.
    """

    inputs: Mapping[str, Floats]
    """By port: (runs, samples, ...)."""
    every: int
    """Samples in a block of the score."""
    constant_db: Floats
    """(runs, views): the error of the best constant output."""

    @abstractmethod
    def graph(self, design: Design) -> Graph:
        """What is run for a design: with a cold start, if it learns."""

    @abstractmethod
    def error_db(self, trace: Trace) -> Floats:
        """(runs, views): the error on the scale of `constant_db`; infinite if not finite."""

    def run(
        self, designs: Sequence[Design], engine: Literal["fixed", "float"], record: Sequence[str]
    ) -> list[Trace]:
        """A trace for each design, with peaks and overflows for each run."""
        graphs = [self.graph(design) for design in designs]
        return run_variants(
            graphs, self.inputs, engine=engine, record=record, every=self.every, score=True
        )

    def settled(self, trial: int, blocks: int) -> Bools:
        """Which of a run's `blocks` are judged on line, once it should have converged."""
        return np.arange(blocks) >= settled_from(blocks)

    def calm(self, trace: Trace) -> Bools:
        """For each run, whether it is sure not to have run away, though a constant may beat it."""
        return np.zeros(len(self.constant_db), dtype=bool)

    def counts(self, float_db: Floats) -> Bools:
        """(runs, views): where float has learned enough for a loss against it to mean something."""
        with np.errstate(invalid="ignore"):
            return self.constant_db - float_db >= LEARNING_DB


class Subject(ABC):
    """A design with its data. Only the first two attributes and methods have no default."""

    design: Design
    """Complete: every signal of its graph has a format."""
    label: str
    """The data in a few words."""
    notes: Sequence[str] = ()
    """Sentences for the report on how the trials are made and judged."""
    cautions: Sequence[str] = ()
    """Sentences for its summary on what the trials cannot show."""
    watched: Sequence[str] = ()
    """Outputs of the graph that learn, for the diagnosis of a failure; "mu" first, if it does."""
    probe: str | None = None
    """The scored output, if a run can record it: an offset in it shows a biased rounding."""
    may_saturate: Sequence[str] = ()
    """Signals that only steer the learning, so that clipping them may do no harm."""
    idle: Sequence[str] = ()
    """Signals that do not reach the scored output. No loss can size them, so they stay as given."""
    offsets: Mapping[str, float] = {}
    """By signal, the DC level that is subtracted before the datapath."""
    step: tuple[str, str] | None = None
    """A signal and the design key of its step, for the map of loss over both."""
    pieces: int | None = None
    """How many independent pieces the unseen data has: trial i uses piece i modulo this.
    None if each trial is drawn afresh."""
    holds_out: bool = False
    """Whether the unseen data is part of the record that `verify` would run on."""
    ranges: Mapping[str, float] = {}
    """For signals with a limit of their own, the range to hold whatever the trials reach."""

    @abstractmethod
    def graph(self, design: Design) -> Graph:
        """The hardware of `design`, which is this subject's with some keys changed."""

    @abstractmethod
    def batch(self, trials: Sequence[Trial]) -> Batch:
        """The data of these trials."""

    def strains(self, designs: Sequence[Design], *, whole: bool) -> dict[str, Floats]:
        """For each further check of `verify`, how far each design is past its limit: 0 or less
        passes. Without `whole`, unseen data is left out."""
        return {}

    def final_checks(self, design: Design) -> list[Check]:
        """Checks of a finished search's result, on data that nothing else has run."""
        return []

    def caveats(self) -> list[str]:
        """Sentences on what `verify` will say of this design whatever its formats are."""
        return []

    def basin(self, mu: float) -> tuple[float, float]:
        """The stretch of μ that drains into the same minimum of the error as `mu`."""
        return 0.0, 2.0

    def misfit_db(self, fixed: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> float | None:
        """What exact arithmetic would lose with the `watched` values at `fixed` instead of at
        `ideal`, if that is known."""
        return None

    def attachments(self) -> dict[str, Content]:
        """Files that must lie beside a saved copy of `design`."""
        return {}
