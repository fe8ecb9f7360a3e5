"""The continuous gamma memory: tap k is (rate / (s + rate))^k, where rate = 1/RC.

Arrays have one row for each tap, x0 to xK. Times are in seconds and frequencies in hertz.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Complexes, Floats
from gammahw.reference.discrete import depth, resolution

__all__ = [
    "bandwidths", "depth", "frequency_response", "group_delay", "is_stable", "kernels",
    "noise_bandwidths", "resolution", "step_responses",
]  # fmt: skip


def is_stable(rate: float) -> bool:
    """Whether the pole at −rate lies strictly in the left half-plane."""
    return 0 < rate < math.inf


def kernels(order: int, rate: float, times: ArrayLike) -> Floats:
    """Impulse responses: g_k(t) = rate^k t^(k−1) e^(−rate·t) / (k − 1)! for t ≥ 0.

    Row 0 is zero: the Dirac impulse of x0 has no samples.

    Args:
        order: K, the number of stages.
        rate: 1/RC, per second.
        times: In seconds.
    """
    scaled = rate * np.asarray(times, dtype=np.float64)
    logarithm = np.log(np.where(scaled > 0, scaled, 1.0))
    rows = np.zeros((order + 1, *scaled.shape))
    for k in range(1, order + 1):
        value = rate * np.exp((k - 1) * logarithm - np.abs(scaled) - math.lgamma(k))
        rows[k] = np.where(scaled >= 0 if k == 1 else scaled > 0, value, 0.0)
    return rows


def step_responses(order: int, rate: float, times: ArrayLike) -> Floats:
    """Responses to a unit step at t = 0: the regularised incomplete gamma function.

    Args:
        order: K, the number of stages.
        rate: 1/RC, per second.
        times: In seconds.
    """
    step = np.asarray(times, dtype=np.float64) >= 0
    # Each stage's output lags its input by its own slope over the rate.
    return np.maximum(step - np.cumsum(kernels(order, rate, times), axis=0) / rate, 0.0)


def frequency_response(order: int, rate: float, frequencies: ArrayLike) -> Complexes:
    """The complex gain of each tap.

    Args:
        order: K, the number of stages.
        rate: 1/RC, per second.
        frequencies: In hertz.
    """
    stage = rate / (rate + 2j * np.pi * np.asarray(frequencies, dtype=np.float64))
    return np.power.outer(stage, np.arange(order + 1)).T


def group_delay(order: int, rate: float, frequencies: ArrayLike) -> Floats:
    """The group delay of each tap.

    Args:
        order: K, the number of stages.
        rate: 1/RC, per second.
        frequencies: In hertz.
    """
    scaled = 2 * np.pi * np.asarray(frequencies, dtype=np.float64) / rate
    return np.multiply.outer(np.arange(order + 1), 1 / (rate * (1 + scaled**2)))


def bandwidths(order: int, rate: float) -> Floats:
    """The frequency at which each tap has half its power; infinite for x0.

    Args:
        order: K, the number of stages.
        rate: 1/RC, per second.
    """
    corners = np.sqrt(np.expm1(math.log(2) / np.arange(1, order + 1)))
    return np.concatenate([[np.inf], rate / (2 * np.pi) * corners])


def noise_bandwidths(order: int, rate: float) -> Floats:
    """Each tap's variance for white input of one-sided density 1; infinite for x0.

    Args:
        order: K, the number of stages.
        rate: 1/RC, per second.
    """
    fractions = [math.comb(2 * k, k) / 4**k for k in range(order)]
    return np.concatenate([[np.inf], rate / 4 * np.array(fractions)])
