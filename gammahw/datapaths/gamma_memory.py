"""The gamma memory alone, and the ladder of taps that the filter shares with it."""

from functools import lru_cache

import numpy as np

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node, concatenate


def tap_line(u: Node, stages: int) -> tuple[Node, Node]:
    """The registers x₁ onwards, and the same with x₀ ahead of them."""
    taps = u.graph.register("tap", "tap", np.zeros(stages))
    return taps, concatenate([u, taps]).named("line")


def advance_taps(taps: Node, line: Node, mu_operand: Node) -> Node:
    """Move each tap towards the one before it, and give the drops across the stages."""
    drop = (line[:-1] - taps).named("tap_drop")
    taps.graph.assign(taps, taps.graph.add(taps, mu_operand * drop))
    return drop


@lru_cache(maxsize=64)
def gamma_memory(design: Design) -> Graph:
    """The taps of a design at its starting μ, as the output `taps`: x₁ to x_K.

    The input is `u`, and with `rtl.load` also `load` and `load_mu`.
    """
    memory, adapt = design.require_filter("the gamma memory"), design.adapt
    if memory.mu is None:
        raise InputError("filter.mu is needed here: give it, or let it be derived from a signal")
    graph = Graph("gamma_memory", design.formats.quantizers())
    u = graph.input("u", "input", offset=design.signal.offset or 0.0)
    bounds = (adapt.mu_min or 0.0, adapt.mu_max or 2.0) if adapt else (0.0, 2.0)
    mu = graph.parameter("mu", "mu", memory.mu, bounds=bounds, variable=design.rtl.load)
    if design.rtl.load:
        load = graph.control("load")
        graph.assign(mu, graph.clamp(mu, graph.input("load_mu", "mu", idle=True)), enable=load)
    taps, line = tap_line(u, memory.order)
    advance_taps(taps, line, graph.cast("mu_operand", mu))
    graph.output("taps", taps)
    return graph
