"""An NPZ of sequences with labels or targets as a data set."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gammahw.design.model import read_archive
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks import examples
from gammahw.networks.examples import Dataset, Examples
from gammahw.networks.units import Array, Arrays

_PARTS = {
    "train": "train", "test": "test",
    "validation": "validation", "valid": "validation", "val": "validation",
}  # fmt: skip
_ROLES = {
    "inputs": "inputs", "input": "inputs", "sequences": "inputs", "x": "inputs",
    "labels": "labels", "label": "labels", "targets": "targets", "target": "targets", "y": "y",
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
    network: Network, arrays: Mapping[str, Array], known: tuple[str, ...] | None = None
) -> Dataset:
    """The data set in arrays named as in the file. `known` is as for `load_recordings`."""
    parts, unused = _sorted(arrays)
    train = parts["train"]
    for part, roles in parts.items():
        if set(roles) != set(train):
            raise InputError(f"the {part} set has {sorted(roles)}, but train has {sorted(train)}")
        roles["inputs"] = _inputs(roles["inputs"])
        if roles["inputs"].shape[2] != train["inputs"].shape[2]:
            raise InputError(f"the {part} inputs have other channels than those of train")
        for role, values in roles.items():
            if values.shape[:1] != roles["inputs"].shape[:1]:
                raise InputError(
                    f"{role} has the shape {values.shape}, but there are {len(roles['inputs'])} "
                    f"{part} sequences"
                )
    examples.require_size(sum(roles["inputs"].size for roles in parts.values()), "the file")

    _, frames, channels = train["inputs"].shape
    labels: tuple[str, ...] = ()
    if "labels" in train:
        labels = known or tuple(map(str, np.unique(_classes(train["labels"]))))
        if len(labels) < 2:
            raise InputError(f"every sequence has the label {labels[0]!r}")
    outputs = len(labels) or _frames(train["targets"], frames, network.stride, "targets").shape[2]
    network = examples.sized(network, channels, outputs)
    sets = {part: _examples(network, roles, labels) for part, roles in parts.items()}
    notes = examples.length_notes(network, frames, bool(labels))
    if unused:
        notes = (*notes, f"These arrays were not used: {', '.join(unused)}.")
    return examples.split(network, sets, labels, notes, draw=known is None)


def _sorted(arrays: Mapping[str, Array]) -> tuple[dict[str, Arrays], list[str]]:
    """The arrays by part and role, whichever way round their names have the two."""
    parts: dict[str, Arrays] = {"train": {}}
    unused = []
    for key, values in arrays.items():
        words = re.split(r"[_.\- ]", key.strip().lower())
        part = [_PARTS[word] for word in words if word in _PARTS] or ["train"]
        role = " ".join(_ROLES.get(word, word) for word in words if word not in _PARTS)
        values = np.asarray(values)
        if role == "y":
            role = "labels" if _looks_like_labels(values) else "targets"
        if len(part) > 1 or not re.fullmatch(r"inputs|labels|(layer[0-9]+ )?targets", role):
            unused.append(key)
        elif role in parts.setdefault(part[0], {}):
            raise InputError(f"two arrays give the {part[0]} {role}, one of them {key!r}")
        else:
            parts[part[0]][role] = values
    train = parts["train"]
    if "inputs" not in train or ("labels" in train) == ("targets" in train):
        raise InputError(f"the arrays are {', '.join(arrays) or 'missing'}: {_KEYS}")
    return parts, unused


def _looks_like_labels(values: Array) -> bool:
    return values.dtype.kind in "biuUS" and values.shape[1:] in ((), (1,))


def _numbers(values: Array, role: str) -> Array:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{role} should hold real numbers, not {values.dtype}")
    values = values.astype(np.float64, copy=False)
    if (np.abs(values) > 1e150).any():
        raise InputError(f"{role} holds a value that is infinite or beyond 1e150")
    return values


def _inputs(values: Array) -> Array:
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(
            f"inputs should be shaped (sequences, frames, channels), not {values.shape}"
        )
    values = np.atleast_3d(_numbers(values, "inputs"))
    if (gaps := np.isnan(values).any(axis=(1, 2))).any():
        raise InputError(f"inputs[{gaps.argmax()}] holds NaN")
    return values


def _classes(values: Array) -> Array:
    """One label for each sequence, from whole numbers, text or one-hot rows."""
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


def _frames(values: Array, frames: int, stride: int, role: str) -> Array:
    """Targets as the last frames of a layer that gives one for every `stride` of `frames`."""
    values, count = _numbers(values, role), -(-frames // stride)
    if values.ndim == 1 or (values.ndim == 2 and values.shape[1] not in (frames, count)):
        values = values.reshape(len(values), 1, -1)
    values = np.atleast_3d(values)
    if values.ndim > 3 or values.shape[1] not in (1, frames, count) or not values.size:
        raise InputError(
            f"{role} should have 1, {count} or {frames} frames, not the shape {values.shape}"
        )
    return values[:, (frames - 1) % stride :: stride] if values.shape[1] == frames else values


def _examples(network: Network, roles: Arrays, labels: tuple[str, ...]) -> Examples:
    frames = roles["inputs"].shape[1]
    inputs = examples.whole_strides(roles["inputs"], network.stride)
    places, stride = {"targets": ("output", network.stride, network.outputs)}, 1
    for layer in network.layers()[: 0 if network.kind == "general" else -1]:
        stride *= layer.decimation
        places[f"{layer.name} targets"] = (f"{layer.name}.output", stride, layer.width)
    targets = {}
    for role in (role for role in roles if role.endswith("targets")):
        if role not in places:
            raise InputError(f"there are {role}, but the network has no such hidden layer")
        name, stride, width = places[role]
        values = _frames(roles[role], frames, stride, role)
        if values.shape[2] != width:
            raise InputError(f"{role} has {values.shape[2]} channels, not {width}")
        if np.isnan(values).all():
            raise InputError(f"{role} is NaN wherever its layer gives an output")
        unscored = inputs.shape[1] // stride - values.shape[1]
        targets[name] = np.pad(values, ((0, 0), (unscored, 0), (0, 0)), constant_values=np.nan)
    if not labels:
        return Examples(inputs, None, targets)
    index = {label: number for number, label in enumerate(labels)}
    try:
        return Examples(
            inputs, np.array([index[str(c)] for c in _classes(roles["labels"])]), targets
        )
    except KeyError as error:
        raise InputError(f"the label {error} is held out, but is not in train") from None
