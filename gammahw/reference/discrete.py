"""The discrete gamma memory: tap k is G(z)^k with G = μ z⁻¹ / (1 − (1 − μ) z⁻¹).

Arrays have one row for each tap, x0 to xK, so `weights @ rows` is the filter's own response.
Frequencies are in cycles per sample and delays in samples.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Complexes, Floats
from gammahw.errors import InputError


def is_stable(mu: float) -> bool:
    """Whether the pole at 1 − μ lies strictly inside the unit circle."""
    return 0 < mu < 2


def require_stable(mu: float) -> None:
    """Refuse a μ at which the memory does not decay."""
    if not is_stable(mu):
        raise InputError(f"the memory is stable only for 0 < mu < 2, not mu = {mu}")


def depth(order: int, mu: float) -> float:
    """Mean delay of the last tap. It holds for the circuit too, with 1/RC for μ, in seconds.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
    """
    return order / mu


def resolution(order: int, mu: float) -> float:
    """Taps for each sample of depth, which comes to μ.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
    """
    return order / depth(order, mu)


def settling_samples(order: int, mu: float) -> int:
    """A length past which under 1e-9 of any kernel's absolute sum remains.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    require_stable(mu)
    return settling_at_decay(order, min(mu, 2 - mu))


def settling_at_decay(order: int, decay: float) -> int:
    """`settling_samples` of any `order` poles that lie `decay` or more inside the unit circle."""
    return math.ceil((order + 7 * math.sqrt(order) + 21) / decay)


def taps(u: ArrayLike, order: int, mu: float) -> Floats:
    """The taps for the input `u`, from rest.

    Args:
        u: The input.
        order: K, the number of stages.
        mu: μ, from 0 to 2.
    """
    from scipy.signal import lfilter

    rows = [np.asarray(u, dtype=np.float64)]
    for _ in range(order):
        rows.append(lfilter([0.0, mu], [1.0, mu - 1], rows[-1]))
    return np.array(rows)


def kernels(order: int, mu: float, samples: int) -> Floats:
    """Impulse responses: g_k[n] = C(n − 1, k − 1) μ^k (1 − μ)^(n − k) for n ≥ k.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
        samples: The length of the responses.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    require_stable(mu)
    rows = np.zeros((order + 1, samples))
    rows[0, :1] = 1
    log_factorial = np.concatenate([[0], np.cumsum(np.log(np.arange(1, max(samples, 2))))])
    for k in range(1, min(order + 1, samples)):
        if mu == 1:
            rows[k, k] = 1
            continue
        lag = np.arange(samples - k)
        log_choose = log_factorial[lag + k - 1] - log_factorial[lag] - log_factorial[k - 1]
        log_pole = math.log1p(-min(mu, 2 - mu))
        rows[k, k:] = np.exp(log_choose + k * math.log(mu) + lag * log_pole)
        if mu > 1:
            rows[k, k + 1 :: 2] *= -1
    return rows


def step_responses(order: int, mu: float, samples: int) -> Floats:
    """Responses to a unit step that starts at sample 0.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
        samples: The length of the responses.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    return np.cumsum(kernels(order, mu, samples), axis=1)


def frequency_response(order: int, mu: float, frequencies: ArrayLike) -> Complexes:
    """The complex gain of each tap.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
        frequencies: In cycles a sample.
    """
    stage = mu / (np.expm1(2j * np.pi * np.asarray(frequencies, dtype=np.float64)) + mu)
    return np.power.outer(stage, np.arange(order + 1)).T


def group_delay(order: int, mu: float, frequencies: ArrayLike) -> Floats:
    """The group delay of each tap.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
        frequencies: In cycles a sample.
    """
    turn = np.expm1(2j * np.pi * np.asarray(frequencies, dtype=np.float64))
    return np.multiply.outer(np.arange(order + 1), ((turn + 1) / (turn + mu)).real)


def peak_gains(order: int, mu: float) -> Floats:
    """Each tap's largest gain over frequency: 1 up to μ = 1, then (μ / (2 − μ))^k.

    It is also the kernel's absolute sum (its L1 gain), so it bounds the tap for any input of
    magnitude 1.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    require_stable(mu)
    with np.errstate(over="ignore"):
        return max(1.0, mu / (2 - mu)) ** np.arange(order + 1.0)


def noise_gains(order: int, mu: float) -> Floats:
    """Each kernel's sum of squares: the tap's variance for white input of variance 1.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    require_stable(mu)
    # ‖G^k‖² = (μ / (2 − μ))^k · P_(k−1)((1 + a²) / (1 − a²)) with a = 1 − μ and P Legendre's
    # polynomial. Its recurrence is carried out on the product, which stays in range.
    ratio, argument = mu / (2 - mu), (1 + (1 - mu) ** 2) / (mu * (2 - mu))
    gains = [1.0, ratio]
    for n in range(1, order):
        gains.append(ratio * ((2 * n - 1) * argument * gains[-1] - (n - 1) * ratio * gains[-2]) / n)
    return np.nan_to_num(np.array(gains[: order + 1]), nan=np.inf, posinf=np.inf)


def sensitivity_kernels(order: int, mu: float, samples: int) -> Floats:
    """Impulse responses of α_k = ∂x_k/∂μ = (k / μ)(x_k − x_(k+1)).

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.
        samples: The length of the responses.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    rows = kernels(order + 1, mu, samples)
    return np.arange(order + 1)[:, None] / mu * (rows[:-1] - rows[1:])


def sensitivity_gains(order: int, mu: float) -> Floats:
    """The bound on each α_k for any input of magnitude 1.

    Args:
        order: K, the number of stages.
        mu: μ, from 0 to 2.

    Raises:
        InputError: If the memory is not stable at `mu`.
    """
    samples = settling_samples(order + 1, mu)
    return np.abs(sensitivity_kernels(order, mu, samples)).sum(axis=1)
