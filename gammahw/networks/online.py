"""The focused gamma net's on-line hybrid rule (section 4.4.1), for many nets side by side.

The static layers learn by backpropagation, and μ by the sensitivities of Eq. 105.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from gammahw.design.network import Network
from gammahw.networks.units import UNITS, Array


def learn_online(
    network: Network,
    arrays: Mapping[str, Array],
    x: Array,
    targets: Array,
    *,
    weight_step: ArrayLike,
    mu_step: ArrayLike,
) -> Array:
    """One pass from rest that changes `arrays` in place after each frame. Returns the outputs.

    Every array has a leading axis of independent nets, as have `x` (nets, frames, inputs) and
    `targets` (nets, frames, outputs); so may the steps. A NaN target teaches nothing. In each
    frame everything is computed from the old values, and then all change at once.
    """
    layers, training, mu = network.layers(), network.training, arrays["memory.mu"]
    nets, frames, _ = x.shape
    weight_step, mu_step = (np.reshape(step, (-1, 1)) for step in (weight_step, mu_step))
    weights = [arrays[f"{layer.name}.weight"].reshape(nets, layer.width, -1) for layer in layers]
    biases = [arrays.get(f"{layer.name}.bias") for layer in layers]
    units = [UNITS[layer.activation] for layer in layers]
    taps, alpha = np.zeros((2, nets, network.order + 1, x.shape[2]))
    outputs, scored = np.empty(targets.shape), ~np.isnan(targets)
    targets, adapts_mu = np.nan_to_num(targets), bool(mu_step.any())
    for t in range(frames):
        taps[:, 0] = x[:, t]
        values = [taps.reshape(nets, -1)]
        for weight, bias, unit in zip(weights, biases, units, strict=True):
            total = np.einsum("nui,ni->nu", weight, values[-1])
            values.append(unit.value(total if bias is None else total + bias))
        outputs[:, t] = values[-1]

        error = (targets[:, t] - values[-1]) * scored[:, t]
        for index in reversed(range(len(layers))):
            delta = error * units[index].slope(values[index + 1])
            error = np.einsum("nui,nu->ni", weights[index], delta)
            delta *= weight_step
            weights[index] += delta[:, :, None] * values[index][:, None]
            if (bias := biases[index]) is not None:
                bias += delta

        difference, old = taps[:, :-1] - taps[:, 1:], mu[:, None].copy()
        taps[:, 1:] += old * difference
        if adapts_mu:
            mu += mu_step * np.einsum("nki,nki->ni", error.reshape(alpha.shape), alpha)
            np.clip(mu, training.mu_min, training.mu_max, out=mu)
            alpha[:, 1:] += old * (alpha[:, :-1] - alpha[:, 1:]) + difference
    return outputs
