"""Every trial's error, the yield, and the envelopes of the step and frequency responses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.analysis.sweeps import step_wave, sweep_limits
from gammahw.analog.montecarlo.figures import FIGURES, passes
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.montecarlo.spectrum import trial_gains
from gammahw.analog.montecarlo.transient import solve_trials
from gammahw.analog.solver.linear import frequency_response, respond
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.topologies.assembly import circuit_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.arrays import Complexes, Floats, Ints
from gammahw.reference.yields import least_yield
from gammahw.results import Check

CONFIDENCE = 0.95
BAND_TRIALS = 2048
"""The percentiles of an envelope come from this many trials, and its extremes from all."""


@dataclass(frozen=True)
class Yield:
    """`share` of the trials passed. `low` and `high` bound the true fraction (Clopper-Pearson)."""

    passed: int
    trials: int
    share: float
    low: float
    high: float
    confidence: float = CONFIDENCE

    @classmethod
    def of(cls, passed: int, trials: int) -> "Yield":
        each_side = (1 + CONFIDENCE) / 2
        low = least_yield(passed, trials, each_side)
        high = 1 - least_yield(trials - passed, trials, each_side)
        return cls(passed, trials, passed / trials, low, high)

    def check(self, target: float, advice: str, misses: Ints) -> Check:
        """The `tolerance` check. `misses` has how many trials are past each figure's limit."""
        detail = f"{self.passed:,} of {self.trials:,} trials meet the limits"
        past = [f"{n:,} miss limits.{name}" for name, n in zip(FIGURES, misses, strict=True) if n]
        if past:
            detail += f" ({', '.join(past)})"
        detail += (
            f"; the yield is {self.low:.2%} to {self.high:.2%} with {self.confidence:.0%} "
            "confidence"
        )
        if self.low < target < self.high:
            detail += ", so more trials could turn this verdict"
        return Check.at_least("tolerance", self.share, target, detail=detail, advice=advice)


@dataclass(frozen=True, eq=False)
class Envelope:
    """At each `x`, the extremes of all trials, and the 2.5th and 97.5th percentiles."""

    x: Floats
    ideal: Floats
    least: Floats
    low: Floats
    high: Floats
    most: Floats


@dataclass(frozen=True, eq=False)
class Population:
    """`figures` has those of each trial's worst signals, shaped (trials, `FIGURES`).

    Of the signals `names`, `signal_yields` has each one's own yield, and `signal_worst` the largest
    of its figures, shaped (`FIGURES`, signals).

    The envelopes are the small-signal responses of the signal `shown`: "step" against seconds,
    and "gain_db" and "phase_error" (degrees from the ideal memory's) against hertz.
    """

    figures: Floats
    names: Sequence[str]
    signal_yields: Floats
    signal_worst: Floats
    shown: str
    envelopes: dict[str, Envelope]

    @property
    def errors(self) -> Floats:
        """Each trial's error of gain and delay."""
        return self.figures[:, 0]

    def signals_data(self) -> dict[str, dict[str, float]]:
        keys, table = ("yield", "worst", *FIGURES[1:]), [self.signal_yields, *self.signal_worst]
        columns = zip(self.names, np.transpose(table), strict=True)
        return {name: dict(zip(keys, column, strict=True)) for name, column in columns}


class Probe:
    """The small-signal responses of y, or of the last tap if no weight is set, or of `row`."""

    def __init__(self, circuit: Circuit, row: int | None = None) -> None:
        self.row = row or circuit.output_row
        self.step = step_wave(circuit, 200)
        self.frequencies = envelope_frequencies(circuit)
        ideal = ideal_model(circuit)
        self._step = respond(ideal, self.step.samples, self.step.period)[self.row]
        self._gain = frequency_response(ideal, self.frequencies)[self.row]
        self.ideal = self.curves(self._step, self._gain)

    def modelled_curves(self, model: StateSpace) -> Floats:
        """`curves` for each trial."""
        free = model.unbiased().signals(slice(self.row, self.row + 1))
        free = replace(free, slew=free.slew * np.inf, rails=free.rails * np.inf)
        free = replace(free, soft=np.zeros_like(free.soft))
        step = solve_trials(free, self.step, self._step[None], keep=[0]).kept[:, 0]
        return self.curves(step, trial_gains(free, self.frequencies)[:, 0])

    def curves_apart(self, step: Floats, gain: Complexes) -> Floats:
        """`curves` of responses that are given less the ideal ones."""
        return self.curves(self._step + step, self._gain + gain)

    def curves(self, step: Floats, gain: Complexes) -> Floats:
        """The step response, gain and phase error, end to end."""
        decibels = 20 * np.log10(np.abs(gain) + 1e-150)
        return np.hstack([step, decibels, np.angle(gain * self._gain.conj(), deg=True)])

    def envelopes(self, least: Floats, first: Floats, most: Floats) -> dict[str, Envelope]:
        table = np.vstack([self.ideal, least, np.quantile(first, [0.025, 0.975], axis=0), most])
        hertz = self.frequencies
        axes = {"step": self.step.times, "gain_db": hertz, "phase_error": hertz}
        pieces = np.split(table, np.cumsum([len(x) for x in axes.values()])[:-1], axis=1)
        return {n: Envelope(x, *piece) for (n, x), piece in zip(axes.items(), pieces, strict=True)}


def envelope_frequencies(circuit: Circuit) -> Floats:
    low, high = sweep_limits(circuit)
    high = min(high / 4, circuit.sample_rate / 2) if circuit.clocked else high / 4
    return np.geomspace(low, high, 128)


def run_population(runner: TrialRunner, limits: Floats) -> Population:
    """Every trial, of which only the figures of the worst signals are kept.

    Args:
        runner: The circuit and its segment.
        limits: Those of `FIGURES`.
    """
    probe, trials = Probe(runner.circuit), runner.trials
    figures = np.empty((trials, len(FIGURES)))

    def job(start: int, stop: int) -> tuple[Floats, Floats, Floats, Floats]:
        batch = runner.built(runner.deviates(start, stop))
        each, curves = runner.figures(batch), probe.modelled_curves(circuit_model(batch))
        figures[start:stop] = each.max(axis=-1)
        return each, curves.min(axis=0), curves.max(axis=0), curves[: max(BAND_TRIALS - start, 0)]

    names = signal_names(runner.circuit.order)
    passed, worst = np.zeros(len(names)), np.zeros((len(FIGURES), len(names)))
    least, most = np.full_like(probe.ideal, np.inf), np.full_like(probe.ideal, -np.inf)
    first = []
    for each, low, high, curves in runner.batches("Running trials", trials, job):
        passed += passes(each.swapaxes(1, 2), limits).sum(axis=0)
        worst = np.maximum(worst, each.max(axis=0))
        least, most = np.minimum(least, low), np.maximum(most, high)
        first += [curves] if len(curves) else []
    envelopes = probe.envelopes(least, np.vstack(first), most)
    return Population(figures, names, passed / trials, worst, names[probe.row], envelopes)
