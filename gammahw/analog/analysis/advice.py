"""What the accuracy target asks of a circuit's parts, and what to change when it is missed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from gammahw.analog.analysis.compare import relative_errors
from gammahw.analog.analysis.segments import Stretch, strained_stretch
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.model import Model
from gammahw.analog.solver.transient import Waveform, solve, strain
from gammahw.analog.topologies import circuit_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.sizing import ideal_model, mu_error, with_capacitance
from gammahw.analog.topologies.summing import built_weights
from gammahw.arrays import Floats
from gammahw.design.values import show_si

_FAST = 1e7
"""A gain-bandwidth, over 1/RC, that costs no accuracy."""


@dataclass(frozen=True)
class Margins:
    """Each holds when nothing else is amiss, and is None where nothing sets a bound."""

    least_gbw: float | None
    """The slowest op-amps, in Hz, that meet the target: for `buffered`, were they its buffers."""
    largest_swing: float | None
    """The largest input, in volts peak to peak, at which rails, slew and tanh meet it. The
    input itself stays within the rails of any op-amps."""
    swing: float
    """The input as it is, in volts peak to peak."""


def margins(circuit: Circuit, u: Floats, stretch: Stretch, limit: float) -> Margins:
    """Found on `stretch`, and the swing also where the record `u` strains the parts most."""
    wave, model = stretch.waveform(circuit.sample_rate, circuit.scale), circuit_model(circuit)
    whole = wave if stretch.step else Waveform(u * circuit.scale, 1 / circuit.sample_rate)
    swing, gain = float(np.ptp(whole.samples)), None
    if circuit.modelled and not model.linear:
        waves, strains = [wave], strain(model.unbiased(), whole)
        if not stretch.step and not stretch.start <= strains.argmax() < stretch.stop:
            peak = strained_stretch(circuit, u, strains)
            waves.append(peak.waveform(circuit.sample_rate, circuit.scale))
        gain = min(_largest_gain(model.unbiased(), w, circuit.weights, limit) for w in waves)
        if circuit.spec.has_opamps:
            low, high = circuit.opamp.rails
            gain = min(gain, 1 / float(max(whole.samples.min() / low, whole.samples.max() / high)))
    largest = gain * swing if gain and math.isfinite(gain) else None
    return Margins(_least_gbw(circuit, wave, limit), largest, swing)


def _linear(model: Model, wave: Waveform) -> Floats:
    return respond(model, wave.samples, wave.period)


def _variant(circuit: Circuit, topology: str | None = None, **opamp: float) -> Model:
    """The circuit with exact parts, no offsets, and other figures for its op-amps."""
    spec = circuit.spec
    changes = {
        "topology": topology or spec.topology,
        "series": None,
        "resistance": None,
        "gm": spec.gm and spec.gm.model_copy(update={"bias": None}),
        "opamp": circuit.opamp.model_copy(update={"model": None, **opamp}),
    }
    bare = replace(circuit, spec=spec.model_copy(update=changes), parts={})
    return circuit_model(with_capacitance(bare, circuit.capacitance)).unbiased()


def _least_gbw(circuit: Circuit, wave: Waveform, limit: float) -> float | None:
    buffered = circuit.spec.topology == "buffered"
    if circuit.clocked or not (buffered or circuit.spec.has_opamps):
        return None

    def response(gbw: float) -> Floats:
        return _linear(_variant(circuit, "opamp" if buffered else None, gbw=gbw, gain=1e12), wave)

    perfect = response(_FAST * circuit.rate)
    # The error is nearly inverse to the gain-bandwidth, so scaling by it converges at once.
    gbw = circuit.rate / limit
    for _ in range(6):
        ratio = relative_errors(response(gbw), perfect, circuit.weights).max() / limit
        gbw *= min(max(ratio, 0.01), 100)
        if abs(ratio - 1) < 0.01:
            break
    return _to_two_digits(gbw, math.ceil)


def _largest_gain(model: Model, wave: Waveform, weights: Floats, limit: float) -> float:
    """By how much the input could grow before the circuit departs that far from its linear self."""
    linear = _linear(model, wave)

    def good(gain: float) -> bool:
        driven = solve(model, Waveform(wave.samples * gain, wave.period)) / gain
        return bool(relative_errors(driven, linear, weights).max() <= limit)

    strained = strain(model, wave, soft_limit=math.sqrt(limit)).max()
    if not strained:
        return math.inf
    low, high = 1 / strained, 8 / strained
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if good(middle) else (low, middle)
    return float(low)


def _to_two_digits(value: float, rounding: Callable[[float], int]) -> float:
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{rounding(value / 10.0**exponent)}e{exponent}")


def advice(circuit: Circuit, wave: Waveform, limit: float, room: Margins) -> str:
    """What to change in a circuit that misses `limit`."""
    spec = circuit.spec
    parts = f" {_parts_advice(circuit)}" if mu_error(circuit) else ""
    if spec.topology == "passive" and circuit.order > 1 and spec.taper == 1:
        return (
            "An untapered passive ladder is no gamma memory: each stage loads the one before. "
            'Use analog.topology = "opamp" or "buffered", or set analog.taper.'
        )
    if not circuit.modelled:
        return (
            "Check analog.opamp.pins, rails and dialect, and lower analog.scale if the op-amp "
            f"clips or slews. It needs a gain-bandwidth of {_needed(room)}.{parts}"
        )
    sizes = _causes(circuit, wave, room)
    largest = max(sizes.values())
    if largest < limit / 4 and not circuit_model(circuit).linear:
        return _overdriven(circuit, room)  # on a peak that averaging hid
    ranked = sorted(sizes, key=lambda cause: -sizes[cause])
    return " ".join(cause for cause in ranked if sizes[cause] >= largest / 3)


def _causes(circuit: Circuit, wave: Waveform, room: Margins) -> dict[str, float]:
    """The error from each flaw, by its remedy. The flaws are taken away one at a time."""
    spec, model = circuit.spec, circuit_model(circuit)
    offset = "analog.gm.offset" if spec.gm and spec.gm.offset else "analog.opamp.offset"
    without = {
        _overdriven(circuit, room): model,
        f"Offsets are large beside the taps' swing: lower {offset}, or raise analog.scale if "
        "there is room.": model.unbiased(),
        _parts_advice(circuit): _variant(circuit),
    }
    if spec.has_opamps:
        gbw = max(_FAST * circuit.rate, circuit.opamp.gbw)
        slow = f"The op-amps are too slow: analog.opamp.gbw needs {_needed(room)}."
        weak = "The op-amps' gain is too low: raise analog.opamp.gain."
        without |= {slow: _variant(circuit, gbw=gbw), weak: _variant(circuit, gbw=gbw, gain=1e12)}
    if spec.topology == "passive":
        loading = 'The stages still load each other: raise analog.taper, or use "opamp".'
        without[loading] = ideal_model(circuit)
    ideal = _linear(ideal_model(circuit), wave)
    responses = chain([solve(model, wave)], (_linear(better, wave) for better in without.values()))
    return {
        cause: float(relative_errors(ideal + before - after, ideal, circuit.weights).max())
        for cause, (before, after) in zip(without, pairwise(responses), strict=True)
    }


def _needed(room: Margins) -> str:
    return f"{show_si(room.least_gbw, 'Hz')} or more" if room.least_gbw else "more"


def _overdriven(circuit: Circuit, room: Margins) -> str:
    target = ""
    if room.largest_swing and room.largest_swing < room.swing:
        most = circuit.scale * room.largest_swing / room.swing
        target = f" to {_to_two_digits(0.8 * most, math.floor):g}"
    return f"The parts clip, slew or compress: lower analog.scale{target}."


def _parts_advice(circuit: Circuit) -> str:
    missed = np.abs(built_weights(circuit) - circuit.weights).max()
    weights = f" and the weights by up to {missed:.2g}" if missed > 1e-9 else ""
    spec = circuit.spec
    given = "analog.resistance" if spec.resistance else "analog.gm.bias"
    fix = (
        f"remove {given}"
        if spec.resistance or (spec.gm and spec.gm.bias)
        else "choose a finer analog.series, or another analog.capacitance"
    )
    return f"The parts miss μ by {mu_error(circuit):+.2%}{weights}: {fix}."
