"""Integrating a model whose parts reach their limits: slew rate, rails or a tanh.

Such a model is a cascade, so its states are solved one after another on a fine grid. Each is a
scalar recurrence, which runs as native code.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gammahw import progress
from gammahw.analog.solver.linear import discretize, operating_point, scan
from gammahw.analog.solver.model import StateSpace as Model
from gammahw.arrays import Floats
from gammahw.engines.native.vectors import Array, Code, Index, Vector, compile_kernel

_CHUNK_VALUES = 1 << 19


@dataclass(frozen=True)
class Relaxation:
    """How a state z moves in one step towards a target t, which is linear over the step.

    Unlimited it would move by free = pull·(t[n] − z) + lead·(t[n+1] − t[n]), which is exact. A hard
    limit clips that to ±most. A soft one takes most·tanh(free / most), and corrects by `softness`
    for the state's being elsewhere at mid-step, which makes it of second order.
    """

    pull: Vector
    lead: Vector
    most: Vector
    inverse: Vector
    """1 / `most`."""
    softness: Vector
    low: Vector
    high: Vector
    soft: Index
    """1 if the limit is soft, else 0."""

    def step(
        self, state: Vector, target: Vector, coming: Vector, tanh: Callable[[Vector], Vector]
    ) -> Vector:
        """Record the next value of `state`, as its target moves from `target` to `coming`."""
        free = self.pull * (target - state) + self.lead * (coming - target)
        move = state.code.variable()
        move[0] = free.at_least(-self.most).at_most(self.most)
        with state.code.loop(self.soft):
            bent = tanh(free * self.inverse)
            guess = bent * self.most
            move[0] = guess + (self.softness - self.softness * bent * bent) * (free - guess)
        return (state + move[0]).at_least(self.low).at_most(self.high)


def step_constants(rate: Floats, slew: Floats, step: float) -> list[Floats]:
    """`Relaxation`'s pull, lead, most, inverse and softness, for states that relax at `rate`."""
    pull, most = -np.expm1(-rate * step), slew * step
    return [pull, 1 - pull / (rate * step), most, 1 / most, rate * step / 2]


@cache
def _relax() -> Callable[..., None]:
    """A kernel that replaces the targets in `path` by the state that follows them from `start`."""

    def body(
        code: Code, path: Array, steps: Index, start: Array, constants: Array, soft: Index
    ) -> None:
        pull, lead, most, inverse, softness, low, high = (constants[at] for at in range(7))
        relaxation = Relaxation(pull, lead, most, inverse, softness, low, high, soft)
        state, target = code.variable(), code.variable()
        state[0], target[0] = start[0], path[0]
        path[0] = state[0]
        with code.loop(steps, 1) as step:
            coming = path[step]
            path[step] = state[0] = relaxation.step(state[0], target[0], coming, Vector.exact_tanh)
            target[0] = coming

    return compile_kernel(body, lanes=1)


def integrate(model: Model, u: Floats, period: float, count: int) -> Floats:
    """The signals, shaped (..., signals, samples), from the first sample's operating point.

    Each sample takes `count` steps.
    """
    batch, size = model.a.shape[:-2], model.a.shape[-1]
    signals = np.empty((*model.d.shape, len(u)))
    coupled = coupled_states(model)
    states = resting_states(model, coupled, u[0])
    chunk = max(1, _CHUNK_VALUES // (count * size))
    with progress.task("Solving the circuit", len(u) * math.prod(batch)) as advance:
        for start in range(0, max(len(u) - 1, 1), chunk):
            piece = u[start : start + chunk + 1]
            grid = np.arange(max(len(piece) - 1, 1) * count + 1) / count
            fine = np.interp(grid, np.arange(len(piece)), piece)
            for trial in np.ndindex(batch):
                one = model.trial(trial)
                paths = _paths(one, coupled, states[trial], fine, period / count)
                states[trial] = paths[:, -1]
                seen = one.c @ paths[:, ::count][:, : len(piece)] + one.d[:, None] * piece
                signals[trial][:, start : start + len(piece)] = seen + one.level[:, None]
                advance(len(piece) - 1)
    return signals


def coupled_states(model: Model) -> int:
    """How many of the first states load each other, as in a passive ladder. They are linear."""
    columns = np.nonzero(np.triu(model.a, 1))[-1]
    return int(columns.max()) + 1 if len(columns) else 0


def resting_states(model: Model, coupled: int, level: float) -> Floats:
    """The operating point, with each state held within its rails."""
    states = operating_point(model, level)
    for i in range(coupled, states.shape[-1]):
        drive = (model.a[..., i, :i] * states[..., :i]).sum(axis=-1)
        target = -(drive + model.b[..., i] * level + model.drift[..., i]) / model.a[..., i, i]
        states[..., i] = np.clip(target, *model.rails[i])
    return states


def _paths(model: Model, coupled: int, start: Floats, fine: Floats, step: float) -> Floats:
    """Every state of one trial along the fine grid."""
    paths = np.empty((len(start), len(fine)))
    if coupled:
        ladder = replace(model, a=model.a[:coupled, :coupled], b=model.b[:coupled])
        flow, now, then = discretize(ladder, step)
        pushes = np.vstack([start[:coupled], fine[:-1, None] * now + fine[1:, None] * then])
        paths[:coupled] = scan(flow, pushes).T
    for i in range(coupled, len(start)):
        rate, path = -model.a[i, i], paths[i]
        np.multiply(fine, model.b[i] / rate, out=path)
        path += model.drift[i] / rate
        for j in np.flatnonzero(model.a[i, :i]):
            path += model.a[i, j] / rate * paths[j]
        constants = np.array([*step_constants(rate, model.slew[i], step), *model.rails[i]])
        _relax()(path, len(fine), start[i : i + 1], constants, int(model.soft[i]))
    return paths
