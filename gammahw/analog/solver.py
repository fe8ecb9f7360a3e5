"""The built-in solver: a model's response to a piecewise-linear input."""

from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.limited import integrate
from gammahw.analog.linear import respond, response_pieces
from gammahw.analog.model import Model
from gammahw.arrays import Floats

CLEAR = 0.85
"""Parts that stay below this share of their hard limits at every sample are taken as linear."""


@dataclass(frozen=True, eq=False)
class Waveform:
    """Evenly spaced samples in volts, joined by straight lines. The first is at time 0."""

    samples: Floats
    period: float

    @property
    def duration(self) -> float:
        return (len(self.samples) - 1) * self.period


def solve(model: Model, wave: Waveform, *, finer: int = 1) -> Floats:
    """Every signal at the sample instants, shaped (..., signals, samples).

    The run starts at the first sample's operating point. It is exact while no part is at a limit.
    Otherwise it takes time steps, which `finer` divides.
    """
    if stays_linear(model, wave):
        return respond(model, wave.samples, wave.period)
    return integrate(model, wave.samples, wave.period, finer)


def stays_linear(model: Model, wave: Waveform) -> bool:
    return model.linear or (not model.soft.any() and strain(model, wave).max() < CLEAR)


def strain(model: Model, wave: Waveform, *, soft_limit: float = 1.0) -> Floats:
    """At each sample, the largest share of a rail or slew rate that a linear response needs.

    A tanh counts as a limit at `soft_limit` times its knee.
    """
    size = model.a.shape[-1]
    slew = model.slew * np.where(model.soft, soft_limit, 1.0)
    limited = np.isfinite(model.slew).reshape(-1, size).any(axis=0)
    slopes = (model.a / slew[..., None])[..., limited, :]
    states = np.broadcast_to(np.eye(size)[limited], slopes.shape)

    def rows(column: Floats) -> Floats:
        part = (column / slew)[..., limited]
        return np.concatenate([part, np.zeros_like(part)], axis=-1)

    watched = replace(
        model, c=np.concatenate([slopes, states], axis=-2), d=rows(model.b), level=rows(model.drift)
    )
    count = int(limited.sum())
    high = np.r_[np.ones(count), 1 / model.rails[limited, 1]][:, None]
    low = np.r_[-np.ones(count), 1 / model.rails[limited, 0]][:, None]
    shares = (
        np.maximum(piece * high, piece * low).reshape(-1, piece.shape[-1]).max(axis=0)
        for piece in response_pieces(watched, wave.samples, wave.period)
    )
    return np.concatenate(list(shares))
