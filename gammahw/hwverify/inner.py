"""The model's inner values at one sample, to set beside a waveform of the user's design."""

from dataclasses import dataclass

import numpy as np

from gammahw.codegen.ports import Hardware
from gammahw.engines.run import run
from gammahw.graph import nodes
from gammahw.graph.editing import editable_copy
from gammahw.hwverify.vectors import Vectors, batch

_MOST_ELEMENTS = 64


@dataclass(frozen=True)
class InnerValue:
    """The codes of an input, a register or a cast: at most the first 64 of its `size`.

    A register has the value that the sample finds there. `before` is None just after a reset.
    """

    name: str
    format: str
    size: int
    before: list[int] | None
    codes: list[int]

    def listed(self, codes: list[int] | None, most: int = _MOST_ELEMENTS) -> str:
        """`codes` or `before` as text."""
        if codes is None:
            return "–"
        text = ", ".join(map(str, codes[:most]))
        if self.size == 1:
            return text
        return f"[{text}, …]" if self.size > most else f"[{text}]"


def inner_values(hardware: Hardware, vectors: Vectors, sample: int) -> list[InnerValue]:
    """Each named word of the datapath at `sample` and at the one before, in order of computing."""
    graph = editable_copy(hardware.graph)
    kinds = nodes.Input | nodes.Register | nodes.Fit | nodes.Clamp | nodes.Table | nodes.Scan
    words = [node for node in graph.nodes if isinstance(node, kinds) and node.signal and node.name]
    graph.outputs = {
        f"word {at} ": node.reshape(-1)[:_MOST_ELEMENTS] for at, node in enumerate(words)
    }
    start = vectors.start_of(sample)
    inputs = vectors.during(slice(start, sample + 1))
    ports = {key: values[0] for key, values in batch(hardware, [inputs]).items()}
    # One block ends at the sample before, and a short one at the sample itself.
    trace = run(graph, ports, every=max(sample - start, 1))
    found, port_names = [], {port.key: port.name for port in hardware.inputs}
    for key, node in zip(graph.outputs, words, strict=True):
        form = graph.quantizer(node).format
        *before, codes = np.ldexp(trace[key], form.fraction).astype(np.int64).tolist()
        name = port_names.get(node.name, node.name)
        found.append(InnerValue(name, str(form), node.size, before[0] if before else None, codes))
    return found
