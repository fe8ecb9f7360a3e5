"""What the accuracy target asks of a circuit's parts, and what to change when it is missed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.analog.circuit import Circuit
from gammahw.analog.compare import relative_errors
from gammahw.analog.linear import respond
from gammahw.analog.model import Model
from gammahw.analog.sizing import ideal_model, mu_error, with_capacitance
from gammahw.analog.solver import Waveform, solve, strain
from gammahw.analog.topologies import circuit_model
from gammahw.analog.topologies.summing import built_weights
from gammahw.arrays import Floats
from gammahw.design.values import show_si


@dataclass(frozen=True)
class Margins:
    """Each holds when nothing else is amiss, and is None where nothing sets a bound."""

    least_gbw: float | None
    """The slowest op-amps, in Hz, that meet the target: for `buffered`, were they its buffers."""
    largest_swing: float | None
    """The largest input, in volts peak to peak, at which rails, slew and tanh meet it."""
    swing: float
    """The input of the stretch that these were found on, in volts peak to peak."""


def margins(circuit: Circuit, wave: Waveform, limit: float) -> Margins:
    swing = float(np.ptp(wave.samples))
    gain = _largest_gain(circuit, wave, limit) if circuit.modelled else None
    return Margins(_least_gbw(circuit, wave, limit), gain and gain * swing, swing)


def _linear(model: Model, wave: Waveform) -> Floats:
    return respond(model, wave.samples, wave.period)


def _variant(circuit: Circuit, topology: str | None = None, **opamp: Any) -> Circuit:
    """The circuit with exact R and C, and other op-amps."""
    changes = {"series": None, "resistance": None, "topology": topology or circuit.spec.topology}
    changes["opamp"] = circuit.opamp.model_copy(update={"model": None, **opamp})  # type: ignore[assignment]
    bare = replace(circuit, spec=circuit.spec.model_copy(update=changes), parts={})
    return with_capacitance(bare, float(circuit.parts["capacitance"][0]))


def _least_gbw(circuit: Circuit, wave: Waveform, limit: float) -> float | None:
    buffered = circuit.spec.topology == "buffered"
    if circuit.clocked or not (buffered or circuit.spec.has_opamps):
        return None

    def response(gbw: float) -> Floats:
        trial = _variant(circuit, "opamp" if buffered else None, gbw=gbw, gain=1e12, offset=0.0)
        return _linear(circuit_model(trial), wave)

    perfect = response(1e7 * circuit.rate)
    # The error is nearly inverse to the gain-bandwidth, so scaling by it converges at once.
    gbw = circuit.rate / limit
    for _ in range(6):
        ratio = relative_errors(response(gbw), perfect, circuit.weights).max() / limit
        gbw *= min(max(ratio, 0.01), 100)
        if abs(ratio - 1) < 0.01:
            break
    return _to_two_digits(gbw, math.ceil)


def _largest_gain(circuit: Circuit, wave: Waveform, limit: float) -> float | None:
    """By how much the input could grow before the circuit departs that far from its linear self."""
    model = circuit_model(circuit).unbiased()
    if model.linear:
        return None
    linear = _linear(model, wave)

    def good(gain: float) -> bool:
        driven = solve(model, Waveform(wave.samples * gain, wave.period)) / gain
        return bool(relative_errors(driven, linear, circuit.weights).max() <= limit)

    strained = strain(model, wave, soft_limit=math.sqrt(limit)).max()
    if not strained:
        return None
    low, high = 1 / strained, 8 / strained
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if good(middle) else (low, middle)
    return float(low)


def _to_two_digits(value: float, rounding: Callable[[float], int]) -> float:
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{rounding(value / 10.0**exponent)}e{exponent}")


def advice(circuit: Circuit, wave: Waveform, limit: float, room: Margins) -> str:
    """What to change in a circuit that misses `limit`: the causes of its error, largest first."""
    spec = circuit.spec
    if spec.topology == "passive":
        if spec.taper == 1 and circuit.order > 1:
            return (
                "An untapered passive ladder is no gamma memory: each stage loads the one before. "
                'Use analog.topology = "opamp" or "buffered", or set analog.taper.'
            )
        if circuit.order > 1:
            loading = 'The stages still load each other: raise analog.taper, or use "opamp".'
            return f"{loading} {_parts_advice(circuit) if mu_error(circuit) else ''}".strip()
    needed = f"{show_si(room.least_gbw or 0.0, 'Hz')} or more" if room.least_gbw else "more"
    if not circuit.modelled:
        return (
            f"The op-amp needs a gain-bandwidth of {needed}. Check analog.opamp.pins and "
            "analog.opamp.rails against its data sheet, and lower analog.scale if it clips or "
            f"slews. {_parts_advice(circuit) if mu_error(circuit) else ''}"
        ).strip()
    model = circuit_model(circuit)
    ideal, linear = _linear(ideal_model(circuit), wave), _linear(model, wave)
    centred = _linear(model.unbiased(), wave)
    exact = fast = perfect = _linear(circuit_model(_variant(circuit)).unbiased(), wave)
    if spec.has_opamps:
        quick = {"gbw": 1e7 * circuit.rate, "offset": 0.0}
        fast = _linear(circuit_model(_variant(circuit, None, **quick)).unbiased(), wave)
    if spec.gm is not None and spec.gm.bias is not None and not spec.has_opamps:
        exact = fast = perfect = ideal
    offset = "analog.gm.offset" if spec.gm and spec.gm.offset else "analog.opamp.offset"
    lower = ""
    if room.largest_swing and room.largest_swing < room.swing:
        scale = _to_two_digits(0.8 * circuit.scale * room.largest_swing / room.swing, math.floor)
        lower = f" to {scale:g}"
    causes = {
        f"The parts clip, slew or compress: lower analog.scale{lower}.": solve(model, wave)
        - linear,
        f"Offsets are large beside the taps' swing: lower {offset}, or raise analog.scale if "
        "there is room.": linear - centred,
        _parts_advice(circuit): centred - exact,
        f"The op-amps are too slow: analog.opamp.gbw needs {needed}.": perfect - fast,
        "The op-amps' gain is too low: raise analog.opamp.gain." if spec.has_opamps else "": fast
        - ideal,
    }
    sizes = {
        text: relative_errors(ideal + error, ideal, circuit.weights).max()
        for text, error in causes.items()
        if text
    }
    ranked = sorted(sizes, key=lambda text: -sizes[text])
    if sizes[ranked[0]] < limit / 4 and not model.linear:
        return next(iter(causes))  # it happens on a peak outside this stretch
    return " ".join(text for text in ranked if sizes[text] >= sizes[ranked[0]] / 3)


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
