"""How well a model's outputs, from any engine, meet held-out examples."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Bools, Floats, Ints
from gammahw.design.model import Model
from gammahw.design.network import Network
from gammahw.networks.examples import Examples
from gammahw.networks.forward import outputs
from gammahw.networks.units import Array


@dataclass(frozen=True, eq=False)
class LabelScore:
    """`confusion[i, j]` counts the sequences of label i that were given label j."""

    confusion: Ints

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def chance(self) -> float:
        """The accuracy of always giving the commonest label."""
        return float(self.confusion.sum(axis=1).max() / self.confusion.sum())


@dataclass(frozen=True, eq=False)
class TargetScore:
    """The scored frames in real units, shaped (frames, outputs).

    `errors` has each frame's part in the error, whose mean is the mean square error over the
    targets' variance.
    """

    targets: Floats
    outputs: Floats
    errors: Floats

    @property
    def error_db(self) -> float:
        """0 dB is the best constant."""
        error = float(self.errors.mean())
        return 10 * math.log10(max(error, 1e-30)) if math.isfinite(error) else math.inf


Score = LabelScore | TargetScore


def score(model: Model, examples: Examples, scaled_outputs: Floats | None = None) -> Score:
    """Score the last layer's frames, in the network's units. The default is the float model's."""
    found = scaled_outputs
    if found is None:
        found = outputs(model.network, model.arrays, model.input.apply(examples.inputs))
    if examples.labels is not None:
        confusion = np.zeros((len(model.labels),) * 2, np.int64)
        np.add.at(confusion, (examples.labels, decisions(model, found, examples)), 1)
        return LabelScore(confusion)
    targets = examples.targets["output"]
    scored = ~np.isnan(targets).all(axis=-1)
    wanted = np.ma.masked_invalid(model.target.apply(targets[scored]))
    known = ~np.isnan(wanted.data)
    squares = np.where(known, found[scored] - wanted.data, 0.0) ** 2
    variance = ((wanted - wanted.mean(axis=0)) ** 2).mean() or 1.0
    errors = squares.mean(axis=1) / (known.mean() * variance)
    return TargetScore(targets[scored], model.target.undo(found[scored]), errors)


def frames_read(network: Network, frames: Array, examples: Examples) -> Bools:
    """Which output frames name each sequence's label: all but its padding, or its last one."""
    present = examples.mask(frames)
    if network.readout == "mean":
        return present
    return np.arange(frames.shape[1]) == present.sum(axis=1, keepdims=True) - 1


def readout(network: Network, frames: Array, examples: Examples) -> Array:
    """The score of each label, shaped (runs, outputs), from the output frames of `examples`."""
    return frames.mean(axis=1, where=frames_read(network, frames, examples)[..., None])


def decisions(model: Model, frames: Floats, examples: Examples) -> Ints:
    """The index of the label that each sequence is given. Padding has no say."""
    return readout(model.network, frames, examples).argmax(axis=1)


def doubts(model: Model, frames: Floats, examples: Examples) -> Floats:
    """How far each sequence is from being given its label, from 0 to 1."""
    network = model.network
    scores = readout(network, frames, examples)
    wanted = np.eye(scores.shape[1])[examples.labels]
    if network.output_activation != "linear":
        return np.minimum(((scores - wanted) ** 2).sum(axis=1) / 2, 1.0)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return 1 - (odds * wanted).sum(axis=1) / odds.sum(axis=1)
