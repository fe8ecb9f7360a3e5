"""A circuit's rms noise: over all frequencies, and in the signal's band for the `noise` check."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.analog.analysis.deviations import Deviations, show_volts
from gammahw.analog.analysis.segments import choose_segment
from gammahw.analog.fitting.fit import CircuitFit
from gammahw.analog.solver.linear import frequency_response, turns_of
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import Waveform, overdrive, solve
from gammahw.analog.spice.decks import noise_deck
from gammahw.analog.spice.measures import SPIKE
from gammahw.analog.spice.ngspice import find_plots, run_deck
from gammahw.analog.spice.raw import RawPlot
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import approximate_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.values import show_si
from gammahw.resolvent import resolve
from gammahw.results import Check
from gammahw.signals.activity import most_active

SPOILT = (
    "ngspice's noise analysis gives this circuit spikes that no circuit has, or an operating point "
    "at which no signal passes, so the figure is withheld: try a newer ngspice"
)
_SHARP, _MOST_SHARP = 0.05, 8
_DEAD = 1e-5
"""A lower gain marks a latched operating point, which a vendor's model may have. It is silent."""
_IN_BAND = 0.999
_MOST_TRANSFORMED = 1 << 17
_NOISELESS_DB = 300.0
_SAMPLES = 300_000


def noise_rms(model: StateSpace) -> Floats:
    """The rms volts on each signal of one circuit, over all frequencies, from a silent source."""
    from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov

    unit = np.abs(model.noise).max()
    if model.clock is None:
        speed = np.abs(model.a).max()
        covariance = solve_continuous_lyapunov(model.a / speed, -model.noise / unit) / speed
    else:
        step = np.eye(len(model.a)) + model.a
        covariance = solve_discrete_lyapunov(step, model.noise / unit, method="bilinear")
    return np.sqrt(unit * ((model.c @ covariance) * model.c).sum(axis=1).clip(0))


def noise_band(circuit: Circuit) -> tuple[float, float]:
    """The frequencies between which all but a ten-thousandth of the noise power lies.

    The noise of a vendor's model may never fall off, so its band ends at the design's `gbw`. A
    little also leaks past an output resistance at any frequency, so that band ends sooner too.
    """
    corners = -np.diagonal(approximate_model(circuit).a) / (2 * np.pi)
    low, high = 1e-5 * corners.min() / len(corners) ** 2, 1e4 * corners.max()
    if circuit.has_vendor_opamps:
        return float(f"{low:.0e}"), circuit.opamp.gbw
    if circuit.opamp.output_resistance:
        high = 50 * circuit.opamp.gbw
    return float(f"{low:.0e}"), float(f"{high:.0e}")


def run_noise(
    memory: Subcircuit, node: str, low: float, high: float, *, bias: float = 0.0
) -> float | None:
    """ngspice's rms volts at one node between two frequencies; None if its numerics spoil that.

    Args:
        memory: The subcircuit.
        node: That node.
        low: The lowest frequency, in Hz.
        high: The highest.
        bias: The volts at x0, over its level.

    Raises:
        ToolError: If ngspice is missing or fails.
    """

    def read(plots: list[RawPlot]) -> float | None:
        # ngspice's own total can be NaN where the spectrum is sound.
        plot = find_plots(plots, "Noise Spectral Density")[0]
        hertz, density = plot["frequency"], plot["onoise_spectrum"].real
        dead = density.any() and (density < _DEAD * plot["inoise_spectrum"].real).all()
        return _rms(hertz, density**2) if is_smooth(density) and not dead else None

    return run_deck(noise_deck(memory, node, low, high, bias=bias), read)


def is_smooth(density: Floats) -> bool:
    """Whether a noise density, at 100 points a decade, could be a circuit's.

    Its slope changes little from point to point, but for a few at a sharp resonance.
    """
    if not np.isfinite(density).all():
        return False
    bends = np.abs(np.diff(np.log(density + np.finfo(float).tiny), 2))
    return bool(np.count_nonzero(bends > _SHARP) <= _MOST_SHARP and bends.max(initial=0) < SPIKE)


def _rms(hertz: Floats, powers: Floats) -> float:
    return float(np.sqrt(np.trapezoid(powers * hertz, np.log(hertz))))


@dataclass(frozen=True)
class BandNoise:
    """The rms volts of the signal and of the noise at one node, within a `band` in hertz.

    `noise` is None if ngspice's numerics spoil it. With `sine`, the signal is that of a sine at the
    input, and not of the stimulus.
    """

    node: str
    band: tuple[float, float]
    signal: float
    noise: float | None
    sine: bool = False

    def check(self, limit: float, advice: str) -> Check:
        if self.noise is None:
            return Check("noise", "not-run", None, limit, "dB", SPOILT)
        low, high = (show_si(edge, "Hz") for edge in self.band)
        detail = (
            f"{show_volts(self.noise)} rms on {self.node} from {low} to {high}, beside "
            f"{show_volts(self.signal)} of signal"
        )
        if self.sine:
            detail += ": a sine within the input's peaks, since the design names no signal"
        ratio = max(self.signal, 1e-150) / max(self.noise, 1e-150)
        decibels = min(20 * math.log10(ratio), _NOISELESS_DB)
        return Check.at_least("noise", decibels, limit, unit="dB", detail=detail, advice=advice)


def band_noise(
    design: Design,
    circuit: Circuit,
    u: Floats,
    found: Deviations,
    memory: Subcircuit | None,
    fit: CircuitFit | None,
) -> BandNoise:
    """The noise on y, or on the last tap if there is no y, beside the signal there.

    Args:
        design: The design.
        circuit: Its circuit.
        u: The whole record, less its offset.
        found: Its signals on a segment.
        memory: Its subcircuit, if ngspice is to be asked in place of the built-in solver.
        fit: Its job. Unless that states a band, the band is the input's.

    Raises:
        ToolError: If ngspice is missing or fails.
    """
    last = -2 if found.names[-1] == "y" and not circuit.weights.any() else -1
    node, segment, ideal = found.names[last], found.segment, found.ideal
    if memory is not None:  # ngspice's segment is the loudest, and would flatter the signal.
        segment = choose_segment(u, circuit.depth_samples, wanted=_SAMPLES, most=_SAMPLES)
        ideal = solve(ideal_model(circuit), segment.waveform(circuit.sample_rate, circuit.scale))
    row, period = signal_names(circuit.order).index(node), segment.decimation / circuit.sample_rate
    band = fit.band if fit else None
    # A record tells nothing of slower noise, and the memory's own lies well above this.
    low = min(1 / (len(ideal[0]) * period), 0.002 / circuit.depth)
    high = band[1] if band else max(_top_frequency(ideal[0], period), 1 / circuit.depth)
    if band:
        low = band[0] or min(low, 1e-3 * high)
    if circuit.clocked:
        high = min(high, circuit.sample_rate / 2)
    low, high = float(f"{low:.3g}"), float(f"{high:.3g}")
    noise: float | None
    if memory is None:
        hertz = _sweep(circuit, low, high)
        noise = _rms(hertz, noise_density(approximate_model(circuit), row, hertz))
    else:
        noise = run_noise(memory, node, low, high, bias=float(found.ideal[0, 0]))
    if circuit.spec.noise_signal != "sine" or fit or design.signal.built_in is None:
        return BandNoise(node, (low, high), float(ideal[row].std()), noise)
    peak = float(np.ptp(ideal[0])) / 2
    signal = _sine_rms(circuit, row, (low, high), peak, design.limits.distortion)
    return BandNoise(node, (low, high), signal, noise, sine=True)


def _sine_rms(
    circuit: Circuit, row: int, band: tuple[float, float], peak: float, distortion: float
) -> float:
    """The rms volts on one signal under a sine where its gain is highest. At the input the sine
    reaches `peak`, or as much as the parts pass.

    Most of the default white stimulus lies outside a memory's band, so it says little of noise.
    """
    hertz, model = _sweep(circuit, *band), approximate_model(circuit).unbiased()
    gains = np.abs(frequency_response(ideal_model(circuit), hertz)[row])
    amplitude = min(peak, circuit.topology.linear_range(circuit))
    if not model.linear:
        sine = Waveform(np.sin(np.arange(128) * (np.pi / 16)), 1 / (32 * hertz[gains.argmax()]))
        driven = float(overdrive(model, sine, soft_limit=math.sqrt(distortion)).max())
        amplitude = min(amplitude, 1 / driven)
    return float(amplitude * gains.max() / math.sqrt(2))


def _sweep(circuit: Circuit, low: float, high: float) -> Floats:
    per_decade = max(40, 4 * circuit.pitch)
    return np.geomspace(low, high, math.ceil(per_decade * math.log10(high / low)) + 20)


def noise_density(model: StateSpace, row: int, hertz: Floats) -> Floats:
    """The one-sided density of the noise on one signal of one circuit, in V²/Hz."""
    # The gain from every state to that signal solves the transposed equations.
    reach = resolve(model.a.T, model.c[row][:, None], turns_of(model, hertz))[:, 0]
    powers = (reach.conj() * (model.noise @ reach)).sum(axis=0).real
    return np.asarray(2 * (model.clock or 1.0) * powers.clip(0))


def _top_frequency(samples: Floats, period: float) -> float:
    """The frequency below which a signal has `_IN_BAND` of its power."""
    moves = samples[most_active(samples, _MOST_TRANSFORMED)]
    moves = (moves - moves.mean()) * np.hanning(len(moves) + 2)[1:-1]
    powers = np.cumsum(np.abs(np.fft.rfft(moves)) ** 2)
    return float(np.searchsorted(powers, _IN_BAND * powers[-1])) / (len(moves) * period)
