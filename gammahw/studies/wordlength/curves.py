"""Loss against one signal's fraction bits, for each rounding, with the other signals wide."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.graph.formats import MAX_POINT, MIN_BITS, Format, Rounding
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Round
from gammahw.studies.evaluate import CaseEvaluation, Outcome
from gammahw.studies.ranges import most_bits
from gammahw.studies.wordlength.diagnosis import Diagnosis, diagnose
from gammahw.studies.wordlength.words import buildable, words_of

_STRIDE = 4
_BELOW, _ABOVE = 2, 3
"""Every width is run from this far below the widest failure to this far above it."""
_MAX_DB = 200.0


@dataclass(frozen=True)
class Point:
    """The loss in dB over the cases: its mean with a 95% confidence interval, and the worst."""

    fraction_bits: int
    mean_db: float
    interval_db: tuple[float, float]
    worst_db: float
    diagnosis: Diagnosis | None
    """None if every case is within the limit."""

    @classmethod
    def of(cls, evaluation: CaseEvaluation, runs: Outcome, fraction: int, limit: float) -> "Point":
        losses = np.minimum(runs.loss_db[evaluation.valid], _MAX_DB)
        mean, reach = float(losses.mean()), _half_interval(losses)
        failure = diagnose(evaluation, runs) if losses.max() > limit else None
        return cls(fraction, mean, (mean - reach, mean + reach), float(losses.max()), failure)


def _half_interval(losses: Floats) -> float:
    from scipy.special import stdtrit

    if len(losses) < 2:
        return math.nan
    return float(stdtrit(len(losses) - 1, 0.975) * losses.std(ddof=1) / math.sqrt(len(losses)))


@dataclass(frozen=True, eq=False)
class Curve:
    """The curve of all of `roundings`: a signal that is only loaded is rounded one way for all."""

    signal: str
    roundings: tuple[Rounding, ...]
    wide: Format
    span: range
    """The fraction bits that its word can have."""
    points: dict[int, Point] = field(default_factory=dict)

    @property
    def fewest(self) -> int | None:
        """The fewest bits from which on every width passes in every case; None if none does.

        Loss is not monotone in the bits, so a pass below a failure is luck and does not count.
        """
        failing = [bits for bits, point in self.points.items() if point.diagnosis]
        bits = max(failing) + 1 if failing else min(self.points, default=None)
        return bits if bits in self.points else None

    def design(self, wide: Design, fraction: int) -> Design:
        keys = {"format": self._format(fraction), "rounding": self.roundings[0]}
        return wide.model_copy(update={"formats": wide.formats.with_keys({self.signal: keys})})

    def exists(self, graph: Graph, fraction: int) -> bool:
        """Whether the graph can be built with that many bits."""
        return fraction in self.span and buildable(graph, {self.signal: self._format(fraction)})

    def _format(self, fraction: int) -> Format:
        return Format(self.wide.integer, fraction, self.wide.signed)

    def wanted(self) -> Iterator[int]:
        """The widths to run next: a coarse ladder, then all around the widest failure."""
        if not self.points:
            # Up from wide words that already pass there is nothing to find.
            top = min(self.wide.fraction, self.wide.fraction - self.wide.bits + 24)
            asked = {*range(max(top, self.span[0]), self.span[0], -_STRIDE), self.span[0]}
        else:
            failing = [bits for bits, point in self.points.items() if point.diagnosis]
            edge = max(failing, default=min(self.points) - 1)
            asked = set(range(edge - _BELOW, edge + _ABOVE + 1))
            if edge + _ABOVE > max(self.points):
                asked.add(edge + _ABOVE + _STRIDE)
        return (bits for bits in sorted(asked) if bits in self.span and bits not in self.points)


def loss_curves(
    evaluation: CaseEvaluation,
    wide: Design,
    signals: Sequence[str],
    roundings: Sequence[Rounding],
    limit: float,
) -> list[Curve]:
    """A curve for each signal and rounding, the design's own rounding always among them."""
    core = evaluation.datapath.core
    graph, own = core.graph(wide), evaluation.datapath.graph.quantizers
    rounded = {node.signal for node in graph.nodes if isinstance(node, Round)}
    words, most, curves = words_of(graph), most_bits(graph), []
    for name in signals:
        form = words[name]
        span = range(
            max(MIN_BITS - form.integer, -MAX_POINT), min(most[name] - form.integer, MAX_POINT) + 1
        )
        modes = tuple(dict.fromkeys([*roundings, own[name].rounding]))
        groups = [(mode,) for mode in modes] if name in rounded else [modes]
        curves += [Curve(name, group, form, span) for group in groups]
    skipped: set[tuple[Curve, int]] = set()
    with progress.task("Sweeping word lengths", 11 * len(curves)) as advance:
        while jobs := [(c, n) for c in curves for n in c.wanted() if (c, n) not in skipped]:
            designs = {job: job[0].design(wide, job[1]) for job in jobs}
            skipped |= {job for job in jobs if not job[0].exists(graph, job[1])}
            jobs = [job for job in jobs if job not in skipped]
            results = evaluation.outcomes([designs[job] for job in jobs])
            for (curve, bits), runs in zip(jobs, results, strict=True):
                curve.points[bits] = Point.of(evaluation, runs, bits, limit)
                advance(1)
    return curves
