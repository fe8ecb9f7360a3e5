"""What the accuracy target asks of a circuit's parts, and what to change when it is missed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gammahw.analog.analysis.compare import relative_errors
from gammahw.analog.analysis.roots import last_passing, unit_crossing
from gammahw.analog.analysis.segments import Segment, overdriven_segment
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import Waveform, overdrive, solve
from gammahw.analog.spice.stability import UNSTABLE
from gammahw.analog.topologies.assembly import approximate_model, circuit_model, ideal_model
from gammahw.analog.topologies.base import Topology
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.sizing import build_circuit, mu_error
from gammahw.arrays import Floats
from gammahw.design.limits import Limits
from gammahw.design.values import show_si

_FAST = 1e7
"""A gain-bandwidth, over 1/RC, that costs no accuracy."""
_LOAD_ADVICE = (
    "A capacitive load makes the last op-amp ring: isolate it with a resistor, and give that as "
    "analog.load_resistance in its place."
)


@dataclass(frozen=True)
class Margins:
    """What the accuracy target asks of the parts.

    Each bound applies when nothing else is amiss, and is None where nothing sets one.
    """

    least_gbw: float | None
    """The slowest op-amps, in Hz, that meet the target: also, were they its ideal buffers.
    Weights that make up for the op-amps' lag suit no others."""
    largest_swing: float | None
    """The largest input, in volts peak to peak, at which rails, slew and tanh meet it. The
    input itself stays within the rails of any op-amps."""
    swing: float
    """The input as it is, in volts peak to peak."""


def margins(circuit: Circuit, u: Floats, segment: Segment, limits: Limits) -> Margins:
    """The margins of a circuit.

    Args:
        circuit: The circuit.
        u: The whole record. The swing is also tested where it drives the parts hardest.
        segment: The part of it on which the margins are found.
        limits: The swing is held to `distortion`, and the gain-bandwidth to `circuit`.
    """
    wave, model = segment.waveform(circuit.sample_rate, circuit.scale), approximate_model(circuit)
    whole = wave if segment.step else Waveform(u * circuit.scale, 1 / circuit.sample_rate)
    swing, gain = float(np.ptp(whole.samples)), None
    if circuit.modelled and not model.linear:
        waves, overdrives = [wave], overdrive(model.unbiased(), whole)
        if not segment.step and not segment.start <= overdrives.argmax() < segment.stop:
            peak = overdriven_segment(circuit, u, overdrives)
            waves.append(peak.waveform(circuit.sample_rate, circuit.scale))
        unbiased, limit = model.unbiased(), limits.distortion
        gain = min(_largest_gain(unbiased, each, circuit.weights, limit) for each in waves)
        if circuit.has_opamps:
            low, high = circuit.opamp.rails
            gain = min(gain, 1 / float(max(whole.samples.min() / low, whole.samples.max() / high)))
    largest = gain * swing if gain and math.isfinite(gain) else None
    return Margins(_least_gbw(circuit, wave, limits.circuit), largest, swing)


def _linear(model: StateSpace, wave: Waveform) -> Floats:
    return respond(model, wave.samples, wave.period)


def _variant(
    circuit: Circuit, topology: type[Topology] | None = None, **opamp: float
) -> StateSpace:
    """The circuit with exact parts, no offsets, and other figures for its op-amps."""
    figures = circuit.opamp.model_copy(update={"model": None, **opamp})
    spec = circuit.topology.exact_spec(circuit.spec).model_copy(update={"opamp": figures})
    exact = build_circuit(
        topology or type(circuit.topology), replace(circuit, spec=spec), circuit.capacitance
    )
    return approximate_model(exact).unbiased()


def _least_gbw(circuit: Circuit, wave: Waveform, limit: float) -> float | None:
    with_opamps = circuit.topology.opamp_version()
    if circuit.clocked or not circuit.topology.has_model:
        return None
    if circuit.spec.ideal_weights or not (with_opamps or circuit.has_opamps):
        return None

    def response(gbw: float) -> Floats:
        return _linear(_variant(circuit, with_opamps, gbw=gbw, gain=1e12), wave)

    perfect = response(_FAST * circuit.rate)

    def ratio(period: float) -> float:
        """The error over its limit, which is nearly inverse to the gain-bandwidth."""
        return float(relative_errors(response(1 / period), perfect, circuit.weights).max() / limit)

    period = unit_crossing(ratio, limit / circuit.rate, 0.01)
    return None if period is None else _to_two_digits(1 / period, math.ceil)


def _largest_gain(model: StateSpace, wave: Waveform, weights: Floats, limit: float) -> float:
    """By how much the input could grow before the circuit departs that far from its linear self."""
    linear = _linear(model, wave)
    peak = float(overdrive(model, wave, soft_limit=math.sqrt(limit)).max())
    if not peak:
        return math.inf

    def passes(octaves: float) -> bool:
        gain = 2.0**octaves / peak
        driven = solve(model, Waveform(wave.samples * gain, wave.period)) / gain
        return bool(relative_errors(driven, linear, weights).max() <= limit)

    return math.exp2(last_passing(passes, 0, 3, 7)) / peak


def _to_two_digits(value: float, rounding: Callable[[float], int]) -> float:
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{rounding(value / 10.0**exponent)}e{exponent}")


def advice(circuit: Circuit, wave: Waveform, room: Margins) -> str:
    """What to change in a circuit whose gain or delay is wrong, the largest cause first.

    Args:
        circuit: The circuit.
        wave: The input on which it misses.
        room: Its margins.
    """
    if defect := circuit.topology.defect(circuit):
        return f"{defect.cause} {defect.remedy}"
    if not circuit.modelled:
        return " ".join(_unmodelled_advice(circuit, room))
    sizes = _causes(circuit, wave, room)
    largest = max(sizes.values())
    ranked = sorted(sizes, key=lambda cause: -sizes[cause])
    return " ".join(cause for cause in ranked if sizes[cause] >= largest / 3)


def _unmodelled_advice(circuit: Circuit, room: Margins) -> Iterator[str]:
    """Without a model the causes cannot be ranked, so each likely one is named."""
    if not circuit.topology.has_model:
        yield (
            circuit.topology.structure_advice(circuit)
            or "Lower analog.scale if the parts are driven far past their linear range."
        )
    if circuit.spec.load_capacitance:
        yield _LOAD_ADVICE
    if circuit.has_vendor_opamps:
        yield "Check analog.opamp.pins, its supplies and its dialect."
        if room.least_gbw:
            yield f"It needs a gain-bandwidth of {_needed(room)}."
    if mu_error(circuit):
        yield _parts_advice(circuit)


def _causes(circuit: Circuit, wave: Waveform, room: Margins) -> dict[str, float]:
    """The error from each flaw, by its remedy. The flaws are taken away one at a time."""
    model, without = circuit_model(circuit).unbiased(), {_parts_advice(circuit): _variant(circuit)}
    if circuit.has_opamps:
        gbw = max(_FAST * circuit.rate, circuit.opamp.gbw)
        slow = f"The op-amps are too slow: analog.opamp.gbw needs {_needed(room)}."
        weak = "The op-amps' gain is too low: raise analog.opamp.gain."
        without |= {slow: _variant(circuit, gbw=gbw), weak: _variant(circuit, gbw=gbw, gain=1e12)}
    if remedy := circuit.topology.structure_advice(circuit):
        without[remedy] = ideal_model(circuit)
    ideal = _linear(ideal_model(circuit), wave)
    responses = (_linear(each, wave) for each in (model, *without.values()))
    return {
        cause: float(relative_errors(ideal + before - after, ideal, circuit.weights).max())
        for cause, (before, after) in zip(without, pairwise(responses), strict=True)
    }


def _needed(room: Margins) -> str:
    return f"{show_si(room.least_gbw, 'Hz')} or more" if room.least_gbw else "more"


def instability_advice(circuit: Circuit) -> str:
    cause = f"The amplifiers of the {circuit.topology.description} latch or oscillate."
    if circuit.has_vendor_opamps:
        cause = UNSTABLE
    return f"{cause} {_LOAD_ADVICE}" if circuit.spec.load_capacitance else cause


def noise_advice(circuit: Circuit) -> str:
    parts = ", choose quieter op-amps" if circuit.has_opamps else ""
    return f"Raise analog.capacitance{parts}, or {circuit.topology.larger_signal_advice()}."


def offset_advice(circuit: Circuit) -> str:
    remedy = circuit.topology.offset_remedy(circuit.spec)
    if circuit.opamp.bias_current:
        remedy += " and analog.opamp.bias_current, or raise analog.capacitance"
    if circuit.has_vendor_opamps:
        remedy = "choose an op-amp with less offset and bias current, or a larger capacitance"
    return (
        f"Offsets are large beside the signal: {remedy}; "
        f"{circuit.topology.larger_signal_advice()}; or, if the next stage blocks DC, raise "
        "limits.offset."
    )


def distortion_advice(circuit: Circuit, room: Margins) -> str:
    if not circuit.modelled:
        return (
            "Lower analog.scale if the parts clip, slew or compress. An op-amp's crossover shows "
            "less with larger resistors, and so with a smaller analog.capacitance."
        )
    target = ""
    if room.largest_swing and room.largest_swing < room.swing:
        most = circuit.scale * room.largest_swing / room.swing
        target = f" to {_to_two_digits(0.8 * most, math.floor):g}"
    return f"The parts clip, slew or compress: lower analog.scale{target}."


def _parts_advice(circuit: Circuit) -> str:
    missed = np.abs(circuit.summer.built_weights(circuit) - circuit.weights).max()
    weights = f" and the weights by up to {missed:.2g}" if missed > 1e-9 else ""
    fix = "choose a finer analog.series, or another analog.capacitance"
    if given := circuit.topology.rate_key(circuit.spec):
        fix = f"remove {given}"
    return f"The parts miss μ by {mu_error(circuit):+.2%}{weights}: {fix}."
