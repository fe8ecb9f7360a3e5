"""The adaptive gamma filter in plain NumPy, written apart from the graph in order to check it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.filter import FROZEN, Rule
from gammahw.errors import InputError

_RULES: dict[Rule, Callable[[float, Any, int], Any]] = {
    "lms": lambda error, value, octave: error * value / 2.0**octave,
    "sign-error": lambda error, value, octave: np.sign(error) * value / 2.0 ** (octave // 2),
    "sign-sign": lambda error, value, octave: np.sign(error) * np.sign(value),
    "off": lambda error, value, octave: 0.0,
}


def adaptive_filter(design: Design, u: ArrayLike, d: ArrayLike | None = None) -> dict[str, Floats]:
    """Run a complete design in floating point, one sample at a time, less its offsets.

    Returns `output`, `error`, `gradient`, `mu`, and `x` and `w` with a column for each tap, all
    as they are before each sample's update.

    Args:
        design: The filter.
        u: The input.
        d: The desired signal, if there is one.

    Raises:
        InputError: If the design is a network, or lacks μ, the weights or the steps.
    """
    memory = design.require_filter("the reference filter")
    if memory.memory != "gamma" or memory.bulk_delay:
        raise InputError("the reference filter is the gamma filter, with no bulk delay")
    adapt = design.adapt or FROZEN
    weight_step = 0.0 if adapt.weights == "off" else adapt.weight_step
    mu_step = 0.0 if adapt.mu == "off" else adapt.mu_step
    if memory.mu is None or memory.weights is None or weight_step is None or mu_step is None:
        raise InputError("the reference filter needs filter.mu, filter.weights and the steps")
    inputs = np.asarray(u, dtype=np.float64) - (design.signal.offset or 0.0)
    targets = np.zeros_like(inputs)
    if d is not None:
        targets += np.asarray(d, dtype=np.float64) - (design.signal.desired_offset or 0.0)

    order, samples = memory.order, len(inputs)
    mu, w = memory.mu, np.array(memory.weights)
    level, octave = 0.0, 0
    x, alpha = np.zeros(order + 2), np.zeros(order + 1)
    output, error, gradient, mus = np.zeros((4, samples))
    taps, weights = np.zeros((2, samples, order + 1))
    k = np.arange(order + 1) * (
        np.arange(order + 1) == order if adapt.gradient == "last-tap" else 1
    )
    for n in range(samples):
        x[0] = inputs[n]
        fall = x[:-1] - x[1:]
        taps[n], weights[n], mus[n] = x[:-1], w, mu
        output[n] = w @ x[:-1]
        error[n] = targets[n] - output[n]
        gradient[n] = w @ (alpha if adapt.gradient == "ladder" else k * fall)

        alpha[1:] += mu * (alpha[:-1] - alpha[1:]) + fall[:-1]
        x[1:] += mu * fall
        if adapt.normalize:
            earlier, level = level, max(x[0] ** 2, level - level / 1024)
            octave = math.frexp(max(earlier if adapt.delay else level, adapt.level_min or 0))[1] - 1
        w = w * (1 - (adapt.leakage or 0.0))
        if (then := n - adapt.delay) >= 0:
            w = w + weight_step * _RULES[adapt.weights](error[then], taps[then], octave)
            mu += mu_step * _RULES[adapt.mu](error[then], gradient[then], octave)
            mu = min(max(mu, adapt.mu_min or -np.inf), adapt.mu_max or np.inf)
    return {
        "output": output, "error": error, "gradient": gradient, "mu": mus, "x": taps, "w": weights,
    }  # fmt: skip
