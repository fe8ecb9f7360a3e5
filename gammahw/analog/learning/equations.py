"""The learning circuit and its differential equations. Time is counted in samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gammahw.arrays import Floats

CLAMP = 1.0
"""The rate at which μ may close in on a limit, so that it never passes one."""


class Integrators(NamedTuple):
    """Each follows dv/dt = rate · (product + offset − leak · v). A rate of 0 freezes it."""

    weight_rate: float
    mu_rate: float
    weight_offset: float = 0.0
    mu_offset: float = 0.0
    weight_leak: float = 0.0
    mu_leak: float = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Learner:
    """The circuit, where it starts, and the signals in volts, joined by straight lines.

    The desired signal is `d` plus the output of the plant, an ideal gamma filter on the same
    input. Its `plant_weights` are empty if there is none.
    """

    sample_rate: float
    weights: tuple[float, ...]
    mu: float
    mu_limits: tuple[float, float]
    integrators: Integrators
    plant_mu: float = 1.0
    plant_weights: tuple[float, ...] = ()
    u: Floats
    d: Floats

    @property
    def order(self) -> int:
        return len(self.weights) - 1

    @property
    def identifies(self) -> bool:
        """μ adapts, and has a true value: that of a plant of the same order."""
        used = np.flatnonzero(self.plant_weights)
        return bool(self.integrators.mu_rate and len(used) and used[-1] == self.order)

    @property
    def start(self) -> list[float]:
        """The weights and μ, then the taps x1 to x(K+1) and those of the plant, at rest."""
        taps = self.order + 1 + len(self.plant_weights[1:])
        return [*self.weights, self.mu, *[float(self.u[0])] * taps]

    def pace(self, mu: float, weight_rate: float) -> float:
        """About the fastest rate in the circuit, while μ stays below `mu`."""
        plant = self.plant_mu if self.plant_weights else 0.0
        return max(mu, plant, weight_rate * float(np.mean(self.u**2)))

    def substeps(self, weight_rate: float) -> int:
        """Steps in a sample for the Runge-Kutta method, wherever μ goes."""
        return math.ceil(4 * max(self.pace(self.mu_limits[1], 2 * weight_rate), 1.0))


def slopes(
    learner: Learner,
    integrators: Sequence[Any],
    state: Sequence[Any],
    u: Any,
    d: Any,
    clip: Callable[[Any, Any, Any], Any],
) -> list[Any]:
    """The rate of change of each state, for any kind of number that `clip` takes.

    The extra tap gives the gradient: μ · ∂x_k/∂μ = k · (x_k − x_(k+1)).
    """
    weight_rate, mu_rate, weight_offset, mu_offset, weight_leak, mu_leak = integrators
    count = len(learner.weights)
    weights, mu = state[:count], state[count]
    taps, plant = [u, *state[count + 1 : 2 * count + 1]], [u, *state[2 * count + 1 :]]
    drops = [before - after for before, after in pairwise(taps)]
    error = d
    for weight, tap in zip(learner.plant_weights, plant, strict=False):
        error = error + tap * weight
    for weight, tap in zip(weights, taps, strict=False):
        error = error - tap * weight
    gradient = weights[1] * drops[1]
    for k in range(2, count):
        gradient = gradient + weights[k] * drops[k] * float(k)
    push = mu_rate * (error * gradient + mu_offset - mu_leak * mu)
    low, high = learner.mu_limits
    return [
        *[
            weight_rate * (error * tap + weight_offset - weight_leak * weight)
            for weight, tap in zip(weights, taps, strict=False)
        ],
        clip(push, (mu - low) * -CLAMP, (mu - high) * -CLAMP),
        *[mu * drop for drop in drops],
        *[(before - after) * learner.plant_mu for before, after in pairwise(plant)],
    ]
