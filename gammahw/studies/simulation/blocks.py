"""Running a graph over a stream in bounded memory, with the same bits as one whole run."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gammahw.arrays import Floats
from gammahw.engines.run import Engine, run
from gammahw.graph.graph import Graph
from gammahw.signals.stream import Pair
from gammahw.traces import State, Trace

_BLOCK_VALUES = 1 << 20


@dataclass
class BlockRun:
    """One run that is fed a block at a time. Its totals so far are those of a `Trace`."""

    graph: Graph
    engine: Engine
    record: list[str]
    state: State | None = None
    peaks: dict[str, Any] = field(default_factory=dict)
    overflows: dict[str, Any] = field(default_factory=dict)

    def traces(self, chunks: Iterable[Pair]) -> Iterator[tuple[Trace, Floats, Floats | None]]:
        """Each block's trace, with its input and desired signal."""
        size = max(_BLOCK_VALUES // max(len(self.record), 1), 1)
        for whole_u, whole_d in _ahead(iter(chunks)):
            for start in range(0, whole_u.shape[-1], size):
                u = whole_u[..., start : start + size]
                d = None if whole_d is None else whole_d[..., start : start + size]
                yield self._advance(u, d), u, d

    def _advance(self, u: Floats, d: Floats | None) -> Trace:
        trace = run(
            self.graph, {"u": u, "d": d}, engine=self.engine, record=self.record, state=self.state
        )
        self.state = trace.state
        for name, peak in trace.peaks.items():
            self.peaks[name] = np.maximum(peak, self.peaks.get(name, 0.0))
        for name, count in trace.overflows.items():
            self.overflows[name] = count + self.overflows.get(name, 0)
        return trace


def _ahead(chunks: Iterator[Pair]) -> Iterator[Pair]:
    """The chunks, each made or read on another core while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk
