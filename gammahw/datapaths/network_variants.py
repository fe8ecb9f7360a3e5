"""Many choices of formats for one frozen network, on the same sequences.

Weights and tables are compiled into a kernel, so each choice would compile the whole net anew. An
MSDNN is therefore run a layer at a time, and choices share every layer in which they agree.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.msdnn import msdnn_layer
from gammahw.datapaths.network import NetworkCore
from gammahw.design import Design
from gammahw.design.model import Model
from gammahw.design.network import Layer
from gammahw.engines.run import run, run_variants
from gammahw.graph.formats import Quantizer
from gammahw.graph.graph import Graph
from gammahw.traces import Trace

_Words = tuple[tuple[str, Quantizer], ...]
_HELD_VALUES = 1 << 24


def run_designs(
    designs: Sequence[Design], core: NetworkCore, u: Floats, engine: Literal["fixed", "float"]
) -> Iterator[Trace]:
    """For each design and the batch `u`: peaks, overflows, and `output` once for each stride."""
    model, network = core.model, core.model.network
    widest = max(layer.width for layer in network.layers())
    size = max(_HELD_VALUES // (u.shape[0] * u.shape[1] * widest), 1)
    for start in range(0, len(designs), size):
        chosen = designs[start : start + size]
        if engine == "fixed" and network.kind == "msdnn" and not any(map(_has_memory, chosen)):
            yield from _by_layers(chosen, model, u)
        else:
            graphs = [core.graph(design) for design in chosen]
            yield from run_variants(
                graphs, {"u": u}, engine=engine, record=["output"], every=network.stride
            )


def _has_memory(design: Design) -> bool:
    """Dither and error feedback move on in idle frames, which a layer by itself does not have."""
    quantizers = design.formats.quantizers().values()
    return any(q.error_feedback or q.rounding == "stochastic" for q in quantizers)


def _by_layers(designs: Sequence[Design], model: Model, u: Floats) -> list[Trace]:
    """`below[n]` is design n's trace so far; designs that agree so far hold the same object."""
    below, source = [Trace({"output": u})] * len(designs), "input"
    quantizers = [design.formats.quantizers() for design in designs]
    for layer in model.network.layers():
        words = [_words(each, layer, source) for each in quantizers]
        above: dict[tuple[_Words, int], Trace] = {}
        for own in dict.fromkeys(words):
            inputs = {id(t): t for t, other in zip(below, words, strict=True) if other == own}
            ports = {"u": np.concatenate([trace["output"] for trace in inputs.values()])}
            found = run(_graph(model, layer, source, own), ports, every=layer.decimation)
            for place, (key, trace) in enumerate(inputs.items()):
                rows = slice(place * len(u), (place + 1) * len(u))
                peaks = {name: peak[rows] for name, peak in found.peaks.items()}
                counts = {name: count[rows] for name, count in found.overflows.items()}
                columns = {"output": found["output"][rows]}
                above[own, key] = Trace(
                    columns, {}, {**peaks, **trace.peaks}, {**counts, **trace.overflows}
                )
        below = [above[own, id(trace)] for own, trace in zip(words, below, strict=True)]
        source = f"{layer.name}.output"
    return below


def _words(quantizers: dict[str, Quantizer], layer: Layer, source: str) -> _Words:
    """All that a layer's kernel depends on. Its input is already rounded, so has no modes."""
    own = ((name, q) for name, q in quantizers.items() if name.startswith(f"{layer.name}."))
    return ((source, Quantizer(quantizers[source].format)), *own)


@lru_cache(maxsize=256)
def _graph(model: Model, layer: Layer, source: str, words: _Words) -> Graph:
    return msdnn_layer(dict(words), model, layer, source)
