"""Sequences with their labels or targets, and a data set of three parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats, Ints
from gammahw.design.model import Scaling
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks.units import Array

MAX_VALUES = 1 << 27
"""The most input values in a data set: 1 GiB in float64."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Sequences that each start from rest. `inputs` is shaped (runs, frames, channels).

    `labels` holds an index for each sequence. `targets` holds frames for `output` or for a hidden
    `layerN.output`, shaped like that signal, with NaN wherever it is not scored.
    """

    inputs: Array
    labels: Ints | None = None
    targets: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, which: slice | NDArray[Any]) -> "Examples":
        labels = None if self.labels is None else self.labels[which]
        return Examples(self.inputs[which], labels, {k: v[which] for k, v in self.targets.items()})

    def scaled(self, input: Scaling, target: Scaling, dtype: type = np.float64) -> "Examples":
        """In the network's own units. Targets at hidden layers already are."""
        targets: dict[str, Array] = {
            name: (target.apply(values) if name == "output" else values).astype(dtype, copy=False)
            for name, values in self.targets.items()
        }
        return replace(self, inputs=input.apply(self.inputs).astype(dtype), targets=targets)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three parts in real units that share no scored frame. Only `test` is never looked at.

    `network` has its inputs, outputs, data and front end filled in. If the data is one `signal`,
    each part is a single sequence: a stretch of it, after an unscored lead-in.
    """

    network: Network
    train: Examples
    validation: Examples
    test: Examples
    labels: tuple[str, ...] = ()
    signal: bool = False
    notes: tuple[str, ...] = ()

    def as_delay_line(self) -> "Dataset":
        """The same data for the same gamma net with μ held at 1, which is a time-delay net."""
        training = self.network.training.model_copy(update={"learn_mu": False})
        return replace(self, network=self.network.changed(mu=1.0, training=training))

    def sizes(self) -> dict[str, int]:
        """The sequences in each part, or the scored frames if the data is one signal."""
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {
            name: int(np.isfinite(part.targets["output"]).sum()) if self.signal else len(part)
            for name, part in parts.items()
        }

    def scalings(self) -> tuple[Scaling, Scaling]:
        """Mean and standard deviation of the inputs and of the targets, from `train` alone."""
        network, train = self.network, self.train
        input, target = (Scaling.identity(size or 1) for size in (network.inputs, network.outputs))
        if network.training.normalize:
            input = _standard(train.inputs)
            # The targets of any other unit already lie in its range.
            if "output" in train.targets and network.output_activation == "linear":
                target = _standard(train.targets["output"])
        return input, target


def _standard(frames: Floats) -> Scaling:
    rows = frames.reshape(-1, frames.shape[-1])
    rows = np.where(np.isnan(rows).all(axis=0), 0.0, rows)
    mean, spread = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
    return Scaling(mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0))


def sized(network: Network, inputs: int, outputs: int, **more: Any) -> Network:
    """The network with the sizes that the data asks for, which the design may not contradict."""
    for key, size in (("inputs", inputs), ("outputs", outputs)):
        if getattr(network, key) not in (None, size):
            raise InputError(f"network.{key} is {getattr(network, key)}, but the data has {size}")
    return network.changed(inputs=inputs, outputs=outputs, **more)


def require_size(values: int, source: object) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{source} gives {values:,} input values; the limit is {MAX_VALUES:,}")


def split(
    network: Network,
    given: Mapping[str, Examples],
    labels: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    *,
    draw: bool = True,
) -> Dataset:
    """Draw whichever of `test` and `validation` is not given out of `train`, evenly by label.

    Without `draw`, such a part is empty.
    """
    training, parts = network.training, dict(given)
    if not draw:
        validation, test = (parts.get(name, parts["train"][:0]) for name in ("validation", "test"))
        return Dataset(network, parts["train"], validation, test, labels, notes=notes)
    train, least = parts["train"], 4 - len(parts)
    if train.labels is not None:
        counts = np.bincount(train.labels, minlength=len(labels))
        if counts.min() < least:
            raise InputError(
                f"the label {labels[counts.argmin()]!r} has {counts.min()} training examples; "
                f"each needs at least {least}, since some are held out"
            )
    elif len(train) < least:
        raise InputError(
            f"{len(train)} sequences are too few to hold some out; "
            "give one long record as a signal file (CSV, NPY or WAV)"
        )
    # The test set does not follow the seed, so that no seed's model has seen another's test set.
    if "test" not in parts:
        train, parts["test"] = _held_out(train, training.test, np.random.default_rng(0))
        notes = (*notes, f"The test set is a random {training.test:.0%} of the data.")
    if "validation" not in parts:
        rng = np.random.default_rng([training.seed, 0])
        train, parts["validation"] = _held_out(train, training.validation, rng)
    return Dataset(network, train, parts["validation"], parts["test"], labels, notes=notes)


def _held_out(
    examples: Examples, share: float, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    groups = np.zeros(len(examples), int) if examples.labels is None else examples.labels
    held = np.zeros(len(examples), bool)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        held[rng.permutation(members)[: max(1, int(share * len(members) + 0.25))]] = True
    return examples[~held], examples[held]


def whole_strides(inputs: Array, stride: int) -> Array:
    """The sequences with their first frame repeated, so that no last frame misses an output."""
    missing = -inputs.shape[1] % stride
    require_size(len(inputs) * (inputs.shape[1] + missing) * inputs.shape[2], "the decimation")
    return np.pad(inputs, ((0, 0), (missing, 0), (0, 0)), mode="edge") if missing else inputs


def length_notes(network: Network, frames: int, labelled: bool) -> tuple[str, ...]:
    """What a user should know of how sequences of that length meet the network."""
    notes = []
    if missing := -frames % network.stride:
        notes.append(
            f"Each sequence starts with {missing} more copies of its first frame, so that its "
            f"length is a multiple of the stride, {network.stride}."
        )
    finite = not any(name.endswith(".mu") for name in network.shapes())
    if labelled and finite and network.readout == "last" and network.context < frames:
        notes.append(f"Only the last {network.context} of {frames} frames reach the decision.")
    return tuple(notes)
