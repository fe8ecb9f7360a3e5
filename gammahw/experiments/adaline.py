"""Many adaline(μ) filters that learn on line, as the thesis trains them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats
from gammahw.design.network import Network
from gammahw.design.training import Training
from gammahw.networks.online import learn_online


class Learned(NamedTuple):
    """One row for each filter. `errors` are those made while learning."""

    weights: Floats
    mu: Floats
    errors: Floats


def adapt(
    order: int,
    mu: ArrayLike,
    u: Floats,
    d: Floats,
    *,
    step: float,
    mu_step: float = 0.0,
    weights: Floats | None = None,
) -> Learned:
    """One pass over `u` and `d`, shaped (filters, samples), from `weights` or from zeros."""
    training = Training(mu_min=0.01)
    network = Network(
        kind="focused", inputs=1, hidden=(), outputs=1, order=order, bias=False, training=training
    )
    weights = np.zeros((len(u), order + 1)) if weights is None else weights.copy()
    mus = np.array(np.broadcast_to(mu, len(u)), dtype=np.float64)
    arrays = {"layer1.weight": weights[:, None, :, None], "memory.mu": mus[:, None]}
    outputs = learn_online(
        network, arrays, u[..., None], d[..., None], weight_step=step, mu_step=mu_step
    )
    return Learned(weights, mus, d - outputs[..., 0])
