"""The MSDNN paper's smoothing term, and its counts of weights."""

import math

import numpy as np

from gammahw.design.training import SmoothingRule
from gammahw.networks.units import Array


def roughness(weight: Array) -> float:
    """D = Σ (w0 − w1)² / 2 over neighbours in time, for weights shaped (units, fan-in, inputs)."""
    return float((np.diff(weight, axis=1) ** 2).sum() / 2)


def smoothing_step(weight: Array, rule: SmoothingRule) -> Array:
    """The change of the weights for γ = 1.

    "gradient" is −∂D/∂w. "printed" is the paper's Δw0 = w1 (w1² − w0²), Δw1 = w0 (w0² − w1²),
    which turns each pair without shrinking it and is stable only for γ (w0² + w1²) < 1.
    """
    w0, w1 = weight[:, :-1], weight[:, 1:]
    step = np.zeros_like(weight)
    if rule == "gradient":
        step[:, :-1] += w1 - w0
        step[:, 1:] += w0 - w1
    else:
        step[:, :-1] += w1 * (w1**2 - w0**2)
        step[:, 1:] += w0 * (w0**2 - w1**2)
    return step


def paper_weights(features: int, frames: int, decimation: int) -> float:
    """W_A = N l (1 + log_l L), which counts no weights across features."""
    return features * decimation * (1 + math.log2(frames) / math.log2(decimation))


def static_weights(features: int, frames: int, width: int, layers: int) -> int:
    """W_B = L N m + (M − 1) m², for a static net over the same frames."""
    return frames * features * width + (layers - 1) * width**2
