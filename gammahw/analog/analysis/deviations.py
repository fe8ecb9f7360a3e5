"""A circuit's departure from the ideal memory, as offset, gain and delay, and distortion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gammahw.analog.analysis.compare import magnitudes, swings
from gammahw.analog.analysis.peaks import with_peaks
from gammahw.analog.analysis.segments import Segment, choose_segment, overdriven_segment
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform, overdrive, solve, stays_linear
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import circuit_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit, signal_names, signal_rows
from gammahw.arrays import Floats
from gammahw.design.values import show_si
from gammahw.results import Check

SMALL_SIGNAL = 0.1
"""The fraction of its amplitude at which ngspice is taken to give a circuit's linear response."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Deviations:
    """A circuit on one segment. The signals are in volts, with a row for each of `names`.

    Attributes:
        ideal: The ideal memory's signals.
        actual: The circuit's.
        linear: The circuit's, had it no limits.
        swings: What each signal's errors are fractions of.
        unseen_errors: Gain and delay errors on fast changes that the segment averages away.
        unseen_distortion: The same for distortion.
    """

    names: Sequence[str]
    segment: Segment
    ideal: Floats
    actual: Floats
    linear: Floats
    swings: Floats
    unseen_errors: Floats | float = 0.0
    unseen_distortion: Floats | float = 0.0

    @cached_property
    def offsets(self) -> Floats:
        """Each signal's error in volts while the input rests at its first value."""
        offsets = self.linear[:, 0] - self.ideal[:, 0]
        return np.where(np.abs(offsets) > 1e-12 * self.swings, offsets, 0.0)

    @property
    def without_offsets(self) -> Floats:
        """`linear` less `offsets`."""
        return self.linear - self.offsets[:, None]

    @property
    def offset_fractions(self) -> Floats:
        """The size of each offset, as a fraction of its signal's swing."""
        return self._fractions(np.abs(self.offsets))

    @property
    def misses(self) -> Floats:
        """The error of gain and delay at each sample, as a fraction of its signal's swing."""
        return np.abs(self.without_offsets - self.ideal) / self.swings[:, None]

    @cached_property
    def errors(self) -> Floats:
        """The largest of `misses` for each signal."""
        largest = magnitudes(self.without_offsets - self.ideal)
        return np.maximum(self._fractions(largest), self.unseen_errors)

    @cached_property
    def distortion(self) -> Floats:
        """Each signal's largest departure from `linear`, as a fraction of its swing."""
        if self.actual is self.linear:
            return np.zeros(len(self.names)) + self.unseen_distortion
        largest = magnitudes(self.actual - self.linear)
        return np.maximum(self._fractions(largest), self.unseen_distortion)

    def _fractions(self, volts: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return volts / self.swings

    def worst(self, fractions: Floats) -> str:
        """Which signal has the largest of some figure, and on what samples."""
        return f"worst on {self.names[1 + int(np.argmax(fractions[1:]))]}, over {self.segment}"

    def check_offset(self, limit: float, advice: str) -> Check:
        fractions = self.offset_fractions
        row = int(np.argmax(fractions))
        detail = (
            f"worst on {self.names[row]}: {show_volts(self.offsets[row])} beside a swing of "
            f"{show_volts(self.swings[row])}"
        )
        detail = detail if fractions.any() else "no signal has an offset"
        return Check.at_most("offset", fractions[row], limit, detail=detail, advice=advice)

    def check_distortion(self, limit: float, advice: str) -> Check:
        detail = f"against the circuit's own linear response, {self.worst(self.distortion)}"
        if not self.distortion.any():
            detail = f"no part reaches a limit, over {self.segment}"
        worst = self.distortion.max()
        return Check.at_most("distortion", worst, limit, detail=detail, advice=advice)

    def data(self) -> dict[str, dict[str, float]]:
        """By signal: the offset in volts, and the distortion as a fraction of the swing."""
        figures = {"offsets": self.offsets, "distortion": self.distortion}
        return {key: dict(zip(self.names, row, strict=True)) for key, row in figures.items()}


def show_volts(volts: float) -> str:
    """To three digits."""
    return show_si(volts, "V", digits=3)


def modelled_deviations(circuit: Circuit, u: Floats, segment: Segment) -> Deviations:
    """From the built-in solver, on one `segment` of the record `u`."""
    model, wave = circuit_model(circuit), segment.waveform(circuit.sample_rate, circuit.scale)
    ideal, linear = solve(ideal_model(circuit), wave), respond(model, wave.samples, wave.period)
    found = Deviations(
        names=signal_names(circuit.order),
        segment=segment,
        ideal=ideal,
        actual=linear if stays_linear(model, wave) else solve(model, wave),
        linear=linear,
        swings=swings(ideal, circuit.weights),
    )
    if segment.decimation > 1 and not model.linear:
        # Averaging hides the fast peaks that drive parts to their limits.
        overdrives = overdrive(model, Waveform(u * circuit.scale, 1 / circuit.sample_rate))
        if not (peak := overdriven_segment(circuit, u, overdrives)).step:
            return replace(
                found, unseen_distortion=modelled_deviations(circuit, u, peak).distortion
            )
    return found


def simulated_deviations(
    circuit: Circuit, memory: Subcircuit, u: Floats, segment: Segment
) -> Deviations:
    """From ngspice, on a segment and on a copy of it that is shrunk towards the record's median.

    Args:
        circuit: What the subcircuit is meant to be.
        memory: The subcircuit, ours or anyone's.
        u: The whole record.
        segment: The part of it to run.

    Raises:
        ToolError: If ngspice is missing or fails.
    """
    wave = segment.waveform(circuit.sample_rate, circuit.scale)
    level = float(np.median(u)) * circuit.scale
    inputs = wave.samples, level + SMALL_SIGNAL * (wave.samples - level), np.full(2, level)
    actual, small, rest = (
        run_transient(memory, Waveform(samples, wave.period)) for samples in inputs
    )
    ideal, rows = solve(ideal_model(circuit), wave), signal_rows(circuit.order, memory.signals)
    return Deviations(
        names=memory.signals,
        segment=segment,
        ideal=ideal[rows],
        actual=actual,
        linear=rest[:, :1] + (small - rest[:, :1]) / SMALL_SIGNAL,
        swings=swings(ideal, circuit.weights)[rows],
    )


def ngspice_deviations(
    circuit: Circuit, memory: Subcircuit, u: Floats, segment: Segment
) -> Deviations:
    """`simulated_deviations` on a `segment` of the record `u`, on the record's peaks, and on any
    fast changes that the segment averages away.
    """
    found = simulated_deviations(circuit, memory, u, with_peaks(circuit, u, segment))
    if segment.decimation == 1:
        return found
    loudest = choose_segment(u, 0.0, wanted=500, around=int(np.argmax(np.abs(u))))
    fast = simulated_deviations(circuit, memory, u, loudest)
    # Fast changes reach only x1 and y.
    reached = np.r_[np.arange(circuit.order + 1) < 2, circuit.weights[:2].any()]
    reached = reached[signal_rows(circuit.order, found.names)]
    return replace(
        found, unseen_errors=reached * fast.errors, unseen_distortion=reached * fast.distortion
    )
