"""The frames that `simulate` gives a network, from arrays, files or the design's own data."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.design import Design, adapts
from gammahw.design.model import Model
from gammahw.design.signal import SignalSpec
from gammahw.errors import InputError
from gammahw.networks.training_data import holds_sequences, load_data, picks_signals
from gammahw.signals.read import read_table
from gammahw.signals.selection import is_path
from gammahw.signals.signal import Column, Signal, as_samples, refuse_too_long, require_finite
from gammahw.signals.stream import open_stream
from gammahw.studies.networks.data import NetworkData


@dataclass(frozen=True, eq=False)
class Frames:
    """Real units, shaped (frames, channels) or, as a batch, (runs, frames, channels)."""

    u: Floats
    d: Floats | None = None
    rate: float | None = None
    signal: SignalSpec | None = None
    """The `[signal]` table that makes these frames again, if one does."""
    files: tuple[Path, ...] = ()
    lengths: Ints | None = None
    """The frames in each run of a batch, if some runs end in padding."""

    @property
    def batch(self) -> bool:
        return self.u.ndim == 3

    @property
    def total(self) -> int:
        """The frames of all runs, less their padding."""
        return self.u[..., 0].size if self.lengths is None else int(self.lengths.sum())


def frames_of(
    design: Design,
    model: Model | None,
    u: Any,
    d: Any,
    *,
    columns: Mapping[str, Column],
    samples: int | None,
) -> Frames:
    """A data set gives its test sequences, and a WAV goes through the front end if there is one.

    Such frames have the rate 1, unless the design gives a hop or a sample rate. An NPZ is a signal
    if the network was trained on one.
    """
    assert design.network is not None
    network = model.network if model else design.network
    inputs, outputs = network.inputs or 1, network.outputs or 1
    source = design.network.data if u is None else u
    path = Path(source) if source is not None and is_path(source) else None
    hop = network.front_end and network.front_end.hop
    rate = 1 / hop if hop else design.signal.sample_rate or 1.0
    on_signal = design.network.data is None and design.signal.source is not None
    npz_is_signal = on_signal or picks_signals(d, *columns.values())
    if (path and path == design.network.data) or holds_sequences(
        source, npz_is_signal=npz_is_signal
    ):
        data = load_data(design, u, d, known=None, **columns)
        test = NetworkData.of(data, model, online=adapts(design)).dataset.test
        runs = None if samples is None else max(samples // test.inputs.shape[1], 1)
        test = test[:runs].trimmed()
        u = test.inputs[:, :samples]
        lengths = np.minimum(test.lengths, u.shape[1]) if test.lengths.min() < u.shape[1] else None
        return Frames(u, rate=rate, files=data.design.input_files(), lengths=lengths)
    if path and network.front_end and path.suffix.lower() in (".wav", ".wave"):
        from gammahw.networks.examples import whole_strides
        from gammahw.networks.recordings import read_frames

        frames = whole_strides(read_frames(path, network.front_end)[None], network.stride)[0]
        return Frames(frames[:samples], rate=rate, files=(path,))

    plain = not isinstance(u, np.ndarray) or u.ndim == 1
    if plain and inputs == 1 and (outputs == 1 or not adapts(design)):
        stream = open_stream(design, u, d, samples=samples, keep_length=True, **columns)
        refuse_too_long(stream.samples, stream.label)
        u, d = stream.whole()
        d = None if d is None or outputs > 1 else d[:, None]
        return Frames(u[:, None], d, signal=stream.design.signal)
    if u is None:
        raise InputError(f"this network takes {inputs} channels: give it an input")
    files = tuple(Path(given) for given in (u, d) if is_path(given))
    u, own_rate = _channels(u, inputs, "u")
    d = None if d is None else _channels(d, outputs, "d")[0]
    if d is None and adapts(design):
        raise InputError("a net that learns needs d beside a batch, or beside several channels")
    if d is not None and d.shape[:-1] != u.shape[:-1]:
        raise InputError(f"u has {u.shape[:-1]} frames, but d has {d.shape[:-1]}")
    first = np.s_[..., :samples, :]
    return Frames(u[first], None if d is None else d[first], own_rate, files=files)


def _channels(given: Any, size: int, name: str) -> tuple[Floats, float | None]:
    """Frames with an axis of `size` channels, which one channel may leave out."""
    if is_path(given):
        table = read_table(given)
        if len(table.names) != size:
            raise InputError(
                f"{given} has {len(table.names)} channels, but the network's {name} has {size}"
            )
        return np.column_stack([table[column] for column in table.names]), table.sample_rate
    array = as_samples(given.samples if isinstance(given, Signal) else given, name)
    frames = array[..., None] if size == 1 and array.ndim < 3 else array
    if frames.ndim not in (2, 3) or frames.shape[-1] != size or not frames.size:
        tail = f", {size}" if size > 1 else ""
        raise InputError(
            f"{name} has the shape {array.shape}, but must be (frames{tail or ','}) "
            f"or (runs, frames{tail})"
        )
    first_bad = np.isfinite(frames).argmin(axis=-1, keepdims=True)
    require_finite(np.take_along_axis(frames, first_bad, axis=-1)[..., 0], name)
    return frames, None
