"""The figures of one corner or trial, from a few short runs of ngspice."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.analysis.compare import magnitudes
from gammahw.analog.analysis.deviations import Deviations, simulated_deviations
from gammahw.analog.montecarlo.figures import FIGURES
from gammahw.analog.montecarlo.population import Probe
from gammahw.analog.montecarlo.small_signal import SweptResponse, needed_band
from gammahw.analog.montecarlo.variants import Condition, Variants
from gammahw.analog.solver.linear import frequency_response, respond
from gammahw.analog.solver.transient import Waveform, resting_level
from gammahw.analog.spice.runs import Linearized, linearize, run_transient
from gammahw.analog.spice.stability import RUNS_AWAY, runaway
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import ideal_model
from gammahw.analog.topologies.circuit import signal_rows
from gammahw.arrays import Floats
from gammahw.errors import ToolError

WINDOW = 48
"""The most samples that lead up to each place where distortion is measured."""
MOST_TUNING = 4.0

_AFTER = 6
_DOUBT = 1.5
_COARSER = 0.25
_PER_DECADE = 40
_TUNED = 1e-3
_MOST_TUNINGS = 6


@dataclass(frozen=True, eq=False)
class Measurement:
    """A circuit under one condition.

    Attributes:
        figures: Shaped (`FIGURES`, signals); infinite if there is a `problem`.
        offsets: Each signal's, in volts.
        depth: The last tap's mean delay over the ideal one's; NaN if it has no such delay.
        curves: Those of a `Probe`; None for a clocked circuit.
        problem: Why it has no figures.
        unsolved: The problem is ngspice's, and may not be the circuit's.
    """

    condition: Condition
    figures: Floats
    offsets: Floats
    depth: float = math.nan
    curves: Floats | None = None
    problem: str = ""
    unsolved: bool = False

    @property
    def worst(self) -> Floats:
        """Each figure of its worst signal."""
        return np.asarray(self.figures.max(axis=1))


class Meter:
    """Measures any variant of one circuit on the segment of its `nominal` deviations.

    An operating point and an AC sweep give the offset, and the error of gain and delay over the
    whole segment. Distortion is the nominal circuit's, plus what the variant changes in the largest
    of a few short windows, which lead up to the places where it is likeliest. A sweep does not see
    a clock, so a clocked circuit runs the whole segment.

    `doubt` is the factor by which that estimate of distortion may be low. It grows where the
    memory is deeper than a window.
    """

    def __init__(self, variants: Variants, nominal: Deviations, u: Floats) -> None:
        circuit = variants.circuit
        self.variants, self.nominal, self._u = variants, nominal, u
        self.wave = nominal.segment.waveform(circuit.sample_rate, circuit.scale)
        self.probe: Probe | None = None
        self.doubt = 1.0
        if circuit.clocked:
            return
        names, model = list(nominal.names), ideal_model(circuit)
        rows = signal_rows(circuit.order, names)
        self._shown = len(names) - 1
        if names[-1] == "y" and len(names) > 2 and not circuit.weights.any():
            self._shown -= 1
        self.probe = Probe(circuit, rows[self._shown])
        last = f"x{circuit.order}"
        self._last = names.index(last) if last in names and not circuit.pitch else None
        self._level = float(np.median(u)) * circuit.scale

        windows = list(self._windows())
        self.doubt = _DOUBT * max(2 * circuit.depth / self.wave.period / WINDOW, 1.0)
        waves = [self.wave, self.probe.step, *windows]
        settling = 2 * self.probe.step.duration
        bands = [needed_band(wave, settling) for wave in waves]
        edges = np.r_[np.ravel(bands), self.probe.frequencies]
        self._band = float(edges.min()), float(edges.max())
        memory = variants.memory(variants.nominal)
        typical = self._linearized(memory)
        self._hertz = typical.frequencies
        self._ideal_gains = frequency_response(model, self._hertz)[rows]
        self._segment, self._step, *swept = (
            SweptResponse(wave, self._hertz, settling) for wave in waves
        )
        self._short = [
            (wave, response, respond(model, wave.samples, wave.period)[rows])
            for wave, response in zip(windows, swept, strict=True)
        ]
        self._nominal_windows = self._window_distortion(memory, typical)

    @property
    def shown(self) -> str:
        """The signal of the envelopes."""
        return self.nominal.names[self._shown if self.probe else -1]

    def _windows(self) -> list[Waveform]:
        """Up to where the nominal circuit distorts most, and where it goes highest and lowest."""
        found, samples = self.nominal, self.wave.samples
        bent = np.abs(found.actual - found.linear) / found.swings[:, None]
        places = [each[1:].max(axis=0).argmax() for each in (bent, found.ideal, -found.ideal)]
        depth = self.variants.circuit.depth / self.wave.period
        lead, windows, covered = min(math.ceil(2 * depth) + 8, WINDOW), [], set[int]()
        for place in map(int, places):
            if place not in covered:
                start = max(place - lead, 0)
                piece = samples[start : max(place + _AFTER, lead)].copy()
                piece[0] = resting_level(samples, start, depth)
                windows.append(Waveform(piece, self.wave.period))
                covered.update(range(place - lead // 4, place + _AFTER))
        return windows

    def measure(self, condition: Condition, *, stability: bool = False) -> Measurement:
        """One variant. With `stability`, it is first tested for latching and oscillation."""
        circuit, memory = self.variants.circuit, self.variants.memory(condition)
        try:
            if stability and runaway(memory, circuit.opamp.gbw).excursions.any():
                return self._without_figures(condition, RUNS_AWAY)
            if self.probe is not None:
                return self._swept(condition, memory, self.probe)
        except ToolError as error:
            return self._unsolved(condition, error)
        return self._whole(condition)

    def confirmed(self, estimate: Measurement) -> Measurement:
        """The same variant, with the distortion of a run of the whole segment."""
        whole = self._whole(estimate.condition)
        if whole.problem:
            return whole
        distortion = np.maximum(whole.figures[-1], self.nominal.unseen_distortion)
        return replace(estimate, figures=np.array([*estimate.figures[:-1], distortion]))

    def _whole(self, condition: Condition) -> Measurement:
        circuit, memory = self.variants.circuit, self.variants.memory(condition)
        try:
            found = simulated_deviations(circuit, memory, self._u, self.nominal.segment)
        except ToolError as error:
            return self._unsolved(condition, error)
        figures = [found.errors, found.offset_fractions, found.distortion]
        return Measurement(condition, np.array(figures), found.offsets)

    def retuned(self, condition: Condition, depth: float | None = None) -> Measurement:
        """The variant with its control set for the design's depth, by the secant method.

        `depth` is its `Measurement.depth` as built, if that is known.
        """
        slope, tuned = 0.9, condition
        try:
            depth = depth or self._depth(self._linearized(self.variants.memory(tuned), brief=True))
            for _ in range(_MOST_TUNINGS):
                if not depth > 0 or abs(depth - 1) <= _TUNED:
                    break
                tuning = np.clip(tuned.tuning * depth ** (1 / slope), 1 / MOST_TUNING, MOST_TUNING)
                before, tuned = (tuned.tuning, depth), replace(tuned, tuning=round(tuning, 6))
                if tuned.tuning == before[0]:
                    break
                depth = self._depth(self._linearized(self.variants.memory(tuned), brief=True))
                if depth > 0:
                    rise = math.log(before[1] / depth) / math.log(tuned.tuning / before[0])
                    slope = min(max(rise, 0.3), 1.2)
        except ToolError as error:
            return self._unsolved(tuned, error)
        return self.measure(tuned)

    def _unsolved(self, condition: Condition, error: ToolError) -> Measurement:
        return replace(self._without_figures(condition, str(error)), unsolved=True)

    def _without_figures(self, condition: Condition, problem: str) -> Measurement:
        figures = np.full((len(FIGURES), len(self.nominal.names)), np.inf)
        return Measurement(condition, figures, figures[0] * np.nan, problem=problem)

    def _linearized(self, memory: Subcircuit, *, brief: bool = False) -> Linearized:
        low, high = self._band
        per_decade = max(_PER_DECADE, round(16 * memory.pitch))
        return linearize(memory, self._level, low, 2 * low if brief else high, per_decade)

    def _depth(self, found: Linearized) -> float:
        if self._last is None:
            return math.nan
        built, ideal = np.angle([each[self._last, 0] for each in (found.gains, self._ideal_gains)])
        return float(built / ideal)

    def _resting_errors(self, found: Linearized, wave: Waveform, ideal: Floats) -> Floats:
        """The volts by which the linear circuit is off, at rest at the first sample."""
        moved = found.gains[:, 0].real * (wave.samples[0] - self._level)
        return np.asarray(found.operating_point + moved - ideal[:, 0])

    def _window_distortion(self, memory: Subcircuit, found: Linearized) -> Floats:
        """Each signal's largest in any window, in volts."""
        peaks = []
        for wave, response, ideal in self._short:
            linear = ideal + response(found.gains - self._ideal_gains)
            linear += self._resting_errors(found, wave, ideal)[:, None]
            peaks.append(magnitudes(run_transient(memory, wave, finer=_COARSER) - linear))
        return np.asarray(np.max(peaks, axis=0))

    def _swept(self, condition: Condition, memory: Subcircuit, probe: Probe) -> Measurement:
        from scipy.interpolate import CubicSpline

        found, nominal = self._linearized(memory), self.nominal
        apart = found.gains - self._ideal_gains
        errors = magnitudes(self._segment(apart)) / nominal.swings
        offsets = self._resting_errors(found, self.wave, nominal.ideal)
        added = self._window_distortion(memory, found) - self._nominal_windows
        figures = [
            np.maximum(errors, nominal.unseen_errors),
            np.abs(offsets) / nominal.swings,
            np.maximum(nominal.distortion + added / nominal.swings, 0.0),
        ]
        shown = apart[self._shown]
        between = CubicSpline(np.log(self._hertz), shown)(np.log(probe.frequencies))
        curves = probe.curves_apart(self._step(shown[None])[0], between)
        return Measurement(condition, np.array(figures), offsets, self._depth(found), curves)
