"""The `drift` check: what fixed point loses after a long run, and where its registers are heading.

A rounding that is biased by half an LSB moves the weights in any direction that the input does not
excite. That costs nothing until one of them reaches the end of its range.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.choices import Choice
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design
from gammahw.results import Check
from gammahw.studies.batches import RepeatedBatch
from gammahw.studies.checks import PASSES
from gammahw.studies.evaluate import Evaluation, Outcome, largest_peaks
from gammahw.studies.ranges import format_settings, reach, widened_to
from gammahw.studies.wordlength.search import Search
from gammahw.studies.wordlength.words import Words, words_of

D = TypeVar("D", bound=Datapath)

SAMPLES = 10_000_000
HORIZON = 1e9
"""A register that moves in a straight line must not reach the end of its range this soon."""

_WORSENING_DB = 3.0
"""How much worse than after its first passes a float run may end, as when μ wanders off."""
AIM = 0.8
"""The fraction of the limit that chosen formats may use, since the data in use is other data."""
_SETTLED = 1e-3
"""Over half of the run, a settled register's mean moves less than this fraction of its size."""


class Wander(NamedTuple):
    """A register that creeps away from float's, and the sample at which it runs out of range."""

    signal: str
    samples: float


class Drift:
    """The long runs of a datapath that learns, for any formats."""

    def __init__(self, datapath: Datapath) -> None:
        self._datapath, limits = datapath, datapath.design.limits
        self.limit = limits.adaptation if limits.drift is None else limits.drift
        graph = datapath.graph
        self._registers = {
            name: str(register.signal)
            for name, register in graph.parameters.items()
            if name in graph.registers and not graph.signals[str(register.signal)].bounds
        }
        self._replay = datapath.replay
        self._batch = RepeatedBatch(self._replay, SAMPLES)
        self._outcomes: dict[tuple[object, ...], Outcome] = {}

    @cached_property
    def _evaluation(self) -> Evaluation:
        with progress.task("Running float for long"):
            return Evaluation(self._batch, self._datapath.design, list(self._registers))

    @cached_property
    def _first_passes(self) -> Evaluation:
        return Evaluation(self._replay, self._datapath.design)

    @property
    def samples(self) -> int:
        return self._batch.samples

    @property
    def float_db(self) -> float:
        """The error at which the float run ends."""
        return float(self._evaluation.float_db[0, 0])

    @cached_property
    def _bursts(self) -> bool:
        return bool(self._batch.diverged(self._evaluation.floating).any())

    def check(self, design: Design, *, advise: bool) -> Check:
        """The design has the datapath's float behaviour, with any formats."""
        limit, long = self.limit, f"{self._batch.samples:,} samples"
        if self._bursts:
            return Check("drift", "fail", math.inf, limit, "dB", f"float bursts within {long}")
        (outcome,) = self._run([design])
        loss, float_db = self._loss(outcome), self.float_db
        detail = (
            f"after {long}, MSE {outcome.error_db[0, 0]:.2f} dB in fixed point, "
            f"{float_db:.2f} dB in float"
        )
        if math.isinf(loss):
            detail += "; fixed point bursts on the way"
        early_db = float(self._first_passes.float_db[0, 0])
        if float_db > early_db + _WORSENING_DB:
            detail = f"float itself worsens, from {early_db:.2f} dB; {detail}"
            return Check("drift", "fail", float_db - early_db, _WORSENING_DB, "dB", detail)
        check = Check.at_most("drift", loss, limit, unit="dB", detail=detail)
        if (wander := self._wander(design)) and check.status == "pass":
            detail = f"until {wander.signal}, which creeps, reaches the end of its range; {detail}"
            check = Check.at_least("drift", wander.samples, HORIZON, unit="samples", detail=detail)
        if check.status == "fail" and advise:
            return replace(check, advice=self._advice(design))
        return check

    def holds(self, design: Design) -> bool:
        """Whether the design passes with room to spare, or no format could make it pass."""
        return self._bursts or not self._evaluation.valid.any() or self._used([design])[0] <= 1

    def float_losses(self, designs: Sequence[Design]) -> list[float]:
        """What variants of the algorithm lose in the long run, in float."""
        return [self._loss(each) for each in self._evaluation.outcomes(designs, "float")]

    def settles(self, design: Design) -> bool:
        """Whether the weights have stopped moving, so that a longer run would show no more."""
        (outcome,) = self._run([design])
        for register in self._registers:
            _, early, _, late = (
                each.mean(axis=0) for each in np.array_split(outcome.trace[register][0], 4)
            )
            if np.abs(late - early).max() > _SETTLED * np.abs(late).max():
                return False
        return True

    def _wander(self, design: Design) -> Wander | None:
        """The register that is soonest at the end of its range, if that is within the horizon."""
        soonest = self._soonest(self._run([design])[0])
        return soonest if soonest.samples < HORIZON else None

    def creeps(self, design: Design) -> bool:
        """Whether a register runs out of a range that holds float's, now or within the horizon."""
        (outcome,), peaks = self._run([design]), largest_peaks(self._evaluation.floating)
        formats = design.formats.quantizers()
        return bool(self._wander(design)) or any(
            outcome.trace.overflows[name].any() and peaks[name] < formats[name].format.max
            for name in self._registers.values()
        )

    def lasting(self, design: Design, names: Sequence[str]) -> Words | None:
        """Wider formats for some of `names`, with which the design holds, if any are found."""
        graph, peaks = self._datapath.core.graph(design), largest_peaks(self._evaluation.floating)
        own = words_of(graph)
        words = {name: own[name] for name in names}
        for name in names:
            signal = graph.signals[name]
            held = graph.signals[signal.source or name]
            if held.role == "coefficient" and not held.bounds and peaks[name] > own[name].max:
                words[name] = widened_to(own[name], reach(graph, name, peaks[name]))
        search = Search(graph, lambda options: self._used([*map(design.with_formats, options)]))
        # Registers cost no multiplier, and are the usual cause.
        registers = [name for name in names if graph.signals[name].role == "coefficient"]
        with progress.task("Looking for formats that last"):
            start = self._rehearsed(design, words)
            for group in ([], registers, names):
                if search.passes(found := search.widened(start, group)):
                    found = search.given_back(found, words)
                    return {name: form for name, form in found.items() if form != own[name]}
        return None

    def _rehearsed(self, design: Design, words: Words) -> Words:
        """With the bits that one pass of the loop already needs, which are far quicker to find.

        A short record ends before the error has fallen, so formats that suit it are too coarse.
        """
        once, allowed = self._first_passes, AIM * max(self.limit, 1e-3)

        def used(options: Sequence[Words]) -> list[float]:
            outcomes = once.outcomes([*map(design.with_formats, options)])
            return [float(each.gap_db[0, 0]) / allowed for each in outcomes]

        search = Search(self._datapath.core.graph(design), used)
        if search.passes(words) or not search.passes(wider := search.widened(words, list(words))):
            return words
        return wider

    def _advice(self, design: Design) -> str:
        found = self.lasting(design, list(self._datapath.core.graph(design).signals))
        return f"Set {format_settings(found)}: {PASSES}" if found else ""

    def _run(self, designs: Sequence[Design]) -> list[Outcome]:
        keys = [tuple(design.formats.quantizers().items()) for design in designs]
        new = {
            key: each for key, each in zip(keys, designs, strict=True) if key not in self._outcomes
        }
        with progress.task("Running fixed point for long"):
            found = self._evaluation.outcomes(list(new.values()))
            self._outcomes.update(zip(new, found, strict=True))
        return [
            replace(self._outcomes[key], design=each)
            for key, each in zip(keys, designs, strict=True)
        ]

    def _used(self, designs: Sequence[Design]) -> list[float]:
        return [
            max(self._loss(each) / max(self.limit, 1e-3), HORIZON / self._soonest(each).samples)
            / AIM
            for each in self._run(designs)
        ]

    def _loss(self, outcome: Outcome) -> float:
        return (
            math.inf if self._batch.diverged(outcome.trace).any() else float(outcome.gap_db[0, 0])
        )

    def _soonest(self, outcome: Outcome) -> Wander:
        found, formats = Wander("", math.inf), outcome.design.formats.quantizers()
        for register, signal in self._registers.items():
            fixed = outcome.trace[register][0].reshape(self._batch.passes, -1)
            ideal = self._evaluation.floating[register][0].reshape(fixed.shape)
            # A register that stalls, or that follows float, is not creeping.
            own, apart = _steady_slope(fixed), _steady_slope(fixed - ideal)
            slope = np.where(own * apart > 0, np.minimum(np.abs(own), np.abs(apart)), 0.0)
            form = formats[signal].format
            room = np.where(own > 0, form.max - fixed[-1], fixed[-1] - form.min)
            passes = np.min(room[slope > 0] / slope[slope > 0], initial=math.inf)
            samples = self._batch.samples * (1 + passes / self._batch.passes)
            found = min(found, Wander(signal, float(samples)), key=lambda each: each.samples)
        return found


def drift_of(datapath: Datapath) -> Drift:
    """The long runs of a datapath, which all its formats share."""
    design = datapath.design
    key = design.model_copy(update={"formats": design.formats.bare()})
    if key not in datapath.long_runs:
        datapath.long_runs[key] = Drift(datapath)
    found: Drift = datapath.long_runs[key]
    return found


def made_to_last(datapath: D, given: Design) -> D:
    """With the formats that `given` left out widened, where they must be to pass `drift`."""
    design, drift = datapath.design, drift_of(datapath)
    names = [name for name in datapath.graph.signals if not given.formats[name].format]
    found = drift.lasting(design, names) if names and not drift.holds(design) else None
    why = f"widened to follow float for {drift.samples:,} samples"
    return datapath.choosing(
        {f"formats.{name}.format": Choice(form, why) for name, form in (found or {}).items()}
    )


def _steady_slope(course: Floats) -> Floats:
    """For each column, its change on each row if that has been steady; else 0."""
    span = len(course) // 5
    changes = np.diff(course[::-1][::span][:5][::-1], axis=0) / span
    mean = changes.mean(axis=0)
    return np.where((np.abs(changes - mean) <= 0.3 * np.abs(mean)).all(axis=0), mean, 0.0)
