"""The gamma net in continuous time (Eq. 62-63), integrated by SciPy."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.design.network import Activation
from gammahw.errors import InputError, unknown

_UNITS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "logistic": lambda v: 0.5 + 0.5 * np.tanh(0.5 * v),
    "relu": lambda v: np.maximum(v, 0),
    "linear": lambda v: v,
}


@dataclass(frozen=True, eq=False, init=False)
class ContinuousNet:
    """Neurons that each keep their past in a gamma memory, with x_i0 the neuron itself:

        dx_i0/dt = −decay_i x_i0 + σ(Σ_j Σ_k weight[i, k, j] x_jk) + I_i(t)
        dx_ik/dt = mu_i (x_i,k−1 − x_ik)

    `mu` and `decay` are rates, one for all neurons or one for each.
    """

    weight: Floats
    mu: Floats
    decay: Floats
    activation: Activation

    def __init__(
        self,
        weight: ArrayLike,
        *,
        mu: ArrayLike,
        decay: ArrayLike = 1.0,
        activation: Activation = "tanh",
    ) -> None:
        weight = np.array(weight, dtype=np.float64)
        if weight.ndim != 3 or weight.shape[0] != weight.shape[2] or not weight.size:
            raise InputError(f"weight should be (neurons, order + 1, neurons), not {weight.shape}")
        if not np.isfinite(weight).all():
            raise InputError("weight holds a value that is not finite")
        if activation not in _UNITS:
            raise unknown("activation", activation, _UNITS)
        object.__setattr__(self, "weight", weight)
        object.__setattr__(self, "activation", activation)
        for name, given in (("mu", mu), ("decay", decay)):
            rates = np.array(given, dtype=np.float64)
            if (
                rates.shape not in ((), (len(weight),))
                or not ((rates > 0) & (rates < np.inf)).all()
            ):
                raise InputError(f"{name} should be 1 or {len(weight)} rates above 0, not {rates}")
            object.__setattr__(self, name, np.broadcast_to(rates, len(weight)))

    def checked(self, inputs: ArrayLike, period: float) -> Floats:
        """The samples of I(t), which are shaped (samples, neurons) and lie `period` apart."""
        samples = np.asarray(inputs, dtype=np.float64)
        if samples.shape[1:] != (len(self.weight),) or len(samples) < 2:
            raise InputError(
                f"inputs should be (2 or more samples, {len(self.weight)}), not {samples.shape}"
            )
        if not (np.isfinite(samples).all() and 0 < period < np.inf):
            raise InputError("the inputs must be finite, and their period above 0")
        return samples


def integrate(net: ContinuousNet, inputs: ArrayLike, period: float) -> Floats:
    """Every tap at each sample, shaped (samples, order + 1, neurons), from rest.

    The inputs are joined by straight lines. The solver restarts on each breakpoint, so it misses no
    short pulse.

    Args:
        net: The net.
        inputs: Its inputs, shaped (samples, neurons).
        period: The time between their samples.

    Raises:
        InputError: If the inputs do not suit the net, or it blows up.
    """
    from scipy.integrate import solve_ivp

    samples, unit, shape = net.checked(inputs, period), _UNITS[net.activation], net.weight.shape[1:]
    weight = net.weight.reshape(len(net.weight), -1)
    # An explicit method crawls when time constants are far shorter than a sample.
    method = "LSODA" if max(net.mu.max(), net.decay.max()) * period > 50 else "DOP853"

    def slope(t: float, state: Floats, first: Floats, rise: Floats) -> Floats:
        x = state.reshape(shape)
        neurons = unit(weight @ state) - net.decay * x[0] + first + rise * t
        return np.concatenate([neurons, (net.mu * (x[:-1] - x[1:])).ravel()])

    floor = 1e-11 * (np.abs(samples).max() or 1.0) * min(period, 1 / net.decay.max())
    states = [np.zeros(weight.shape[1])]
    for first, second in pairwise(samples):
        line = (first, (second - first) / period)
        run = solve_ivp(slope, (0, period), states[-1], method, args=line, rtol=1e-9, atol=floor)
        if not (run.success and np.abs(run.y[:, -1]).max() < 1e100):
            raise InputError(f"the net is unstable: it blew up in sample {len(states)}")
        states.append(run.y[:, -1])
    return np.reshape(states, (-1, *shape))
