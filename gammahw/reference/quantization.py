"""What rounding does to the gamma filter, in closed form. Tap figures are in the taps' LSB."""

import math

import numpy as np

from gammahw.arrays import Floats
from gammahw.graph.formats import Rounding
from gammahw.reference.discrete import noise_gains
from gammahw.reference.wiener import Problem

MEAN_ERROR: dict[Rounding, float] = {"floor": -0.5, "ceil": 0.5}
"""The mean of a rounding's error, in LSB, where that is not 0."""


def error_variance(rounding: Rounding) -> float:
    """The variance of a rounding's error in LSB², where what it rounds spans several LSB."""
    return {"stochastic": 1 / 6, "toward-zero": 1 / 3}.get(rounding, 1 / 12)


def matched_curvature(order: int, mu: float, last_weight: float, input_power: float) -> float:
    """H in MSE ≈ least + H·(μ − best)², for white input and a plant that the filter can match.

    The weights follow μ, so only the part of the gradient that they cannot cancel counts.
    """
    return input_power * (order * last_weight) ** 2 / (mu * (2 - mu) ** (2 * order + 1))


def curvature(problem: Problem, mu: float) -> float:
    """The same H for any signal: half of the Wiener profile's second derivative at `mu`."""
    step = 1e-3 * min(mu, 2 - mu)
    return (problem.solve(mu + step).slope - problem.solve(mu - step).slope) / (4 * step)


def floor_bias(lsb: float, step: float, curvature: float) -> float:
    """Where a floor leaves μ: each update loses half an LSB, which step·H·δ must make up."""
    return float(-lsb / (2 * step * curvature))


def tap_bias(order: int, mu: float, rounding: Rounding) -> Floats:
    """The mean error of x0 to xK: each stage holds its mean rounding error over μ."""
    return np.arange(order + 1) * MEAN_ERROR.get(rounding, 0.0) / mu + 0.0


def dead_band(order: int, mu: float, rounding: Rounding) -> Floats:
    """How far x0 to xK can rest from a constant input: a smaller gap gives an increment of 0."""
    if rounding == "stochastic":
        return np.zeros(order + 1)
    gap = math.floor(0.5 / mu) if rounding.startswith("half") else math.ceil(1 / mu) - 1
    return np.arange(order + 1.0) * gap


def tap_noise(order: int, mu: float, rounding: Rounding, *, feedback: bool = False) -> Floats:
    """The rms of the taps' rounding noise, if every increment spans several LSB.

    Noise that enters a stage reaches the tap j stages on through G^(j+1) / μ. Error feedback
    differences it first. Small increments make the error depend on the signal, and so larger.
    """
    variance = error_variance(rounding)
    gains = noise_gains(order, mu)
    if feedback:
        # (1 − z⁻¹)·G^j / μ is G^(j−1) − G^j, a sample later.
        frequencies = np.exp(2j * np.pi * (np.arange(1 << 14) + 0.5) / (1 << 15))
        stage = mu / (frequencies - 1 + mu)
        powers = np.abs(stage) ** (2 * np.arange(order)[:, None]) * np.abs(1 - stage) ** 2
        return np.sqrt(variance * np.r_[0.0, np.cumsum(powers.mean(axis=1))])
    return np.sqrt(variance * np.r_[0.0, np.cumsum(gains[1:])]) / mu


def delay_factor(delay: int) -> float:
    """By how much updates that lag this many samples lower the limit of a step."""
    return 1 + delay / 4


def weight_step_limit(tap_power: float, delay: int) -> float:
    """A safe bound on the weights' LMS step, for Gaussian taps whose mean squares sum to
    `tap_power`. A delay of 4 halves it."""
    return 2 / (3 * tap_power * delay_factor(delay))


def mu_step_limit(order: int, mu: float, gradient_power: float, delay: int) -> float:
    """A safe bound on μ's LMS step. A change of μ takes the memory's depth to reach the output,
    which makes this K/μ times tighter than the usual bound."""
    return min(mu, 2 - mu) / (order * gradient_power * delay_factor(delay))
