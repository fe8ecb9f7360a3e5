"""The fewest fraction bits that each signal should have, from a model of its rounding noise.

The model assumes rounding to nearest. Fixed-point runs add what bias and dead bands need.
"""

import math

import numpy as np

from gammahw.design import Design, adapts
from gammahw.design.filter import Adapt, Rule
from gammahw.design.limits import FLOOR
from gammahw.reference.discrete import noise_gains
from gammahw.reference.laguerre import laguerre_coefficients
from gammahw.studies.derive.choice import octave
from gammahw.studies.derive.reach import Reach
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.scales import QUIET_BITS, rule_gain

_SHARE = 0.05
"""Of the noise that a check allows, what one signal may add."""
_FOLLOW_THE_LEVEL = ("input", "desired", "tap", "sensitivity", "output", "error", "gradient")


def output_power(record: Record, at: Reach) -> float:
    """What the output's noise is held against."""
    if record.d is not None:
        return record.scoring.variance
    power = at.power(np.append(at.weights, 0.0))
    mean = laguerre_coefficients(at.weights, at.mu) @ record.whole.means(at.mu)
    return max(power - float(mean) ** 2 * bool(np.ptp(record.u)), 1e-6 * power)


def least_fractions(design: Design, record: Record, at: Reach) -> dict[str, int]:
    """Fraction bits by signal, for the filter `at` with tap products over the whole record."""
    adapt, order, mu = design.adapt or Adapt(), record.order, at.mu
    allowed = _SHARE * 10 ** (-design.limits.sqnr / 10)
    powers = record.tap_variances(mu)
    error_power = at.mse + FLOOR * record.scoring.variance
    budget = _SHARE * 10 ** (-design.limits.output / 10)
    budget *= output_power(record, at) or float(powers[0])
    if record.d is not None:
        loss = design.limits.adaptation if adapts(design) else design.limits.validation
        budget = min(10 * budget, _SHARE * (10 ** (min(loss, 3) / 10) - 1) * error_power)

    def fraction(*gains: float) -> int:
        """Bits for which rounding noise, times the largest of `gains`, stays under 1."""
        return -octave(math.sqrt(12 / max(*gains, 1e-200)))

    # Noise that enters stage j reaches tap k through G^(k − j + 1) / μ.
    gains = noise_gains(order, mu)
    onward = np.array([np.r_[0, at.weights[j:], np.zeros(j - 1)] for j in range(1, order + 1)])
    to_output = float(np.sum(laguerre_coefficients(onward.T, mu) ** 2)) / mu**2
    to_taps = float(np.max(np.cumsum(gains[1:]) / powers[1:])) / mu**2
    through = float(np.sum(laguerre_coefficients(at.weights, mu) ** 2))
    rises = np.eye(order + 2)[:-1] - np.eye(order + 2)[1:]
    drops = np.array([at.power(rise) for rise in rises])
    mu_to_taps = float(np.max(np.arange(order + 1) ** 2 * drops / powers)) / mu**2

    # A coefficient's error does not average out, so its worst case counts: 3 times the mean.
    fractions = {
        "input": fraction(through / budget, float(np.max(gains / powers)) / allowed),
        "tap": fraction(to_output / budget, to_taps / allowed),
        "weight_operand": fraction(2 * float(at.tap_powers.sum()) / budget),
        "mu_operand": max(
            fraction(3 * at.gradient_power("ladder") / budget, 3 * mu_to_taps / allowed),
            -octave(min(adapt.mu_min or mu, 2 - (adapt.mu_max or mu), mu / 16)),
        ),
        **dict.fromkeys(("desired", "output", "error"), fraction(1 / budget)),
        "gradient": -octave(math.sqrt(at.gradient_power(adapt.gradient)) / 16 or 1.0),
        "sensitivity": -octave(math.sqrt(drops[drops >= 1e-12 * drops.max()].min()) / 8 or 1.0),
        "level": 10 - octave(adapt.level_min or 1.0),
    }

    if adapt.normalize:
        fractions |= {name: fractions[name] + QUIET_BITS for name in _FOLLOW_THE_LEVEL}

    def register(operand: str, rule: Rule, step: float | None, power: float) -> int:
        """Bits that keep a usual update from being rounded away."""
        if not design.adapt or rule == "off" or step is None:
            return fractions[operand]
        error = math.sqrt(error_power)
        update = step * error * math.sqrt(power) * rule_gain(adapt, rule, record, error, power)
        coarsest = {"lms": 2 * update, "sign-error": update / 2, "sign-sign": step}[rule]
        return max(fractions[operand], -octave(coarsest or step))

    weakest, slope = float(powers.min()), at.gradient_power(adapt.gradient)
    return fractions | {
        "weight": register("weight_operand", adapt.weights, adapt.weight_step, weakest),
        "mu": register("mu_operand", adapt.mu, adapt.mu_step, slope),
    }
