"""The MSDNN and the focused gamma net, layer by layer over whole sequences, with their gradients.

`design.network.Layer` defines the arithmetic. It is causal, so a datapath that takes one frame at
a time gives the same outputs.
"""

from collections.abc import Callable, Mapping

import numpy as np

from gammahw.design.network import Layer, Network
from gammahw.graph.formats import Format
from gammahw.networks import memory
from gammahw.networks.passes import Pass, Rounder
from gammahw.networks.units import UNITS, Array, Arrays

Back = Callable[[Array, Arrays], Array]
"""From the gradient at a stage's output to that at its input; it files those of its arrays."""


def run_layers(
    network: Network, arrays: Mapping[str, Array], x: Array, formats: Mapping[str, Format]
) -> Pass:
    """Run on frames shaped (runs, frames, inputs), from rest."""
    rounded = Rounder(formats)
    values = {name: rounded(name, array) for name, array in arrays.items()}
    signals = {"input": rounded("input", x)}
    x = signals["input"]
    focused = network.kind == "focused"
    if focused:
        exact_taps, slopes = memory.run_memory(memory.network_memory(network), values, x)
        x = signals["memory.tap"] = rounded("memory.tap", exact_taps)

    stages: list[tuple[str, list[Back]]] = []
    for layer in network.layers():
        backs: list[Back] = []
        if x.ndim == 3:
            x, back = _windows(layer, x)
            backs += [back] if stages else []  # nothing needs the gradient at the input
        x, back = _neurons(layer, x, values, rounded, signals, inner=focused or bool(stages))
        backs.append(back)
        if layer.smoother != "none":
            x, back = _smoothed(layer, x, values, rounded)
            backs.append(back)
        signals[f"{layer.name}.output"] = x
        stages.append((f"{layer.name}.output", backs))
    signals["output"] = x

    def backward(errors: Mapping[str, Array]) -> Arrays:
        gradients: Arrays = {}
        error = errors["output"] if "output" in errors else np.zeros_like(signals["output"])
        for name, backs in reversed(stages):
            if name in errors:
                error = error + errors[name]
            for back in reversed(backs):
                error = back(error, gradients)
        if focused:
            # Eq. 126 with the backpropagated δ, so that it holds under hidden layers too.
            error = rounded.through("memory.tap", error)
            for name, alpha in slopes().items():
                gradients[name] = np.einsum("rtki,rtki->i", error, alpha)
        return gradients

    return Pass(signals, backward)


def _windows(layer: Layer, x: Array) -> tuple[Array, Back]:
    """Frame t − j at [:, n, j], for each time t at which the layer's units are needed."""
    runs, frames, channels = x.shape
    step = layer.decimation if layer.smoother == "none" else 1
    count, lead = frames // step, layer.fan_in - 1
    if layer.fan_in == step and count * step == frames:
        windows = x.reshape(runs, count, step, channels)[:, :, ::-1]
        return windows, lambda error, _: error[:, :, ::-1].reshape(x.shape)

    padded = np.pad(x, ((0, 0), (lead, 0), (0, 0)))
    starts = [lead + step - 1 - j for j in range(layer.fan_in)]
    picks = [np.s_[:, start : start + count * step : step] for start in starts]

    def back(error: Array, _: Arrays) -> Array:
        below = np.zeros_like(padded)
        for j, pick in enumerate(picks):
            below[pick] += error[:, :, j]
        return below[:, lead:]

    return np.stack([padded[pick] for pick in picks], axis=2), back


def _neurons(
    layer: Layer, windows: Array, values: Arrays, rounded: Rounder, signals: Arrays, *, inner: bool
) -> tuple[Array, Back]:
    """The weighted sums and activations. Only an `inner` layer passes a gradient down."""
    name, unit = layer.name, UNITS[layer.activation]
    weight = values[f"{name}.weight"].reshape(layer.width, -1)
    rows = windows.reshape(-1, weight.shape[1])
    total = rows @ weight.T
    if layer.bias:
        total += values[f"{name}.bias"]
    shape = (*windows.shape[:2], layer.width)
    total = signals[f"{name}.sum"] = rounded(f"{name}.sum", total.reshape(shape))
    exact = unit.value(total)
    result = f"{name}.{'output' if layer.smoother == 'none' else 'activation'}"
    signals[result] = rounded(result, exact)

    def back(error: Array, gradients: Arrays) -> Array:
        delta = rounded.through(f"{name}.sum", rounded.through(result, error) * unit.slope(exact))
        delta = delta.reshape(-1, layer.width)
        gradients[f"{name}.weight"] = (delta.T @ rows).reshape(layer.width, layer.fan_in, -1)
        if layer.bias:
            gradients[f"{name}.bias"] = np.ones(len(delta), delta.dtype) @ delta
        return (delta @ weight).reshape(windows.shape) if inner else delta

    return signals[result], back


def _smoothed(layer: Layer, x: Array, values: Arrays, rounded: Rounder) -> tuple[Array, Back]:
    """The smoother and the decimation after it."""
    step, result = layer.decimation, f"{layer.name}.output"
    count = x.shape[1] // step
    if layer.smoother == "average":
        blocks = x[:, : count * step].reshape(len(x), count, step, layer.width)

        def spread(error: Array, _: Arrays) -> Array:
            below = np.zeros_like(x)
            below[:, : count * step] = np.repeat(rounded.through(result, error) / step, step, 1)
            return below

        return rounded(result, blocks.sum(axis=2) / step), spread

    mu = values[f"{layer.name}.mu"]
    state = memory.leak(mu * x, mu)

    def back(error: Array, gradients: Arrays) -> Array:
        injected = np.zeros_like(x)
        injected[:, step - 1 :: step] = rounded.through(result, error)
        carried = memory.leak(injected[:, ::-1], mu)[:, ::-1]
        gradients[f"{layer.name}.mu"] = np.einsum("rtu,rtu->u", carried, x - memory.delayed(state))
        return mu * carried

    return rounded(result, state[:, step - 1 :: step]), back
