"""A circuit's AC, step and impulse responses, its noise and distortion, and what bits they make.

They come from the built-in solver, with ngspice's AC and noise beside them. For a circuit with
no built-in model they all come from ngspice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.analog.analysis.noise import SPOILT, noise_band, noise_rms, run_noise
from gammahw.analog.analysis.sweeps import step_wave, sweep_limits
from gammahw.analog.solver.linear import frequency_response, mean_delays, respond
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import Waveform, overdrive, solve, substeps
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import run_ac, run_transient
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import approximate_model, circuit_netlist, ideal_model
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.arrays import Complexes, Floats
from gammahw.errors import ToolError

_CYCLE = 64
_MOST_PITCH = 50
_MOST_STEPS = 5e6
"""Distortion is left out if one sine would take the solver more steps than this."""


class _Unmeasurable(Exception):
    """Says why there is no sweep of distortion."""


@dataclass(frozen=True, eq=False)
class AcResponse:
    """Gains shaped (signals, frequencies). `ngspice_error` is a fraction of each signal's peak."""

    frequencies: Floats
    gains: Complexes
    ideal: Complexes
    ngspice_error: float | None

    @property
    def bandwidths(self) -> Floats:
        """Where each of x1 to xK is 3 dB down, in Hz; NaN if it never is."""
        drops = np.abs(self.gains[1:-1]) / np.abs(self.gains[1:-1, :1])
        return np.array([_crossing(self.frequencies, -drop, -math.sqrt(0.5)) for drop in drops])


@dataclass(frozen=True, eq=False)
class StepResponse:
    """Small-signal responses to a unit step, shaped (signals, times)."""

    times: Floats
    response: Floats
    ideal: Floats

    @property
    def impulse(self) -> Floats:
        """The impulse responses, per second, between the times."""
        return np.diff(self.response) / self.times[1]

    @property
    def ideal_impulse(self) -> Floats:
        return np.diff(self.ideal) / self.times[1]

    @property
    def errors(self) -> Floats:
        return np.abs(self.response - self.ideal).max(axis=1)


@dataclass(frozen=True, eq=False)
class CircuitNoise:
    """Rms volts by signal: all from the Lyapunov equation, and a few from ngspice."""

    lyapunov: dict[str, float]
    ngspice: dict[str, float]

    @property
    def rms(self) -> dict[str, float]:
        return self.lyapunov or self.ngspice


@dataclass(frozen=True, eq=False)
class Distortion:
    """Sines of `frequency` Hz and `amplitudes` volts at the input, seen at the node `signal`.

    `thd` is the harmonics over the fundamental, and `bits` counts the noise too.
    """

    signal: str
    frequency: float
    amplitudes: Floats
    thd: Floats
    bits: Floats


@dataclass(frozen=True, eq=False)
class Analyses:
    """`peaks` are the signals' largest magnitudes, in volts, under the user's input."""

    ac: AcResponse
    step: StepResponse
    delays: Floats
    """Mean delay of x1 to xK in seconds."""
    noise: CircuitNoise
    distortion: Distortion | None
    peaks: dict[str, float]
    omitted: str = ""
    """Why distortion was not measured, though the parts have limits."""

    @property
    def bits(self) -> dict[str, float]:
        """The word that spans each signal's peaks and rounds with as much noise as it has."""
        noisy = {name: rms for name, rms in self.noise.rms.items() if rms and self.peaks[name]}
        return {name: float(_bits(self.peaks[name], rms)) for name, rms in noisy.items()}

    @property
    def effective_bits(self) -> float | None:
        """At the best amplitude; or, if the parts never distort, at the signal's own level."""
        if self.distortion is not None:
            return float(self.distortion.bits.max())
        return next(reversed(self.bits.values()), None)

    def data(self) -> dict[str, Any]:
        return {
            "bandwidths": self.ac.bandwidths,
            "ac_ngspice_error": self.ac.ngspice_error,
            "mean_delays": self.delays,
            "step_errors": self.step.errors,
            "noise": self.noise,
            "distortion": self.distortion,
            "distortion_omitted": self.omitted or None,
            "peaks": self.peaks,
            "bits": self.bits,
            "effective_bits": self.effective_bits,
        }


def analyse(circuit: Circuit, peaks: Floats) -> Analyses:
    """Every analysis of one circuit.

    Args:
        circuit: The circuit.
        peaks: The volts that each signal reaches under the user's input.

    Raises:
        ToolError: If a run of ngspice fails.
    """
    model, names = approximate_model(circuit), signal_names(circuit.order)
    memory = None if missing_ngspice() else circuit_netlist(circuit)
    unmodelled = None if circuit.modelled else memory
    small_signal = None if circuit.clocked else memory  # `.ac` and `.noise` do not see a clock
    ac = _ac(circuit, model, small_signal)
    step = _step(circuit, model, unmodelled, peaks[0] / 10)
    delays = mean_delays(model)[1:-1]
    if unmodelled:
        phases = np.angle(ac.gains[1:-1, 0])
        delays = -phases / (2 * np.pi * ac.frequencies[0])
    seen = names[circuit.output_row]
    nodes = dict.fromkeys((names[1], names[-2], seen))
    band = noise_band(circuit)
    simulated = {n: run_noise(small_signal, n, *band) for n in nodes} if small_signal else {}
    noise = CircuitNoise(
        {} if unmodelled else dict(zip(names[1:], noise_rms(model)[1:].tolist(), strict=True)),
        {node: volts for node, volts in simulated.items() if volts is not None},
    )
    distortion, omitted = None, ""
    try:
        if seen not in noise.rms:
            raise _Unmeasurable(SPOILT)
        if not model.linear or not circuit.topology.has_model:
            bandwidth = ac.bandwidths[-1]
            distortion = _distortion(circuit, model, unmodelled, seen, bandwidth, noise.rms[seen])
    except (ToolError, _Unmeasurable) as error:  # a vendor's model may not survive overdrive
        omitted = str(error)
    levels = dict(zip(names, peaks.tolist(), strict=True))
    return Analyses(ac, step, delays, noise, distortion, levels, omitted)


def _ac(circuit: Circuit, model: StateSpace, memory: Subcircuit | None) -> AcResponse:
    low, high = sweep_limits(circuit)
    high = circuit.sample_rate / 2 if circuit.clocked else high
    frequencies, error = np.geomspace(low, high, 240), None
    if memory is None:
        gains = frequency_response(model, frequencies)
    else:
        frequencies, gains = run_ac(memory, low, high, per_decade=50)
        if circuit.modelled:
            simulated, gains = gains, frequency_response(model, frequencies)
            peaks = np.abs(gains).max(axis=1, keepdims=True)
            error = float((np.abs(simulated - gains) / np.where(peaks > 0, peaks, 1.0)).max())
    return AcResponse(
        frequencies, gains, frequency_response(ideal_model(circuit), frequencies), error
    )


def _step(
    circuit: Circuit, model: StateSpace, unmodelled: Subcircuit | None, height: float
) -> StepResponse:
    wave = step_wave(circuit, decimated=unmodelled is None)
    if unmodelled:
        response = run_transient(unmodelled, replace(wave, samples=height * wave.samples)) / height
    else:
        response = respond(model, wave.samples, wave.period)
    ideal = respond(ideal_model(circuit), wave.samples, wave.period)
    return StepResponse(wave.times, response - response[:, :1], ideal)


def _distortion(
    circuit: Circuit,
    model: StateSpace,
    unmodelled: Subcircuit | None,
    signal: str,
    bandwidth: float,
    noise: float,
) -> Distortion:
    """Sines at the last tap's corner or peak, from well below the first limit to past it."""
    if not math.isfinite(bandwidth):
        raise _Unmeasurable("the last tap has no corner frequency")
    if circuit.pitch > _MOST_PITCH:
        raise _Unmeasurable("so sharp a resonance would take too long to settle")
    frequency = float(f"{bandwidth:.2g}")
    if circuit.pitch > 1:
        frequency = circuit.rate * circuit.pitch / (2 * math.pi)
    delay = mean_delays(model)[-2]
    ringing = frequency * circuit.topology.ringing_time(circuit)
    cycles = math.ceil(max(frequency * delay + 16 / (2 * math.pi), ringing)) + 2
    sine = Waveform(np.sin(2 * np.pi / _CYCLE * np.arange(cycles * _CYCLE)), 1 / frequency / _CYCLE)
    if cycles * _CYCLE * substeps(model, sine) * len(model.a) > _MOST_STEPS:
        raise _Unmeasurable("a circuit this large would take too long")
    edge = circuit.topology.linear_range(circuit)
    if not model.linear:
        edge = min(edge, 1 / overdrive(model.unbiased(), sine).max())
    if math.isinf(edge):
        raise _Unmeasurable("the topology gives no limit to its linear range")
    run: Callable[[Waveform], Floats] = (
        (lambda wave: run_transient(unmodelled, wave))
        if unmodelled
        else (lambda wave: solve(model, wave))
    )
    if unmodelled:
        fractions = np.array([0.02, 0.1, 0.3, 0.6, 0.9, 1.5])
    elif model.soft.any():
        fractions = 2.0 ** np.arange(-12.0, 2.0)
    else:
        fractions = np.array([0.01, 0.03, 0.1, 0.3, 0.6, 0.98, 1.02, 1.1, 1.3, 2.0])
    row = circuit.output_row
    last = [run(replace(sine, samples=edge * s * sine.samples))[row, -_CYCLE:] for s in fractions]
    spectra = np.abs(np.fft.rfft(last)) * 2 / _CYCLE
    fundamental, harmonics = spectra[:, 1], np.linalg.norm(spectra[:, 2:], axis=1)
    if not fundamental.all():
        raise _Unmeasurable(f"{signal} does not move")
    bits = _bits(fundamental, np.hypot(noise, harmonics / math.sqrt(2)))
    return Distortion(signal, frequency, edge * fractions, harmonics / fundamental, bits)


def _bits(peak: float | Floats, rms: float | Floats) -> Floats:
    """A word of b bits over ±peak rounds with an rms error of 2·peak / (2ᵇ·√12)."""
    return np.log2(2 * np.asarray(peak) / (math.sqrt(12) * rms))


def _crossing(x: Floats, y: Floats, level: float) -> float:
    """Where `y` first rises through `level`, on a logarithmic `x`."""
    after = int(np.argmax(y >= level))
    if after == 0:
        return math.nan
    pair = slice(after - 1, after + 1)
    return float(np.exp(np.interp(level, y[pair], np.log(x[pair]))))
