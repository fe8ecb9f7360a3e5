"""The MSDNN, one frame in at a time. `docs/networks-fixed.md` states the same as equations."""

from collections.abc import Mapping

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.layers import port, show, units, weighted_sum
from gammahw.design import Design
from gammahw.design.model import Model
from gammahw.design.network import Layer
from gammahw.errors import InputError
from gammahw.graph.formats import Quantizer
from gammahw.graph.graph import VALID, Graph
from gammahw.graph.nodes import Node, concatenate, enabled, select


def msdnn(design: Design, model: Model, *, probes: bool = False) -> Graph:
    """The input is `u`, in the network's own units.

    The outputs are `output` and, if a layer decimates, `valid`: 1 on the last frame of each
    stride, which is when `output` means something. `probes` adds `input` and each `layerN.output`,
    which is new on the last frame of that layer's stride.
    """
    if design.adapt is not None:
        raise InputError("an MSDNN does not learn as it runs: remove [adapt], and use `train`")
    layers = model.network.layers()
    graph = Graph("msdnn", design.formats.quantizers())
    frame = port(graph, "u", "input", layers[0].inputs)
    fresh: Node | None = None
    if probes:
        show("input", frame)
    for layer in layers:
        frame, fresh = _layer(layer, model.arrays, frame, fresh)
        if probes:
            show(f"{layer.name}.output", frame)
    show("output", frame)
    if fresh is not None:
        graph.output(VALID, fresh)
    return graph


def msdnn_layer(
    quantizers: Mapping[str, Quantizer], model: Model, layer: Layer, source: str
) -> Graph:
    """One layer by itself. `u` takes each new frame of the signal `source`, with no idle ones."""
    graph = Graph(layer.name, quantizers)
    show("output", _layer(layer, model.arrays, port(graph, "u", source, layer.inputs), None)[0])
    return graph


def _layer(
    layer: Layer, arrays: Mapping[str, Floats], frame: Node, fresh: Node | None
) -> tuple[Node, Node | None]:
    """The layer's frame and when that is new, from the same of the layer below. None is always.

    What is cast is 0 on idle frames, so that it counts no overflow that the hardware never uses.
    """
    graph, name = frame.graph, layer.name
    frames = [frame]
    for age in range(1, layer.fan_in):
        frames.append(graph.delay(f"{name}.past{age}", frames[-1], enable=fresh))
    window = concatenate(frames).named(f"{name}.window") if layer.fan_in > 1 else frame
    total = weighted_sum(layer, arrays, window)

    due = fresh
    if layer.decimation > 1:
        due = graph.decimate(f"{name}.phase", layer.decimation, enable=fresh).named(f"{name}.valid")
    if layer.smoother == "none":
        return units(layer, enabled(due, total)), due
    smoothed = _smoothed(layer, arrays, units(layer, enabled(fresh, total)), fresh, due)
    return graph.cast(f"{name}.output", enabled(due, smoothed)), due


def _smoothed(
    layer: Layer, arrays: Mapping[str, Floats], value: Node, fresh: Node | None, due: Node | None
) -> Node:
    graph, name, count = value.graph, layer.name, layer.decimation
    state = graph.register(f"{name}.state", f"{name}.state", np.zeros(layer.width))
    if layer.smoother == "gamma":
        mu = graph.coefficients(f"{name}.mu", f"{name}.mu", arrays[f"{name}.mu"])
        change = (mu * (value - state)).named(f"{name}.state_product")
        following = graph.add(state, enabled(fresh, change))
        graph.assign(state, following)
        return following
    assert due is not None
    total = graph.add(state, enabled(fresh, value))
    graph.assign(state, select(due, 0, total))
    if count.bit_count() == 1:
        return total.times_power_of_two(1 / count)
    scale = graph.coefficients(f"{name}.scale", f"{name}.scale", 1 / count)
    return (total * scale).named(f"{name}.scaled")
