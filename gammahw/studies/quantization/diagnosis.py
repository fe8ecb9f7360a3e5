"""Why a fixed-point run lost against float, from what its learning registers did."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph.graph import Graph
from gammahw.studies.quantization.bench import UNSTABLE_DB, Bench, Paired

Cause = Literal[
    "overflowed", "unstable", "stalled", "local minimum", "not converged", "biased", "noisy"
]
_STILL = 0.25
"""A register that changes in less than this share of the blocks has stalled."""
_CLOSING = 0.9
"""A gap to float that shrinks to this share within the judged samples is still closing."""


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    detail: str


@dataclass(frozen=True, eq=False)
class _Course:
    """A learning output on the settled blocks, a row for each, in fixed point and in float."""

    name: str
    fixed: Floats
    ideal: Floats
    at_limit: bool

    @property
    def gap(self) -> float:
        return _norm((self.fixed - self.ideal).mean(axis=0))

    @property
    def swing(self) -> float:
        return _norm(self.fixed.std(axis=0))

    @property
    def astray(self) -> bool:
        return self.gap > max(self.swing, _norm(self.ideal.std(axis=0)))

    @property
    def still(self) -> bool:
        """Whether some element that is away from float's hardly ever changes."""
        changes = (np.diff(self.fixed, axis=0, prepend=self.fixed[:1]) != 0).mean(axis=0)
        gaps = np.abs((self.fixed - self.ideal).mean(axis=0))
        return bool(changes[gaps.argmax()] < _STILL)

    @property
    def closing(self) -> bool:
        parts = np.array_split(self.fixed - self.ideal, 3)
        first, middle, last = (_norm(part.mean(axis=0)) if len(part) else 0.0 for part in parts)
        return last < middle < first and last < _CLOSING * first

    def where(self, verb: str) -> str:
        if self.fixed.shape[1] > 1:
            return f"{self.name} {verb}, {self.gap:.3g} away from float's"
        name = "μ" if self.name == "mu" else self.name
        return f"{name} {verb} at {self.fixed.mean():.4g}; float reaches {self.ideal.mean():.4g}"


def diagnose(bench: Bench, runs: Paired) -> Diagnosis:
    """The cause of the worst trial's loss. The bench must have been made with `watch`."""
    trial = int(np.nanargmax(runs.losses))
    graph = bench.subject.graph(runs.design)
    if clipped := _out_of_range(bench, runs, graph, trial):
        return Diagnosis("overflowed", f"{', '.join(clipped)} ran out of range")
    courses = [_course(bench, runs, graph, name, trial) for name in bench.subject.watched]
    astray = [course for course in courses if course.astray]
    above = runs.errors[trial, 0] - bench.batch.constant_db[trial, 0]
    pinned = [course for course in astray if course.at_limit]
    if courses and not above <= UNSTABLE_DB and not pinned and not any(c.still for c in astray):
        return Diagnosis("unstable", f"the error is {above:.0f} dB above a constant's")
    if not astray or not _explains(bench, courses, float(runs.losses[trial])):
        if (probe := bench.subject.probe) and _offset(bench, runs, probe, trial):
            return Diagnosis("biased", "rounding puts a constant offset on the output")
        what = "the learned values are right; " * bool(courses)
        return Diagnosis("noisy", f"{what}rounding noise makes the loss")
    if pinned:
        return Diagnosis("biased", pinned[0].where("is driven to its limit"))
    if stalled := [course for course in astray if course.still]:
        return Diagnosis("stalled", stalled[0].where("stops"))
    lead = astray[0]
    if lead.name == "mu" and lead.fixed.shape[1] == 1:
        low, high = bench.subject.basin(float(lead.ideal.mean()))
        if not low <= lead.fixed.mean() <= high:
            return Diagnosis("local minimum", lead.where("is in another valley"))
    if lead.closing:
        return Diagnosis("not converged", lead.where("is still on its way"))
    return Diagnosis("biased", lead.where("settles"))


def _out_of_range(bench: Bench, runs: Paired, graph: Graph, trial: int) -> list[str]:
    """Signals that overflowed and that float's values do not fit either: causes, not effects."""
    return [
        name
        for name, counts in runs.trace.overflows.items()
        if counts[trial]
        and bench.floating.peaks[name][trial] > graph.quantizers[name].format.max
        and bench.floating.peaks[name][trial] > -graph.quantizers[name].format.min
        and not runs.design.formats[name].allow_overflow
    ]


def _course(bench: Bench, runs: Paired, graph: Graph, name: str, trial: int) -> _Course:
    whole = [trace[name][trial] for trace in (runs.trace, bench.floating)]
    settled = bench.batch.settled(trial, len(whole[0]))
    if not settled.any():
        settled = ~settled
    fixed, ideal = (rows[settled].reshape(settled.sum(), -1) for rows in whole)
    node, at_limit = graph.outputs[name], False
    if node.signal:
        ends = np.array(graph.code_bounds(node)) * graph.quantizer(node).format.lsb
        beside = (fixed <= ends[0]) & (ideal > ends[0]) | (fixed >= ends[1]) & (ideal < ends[1])
        # A coarse grid can put the start itself on a limit, and staying there is a stall.
        moved = (whole[0].reshape(len(settled), -1) != np.ravel(whole[0][0])).any(axis=0)
        at_limit = bool(((beside.mean(axis=0) > 0.5) & moved).any())
    return _Course(name, fixed, ideal, at_limit)


def _offset(bench: Bench, runs: Paired, probe: str, trial: int) -> bool:
    """Whether most of the output's difference from float is constant."""
    gaps = runs.trace[probe][trial] - bench.floating[probe][trial]
    settled = gaps[bench.batch.settled(trial, len(gaps))]
    return len(settled) > 1 and _norm(settled.mean(axis=0)) > _norm(settled.std(axis=0))


def _explains(bench: Bench, courses: list[_Course], loss: float) -> bool:
    """Whether the misplaced values alone would cause a good part of the excess error."""
    fixed = {course.name: course.fixed.mean(axis=0).squeeze() for course in courses}
    ideal = {course.name: course.ideal.mean(axis=0).squeeze() for course in courses}
    misfit = bench.subject.misfit_db(fixed, ideal)
    if misfit is None:
        return True
    part, total = (10 ** (min(db, 300.0) / 10) - 1 for db in (misfit, loss))
    return bool(part > total / 3)


def _norm(values: Floats) -> float:
    return float(np.linalg.norm(values))
