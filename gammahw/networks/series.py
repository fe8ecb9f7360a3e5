"""One long signal as a data set: its first segment trains, the next validates, the last tests."""

import math

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks import examples
from gammahw.networks.examples import Dataset, Examples
from gammahw.networks.memory import network_memory, starting_values

MAX_SAMPLES = 1 << 24
_LEAST_SCORED = 8
_LONGEST_LEAD = 1 << 14


def dataset_of_signal(network: Network, u: Floats, d: Floats, *, horizon: int = 0) -> Dataset:
    """Train the network to give d[n] from u up to n.

    If d is u `horizon` samples on, that many targets go unscored at the end of each part, since
    they are samples of the next.
    """
    network, training, stride = examples.sized(network, 1, 1), network.training, network.stride
    if len(u) > MAX_SAMPLES:
        raise InputError(f"the signal has {len(u):,} samples; training takes {MAX_SAMPLES:,}")
    total = len(u) // stride
    test = total - round(training.test * total)
    validation = test - round(training.validation * test)
    settling, gap = min(_settling(network), validation // 4), -(-horizon // stride)
    spans = [(settling, validation - gap), (validation, test - gap), (test, total)]
    if min(stop - start for start, stop in spans) < _LEAST_SCORED:
        raise InputError(
            f"{len(u)} samples are too few: training, validation and test each need "
            f"{_LEAST_SCORED} outputs, and this network gives one for every {stride} samples"
        )
    targets = d[stride - 1 :: stride]
    if np.ptp(targets[slice(*spans[0])]) == 0 or np.ptp(targets[slice(*spans[2])]) == 0:
        raise InputError(
            "the desired signal is constant over its training or its test segment (the last "
            f"{training.test:.0%}): cut off the silence"
        )
    parts = []
    for start, stop in spans:
        first = max(0, start - max(_LONGEST_LEAD // stride, settling))
        scored = targets[first:stop].astype(np.float64)
        scored[: start - first] = np.nan
        inputs = u[None, first * stride : stop * stride, None]
        parts.append(Examples(inputs, None, {"output": scored[None, :, None]}))
    note = (
        f"The signal's first {validation * stride:,} samples train, the next "
        f"{(test - validation) * stride:,} validate, and the last {(total - test) * stride:,} test."
    )
    return Dataset(network, parts[0], parts[1], parts[2], signal=True, notes=(note,))


def _settling(network: Network) -> int:
    """Output frames until the start from rest has faded, with μ at its starting value."""
    stages = network.order + sum(layer.smoother == "gamma" for layer in network.layers())
    tail = 6 * stages / min(network.mu, 2 - network.mu)
    if network.memory != "gamma":
        tail = network_memory(network).filling_samples(starting_values(network))
    return math.ceil((network.context - 1) / network.stride + tail)


def window_frames(network: Network) -> int:
    """The output frames that a window scores. Its lead-in is as long."""
    return max(2 * _settling(network), 8)


def in_windows(network: Network, segment: Examples) -> Examples:
    """The scored frames of a segment as many short sequences, each after a lead-in of its own."""
    stride, targets = network.stride, segment.targets["output"][0]
    first = int(np.isfinite(targets[:, 0]).argmax())
    lead = length = min(window_frames(network), len(targets))
    inputs = segment.inputs[0].reshape(len(targets), stride, -1)
    frames = np.arange(first, len(targets), length)[:, None] + np.arange(-lead, length)
    inside = (frames >= 0) & (frames < len(targets))
    windows = inputs.take(frames, axis=0, mode="clip") * inside[..., None, None]
    scored = targets.take(frames, axis=0, mode="clip")
    scored[~inside] = scored[:, :lead] = np.nan
    return Examples(windows.reshape(len(frames), -1, inputs.shape[2]), None, {"output": scored})
