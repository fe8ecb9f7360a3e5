"""Every trial's error, the yield, and the envelopes of the step and frequency responses."""

from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.analysis.sweeps import step_wave, sweep_limits
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.montecarlo.spectrum import trial_gains
from gammahw.analog.montecarlo.transient import solve_trials
from gammahw.analog.solver.linear import frequency_response, respond
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.topologies.assembly import circuit_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.arrays import Floats
from gammahw.reference.yields import least_yield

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
    """`errors` has each trial's worst signal, and `signal_yields` each signal's own yield.

    The envelopes are the small-signal responses of the signal `shown`: "step" against seconds,
    and "gain_db" and "phase_error" (degrees from the ideal memory's) against hertz.
    """

    errors: Floats
    signal_yields: Floats
    signal_worst: Floats
    shown: str
    envelopes: dict[str, Envelope]


class _Probe:
    """The small-signal responses of y, or of the last tap if no weight is set."""

    def __init__(self, circuit: Circuit) -> None:
        self.row = circuit.order + int(circuit.weights.any())
        self.step = step_wave(circuit, 200)
        low, high = sweep_limits(circuit)
        high = min(high / 4, circuit.sample_rate / 2) if circuit.clocked else high / 4
        self.frequencies = np.geomspace(low, high, 128)
        ideal = ideal_model(circuit)
        self._step = respond(ideal, self.step.samples, self.step.period)[self.row]
        self._gain = frequency_response(ideal, self.frequencies)[self.row]
        self.ideal = self._curves(self._step, self._gain)

    def curves(self, model: StateSpace) -> Floats:
        """For each trial, the step response, gain and phase error, end to end."""
        row, free = slice(self.row, self.row + 1), model.unbiased()
        free = replace(free, c=free.c[:, row], d=free.d[:, row], level=free.level[:, row])
        free = replace(free, slew=free.slew * np.inf, rails=free.rails * np.inf)
        free = replace(free, soft=np.zeros_like(free.soft))
        step = solve_trials(free, self.step, self._step[None], keep=[0]).kept[:, 0]
        return self._curves(step, trial_gains(free, self.frequencies)[:, 0])

    def _curves(self, step: Floats, gain: np.ndarray) -> Floats:
        decibels = 20 * np.log10(np.abs(gain) + 1e-150)
        return np.hstack([step, decibels, np.angle(gain * self._gain.conj(), deg=True)])

    def envelopes(self, least: Floats, first: Floats, most: Floats) -> dict[str, Envelope]:
        table = np.vstack([self.ideal, least, np.quantile(first, [0.025, 0.975], axis=0), most])
        hertz = self.frequencies
        axes = {"step": self.step.times, "gain_db": hertz, "phase_error": hertz}
        pieces = np.split(table, np.cumsum([len(x) for x in axes.values()])[:-1], axis=1)
        return {n: Envelope(x, *piece) for (n, x), piece in zip(axes.items(), pieces, strict=True)}


def run_population(runner: TrialRunner, limit: float) -> Population:
    """Every trial, of which only one number is kept.

    Args:
        runner: The circuit and its segment.
        limit: That of the `circuit` check.
    """
    probe, trials = _Probe(runner.circuit), runner.spec.trials
    errors = np.empty(trials)

    def job(start: int, stop: int) -> tuple[Floats, Floats, Floats, Floats]:
        batch = runner.built(runner.deviates(start, stop))
        each, curves = runner.solve(batch).peaks / runner.swings, probe.curves(circuit_model(batch))
        errors[start:stop] = each.max(axis=1)
        return each, curves.min(axis=0), curves.max(axis=0), curves[: max(BAND_TRIALS - start, 0)]

    passed, worst = np.zeros((2, len(runner.swings)))
    least, most = np.full_like(probe.ideal, np.inf), np.full_like(probe.ideal, -np.inf)
    first = []
    for each, low, high, curves in runner.batches("Running trials", trials, job):
        passed, worst = passed + (each <= limit).sum(axis=0), np.maximum(worst, each.max(axis=0))
        least, most = np.minimum(least, low), np.maximum(most, high)
        first += [curves] if len(curves) else []
    shown = signal_names(runner.circuit.order)[probe.row]
    envelopes = probe.envelopes(least, np.vstack(first), most)
    return Population(errors, passed / trials, worst, shown, envelopes)
