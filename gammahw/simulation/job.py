"""One run of a datapath on one engine, into memory or into a file."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.capacity import require_memory
from gammahw.datapaths.data import Completion, Feed
from gammahw.engines.run import Engine, run
from gammahw.errors import InputError
from gammahw.graph.graph import Graph
from gammahw.networks.packed import first_frames
from gammahw.networks.unpadded import run_unpadded
from gammahw.signals.stream import Pair
from gammahw.signals.write import Block, Extent, write_blocks
from gammahw.simulation.columns import Columns, columns_of
from gammahw.simulation.result import Simulation
from gammahw.traces import State, Trace, continued

MAX_FXPMATH_SAMPLES, _MAX_FXPMATH_WORK = 100_000, 1 << 26
MAX_VALUES = 1 << 30
"""The most recorded values that a run may return in memory."""

_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Job:
    """A run of `feed`, with the signals to record (None is all) and the state to start from."""

    feed: Feed
    engine: Engine
    record: tuple[str, ...] | None
    state: State | None

    def in_memory(self) -> Simulation:
        """One call of the engine, on the arrays as they are."""
        columns, samples = self._checked(), self.feed.samples * (self.feed.runs or 1)
        if samples * len(columns.outputs) > MAX_VALUES:
            raise InputError(
                f"{len(columns.outputs)} columns of {samples:,} samples are past the limit of "
                f"{MAX_VALUES:,} values in memory: record fewer, or give an output file"
            )
        remedy = "record fewer columns, or give an output file"
        require_memory(8 * samples * (len(columns.outputs) + 2), "this trace", remedy)
        completion = self.feed.complete()
        trace = self._run(completion, columns, self.feed.whole(), self.state, self.feed.lengths)
        return Simulation.of(trace, completion, self.feed.samples)

    def into_file(self, path: Path, inputs: tuple[Path, ...]) -> Simulation:
        """Block by block, with the bits of one whole run. No file among `inputs` is replaced."""
        feed, columns = self.feed, self._checked()
        if not columns.names:
            raise InputError("a trace file needs at least one signal to record")
        completion, total = feed.complete(), list[Trace]()
        samples = feed.samples if feed.lengths is None else int(feed.lengths.sum())

        def blocks() -> Iterator[Block]:
            with progress.task("Simulating", samples) as advance:
                for trace, block in self._pieces(completion, columns):
                    total[:] = [continued(total[0], trace) if total else trace]
                    yield block
                    advance(len(block[columns.names[0]]))

        graph = completion.core.graph(completion.design, probes=columns.probes)
        double = columns.scaled or (self.engine != "float" and _widest(graph, columns) > 24)
        rate = self._rate(completion)
        write_blocks(path, blocks(), Extent(samples, rate, double), inputs=inputs)
        peaks = {name: float(peak) for name, peak in total[0].peaks.items()}
        counts = {name: int(count) for name, count in total[0].overflows.items()}
        return Simulation.of(
            Trace({}, {}, peaks, counts, total[0].state, None, rate), completion, samples
        )

    def _checked(self) -> Columns:
        """Refuse what cannot be done, before any time goes into deriving."""
        feed, outline = self.feed, self.feed.outline
        columns = columns_of(
            outline.core, outline.design, self.record, feed.has_desired, feed.lengths is not None
        )
        if self.engine == "fxpmath":
            work = sum(node.size + 10 for node in outline.graph.nodes)
            most = min(MAX_FXPMATH_SAMPLES, _MAX_FXPMATH_WORK // work)
            samples = feed.samples * (feed.runs or 1)
            if samples > most:
                raise InputError(
                    f"fxpmath runs some hundreds of samples a second, and {samples:,} are past its "
                    f"limit of {most:,}: take fewer (--samples 2000), or the engine 'fixed', which "
                    "gives the same bits"
                )
        if self.state and not feed.settled:
            raise InputError(
                "a state continues the design that made it, and this one would be derived anew: "
                "pass the earlier trace's .design"
            )
        if self.state and feed.lengths is not None and feed.lengths.min() < feed.samples:
            raise InputError(
                "sequences of unequal length each start from rest: leave out the state"
            )
        return columns

    def _pieces(self, completion: Completion, columns: Columns) -> Iterator[tuple[Trace, Block]]:
        """Each block with its totals. The sequences of a batch follow each other, from rest."""
        feed, size = self.feed, max(_BLOCK_VALUES // len(columns.names), 1)
        state, done = self.state, 0
        step = size if feed.lengths is None else max(size // feed.samples, 1)
        for u, d in _ahead(feed.chunks()) if feed.chunks else [feed.whole()]:
            for start in range(0, len(u), step):
                part = slice(start, start + step)
                lengths = None if feed.lengths is None else feed.lengths[part]
                trace = self._run(
                    completion,
                    columns,
                    (u[part], None if d is None else d[part]),
                    state,
                    lengths,
                    done,
                )
                done += len(u[part])
                if lengths is None:
                    state = trace.state
                    yield trace, trace.columns
                else:
                    rows = first_frames(lengths, feed.samples)
                    peaks = {name: peak.max() for name, peak in trace.peaks.items()}
                    counts = {name: count.sum() for name, count in trace.overflows.items()}
                    yield (
                        Trace({}, {}, peaks, counts),
                        {name: column[rows] for name, column in trace.items()},
                    )

    def _run(
        self,
        completion: Completion,
        columns: Columns,
        signals: Pair,
        state: State | None,
        lengths: Ints | None,
        first: int = 0,
    ) -> Trace:
        """`first` numbers the first sequence, if there are sequences, and else the first sample."""
        (u, d), core = signals, completion.core
        graph = core.graph(completion.design, probes=columns.probes)
        ports = core.ports(u, d if "d" in graph.inputs else None)
        if lengths is None or lengths.min() == u.shape[1]:
            trace = run(graph, ports, engine=self.engine, record=columns.outputs, state=state)
        else:
            trace = run_unpadded(graph, ports, lengths, engine=self.engine, record=columns.outputs)
            present: Floats = np.where(first_frames(lengths, u.shape[1]), 1.0, np.nan)
            u = u * present.reshape(present.shape + (1,) * (u.ndim - 2))
            d = None if d is None else d * present.reshape(present.shape + (1,) * (d.ndim - 2))
        return columns.gathered(
            replace(trace, sample_rate=self._rate(completion)), core, (u, d), first
        )

    def _rate(self, completion: Completion) -> float | None:
        return self.feed.sample_rate or completion.design.signal.sample_rate


def _widest(graph: Graph, columns: Columns) -> int:
    """The bits of the widest word that is recorded."""
    outputs = {
        graph.columns[name][0] if name in graph.columns else name for name in columns.outputs
    }
    recorded = [name for name, signal in graph.signals.items() if outputs & set(signal.outputs)]
    return max((graph.quantizers[name].format.bits for name in recorded), default=0)


def _ahead(chunks: Iterator[Pair]) -> Iterator[Pair]:
    """The chunks, each made or read on another core while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk
