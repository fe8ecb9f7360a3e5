"""The general gamma net (Eq. 96-97), with its gradients by BPTT and by RTRL.

Its nodes are the inputs, then the hidden neurons, then the output neurons. Each node has a gamma
memory with its own μ. `weight[m, k, n]` joins tap k of node n to neuron m. Tap 0 reaches only later
neurons, and the other taps reach all, which is the feedback.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from gammahw.arrays import Bools
from gammahw.design.network import Network
from gammahw.networks.passes import Pass
from gammahw.networks.units import UNITS, Array, Arrays, Unit


def connections(network: Network) -> Bools:
    """Which elements of `neurons.weight` exist."""
    neurons, taps, nodes = network.shapes()["neurons.weight"]
    present = np.ones((neurons, taps, nodes), dtype=bool)
    present[:, 0] = np.tri(neurons, nodes, nodes - neurons - 1, dtype=bool)
    return present


def _units(network: Network) -> list[Unit]:
    return [UNITS[layer.activation] for layer in network.layers() for _ in range(layer.width)]


def _states(network: Network, arrays: Mapping[str, Array], x: Array) -> Array:
    """Every tap of every node, shaped (frames + 1, runs, taps, nodes); row 0 is the rest state."""
    weight, mu = arrays["neurons.weight"] * connections(network), arrays["memory.mu"]
    runs, frames, inputs = x.shape
    bias = arrays.get("neurons.bias", 0)
    past = weight[:, 1:].reshape(len(weight), -1).T
    states = np.zeros((frames + 1, runs, *weight.shape[1:]), x.dtype)
    states[1:, :, 0, :inputs] = x.transpose(1, 0, 2)
    units = _units(network)
    for before, now in pairwise(states):
        now[:, 1:] = before[:, 1:] + mu * (before[:, :-1] - before[:, 1:])
        total, first = now[:, 1:].reshape(runs, -1) @ past + bias, now[:, 0]
        for m, unit in enumerate(units):
            first[:, inputs + m] = unit.value(total[:, m] + first @ weight[m, 0])
    return states


def _slopes(network: Network, states: Array) -> Array:
    """σ′ of each neuron, shaped (frames, runs, neurons)."""
    units = _units(network)
    values = states[1:, :, 0, -len(units) :]
    return np.stack([unit.slope(values[..., m]) for m, unit in enumerate(units)], axis=-1)


def run_general(network: Network, arrays: Mapping[str, Array], x: Array) -> Pass:
    """Run on frames shaped (runs, frames, inputs). `backward` is backpropagation through time."""
    states = _states(network, arrays, x)
    present, mu = connections(network), arrays["memory.mu"]
    weight = arrays["neurons.weight"] * present
    inputs, outputs = x.shape[2], network.outputs or 1

    def backward(errors: Mapping[str, Array]) -> Arrays:
        slopes = _slopes(network, states)
        past = weight[:, 1:].reshape(len(weight), -1)
        deltas, adjoints = np.zeros_like(slopes), np.zeros_like(states)
        adjoints[:-1, :, 0, -outputs:] = errors["output"].transpose(1, 0, 2)
        for t in reversed(range(len(slopes))):
            now, later, delta = adjoints[t], adjoints[t + 1], deltas[t]
            now[:, :-1] += mu * later[:, 1:]
            now[:, 1:] += (1 - mu) * later[:, 1:]
            for m in reversed(range(len(weight))):
                delta[:, m] = now[:, 0, inputs + m] * slopes[t, :, m]
                now[:, 0] += delta[:, m, None] * weight[m, 0]
            # Eq. 115, summed over every neuron: a tap also feeds those before its own.
            now[:, 1:] += (delta @ past).reshape(now[:, 1:].shape)
        steps = states[:-1, :, :-1] - states[:-1, :, 1:]
        gradients = {
            "neurons.weight": np.tensordot(deltas, states[1:], ((0, 1), (0, 1))) * present,
            "memory.mu": np.einsum("trkn,trkn->n", adjoints[:-1, :, 1:], steps),
            "neurons.bias": deltas.sum(axis=(0, 1)),
        }
        return {name: gradients[name] for name in arrays}

    nodes = states[1:, :, 0].transpose(1, 0, 2)
    signals = {"input": x, "neurons.output": nodes[..., inputs:], "output": nodes[..., -outputs:]}
    return Pass(signals, backward)


class RealTimeLearner:
    """RTRL on one sequence: each `step` takes a frame and gives ∂output/∂array at once.

    It reads `arrays` anew at each step, so a caller that changes them in place learns on line.
    Unlike Eq. 100, it carries the sensitivities through the taps.
    """

    def __init__(self, network: Network, arrays: Mapping[str, Array]) -> None:
        self._arrays, self._present, self._units = arrays, connections(network), _units(network)
        self._outputs = network.outputs or 1
        neurons, taps, nodes = self._present.shape
        self._x = np.zeros((taps, nodes))
        # The last axis runs over the weights, then the biases, then the μs.
        self._p = np.zeros((taps, nodes, self._present.size + neurons + nodes))

    def step(self, frame: Array) -> tuple[Array, Arrays]:
        """The output frame, and its derivatives shaped (outputs, *array.shape) by name."""
        x, p, present = self._x, self._p, self._present
        weight, mu = self._arrays["neurons.weight"] * present, self._arrays["memory.mu"]
        neurons, _, nodes = present.shape
        bias = self._arrays.get("neurons.bias", np.zeros(neurons))
        each, difference = np.arange(nodes), x[:-1] - x[1:]
        p[1:] += mu[:, None] * (p[:-1] - p[1:])
        p[1:, each, present.size + neurons + each] += difference
        x[1:] += mu * difference
        x[0, : len(frame)] = frame
        for m, unit in enumerate(self._units):
            total = np.tensordot(weight[m], p, 2)
            total[m * x.size : (m + 1) * x.size] += (x * present[m]).ravel()
            total[present.size + m] += 1
            value = unit.value(np.asarray(np.vdot(weight[m], x) + bias[m]))
            x[0, len(frame) + m], p[0, len(frame) + m] = value, unit.slope(value) * total
        parts = np.split(p[0, -self._outputs :].copy(), [present.size, -nodes], axis=1)
        named = dict(zip(("neurons.weight", "neurons.bias", "memory.mu"), parts, strict=True))
        slopes = {name: named[name].reshape(-1, *a.shape) for name, a in self._arrays.items()}
        return x[0, -self._outputs :].copy(), slopes

    def truncate(self) -> None:
        """Forget how the past depends on the arrays. Before every step, that gives Eq. 100."""
        self._p[:] = 0

    def gradients(self, frames: Array, targets: Array) -> Iterator[Arrays]:
        """The gradient of ½|target − output|² at each frame. A NaN target adds nothing."""
        for frame, target in zip(frames, targets, strict=True):
            output, slopes = self.step(frame)
            error = np.nan_to_num(output - target)
            yield {name: np.tensordot(error, slope, 1) for name, slope in slopes.items()}
