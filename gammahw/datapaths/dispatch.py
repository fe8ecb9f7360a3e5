"""The graph of any design."""

from functools import lru_cache

from gammahw.datapaths.focused_net import focused_net
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.datapaths.msdnn import msdnn
from gammahw.design import Design
from gammahw.design.model import Model, model_of
from gammahw.design.network import Network
from gammahw.errors import InputError
from gammahw.graph.graph import Graph


def datapath(design: Design, model: Model | None = None) -> Graph:
    """The graph of a complete design. A network's `model` is by default the file that it names."""
    if design.network is None:
        return gamma_filter(design)
    return network_graph(design, model or model_of(require_datapath(design)))


def require_datapath(design: Design) -> Network:
    """The design's network, if it is of a kind that has a datapath."""
    if design.network is None:
        raise InputError("this needs a design with [network]")
    if design.network.kind == "general":
        raise InputError(
            "a general gamma net runs in floating point only, through `gammahw train`: "
            'the datapaths are kind = "focused" and "msdnn"'
        )
    if design.rtl.load:
        raise InputError("rtl.load is for a [filter]: a network's weights come from its model")
    return design.network


@lru_cache(maxsize=64)
def network_graph(design: Design, model: Model, *, probes: bool = False) -> Graph:
    """With `probes`, the output of every layer can be recorded."""
    build = msdnn if require_datapath(design).kind == "msdnn" else focused_net
    return build(design, model, probes=probes)
