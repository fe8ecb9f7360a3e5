"""The built-in solver: a model's response to a piecewise-linear input."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.solver.limited import integrate
from gammahw.analog.solver.linear import respond, response_pieces
from gammahw.analog.solver.model import StateSpace
from gammahw.arrays import Floats

CLEAR = 0.85
"""Parts that stay below this fraction of their hard limits at every sample are taken as linear."""
STEP = 0.02
"""The time step in time constants. Each stage then errs by about STEP² / 12."""
_AT_REST = 0.01


@dataclass(frozen=True, eq=False)
class Waveform:
    """Evenly spaced samples in volts, joined by straight lines. The first is at time 0."""

    samples: Floats
    period: float

    @property
    def times(self) -> Floats:
        return np.arange(len(self.samples), dtype=np.float64) * self.period

    @property
    def duration(self) -> float:
        return (len(self.samples) - 1) * self.period


def resting_level(u: Floats, start: int, depth: float) -> float:
    """The input at whose operating point a run from `start` begins.

    A memory that began at one sample of a noisy record would decay from it, and that start-up would
    count as signal. So unless the record is at rest there, this is its mean over one `depth`.
    """
    first = max(start - math.ceil(depth), 0)
    near = u[first : first + math.ceil(depth)]
    if len(near) < 2 or np.ptp(u[start : start + 4]) <= _AT_REST * np.ptp(near):
        return float(u[start])
    is_step = start == 0 and not np.ptp(near[1:])
    return float(u[start] if is_step else near.mean())


def solve(model: StateSpace, wave: Waveform, *, finer: int = 1) -> Floats:
    """Every signal at the sample instants, shaped (..., signals, samples).

    The run starts at the first sample's operating point. It is exact while no part is at a limit,
    and otherwise takes time steps.

    Args:
        model: The equations, of one circuit or a batch.
        wave: The input, in volts.
        finer: Divides the time step.
    """
    if stays_linear(model, wave):
        return respond(model, wave.samples, wave.period)
    return integrate(model, wave.samples, wave.period, substeps(model, wave) * finer)


def substeps(model: StateSpace, wave: Waveform) -> int:
    """Time steps in one sample, once parts are at their limits."""
    rates = -np.diagonal(model.a, axis1=-2, axis2=-1)
    hard = np.isfinite(model.slew) & ~model.soft  # an op-amp's own pole needs no steps
    count = max(rates[~hard].max() * wave.period / STEP, 16 if hard.any() else 1)
    if model.soft.any():
        # The input should cross the tanh's knee in ten steps or more.
        knee = (model.slew / rates)[..., model.soft].min()
        count = max(count, min(10 * np.abs(np.diff(wave.samples)).max(initial=0.0) / knee, 64))
    if hard.any():
        # Where a slewing part turns round, the error is of first order in the step.
        unrailed = replace(model, rails=model.rails * np.inf)
        count *= 8 if overdrive(unrailed, wave, soft_limit=np.inf).max() > 1 else 1
    return math.ceil(count)


def stays_linear(model: StateSpace, wave: Waveform) -> bool:
    return model.linear or (not model.soft.any() and overdrive(model, wave).max() < CLEAR)


def overdrive(model: StateSpace, wave: Waveform, *, soft_limit: float = 1.0) -> Floats:
    """At each sample, how hard a linear response drives the parts: 1 is a rail or a slew rate.

    Args:
        model: The equations, of one circuit or a batch.
        wave: The input, in volts.
        soft_limit: A tanh counts as a limit at this many times its knee.
    """
    watched, bounds = limited_signals(model, soft_limit)
    low, high = 1 / bounds.T[..., None]
    fractions = (
        np.maximum(piece * high, piece * low).reshape(-1, piece.shape[-1]).max(axis=0)
        for piece in response_pieces(watched, wave.samples, wave.period)
    )
    return np.concatenate(list(fractions))


def limited_signals(model: StateSpace, soft_limit: float = 1.0) -> tuple[StateSpace, Floats]:
    """The model with other signals, and the lower and upper limit of each.

    They are the slope of each limited state over its slew rate, and then those states themselves.
    `soft_limit` is as for `overdrive`.
    """
    size = model.a.shape[-1]
    limited = np.isfinite(model.slew).reshape(-1, size).any(axis=0)
    slew = (model.slew * np.where(model.soft, soft_limit, 1.0))[..., limited]
    slopes = model.a[..., limited, :] / slew[..., None]
    states = np.broadcast_to(np.eye(size)[limited], slopes.shape)
    d, level = (
        np.concatenate([column[..., limited] / slew, np.zeros_like(slew)], axis=-1)
        for column in (model.b, model.drift)
    )
    watched = replace(model, c=np.concatenate([slopes, states], axis=-2), d=d, level=level)
    return watched, np.vstack([np.tile([-1.0, 1.0], (slew.shape[-1], 1)), model.rails[limited]])
