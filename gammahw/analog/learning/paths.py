"""Integrating the learning equations: once by SciPy, or for many settings in native code."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from gammahw import progress
from gammahw.analog.learning.equations import Integrators, Learner, slopes
from gammahw.arrays import Floats
from gammahw.engines.native.vectors import Array, Code, Index, Vector, compile_kernel, pack, unpack
from gammahw.errors import InputError

_STRIDE = 1 << 14


def scipy_path(learner: Learner) -> Floats:
    """w0 to wK and μ at every sample, by Dormand and Prince's method, restarted at each sample."""
    from scipy.integrate import ode

    def slope(time: float, state: Floats) -> list[float]:
        now = (u[n] + time * (u[n + 1] - u[n]), d[n] + time * (d[n + 1] - d[n]))
        return slopes(learner, learner.integrators, state.tolist(), *now, _clip)

    u, d, state = learner.u.tolist(), learner.d.tolist(), np.array(learner.start)
    solver = ode(slope).set_integrator("dopri5", rtol=1e-6, atol=1e-8, first_step=1.0)
    path = np.empty((len(u), learner.order + 2))
    path[0] = state[: path.shape[1]]
    with progress.task("Integrating with SciPy", len(u)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a failure is raised below
        for n in range(len(u) - 1):
            state = solver.set_initial_value(state, 0.0).integrate(1.0)
            if not solver.successful():
                raise InputError(
                    f"the learning circuit is too fast to integrate at sample {n:,}: lower "
                    "analog.learning.weight_rate and mu_rate"
                )
            path[n + 1] = state[: path.shape[1]]
            if n % 256 == 255:
                advance(256)
    return path.T


def _clip(value: float, low: float, high: float) -> float:
    return max(min(value, high), low)


class Ensemble:
    """The circuit under many settings of its integrators, by the Runge-Kutta method."""

    def __init__(self, learner: Learner, settings: Sequence[Integrators]) -> None:
        self._learner, self._count = learner, len(settings)
        self._settings = pack(np.array(settings))
        self._states = pack(np.tile([*learner.start, 0.0], (len(settings), 1)))
        self._substeps = learner.substeps(max(setting.weight_rate for setting in settings))
        self._signals = np.column_stack([learner.u, learner.d])
        self._signals = np.vstack([self._signals, self._signals[0]])
        self._run = _kernel(learner, self._substeps)

    @property
    def values(self) -> Floats:
        """w0 to wK and μ as they now stand, with a row for each setting."""
        return unpack(self._states, self._count)[:, : self._learner.order + 2].copy()

    def advance(self, start: int, stop: int) -> Floats:
        """Run those samples, and return the mean of μ over them. The last leads to the first."""
        self._states[:, -1] = 0.0
        for first in range(start, stop, _STRIDE):
            signals, samples = self._signals[first:], min(_STRIDE, stop - first)
            for states, settings in zip(self._states, self._settings, strict=True):
                self._run(states, settings, signals, samples)
        return unpack(self._states, self._count)[:, -1] / (stop - start)


def _kernel(learner: Learner, substeps: int) -> Callable[..., None]:
    size, step = len(learner.start), 1 / substeps

    def clip(value: Vector, low: Vector, high: Vector) -> Vector:
        return value.at_most(high).at_least(low)

    def body(code: Code, states: Array, settings: Array, signals: Array, samples: Index) -> None:
        def slope(state: list[Vector], time: Vector) -> list[Vector]:
            u, d, next_u, next_d = (signals.shared(sample * 2 + n) for n in range(4))
            own = [settings[n] for n in range(len(Integrators._fields))]
            return slopes(
                learner, own, state, u + time * (next_u - u), d + time * (next_d - d), clip
            )

        clock = code.variable()
        with code.loop(samples) as sample:
            clock[0] = code.constant(0.0)
            with code.loop(substeps):
                state = [states[n] for n in range(size)]
                stages = [slope(state, clock[0])]
                for lead in (step / 2, step / 2, step):
                    ahead = [z + k * lead for z, k in zip(state, stages[-1], strict=True)]
                    stages.append(slope(ahead, clock[0] + lead))
                for n, (a, b, c, d) in enumerate(zip(*stages, strict=True)):
                    states[n] = state[n] + (a + (b + c) * 2.0 + d) * (step / 6)
                clock[0] = clock[0] + step
            states[size] = states[size] + states[learner.order + 1]

    return compile_kernel(body)
