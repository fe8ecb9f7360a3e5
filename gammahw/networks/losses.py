"""What training makes small: cross-entropy on labels, and half the mean square error on targets."""

from collections.abc import Mapping

import numpy as np

from gammahw.design.network import Network
from gammahw.graph.formats import Format
from gammahw.networks.examples import Examples
from gammahw.networks.forward import forward, runs_at_once
from gammahw.networks.scores import frames_read, readout
from gammahw.networks.units import Array, Arrays

LABEL_SMOOTHING = 0.05
"""Keeps the scores small, which narrow output words need."""


def objective(
    network: Network,
    arrays: Mapping[str, Array],
    examples: Examples,
    *,
    formats: Mapping[str, Format] | None = None,
    gradients: bool = True,
) -> tuple[float, Arrays]:
    """The loss on scaled examples, and its gradient for each array if asked for.

    It is the sum of one mean for the labels and one for each layer that has targets.
    """
    counts = {name: max(int(np.isfinite(t).sum()), 1) for name, t in examples.targets.items()}
    loss, sums = 0.0, dict[str, Array]()
    size = runs_at_once(network, examples.inputs.shape[1])
    for start in range(0, len(examples), size):
        part = examples[start : start + size].trimmed()
        run, errors = forward(network, arrays, part.inputs, formats=formats), {}
        if part.labels is not None:
            total, error = _on_labels(network, run.signals["output"], part)
            loss, errors["output"] = loss + total / len(examples), error / len(examples)
        for name, targets in part.targets.items():
            error = np.where(np.isnan(targets), 0, run.signals[name] - targets)
            loss += float(np.vdot(error, error)) / 2 / counts[name]
            errors[name] = error / counts[name]
        if gradients:
            found = run.backward(errors)
            sums = {name: sums[name] + found[name] for name in sums} if sums else found
    return loss, sums


def _on_labels(network: Network, outputs: Array, examples: Examples) -> tuple[float, Array]:
    """The summed loss, and its gradient at the output frames.

    Linear outputs go through a softmax. Other units are compared with 1 for the label and 0 for
    the rest, by the papers' square error.
    """
    scores = readout(network, outputs, examples)
    wanted = np.zeros_like(scores)
    wanted[np.arange(len(examples)), examples.labels] = 1
    if network.output_activation == "linear":
        wanted += LABEL_SMOOTHING * (1 / scores.shape[1] - wanted)
        scores -= scores.max(axis=1, keepdims=True)
        logs = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        loss, slope = -np.vdot(wanted, logs), np.exp(logs) - wanted
    else:
        slope = scores - wanted
        loss = np.vdot(slope, slope) / 2
    read = frames_read(network, outputs, examples)[..., None]
    counts = read.sum(axis=1, keepdims=True, dtype=outputs.dtype)
    return float(loss), np.where(read, slope[:, None] / counts, 0)
