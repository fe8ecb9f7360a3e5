"""A network's frames for `simulate`, with a complete design for them."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gammahw.arrays import Ints
from gammahw.datapaths.data import Completion, Data, Feed, Playing
from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.datapaths.network import NetworkCore, as_port, require_datapath
from gammahw.design import Design, adapts
from gammahw.design.model import Model, model_of
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.networks.memory import network_memory
from gammahw.networks.packed import as_given, first_frames, packed_inputs
from gammahw.studies.networks.datapath import NetworkDatapath
from gammahw.studies.networks.frames import frames_of


def feed_of(design: Design, data: Data, playing: Playing) -> Feed:
    """What the design leaves out is derived from its own data if it names any, else from these."""
    network = require_datapath(design)
    (u, lengths), (d, desired_lengths) = _padded(data.input, "u"), _padded(data.desired, "d")
    if d is not None and not np.array_equal(np.asarray(lengths), np.asarray(desired_lengths)):
        raise InputError("each sequence in d must be as long as its sequence in u")
    model = None if adapts(design) and network.model is None else _model(network)
    frames = frames_of(design, model, u, d, columns=data.columns, samples=playing.samples)
    files = design.input_files()
    completion = _settled(design, model, playing.formats) if model else None
    settled = completion is not None
    if completion is None:
        source = replace(data, input=_first_run(u, lengths), desired=_first_run(d, lengths))
        if u is not None and model and (network.data or design.signal.source):
            source = Data()
        completion = (
            NetworkDatapath.load(design, source).completed(formats=playing.formats).completion
        )
    if frames.signal is not None:
        completion = replace(
            completion, design=completion.design.model_copy(update={"signal": frames.signal})
        )
    signals = as_port(frames.u), None if frames.d is None else as_port(frames.d)
    lengths = frames.lengths if lengths is None else np.minimum(lengths, frames.u.shape[1])
    if frames.batch and lengths is None:
        lengths = np.full(len(frames.u), frames.u.shape[1])
    return Feed(
        frames.u.shape[-2],
        len(frames.u) if frames.batch else None,
        frames.d is not None,
        lambda: signals,
        lambda: completion,
        outline=completion,
        settled=settled,
        sample_rate=frames.rate,
        lengths=lengths,
        files=(*files, *completion.design.input_files(), *frames.files),
    )


def _settled(design: Design, model: Model, formats: bool) -> Completion | None:
    completion = Completion(NetworkCore.of(model), design, {})
    adapt = design.adapt
    if adapt and adapt.weights != "off" and adapt.weight_step is None:
        return None
    for parameter in learned_parameters(network_memory(model.network), adapt):
        keys = (f"adapt.{parameter.name}_{key}" for key in ("step", "min", "max"))
        if None in map(design.value, keys):
            return None
    graph = completion.graph
    return None if formats and graph.signals.keys() - graph.quantizers.keys() else completion


def _model(network: Network) -> Model:
    """A run in blocks reads the file, and compiles its graph, only once."""
    if network.model is None or not network.model.is_file():
        return model_of(network)
    status = network.model.stat()
    return _unchanged(network, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _unchanged(network: Network, stamp: tuple[int, ...]) -> Model:
    return model_of(network)


def _padded(given: Any, name: str) -> tuple[Any, Ints | None]:
    """A list as an array. Sequences of unequal length end in zeros, and come with their lengths."""
    if not isinstance(given, list | tuple):
        return given, None
    if not isinstance(values := as_given(given, name), list):
        return values, None
    packed = packed_inputs(values, None)
    rows = np.zeros((len(values), packed.width, packed.channels))
    rows[first_frames(packed.lengths, packed.width)] = packed.frames
    return rows, packed.lengths


def _first_run(given: Any, lengths: Ints | None) -> Any:
    if not isinstance(given, np.ndarray) or given.ndim < 2:
        return given
    if lengths is None:
        return given[0]
    frames = given[0, : lengths[0]]
    return frames[:, 0] if frames.shape[1] == 1 else frames
