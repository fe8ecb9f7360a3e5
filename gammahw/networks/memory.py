"""Gamma stages over whole sequences shaped (runs, frames, channels), with a μ for each channel."""

import numpy as np

from gammahw.networks.units import Array
from gammahw.recurrence import prefix_scan, squarings


def leak(drive: Array, mu: Array) -> Array:
    """s[t] = (1 − μ) s[t − 1] + drive[t], from rest.

    Each pass doubles the span of the past that is summed, until its weight is below rounding.
    """
    state, pole = drive.copy(), (1 - mu).astype(drive.dtype)
    negligible = float(np.finfo(drive.dtype).eps) / 4
    powers = squarings(pole, product=np.multiply, negligible=negligible)
    prefix_scan(state, powers, product=np.multiply)
    return state


def delayed(frames: Array) -> Array:
    """The frames one step later, with zeros first."""
    later = np.zeros_like(frames)
    later[:, 1:] = frames[:, :-1]
    return later


def taps(frames: Array, mu: Array, order: int) -> Array:
    """Taps 0 to `order` (Eq. 51), shaped (runs, frames, order + 1, channels)."""
    stages = [frames]
    for _ in range(order):
        stages.append(leak(mu * delayed(stages[-1]), mu))
    return np.stack(stages, axis=2)


def sensitivities(x: Array, mu: Array) -> Array:
    """α = ∂x/∂μ for the taps `x` of a constant μ, where Eq. 105 sums to (k/μ)(x_k − x_{k+1})."""
    beyond = leak(mu * delayed(x[:, :, -1]), mu)
    following = np.concatenate([x[:, :, 1:], beyond[:, :, None]], axis=2)
    return (x - following) * (np.arange(x.shape[2], dtype=x.dtype)[:, None] / mu)
