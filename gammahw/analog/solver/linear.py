"""Exact responses of a model's linear part, for every trial of a batch."""

import math
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from gammahw.analog.solver.model import StateSpace
from gammahw.arrays import Complexes, Floats
from gammahw.recurrence import prefix_scan, squarings
from gammahw.resolvent import resolve

_BLOCK = 32
_FORGOTTEN = 1e-40
_CHUNK_VALUES = 1 << 18


def operating_point(model: StateSpace, level: float | Floats) -> Floats:
    """The states at rest under a constant input."""
    push = model.b * np.asarray(level)[..., None] + model.drift
    return -np.linalg.solve(model.a, push[..., None])[..., 0]


def discretize(model: StateSpace, period: float) -> tuple[Floats, Floats, Floats]:
    """The exact step z[n+1] = step·z[n] + now·u[n] + then·u[n+1] for a piecewise-linear input.

    The `period` of a switched circuit is a whole number of its clocks.
    """
    size = model.a.shape[-1]
    span = period if model.clock is None else round(period / model.clock)
    # Two more states, the input and its rise over one period, make the system autonomous.
    system = np.zeros((*model.a.shape[:-2], size + 2, size + 2))
    system[..., :size, :size] = model.a
    system[..., :size, size] = model.b
    system[..., size, size + 1] = 1 / span
    if model.clock is None:
        flow = exponential(system * span)[..., :size, :]
    else:
        flow = np.linalg.matrix_power(np.eye(size + 2) + system, int(span))[..., :size, :]
    return flow[..., :size], flow[..., size] - flow[..., size + 1], flow[..., size + 1]


def exponential(matrices: Floats) -> Floats:
    """The matrix exponential over a whole batch at once, which SciPy takes one at a time.

    Squaring works on exp − 1, so that a slow mode keeps its digits beside a fast one.
    """
    norm = float(np.abs(matrices).sum(axis=-1).max())
    squarings = max(0, math.frexp(4 * norm)[1])
    small = matrices / 2.0**squarings
    square = small @ small
    cube = square @ small
    rise = cube / math.factorial(12)
    for power in (9, 6, 3):  # Taylor's series to the twelfth power, three terms at a time
        rise += small / math.factorial(power + 1) + square / math.factorial(power + 2)
        np.einsum("...ii->...i", rise)[...] += 1 / math.factorial(power)
        rise = cube @ rise
    rise += small + square / 2
    for _ in range(squarings):
        if matrices.shape[-1] > 40:
            rise[np.abs(rise) < 1e-150] = 0.0  # subnormal products are slow
        rise += rise + rise @ rise
    return rise + np.eye(matrices.shape[-1])


def respond(model: StateSpace, u: Floats, period: float) -> Floats:
    """The signals, shaped (..., signals, samples), from the first sample's operating point."""
    signals, start = np.empty((*model.d.shape, len(u))), 0
    for piece in response_pieces(model, u, period):
        signals[..., start : start + piece.shape[-1]] = piece
        start += piece.shape[-1]
    return signals


def response_pieces(model: StateSpace, u: Floats, period: float) -> Iterator[Floats]:
    """The same response in consecutive pieces, so that memory does not grow with its length.

    Each block of samples is one matrix product with the block's input and its starting state.
    """
    inside, carry, leap = _block_matrices(model, *discretize(model, period))
    rest = operating_point(model, u[0])
    base = (model.c @ rest[..., None])[..., 0] + model.d * u[0] + model.level
    state = np.zeros_like(rest)
    chunk = _BLOCK * max(4, _CHUNK_VALUES // (_BLOCK * base.size))
    for start in range(0, len(u), chunk):
        moves = u[start : start + chunk] - u[0]
        blocks = np.pad(moves, (0, -len(moves) % _BLOCK)).reshape(-1, _BLOCK)
        states = scan(leap, np.concatenate([state[..., None, :], blocks @ carry], axis=-2))
        state = states[..., -1, :]
        given = np.broadcast_to(blocks, (*rest.shape[:-1], *blocks.shape))
        known = np.concatenate([given, states[..., :-1, :]], axis=-1)
        piece = (known[..., None, :, :] @ inside).reshape(*base.shape, -1)[..., : len(moves)]
        piece += base[..., None]
        yield piece


def _block_matrices(
    model: StateSpace, step: Floats, now: Floats, then: Floats
) -> tuple[Floats, Floats, Floats]:
    """Maps from a block's input and starting state to its signals, and to the next state.

    The state here is z − then·u, whose step needs no look at the next sample.
    """
    pushes = [now + (step @ then[..., None])[..., 0]]
    views = [model.c]
    for _ in range(_BLOCK - 1):
        pushes.append((step @ pushes[-1][..., None])[..., 0])
        views.append(views[-1] @ step)
    kernel = model.c @ np.stack([then, *pushes[:-1]], axis=-1)
    kernel[..., 0] += model.d
    lag = np.arange(_BLOCK) - np.arange(_BLOCK)[:, None]
    inside = np.concatenate([kernel[..., lag] * (lag >= 0), np.stack(views, axis=-1)], axis=-2)
    return inside, np.stack(pushes[::-1], axis=-2), np.linalg.matrix_power(step, _BLOCK)


def scan(step: Floats, pushes: Floats) -> Floats:
    """z[n] = step·z[n−1] + pushes[n], in the place of `pushes`."""
    powers = squarings(np.swapaxes(step, -1, -2))
    prefix_scan(pushes, takewhile(lambda power: np.abs(power).max() > _FORGOTTEN, powers))
    return pushes


def mean_delays(model: StateSpace) -> Floats:
    """The centre of each signal's impulse response in seconds; NaN where it has no DC gain."""
    rest = -np.linalg.solve(model.a, model.b[..., None])
    moment = -(model.c @ np.linalg.solve(model.a, rest))[..., 0] * (model.clock or 1.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return moment / ((model.c @ rest)[..., 0] + model.d)


def frequency_response(model: StateSpace, frequencies: Floats) -> Complexes:
    """Small-signal gain from the input to each signal, shaped (..., signals, frequencies)."""
    states = resolve(model.a, model.b[..., None], turns_of(model, frequencies))[..., 0, :]
    return model.c @ states + model.d[..., None]


def turns_of(model: StateSpace, frequencies: Floats) -> Complexes:
    """Laplace's s at each frequency, or z − 1 for a switched circuit."""
    turns = np.asarray(2j * np.pi * frequencies, np.complex128)
    return turns if model.clock is None else np.expm1(turns * model.clock)
