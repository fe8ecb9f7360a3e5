"""What both networks' datapaths are made of: ports, a layer's units, and its signals' names."""

from collections.abc import Mapping

from gammahw.arrays import Floats
from gammahw.design.network import Layer
from gammahw.graph import functions
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node, maximum

TABLES: dict[str, functions.Function] = {"tanh": functions.tanh, "logistic": functions.logistic}
"""The activations that are looked up. The others need no `sum` signal to address them."""


def port(graph: Graph, name: str, signal: str, size: int, *, idle: bool = False) -> Node:
    """A frame from outside. A port of one channel is a scalar, as the filter's ports are."""
    return graph.input(name, signal, (size,) if size > 1 else (), idle=idle).reshape(size)


def show(name: str, frame: Node) -> Node:
    """Make a frame an output, which like a port is a scalar if it has one channel."""
    shown = frame if frame.size > 1 else frame.reshape()
    shown.signal = shown.signal or frame.signal
    frame.graph.output(name, shown)
    return shown


def weighted_sum(layer: Layer, arrays: Mapping[str, Floats], window: Node) -> Node:
    """The exact sums of a layer whose weights are constants."""
    graph, weight, bias = window.graph, f"{layer.name}.weight", f"{layer.name}.bias"
    matrix = graph.coefficients(weight, weight, arrays[weight].reshape(layer.width, -1))
    total = graph.project(matrix, window).named(f"{layer.name}.products")
    return total + graph.coefficients(bias, bias, arrays[bias]) if layer.bias else total


def units(layer: Layer, total: Node) -> Node:
    """The activations, from the exact sums."""
    graph, signal = total.graph, activation_signal(layer)
    if layer.activation in TABLES:
        address = graph.cast(f"{layer.name}.sum", total)
        return graph.table(signal, TABLES[layer.activation], address)
    return graph.cast(signal, maximum(total, 0) if layer.activation == "relu" else total)


def activation_signal(layer: Layer) -> str:
    return f"{layer.name}.{'output' if layer.smoother == 'none' else 'activation'}"
