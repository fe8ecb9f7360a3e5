"""The gamma filter as a subject: trials that start cold, run long enough and move the plant."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design, adapts
from gammahw.design.filter import Adapt
from gammahw.design.signal import Plant
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.signals.plants import plant_filter
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.derive import derive
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.filter_batch import FilterBatch
from gammahw.studies.quantization.filter_limits import FilterLimits
from gammahw.studies.quantization.sources import Material, Pieces, Seeds
from gammahw.studies.subject import Subject, Trial, trials

LEAST_SAMPLES = 300_000
"""A shorter run hides the bias of a floor, which builds up as slowly as μ converges."""
MAX_SAMPLES = 1 << 22
_RANDOM = ("white", "sinusoids")
_DRIFT_DB = 0.25
_STEPS = ("adapt.weight_step", "adapt.mu_step")
_SPARE = 1.2
_COLD = (0.3, -0.3, 0.2, -0.2, 0.15, -0.15, 0.1, -0.1, 0.05, -0.05)
"""Starts to try, farthest first, as shares of the settled μ."""


class FilterSubject(Subject):
    """`hold` keeps part of a recording unseen, unless `other` is a second one for that purpose.

    `samples` is the length of a run; left out, it is made long enough. Steps that the design
    leaves out are chosen to be stable at the level `loudest` too.
    """

    notes: list[str]

    def __init__(
        self,
        stimulus: Stimulus,
        *,
        other: Stimulus | None = None,
        hold: bool = False,
        samples: int | None = None,
        loudest: float = 1.0,
    ) -> None:
        if samples is not None and not 1000 <= samples <= MAX_SAMPLES:
            raise InputError(f"a run takes 1,000 to {MAX_SAMPLES:,} samples, not {samples:,}")
        self.stimulus, self.derivation = stimulus, derive(stimulus)
        self.design = design = self.derivation.design
        self.label, self.notes = stimulus.label, []
        self.adapt = adapt = design.adapt or Adapt(weights="off", mu="off")
        self.watched = ["mu"] * (adapt.mu != "off") + ["w"] * (adapt.weights != "off")
        self.probe, self.may_saturate = "output", ("error", "gradient", "sensitivity")
        if not adapts(design):
            self.idle = ("desired", "error")
        levels = {"input": design.signal.offset, "desired": design.signal.desired_offset}
        self.offsets = {name: level for name, level in levels.items() if level}
        self.ranges = {"mu": adapt.mu_max or 0.0, "mu_operand": adapt.mu_max or 0.0}
        if adapt.mu != "off":
            self.step = ("mu", "adapt.mu_step")
        elif adapt.weights != "off":
            self.step = ("weight", "adapt.weight_step")

        self.mu, self.weights = self._settled()
        """Where the design's float run ends, on its own record."""
        self._source = self._opened(other, hold)
        self.pieces = self._source.pieces
        if self.holds_out:
            self.ranges = self._peaks() | {name: top for name, top in self.ranges.items() if top}
        self._material = lru_cache(maxsize=8)(self._made)
        self._lowered: list[str] = []
        self.start: dict[str, Any] = {}
        """The design keys that make the start cold."""
        own = len(stimulus.u) if self.pieces is None else 0
        self.samples = samples or min(max(own, LEAST_SAMPLES), MAX_SAMPLES)
        if adapts(design):
            with progress.task("Setting up the trials"):
                if loudest > 1:
                    self._steady(loudest)
                self._start_cold()
                if samples is None:
                    self._lengthen()
        if self.samples > own > 0:
            self.notes.append(
                f"Runs last {self.samples:,} samples, since a short run hides the bias of a floor. "
                f"Each is also judged after the design's own {own:,}."
            )

    def graph(self, design: Design) -> Graph:
        return gamma_filter(design)

    def batch(self, trials: Sequence[Trial]) -> FilterBatch:
        runs = [(self._material(replace(at, level=1.0), self.samples), at.level) for at in trials]
        every = max(self._source.block, 1 << (self.samples // 8192).bit_length())
        floor = None
        if self.stimulus.d is None:
            # At this floor, noise at the `output` limit is a loss at the `adaptation` limit.
            limits = self.design.limits
            floor = 10 ** (-limits.output / 10) / (10 ** (max(limits.adaptation, 1e-3) / 10) - 1)
        return FilterBatch(runs, every, self.start, floor)

    def strains(self, designs: Sequence[Design], *, whole: bool) -> dict[str, Floats]:
        return self._limits.exact(designs) if whole else self._limits.estimated(designs)

    def caveats(self) -> list[str]:
        said, excess = [*self._lowered], self._limits.float_excess_db
        if excess > self.design.limits.convergence:
            said.append(
                f"Float itself is {excess:.2f} dB from the Wiener minimum, so the convergence "
                "check of verify does not pass with any formats."
            )
        return said

    def basin(self, mu: float) -> tuple[float, float]:
        return self.derivation.profile.basin(mu)

    def misfit_db(self, fixed: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> float:
        # The trial's plant was moved, so its values are carried over to the record's own.
        mu = self.mu * float(fixed["mu"] / ideal["mu"]) if "mu" in fixed else self.mu
        weights = self.weights + (fixed["w"] - ideal["w"] if "w" in fixed else 0.0)
        problem, scoring = self.derivation.profile.problem, self.derivation.scoring
        errors = [problem.mse(min(mu, 1.99), weights), problem.mse(self.mu, self.weights)]
        return float(np.subtract(*scoring.relative_db(errors)))

    def attachments(self) -> dict[str, Content]:
        return self.stimulus.attachments()

    @cached_property
    def _limits(self) -> FilterLimits:
        seen = self._source.split if isinstance(self._source, Pieces) else len(self.stimulus.u)
        return FilterLimits(
            replace(self.stimulus, design=self.design), self.derivation, self.mu, seen
        )

    def _settled(self) -> tuple[float, Floats]:
        memory, scoring = self.design.require_filter("a study"), self.derivation.scoring
        if adapts(self.design):
            inputs = {"u": self.stimulus.u, "d": self.stimulus.d}
            graph = gamma_filter(self.design)
            trace = run(graph, inputs, engine="float", record=["mu", "w"], every=scoring.block)
            mus, weights = trace["mu"][scoring.scored], trace["w"][scoring.scored]
            if np.isfinite(mus).all() and np.abs(weights).max() < 1e9:
                return float(mus.mean()), weights.mean(axis=0)
        return memory.mu or 1.0, np.array(memory.weights)

    def _peaks(self) -> dict[str, float]:
        """The ranges that the whole record needs, since `verify` allows no overflow on it."""
        inputs = {"u": self.stimulus.u, "d": self.stimulus.d}
        trace = run(gamma_filter(self.design), inputs, engine="float", record=[])
        peaks = {name: 1.01 * float(peak) for name, peak in trace.peaks.items() if peak < 1e30}
        return {name: peak for name, peak in peaks.items() if name not in self.may_saturate}

    def _filtered(self, u: Floats, jitter: float = 0.0) -> Floats:
        """The output of the settled filter, with its μ off by `jitter`."""
        plant = Plant(mu=_moved(self.mu, jitter), weights=tuple(self.weights.tolist()))
        return plant_filter(plant)(u)

    def _centred(self, stimulus: Stimulus) -> tuple[Floats, Floats]:
        spec = self.design.signal
        u = stimulus.u - (spec.offset or 0.0)
        if stimulus.d is None:
            return u, self._filtered(u)
        return u, stimulus.d - (spec.desired_offset or 0.0)

    def _opened(self, other: Stimulus | None, hold: bool) -> Seeds | Pieces:
        spec = self.design.signal
        if self.stimulus.d is None:
            self.notes.append(
                "With no desired signal, the float output is the target, and output noise at "
                "limits.output counts as a loss of limits.adaptation."
            )
        if spec.built_in in _RANDOM and spec.desired is None and other is None:
            return Seeds(self.design, self._filtered)
        order = self.design.require_filter("a study").order
        lag = math.ceil((order + 3 * math.sqrt(order) + 3) / min(self.mu, 2 - self.mu))
        second = None if other is None else self._centred(other)
        self.holds_out = hold and other is None
        if other is not None:
            self.notes.append(f"Unseen data: {other.label}.")
        self.notes.append(
            "Each trial learns on another stretch of the record, looped if it is short. It is "
            "judged on line after its first pass and its last, then frozen on samples that it has "
            "not seen. The worst of the three counts."
        )
        return Pieces.of(self._centred(self.stimulus), second, hold=hold, lag=lag)

    def _made(self, trial: Trial, samples: int) -> Material:
        # A plant that a constant μ cannot follow raises the error, which flatters narrow words.
        jitter = trial.jitter if self.adapt.mu != "off" else 0.0
        draw = partial(self._source.material, trial.index, samples, unseen=trial.unseen)
        plant = self.design.signal.plant
        if self.pieces is None and plant and plant.mu:
            return draw(plant_mu=_moved(plant.mu, jitter))
        material = draw(plant_mu=None)
        if not jitter:
            return material
        # Any other plant is moved by moving the part of it that the filter can match.
        change = self._filtered(material.u, jitter) - self._filtered(material.u)
        return replace(material, d=material.d + change)

    def _steady(self, level: float) -> None:
        """Lower the derived steps as little as keeps float from running away at `level`.

        They stay if that would cost more than the limit on loss at the nominal level.
        """
        steps = {
            key: getattr(self.adapt, key.removeprefix("adapt."))
            for key in _STEPS
            if key in self.derivation.notes
        }
        if not steps:
            return
        batch = self.batch(trials(8, (_SPARE * level,)))
        octaves = sorted(
            product(range(2 * min(math.ceil(math.log2(level)), 5) + 2), repeat=len(steps)), key=sum
        )
        for tried in (octaves[:1], octaves[1:]):
            changes = [
                {key: steps[key] / 2**n for key, n in zip(steps, at, strict=True) if n}
                for at in tried
            ]
            designs = [self.design.updated(change) for change in changes]
            for change, design, trace in zip(
                changes, designs, batch.run(designs, "float", ()), strict=True
            ):
                if batch.calm(trace).all():
                    if change:
                        self._lower(design, change, level)
                    return

    def _lower(self, design: Design, steps: Mapping[str, float], level: float) -> None:
        losses = Bench(self, trials(8)).losses([design], "float")[0]
        loss = 0.0 if np.isnan(losses).all() else max(float(np.nanmean(losses)), 0.0)
        lowered = " and ".join(f"{key} = {step:g}" for key, step in steps.items())
        said = f"Float is stable at {level:g}× the level only with {lowered}, below what is derived"
        if loss <= self.design.limits.adaptation:
            self.design, self.adapt = design, design.adapt or self.adapt
            said += f". design.toml has that, which costs {loss:.2f} dB at the nominal level."
        else:
            said += f". That would cost {loss:.2f} dB at the nominal level, so it is not taken."
        self._lowered = [f"{said} adapt.normalize, or a lower --level, would spare it."]

    def _start_cold(self) -> None:
        memory, adapt = self.design.require_filter("a study"), self.adapt
        if adapt.weights != "off" and any(memory.weights or ()):
            self.start["filter.weights"] = [0.0] * (memory.order + 1)
            self.notes.append("The weights start at 0, since a warm start hides stalling.")
        distance = abs((memory.mu or 1.0) - self.mu) / min(self.mu, 2 - self.mu)
        if adapt.mu == "off" or distance >= 0.15:
            return
        starts = [_moved(self.mu, share) for share in _COLD if abs(share) > distance]
        starts = [mu for mu in starts if (adapt.mu_min or 0.0) <= mu <= (adapt.mu_max or 2.0)]
        designs = [self.design, *(self.design.updated({"filter.mu": mu}) for mu in starts)]
        batch = self.batch(trials(4))
        warm, *cold = (batch.error_db(trace)[:, 0] for trace in batch.run(designs, "float", ()))
        for mu, errors in zip(starts, cold, strict=True):
            if (errors <= warm + _DRIFT_DB).all():
                self.start["filter.mu"] = mu
                self.notes.append(
                    f"μ starts at {mu:.4g}: the design's {memory.mu:.4g} is so near to where it "
                    "settles that a stall would not show."
                )
                return
        self.cautions = [
            f"With adapt.mu_step = {adapt.mu_step:g}, even float does not bring μ back from 5% "
            "away. So μ starts near to where it settles, and its bits say little about learning: "
            'raise that step, or set adapt.mu = "off".'
        ]

    def _lengthen(self) -> None:
        """Double the runs, at most twice, while float is still improving at their end."""
        for _ in range(2):
            batch = self.batch(trials(4))
            (trace,) = batch.run([self.design], "float", ())
            if batch.drift_db(trace).min() <= _DRIFT_DB or 2 * self.samples > MAX_SAMPLES:
                return
            self.samples *= 2


def _moved(mu: float, share: float) -> float:
    """μ changed by a share of its distance from the nearer end of its stable range."""
    return mu + share * min(mu, 2 - mu)
