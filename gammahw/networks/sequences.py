"""An NPZ of sequences with labels or targets as a data set."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.design.model import read_archive
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks import examples
from gammahw.networks.examples import PARTS, Dataset, Examples
from gammahw.networks.packed import Given, Packed, as_given, packed_inputs, packed_targets
from gammahw.networks.units import Array, Arrays

_ROLES = {
    "inputs": "inputs", "input": "inputs", "sequences": "inputs", "x": "inputs",
    "labels": "labels", "label": "labels", "targets": "targets", "target": "targets", "y": "y",
    "lengths": "lengths", "length": "lengths",
}  # fmt: skip
_KEYS = "name them inputs, and labels or targets; test_inputs and so on give a test set"


def load_sequences(network: Network, path: Path, known: tuple[str, ...] | None = None) -> Dataset:
    """The data set in an NPZ file."""
    arrays = read_archive(path)
    try:
        return dataset_of(network.changed(data=path), arrays, known)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def dataset_of(
    network: Network, arrays: Mapping[str, Any], known: tuple[str, ...] | None = None
) -> Dataset:
    """The data set in arrays, or in lists of sequences, that are named as in the file.

    `known` is as for `load_recordings`.
    """
    parts, unused = _sorted(arrays)
    inputs = {}
    for part, roles in parts.items():
        with _naming(part):
            inputs[part] = packed_inputs(roles["inputs"], roles.pop("lengths", None))
    train, channels = parts["train"], inputs["train"].channels
    for part, roles in parts.items():
        if set(roles) != set(train):
            raise InputError(f"the {part} set has {sorted(roles)}, but train has {sorted(train)}")
        if inputs[part].channels != channels:
            raise InputError(f"the {part} inputs have other channels than those of train")
    examples.require_size(sum(packed.frames.size for packed in inputs.values()), "the file")

    labels: tuple[str, ...] = ()
    if "labels" in train:
        labels = known or tuple(map(str, np.unique(_classes(train["labels"], inputs["train"]))))
        if len(labels) < 2:
            raise InputError(f"every sequence has the label {labels[0]!r}")
        outputs = len(labels)
    else:
        targets = packed_targets(train["targets"], inputs["train"], network.stride, "targets")
        outputs = targets.channels
    network = examples.sized(network, channels, outputs)
    sets = {}
    for part, roles in parts.items():
        with _naming(part):
            sets[part] = _examples(network, inputs[part], roles, labels)
    lengths = np.concatenate([packed.lengths for packed in inputs.values()])
    notes = examples.length_notes(network, lengths, bool(labels))
    if unused:
        notes = (*notes, f"These arrays were not used: {', '.join(unused)}.")
    return examples.split(network, sets, labels, notes, draw=known is None)


def storable(arrays: Mapping[str, Any]) -> Arrays:
    """What `dataset_of` took, as the arrays of an NPZ file: each list is laid end to end."""
    stored: Arrays = {}
    for part, roles in _sorted(arrays)[0].items():
        prefix = "" if part == "train" else f"{part}_"
        for role, values in roles.items():
            name = prefix + role.replace(" ", "_")
            if isinstance(values, list):
                stored[name] = np.concatenate([each.reshape(len(each), -1) for each in values])
            else:
                stored[name] = values
        if isinstance(roles["inputs"], list):
            stored[f"{prefix}lengths"] = np.array([len(each) for each in roles["inputs"]])
    return stored


@contextmanager
def _naming(part: str) -> Iterator[None]:
    """An error in a held-out part says which."""
    try:
        yield
    except InputError as error:
        if part == "train":
            raise
        raise InputError(f"in the {part} set, {error}") from None


def _sorted(arrays: Mapping[str, Any]) -> tuple[dict[str, dict[str, Given]], list[str]]:
    """The arrays by part and role, whichever way round their names have the two."""
    parts: dict[str, dict[str, Given]] = {"train": {}}
    unused = []
    for key, given in arrays.items():
        words = re.split(r"[_.\- ]", key.strip().lower())
        part = [PARTS[word] for word in words if word in PARTS] or ["train"]
        role = " ".join(_ROLES.get(word, word) for word in words if word not in PARTS)
        values = as_given(given, key)
        if role == "y":
            role = "labels" if _looks_like_labels(values) else "targets"
        elif role in ("inputs lengths", "sequence lengths", "seq lengths"):
            role = "lengths"
        if len(part) > 1 or not re.fullmatch(r"inputs|labels|lengths|(layer[0-9]+ )?targets", role):
            unused.append(key)
        elif role in parts.setdefault(part[0], {}):
            raise InputError(f"two arrays give the {part[0]} {role}, one of them {key!r}")
        else:
            parts[part[0]][role] = values
    train = parts["train"]
    has_inputs = all("inputs" in roles for roles in parts.values())
    if not has_inputs or ("labels" in train) == ("targets" in train):
        raise InputError(f"the arrays are {', '.join(arrays) or 'missing'}: {_KEYS}")
    return parts, unused


def _looks_like_labels(values: Given) -> bool:
    if isinstance(values, list):
        return False
    return values.dtype.kind in "biuUS" and values.shape[1:] in ((), (1,))


def _classes(values: Given, inputs: Packed) -> Array:
    """One label for each sequence, from whole numbers, text or one-hot rows."""
    if isinstance(values, list):
        raise InputError("labels should have one entry a sequence; call those of frames targets")
    if values.shape[:1] != inputs.lengths.shape:
        raise InputError(
            f"labels has the shape {values.shape}, but there are {len(inputs.lengths)} sequences"
        )
    numeric = values.dtype.kind in "biuf"
    if values.shape[1:] == (1,):
        values = values[:, 0]
    elif numeric and values.ndim == 2 and np.isin(values, (0, 1)).all():
        values = values.argmax(axis=1) if (values.sum(axis=1) == 1).all() else values
    if values.ndim != 1:
        raise InputError(f"labels should have one entry a sequence, not the shape {values.shape}")
    if values.dtype.kind == "f":
        if not (np.abs(values) < 2**53).all() or (values != np.rint(values)).any():
            raise InputError("labels should be whole numbers or text; call other values targets")
        return values.astype(np.int64)
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "backslashreplace")
    return values


def _examples(
    network: Network, inputs: Packed, roles: Mapping[str, Given], labels: tuple[str, ...]
) -> Examples:
    batch = Examples.of(inputs, network.stride)
    places, stride = {"targets": ("output", network.stride, network.outputs)}, 1
    for layer in network.layers()[: 0 if network.kind == "general" else -1]:
        stride *= layer.decimation
        places[f"{layer.name} targets"] = (f"{layer.name}.output", stride, layer.width)
    targets = {}
    for role in (role for role in roles if role.endswith("targets")):
        if role not in places:
            raise InputError(f"there are {role}, but the network has no such hidden layer")
        name, stride, width = places[role]
        packed = packed_targets(roles[role], inputs, stride, role)
        if packed.channels != width:
            raise InputError(f"{role} has {packed.channels} channels, not {width}")
        if np.isnan(packed.frames).all():
            raise InputError(f"{role} is NaN wherever its layer gives an output")
        targets[name] = batch.placed(packed, stride)
    if not labels:
        return replace(batch, targets=targets)
    index = {label: number for number, label in enumerate(labels)}
    try:
        indices = np.array([index[str(each)] for each in _classes(roles["labels"], inputs)])
    except KeyError as error:
        raise InputError(f"the label {error} is held out, but is not in train") from None
    return replace(batch, labels=indices, targets=targets)
