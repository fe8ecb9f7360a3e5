"""A trained network as plain data, and its file: an NPZ with one JSON entry, and no pickle."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from gammahw.arrays import Floats, Ints
from gammahw.design.network import STRUCTURE, Network
from gammahw.design.table import explain
from gammahw.errors import InputError
from gammahw.files import PathLike, write_file

FORMAT, VERSION = "gammahw-model", 1
MAX_ARCHIVE = 1 << 31
"""The most bytes that an NPZ may unpack to."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network works on `(value − offset) / scale`, with one of each for every channel."""

    offset: Floats
    scale: Floats

    @classmethod
    def identity(cls, channels: int) -> "Scaling":
        return cls(np.zeros(channels), np.ones(channels))

    def apply(self, values: ArrayLike) -> Floats:
        return (np.asarray(values, dtype=np.float64) - self.offset) / self.scale

    def undo(self, values: ArrayLike) -> Floats:
        return np.asarray(values, dtype=np.float64) * self.scale + self.offset


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`arrays` has the names and shapes of `network.shapes()`. `labels` names each output."""

    network: Network
    arrays: Mapping[str, Floats]
    input: Scaling
    target: Scaling
    labels: tuple[str, ...] = ()
    seen: Floats = field(default_factory=lambda: np.empty(0))
    """In ascending order, a mark of each sequence that it learned from: see `networks.seen`."""

    def __post_init__(self) -> None:
        network = self.network
        if network.inputs is None or network.outputs is None:
            raise InputError("a model's network gives its inputs and outputs")
        shapes = network.shapes()
        for side, size in (("input", network.inputs), ("target", network.outputs)):
            shapes |= {f"{side}.offset": (size,), f"{side}.scale": (size,)}
        entries = self._entries()
        for name in sorted({*shapes, *entries}):
            found = entries[name].shape if name in entries else None
            if found != shapes.get(name):
                raise InputError(f"{name} should have the shape {shapes.get(name)}, not {found}")
            values = entries[name]
            if not np.isfinite(values).all() or (name.endswith(".scale") and values.min() <= 0):
                raise InputError(f"{name} holds a value that is out of range or not finite")
            if name.endswith(".mu") and not 0 < values.min() <= values.max() < 2:
                raise InputError(f"{name} holds a value outside 0 < μ < 2")
            if name.endswith(".nu") and not 0 < values.min() <= values.max() < 1:
                raise InputError(f"{name} holds a value outside 0 < ν < 1")
        if self.labels and len(self.labels) != network.outputs:
            raise InputError(f"{len(self.labels)} labels do not fit {network.outputs} outputs")

    def decide(self, outputs: NDArray[Any]) -> Ints:
        """The index in `labels` for output frames shaped (..., frames, outputs)."""
        scores = outputs.mean(axis=-2) if self.network.readout == "mean" else outputs[..., -1, :]
        return scores.argmax(axis=-1)

    def to_bytes(self) -> bytes:
        """The contents of the model's file."""
        network = self.network.model_dump(include={*STRUCTURE, "front_end"}, exclude_none=True)
        if network["memory"] == "gamma":  # so that 0.1.0, which has no such key, reads the file
            del network["memory"]
        header = {"format": FORMAT, "version": VERSION, "network": network, "labels": self.labels}
        entries: dict[str, Any] = {"header": np.array(json.dumps(header)), **self._entries()}
        buffer = io.BytesIO()
        np.savez(buffer, seen=self.seen, **entries)
        return buffer.getvalue()

    def save(self, path: PathLike) -> Path:
        """Write the file, which appears whole or not at all."""
        return write_file(path, self.to_bytes())

    def _entries(self) -> dict[str, Floats]:
        entries = dict(self.arrays)
        for side, scaling in (("input", self.input), ("target", self.target)):
            entries |= {f"{side}.offset": scaling.offset, f"{side}.scale": scaling.scale}
        return entries

    def __repr__(self) -> str:
        return f"<Model {self.network.kind}, {self.network.weight_count():,} weights>"


def read_archive(path: PathLike) -> dict[str, NDArray[Any]]:
    """Every array of an NPZ file. Nothing is unpickled."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip is not None
            size = sum(entry.file_size for entry in archive.zip.infolist())
            if size <= MAX_ARCHIVE:
                return {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib and NumPy each raise their own kinds
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are not loaded: save plain arrays of numbers "
                "or text, and sequences of unequal length end to end, beside their lengths"
            ) from None
        raise InputError(f"{path} is not a readable NPZ file: {error}") from None
    raise InputError(f"{path} unpacks to {size:,} bytes, over the limit of {MAX_ARCHIVE:,}")


def load_model(path: PathLike) -> Model:
    """The model in a file that `train` wrote."""
    entries = read_archive(path)
    try:
        header = json.loads(str(entries.pop("header")))
        if header["format"] != FORMAT:
            raise KeyError("format")
        if header["version"] != VERSION:
            raise InputError(
                f"this gammahw reads models of version {VERSION}, not {header['version']}: "
                "upgrade it"
            )
        arrays = {name: np.asarray(value, dtype=np.float64) for name, value in entries.items()}
        scalings = [
            Scaling(arrays.pop(f"{side}.offset"), arrays.pop(f"{side}.scale"))
            for side in ("input", "target")
        ]
        network = Network.model_validate(header["network"])
        labels, seen = tuple(map(str, header["labels"])), np.unique(arrays.pop("seen", []))
        return Model(network, arrays, scalings[0], scalings[1], labels, seen)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a model written by `gammahw train`") from None


def model_of(network: Network, path: Path | None = None) -> Model:
    """The model at `path`, or else the one that `network` names, which must have its structure."""
    path = path or network.model
    if path is None:
        raise InputError(
            "this network has no trained model: run `gammahw train` with -o DIR, "
            "and use DIR/learned.toml"
        )
    model = load_model(path)
    wanted, found = (net.model_dump(include=set(STRUCTURE)) for net in (network, model.network))
    for key in STRUCTURE:
        if wanted[key] is not None and wanted[key] != found[key]:
            raise InputError(
                f"network.{key} is {wanted[key]!r}, but {path} was trained with {found[key]!r}: "
                "train again"
            )
    return model
