"""Sequences with their labels or targets, and a data set of three parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Bools, Floats, Ints
from gammahw.design.model import Scaling
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks.packed import Packed, first_frames
from gammahw.networks.units import Array

MAX_VALUES = 1 << 27
"""The most input values in a data set: 1 GiB in float64."""
PARTS = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "validation": "validation", "valid": "validation", "val": "validation",
}  # fmt: skip
"""The part of a data set that each word means, in the name of a folder or of an array."""


@dataclass(frozen=True, eq=False)
class Examples:
    """A batch of sequences that each start from rest. `inputs` is (runs, frames, channels).

    `labels` holds an index for each sequence. `targets` holds frames for `output` or for a hidden
    `layerN.output`, shaped like that signal, with NaN wherever it is not scored.

    `spans` has the first of each sequence's own frames and the one after its last; without it,
    every frame is the sequence's own. Copies of the first frame come before a span, so that it
    ends on a whole stride. After it comes padding, which is the sequence mirrored. Networks are
    causal, so padding changes no earlier output; `mask` and `lengths` tell where it begins.
    """

    inputs: Array
    labels: Ints | None = None
    targets: Mapping[str, Array] = field(default_factory=dict)
    spans: Ints | None = None

    @classmethod
    def of(cls, packed: Packed, stride: int, labels: Ints | None = None) -> "Examples":
        """The sequences as a batch for a network that gives one output for `stride` frames."""
        copies = -packed.lengths % stride
        spans = np.column_stack([copies, copies + packed.lengths])
        return cls(_in_rows(packed, spans), labels, spans=spans)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        """All the sequences of several batches, which may differ in length, in one."""
        spans = np.concatenate([part._spans() for part in parts])
        frames = np.concatenate([part.own_frames() for part in parts])
        inputs = _in_rows(Packed(frames, spans[:, 1] - spans[:, 0], spans.max()), spans)
        targets = {}
        for name, first in parts[0].targets.items():
            width = inputs.shape[1] * first.shape[1] // parts[0].inputs.shape[1]
            targets[name] = np.full((len(inputs), width, first.shape[2]), np.nan)
            present = [part.targets[name][part.mask(part.targets[name])] for part in parts]
            ends = spans[:, 1] * width // inputs.shape[1]
            targets[name][first_frames(ends, width)] = np.concatenate(present)
        labels = [part.labels for part in parts if part.labels is not None]
        return cls(inputs, np.concatenate(labels) if labels else None, targets, spans)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, which: slice | NDArray[Any]) -> "Examples":
        return Examples(
            self.inputs[which],
            None if self.labels is None else self.labels[which],
            {name: values[which] for name, values in self.targets.items()},
            None if self.spans is None else self.spans[which],
        )

    @property
    def lengths(self) -> Ints:
        """The input frames of each sequence before its padding: a multiple of the stride."""
        return self._spans()[:, 1]

    def mask(self, signal: Array) -> Bools:
        """Which frames of a signal shaped (runs, frames, ...) are no padding, at any decimation."""
        frames = signal.shape[1]
        return first_frames(self.lengths * frames // self.inputs.shape[1], frames)

    def own_frames(self) -> Array:
        """The input frames as they were given, end to end, shaped (frames, channels)."""
        before, through = (first_frames(ends, self.inputs.shape[1]) for ends in self._spans().T)
        return self.inputs[through & ~before]

    def trimmed(self) -> "Examples":
        """The same sequences, padded only as far as the longest of them."""
        width, longest = self.inputs.shape[1], self.lengths.max()
        targets = {k: v[:, : v.shape[1] * longest // width] for k, v in self.targets.items()}
        return replace(self, inputs=self.inputs[:, :longest], targets=targets)

    def placed(self, targets: Packed, stride: int) -> Floats:
        """Targets on the last frames of each sequence, at a layer that decimates by `stride`."""
        ends, width = self.lengths // stride, self.inputs.shape[1] // stride
        rows = np.full((len(self), width, targets.channels), np.nan)
        scored = first_frames(ends, width) & ~first_frames(ends - targets.lengths, width)
        rows[scored] = targets.frames
        return rows

    def scaled(self, input: Scaling, target: Scaling, dtype: type = np.float64) -> "Examples":
        """In the network's own units. Targets at hidden layers already are."""
        targets: dict[str, Array] = {
            name: (target.apply(values) if name == "output" else values).astype(dtype, copy=False)
            for name, values in self.targets.items()
        }
        return replace(self, inputs=input.apply(self.inputs).astype(dtype), targets=targets)

    def _spans(self) -> Ints:
        if self.spans is None:
            return np.tile([0, self.inputs.shape[1]], (len(self), 1))
        return self.spans


def _in_rows(packed: Packed, spans: Ints) -> Floats:
    """A row for each sequence, with its frames in its span. See `Examples` for the rest."""
    runs, width = len(spans), int(spans.max())
    require_size(runs * width * packed.channels, f"padding {runs:,} sequences to {width:,} frames")
    if (spans == spans[0]).all():
        rows = packed.frames.reshape(runs, -1, packed.channels)
        return np.pad(rows, ((0, 0), (spans[0, 0], 0), (0, 0)), "edge") if spans[0, 0] else rows
    lengths = packed.lengths[:, None]
    places = np.maximum(np.arange(width) - spans[:, :1], 0) % (2 * lengths)
    places = np.minimum(places, 2 * lengths - 1 - places)
    return packed.frames[places + lengths.cumsum(axis=0) - lengths]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three parts in real units that share no scored frame. Only `test` is never looked at.

    `network` has its inputs, outputs, data and front end filled in. If the data is one `signal`,
    each part is a single sequence: a segment of it, after an unscored lead-in.
    """

    network: Network
    train: Examples
    validation: Examples
    test: Examples
    labels: tuple[str, ...] = ()
    signal: bool = False
    notes: tuple[str, ...] = ()

    def as_delay_line(self) -> "Dataset":
        """The same data for the net with a gamma memory held at μ = 1: a time-delay net."""
        training = self.network.training.model_copy(update={"learn_mu": False})
        keys = {"memory": "gamma", "mu": 1.0, "nu": None}
        return replace(self, network=self.network.changed(**keys, training=training))

    @property
    def unit(self) -> str:
        """What `sizes` counts."""
        return "samples" if self.signal else "sequences"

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
            input = _standard(train.own_frames())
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
    examples: Examples, fraction: float, rng: np.random.Generator
) -> tuple[Examples, Examples]:
    groups = np.zeros(len(examples), int) if examples.labels is None else examples.labels
    held = np.zeros(len(examples), bool)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        held[rng.permutation(members)[: max(1, int(fraction * len(members) + 0.25))]] = True
    return examples[~held], examples[held]


def whole_strides(inputs: Floats, stride: int) -> Floats:
    """The sequences with their first frame repeated, so that no last frame misses an output."""
    return Examples.of(Packed.of_rows(inputs), stride).inputs


def length_notes(network: Network, lengths: Ints, labelled: bool) -> tuple[str, ...]:
    """What a user should know of how sequences of these lengths meet the network."""
    notes, shortest, longest = [], lengths.min(), lengths.max()
    copies = -lengths % network.stride
    if shortest < longest:
        notes.append(
            f"The sequences have {shortest:,} to {longest:,} frames, and each is read to its own "
            "end."
        )
    if copies.any():
        count = f"up to {copies.max()}" if np.ptp(copies) else str(copies[0])
        notes.append(
            f"Each sequence starts with {count} more copies of its first frame, so that its "
            f"length is a multiple of the stride, {network.stride}."
        )
    finite = not network.poles()
    if labelled and finite and network.readout == "last" and network.context < longest:
        notes.append(f"Only the last {network.context} of {longest} frames reach the decision.")
    return tuple(notes)
