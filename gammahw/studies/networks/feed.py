"""A network's frames for `simulate`, with a complete design for them."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.datapaths.network import NetworkCore, as_port, require_datapath
from gammahw.datapaths.protocol import Completion, Data, Feed, Playing
from gammahw.design import Design, adapts
from gammahw.design.model import Model, model_of
from gammahw.design.network import Network
from gammahw.networks.memory import network_memory
from gammahw.studies.networks.datapath import NetworkDatapath
from gammahw.studies.networks.frames import frames_of


def feed_of(design: Design, data: Data, playing: Playing) -> Feed:
    """What the design leaves out is derived from its own data if it names any, else from these."""
    network = require_datapath(design)
    u, d = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (data.input, data.desired))
    model = None if adapts(design) and network.model is None else _model(network)
    frames = frames_of(design, model, u, d, columns=data.columns, samples=playing.samples)
    files, completion = (
        design.input_files(),
        _settled(design, model, playing.formats) if model else None,
    )
    settled = completion is not None
    if completion is None:
        source = replace(data, input=_first_run(u), desired=_first_run(d))
        if u is not None and model and (network.data or design.signal.source):
            source = Data()
        completion = (
            NetworkDatapath.load(design, source).completed(formats=playing.formats).completion
        )
    if frames.signal is not None:
        completion = replace(
            completion, design=completion.design.model_copy(update={"signal": frames.signal})
        )
    signals, lengths = (
        (as_port(frames.u), None if frames.d is None else as_port(frames.d)),
        frames.lengths,
    )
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


def _first_run(given: Any) -> Any:
    return given[0] if isinstance(given, np.ndarray) and given.ndim > 1 else given
