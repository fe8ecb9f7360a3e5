"""Why a fixed-point run lost against float, from what its learning registers did."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph.graph import Graph
from gammahw.studies.checks import symbol
from gammahw.studies.evaluate import CaseEvaluation, Outcome

Cause = Literal[
    "overflowed", "unstable", "stalled", "local minimum", "not converged", "biased", "noisy"
]
_STALLED = 0.25
"""A register that changes in less than this fraction of the blocks has stalled."""
_CLOSING = 0.9
"""A gap to float that shrinks to this fraction within the judged samples is still closing."""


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
    def displaced(self) -> bool:
        return self.gap > max(self.swing, _norm(self.ideal.std(axis=0)))

    @property
    def stalled(self) -> bool:
        """Whether some element that is away from float's hardly ever changes."""
        changes = (np.diff(self.fixed, axis=0, prepend=self.fixed[:1]) != 0).mean(axis=0)
        gaps = np.abs((self.fixed - self.ideal).mean(axis=0))
        return bool(changes[gaps.argmax()] < _STALLED)

    @property
    def closing(self) -> bool:
        parts = np.array_split(self.fixed - self.ideal, 3)
        first, middle, last = (_norm(part.mean(axis=0)) if len(part) else 0.0 for part in parts)
        return last < middle < first and last < _CLOSING * first

    def where(self, verb: str) -> str:
        if self.fixed.shape[1] > 1:
            return f"{self.name} {verb}, {self.gap:.3g} away from float's"
        place = f"{self.fixed.mean():.4g}; float reaches {self.ideal.mean():.4g}"
        return f"{symbol(self.name)} {verb} at {place}"


def diagnose(evaluation: CaseEvaluation, runs: Outcome) -> Diagnosis:
    """The cause of the worst case's loss. The evaluation must have been made with `watch`."""
    case = int(np.nanargmax(runs.loss_db))
    graph = evaluation.datapath.core.graph(runs.design)
    if clipped := _out_of_range(evaluation, runs, graph, case):
        return Diagnosis("overflowed", f"{', '.join(clipped)} ran out of range")
    courses = [_course(evaluation, runs, graph, name, case) for name in evaluation.datapath.watched]
    displaced = [course for course in courses if course.displaced]
    pinned = [course for course in displaced if course.at_limit]
    moving = courses and not pinned and not any(course.stalled for course in displaced)
    if moving and evaluation.batch.diverged(runs.trace)[case]:
        return Diagnosis("unstable", "the error bursts far above the signal")
    fixed = {course.name: course.fixed.mean(axis=0).squeeze() for course in courses}
    ideal = {course.name: course.ideal.mean(axis=0).squeeze() for course in courses}
    misfit = evaluation.datapath.misfit_db(fixed, ideal) if displaced else 0.0
    if not displaced or not _explains(misfit, float(runs.loss_db[case])):
        if _offset(evaluation, runs, case):
            return Diagnosis("biased", "rounding puts a constant offset on the output")
        noise = "rounding noise makes the loss"
        return Diagnosis("noisy", f"the learned values are right; {noise}" if courses else noise)
    if pinned:
        return Diagnosis("biased", pinned[0].where("is driven to its limit"))
    if stalled := [course for course in displaced if course.stalled]:
        return Diagnosis("stalled", stalled[0].where("stops"))
    lead = displaced[0]
    if not evaluation.datapath.same_valley(fixed, ideal):
        return Diagnosis("local minimum", lead.where("is in another valley"))
    if lead.closing:
        return Diagnosis("not converged", lead.where("is still on its way"))
    return Diagnosis("biased", lead.where("settles"))


def _out_of_range(evaluation: CaseEvaluation, runs: Outcome, graph: Graph, case: int) -> list[str]:
    """Signals that overflowed and that float's values do not fit either: causes, not effects."""
    return [
        name
        for name, counts in runs.trace.overflows.items()
        if counts[case]
        and evaluation.floating.peaks[name][case] > graph.quantizers[name].format.max
        and evaluation.floating.peaks[name][case] > -graph.quantizers[name].format.min
        and not runs.design.formats[name].allow_overflow
    ]


def _course(
    evaluation: CaseEvaluation, runs: Outcome, graph: Graph, name: str, case: int
) -> _Course:
    whole = [trace[name][case] for trace in (runs.trace, evaluation.floating)]
    settled = evaluation.batch.settled(case)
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


def _offset(evaluation: CaseEvaluation, runs: Outcome, case: int) -> bool:
    """Whether most of the output's difference from float is constant."""
    if "output" not in runs.trace.columns:
        return False
    gaps = runs.trace["output"][case] - evaluation.floating["output"][case]
    settled = gaps[evaluation.batch.settled(case)]
    return len(settled) > 1 and _norm(settled.mean(axis=0)) > _norm(settled.std(axis=0))


def _explains(misfit: float | None, loss: float) -> bool:
    """Whether the misplaced values alone would cause a good part of the excess error."""
    if misfit is None:
        return True
    part, total = (10 ** (min(db, 300.0) / 10) - 1 for db in (misfit, loss))
    return bool(part > total / 3)


def _norm(values: Floats) -> float:
    return float(np.linalg.norm(values))
