"""The core of either network: its graph with a model's values, and the scaling around it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.core import Core
from gammahw.datapaths.focused_net import focused_net, require_online_rule
from gammahw.datapaths.msdnn import msdnn
from gammahw.design import Design
from gammahw.design.formats import ERROR_OPERAND
from gammahw.design.model import Model, Scaling
from gammahw.design.network import Network
from gammahw.errors import InputError, required
from gammahw.graph.graph import Graph
from gammahw.networks.memory import network_memory

_LEARNING = {"step": 1.0, "min": 0.5, "max": 0.5}


@dataclass(frozen=True)
class NetworkCore(Core):
    """The graph works on standardised values. A port of one channel has no axis for it."""

    model: Model

    @classmethod
    def of(cls, model: Model) -> "NetworkCore":
        return cls(msdnn if model.network.kind == "msdnn" else focused_net, model)

    @property
    def stride(self) -> int:
        return self.model.network.stride

    @property
    def channel_axes(self) -> int:
        return int(self.model.network.inputs != 1)

    def ports(self, u: Floats, d: Floats | None) -> dict[str, Floats]:
        model = self.model
        return super().ports(model.input.apply(u), None if d is None else model.target.apply(d))

    def estimate(self, output: Floats) -> Floats | None:
        return None if self.model.labels else self.model.target.undo(output)

    def build(self, design: Design, probes: bool) -> Graph:
        return self.builder(design, self.model, probes=probes)


def as_port(frames: Floats) -> Floats:
    """Frames shaped (..., channels) as a port takes them."""
    return frames[..., 0] if frames.shape[-1] == 1 else frames


def require_datapath(design: Design) -> Network:
    """The design's network, if it has a datapath that can follow the rest of the design."""
    network = required(design.network, "[network]")
    if design.adapt is not None:
        if network.kind != "focused":
            raise InputError('only a network of kind "focused" learns as it runs: remove [adapt]')
        require_online_rule(network_memory(network), design.adapt)
    if network.kind == "general":
        raise InputError(
            "a general gamma net runs in floating point only, through `gammahw train`: "
            'the datapaths are kind = "focused" and "msdnn"'
        )
    if design.rtl.load:
        raise InputError("rtl.load is for a [filter]: a network's weights come from its model")
    return network


def signal_names(network: Network) -> tuple[str, ...]:
    """The signals that `[formats]` may name: those of a narrow twin that learns all it can."""
    if network.kind == "general":
        return ()
    narrow = network.changed(inputs=1, outputs=1, hidden=[1] * len(network.hidden))
    arrays = {name: np.full(shape, 0.5) for name, shape in narrow.shapes().items()}
    core = NetworkCore.of(Model(narrow, arrays, Scaling.identity(1), Scaling.identity(1)))
    names = [parameter.name for parameter in network_memory(network).parameters]
    adapt = {f"{name}_{key}": value for name in names for key, value in _LEARNING.items()}
    learning: dict[str, Any] = {}
    if network.kind == "focused":
        learning = {"adapt": {"weight_step": 1.0, **adapt}, f"formats.{ERROR_OPERAND}": "Q1.15"}
    return tuple(core.build(Design(network=narrow).updated(learning), probes=False).signals)
