"""How large a filter's updates are under each rule, and the steps at which it stops settling."""

import math

import numpy as np

from gammahw.datapaths.gamma_filter import LEVEL_DECAY, learned_parameters
from gammahw.design.filter import Adapt, Rule
from gammahw.design.limits import FLOOR
from gammahw.errors import InputError
from gammahw.memories import Memory
from gammahw.memories.least_squares import Fit
from gammahw.reference.quantization import delay_factor
from gammahw.studies.adaptation.steps import octave
from gammahw.studies.records.record import Record

_LEVEL_RANGE = 2.0**-10
QUIET_BITS = 7
"""A normalised design is made to learn on a signal this many bits (42 dB) below its record."""


def least_level(record: Record) -> float:
    """The level below which a normalised step stops growing, since the input is silent."""
    peak = float(np.abs(record.input).max()) or 1.0
    return 2.0 ** octave((peak / 2 ** (QUIET_BITS + 1)) ** 2)


def rule_gain(adapt: Adapt, rule: Rule, record: Record, error: float, power: float) -> float:
    """rule(e, v) over e·v, for an error of rms `error` and a v of mean square `power`."""
    if rule == "sign-sign":
        return 1 / (error * (math.sqrt(power) or 1.0))
    level = _usual_level(record) if adapt.normalize else 1.0
    return 1 / (error * math.sqrt(level)) if rule == "sign-error" else 1 / level


def stability_limits(memory: Memory, adapt: Adapt, record: Record, start: Fit) -> dict[str, int]:
    """By key, the exponent of the step near which each thing that learns stops settling."""
    variance, values = record.scoring.variance, start.values
    # A sign rule's gain grows as its error falls; it has to serve from start to finish.
    error = math.sqrt(math.sqrt(variance * (min(start.mse, 1e6 * variance) + FLOOR * variance)))
    # The loud part sets the limits, and it need not be the part that is scored.
    parts = [
        (record.least_squares(memory), 1.0),
        (record.least_squares(memory, whole=True), record.duty),
    ]
    powers = [float(np.trace(problem.moments(values)[0])) / duty for problem, duty in parts]
    (problem, duty), taps = parts[int(np.argmax(powers))], max(powers) or 1.0
    gain = taps * rule_gain(adapt, adapt.weights, record, error, taps / (memory.order + 1))
    if not 2.0**-90 < gain < 2.0**80:
        raise InputError(
            f"an input of rms {math.sqrt(record.input_power):.3g} needs steps beyond 2^±100: "
            "rescale it, or set adapt.normalize = true"
        )
    gains = {"adapt.weight_step": gain}
    for parameter in learned_parameters(memory, adapt):
        name, scale = parameter.name, memory.gradient_scale(values, memory.gradient_form(adapt))
        # With little to learn the gradient vanishes, and its noise sets the limit instead.
        least = 0.1 * variance / memory.decay(values) ** 2
        exact = max(problem.gradient_power(values, start.weights, name) / duty, least)
        gain = exact * scale * rule_gain(adapt, adapt.rule(name), record, error, exact * scale**2)
        # A change of a parameter takes the memory's depth to reach the output.
        gains[f"adapt.{name}_step"] = gain * memory.order / memory.decay(values)
    return {key: octave(1 / (gain * delay_factor(adapt.delay))) for key, gain in gains.items()}


def _usual_level(record: Record) -> float:
    """About what `normalize` divides by: the decaying peak of the input's square."""
    starts = np.arange(0, len(record.u), round(1 / LEVEL_DECAY))
    peaks = np.maximum.reduceat(np.abs(record.input), starts)
    loud = peaks[peaks >= peaks.max() * math.sqrt(_LEVEL_RANGE)]
    return 0.5 * float(np.mean(loud**2)) or 1.0
