"""A datapath without its data: how a design becomes a graph, and real values its ports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.formats import Formats
from gammahw.design.signal import SignalSpec
from gammahw.graph.graph import Graph
from gammahw.memories.base import clear_on_redefinition


@dataclass(frozen=True)
class Core:
    """`builder` makes the graph of a design. Its ports are `u` and `d`, and it scores `output`."""

    builder: Callable[..., Graph]

    @property
    def stride(self) -> int:
        """Input samples for each output."""
        return 1

    @property
    def channel_axes(self) -> int:
        """How many axes an input has after that of time."""
        return 0

    def graph(self, design: Design, *, probes: bool = False) -> Graph:
        """The graph of a design. With `probes`, its inner stages are outputs too.

        Designs that differ only in their formats share its nodes, and those that differ only in
        their stimulus are one graph, and so share its compiled code.
        """
        return _with_formats(self, design, probes)

    def ports(self, u: Floats, d: Floats | None) -> dict[str, Floats]:
        """The graph's inputs for signals in real units."""
        return {"u": u} if d is None else {"u": u, "d": d}

    def estimate(self, output: Floats) -> Floats | None:
        """`output` in real units, if it is in others."""
        return None

    def build(self, design: Design, probes: bool) -> Graph:
        return self.builder(design)


@lru_cache(maxsize=256)
def _with_formats(core: Core, design: Design, probes: bool) -> Graph:
    spec = _offsets(design.signal.offset or 0.0, design.signal.desired_offset or 0.0)
    bare = design.model_copy(update={"formats": design.formats.bare(), "signal": spec})
    return _swapped(_built(core, bare, probes), design.formats)


@lru_cache(maxsize=64)
def _offsets(offset: float, desired_offset: float) -> SignalSpec:
    return SignalSpec(offset=offset, desired_offset=desired_offset)


@lru_cache(maxsize=128)
def _built(core: Core, design: Design, probes: bool) -> Graph:
    return core.build(design, probes)


@lru_cache(maxsize=256)
def _swapped(graph: Graph, formats: Formats) -> Graph:
    return graph.with_quantizers(formats.quantizers())


clear_on_redefinition(_with_formats.cache_clear, _built.cache_clear)
