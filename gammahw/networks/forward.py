"""Running any kind of network in floating point, and its starting values."""

import math
from collections.abc import Mapping

import numpy as np

from gammahw.design.network import Network
from gammahw.graph.formats import Format
from gammahw.networks.general import connections, run_general
from gammahw.networks.layered import run_layers
from gammahw.networks.passes import Pass
from gammahw.networks.units import Array, Arrays

_VALUES_AT_ONCE = 1 << 22


def forward(
    network: Network,
    arrays: Mapping[str, Array],
    x: Array,
    *,
    formats: Mapping[str, Format] | None = None,
) -> Pass:
    """Run from rest on scaled frames shaped (runs, frames, inputs).

    The signals and arrays that `formats` names are rounded to nearest and saturated, with
    straight-through gradients. That is near to the datapath, but is not its bit-true model.
    """
    if network.kind == "general":
        return run_general(network, arrays, x)
    return run_layers(network, arrays, x, formats or {})


def runs_at_once(network: Network, frames: int) -> int:
    """How many sequences of that length to give `forward` together, to bound its memory."""
    widest = max(max(layer.width, layer.inputs * layer.fan_in) for layer in network.layers())
    return max(1, _VALUES_AT_ONCE // (frames * widest))


def outputs(network: Network, arrays: Mapping[str, Array], x: Array) -> Array:
    """The last layer's frames for any number of sequences."""
    size = runs_at_once(network, x.shape[1])
    parts = (x[start : start + size] for start in range(0, len(x), size))
    return np.concatenate([forward(network, arrays, part).signals["output"] for part in parts])


def initial_arrays(network: Network, rng: np.random.Generator) -> Arrays:
    """Random weights that keep the level from layer to layer, zero biases, and the starting μ."""
    arrays: Arrays = {}
    for name, shape in network.shapes().items():
        if name.endswith(".weight"):
            arrays[name] = rng.normal(0, math.prod(shape[1:]) ** -0.5, shape)
        else:
            arrays[name] = np.full(
                shape, network.start_of(name) if name in network.poles() else 0.0
            )
    if network.kind == "general":
        # Weak feedback, so that a net of linear or ReLU neurons starts stable.
        weight = arrays["neurons.weight"]
        weight *= connections(network)
        weight[:, 1:, -len(weight) :] *= 0.25
    return arrays
