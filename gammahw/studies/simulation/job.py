"""What is asked of a run, and carrying it out into memory or into a file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from gammahw import progress
from gammahw.analog.analysis.trace import run_circuit
from gammahw.capacity import require_memory
from gammahw.design import Design, adapts
from gammahw.engines.run import Engine, run
from gammahw.errors import InputError
from gammahw.files import refuse_overwrite, require_writable
from gammahw.graph.graph import Graph
from gammahw.signals.signal import MAX_HELD, refuse_too_long
from gammahw.signals.stream import Pair, Stream
from gammahw.signals.write import Block, Extent, write_blocks
from gammahw.studies.simulation.blocks import BlockRun
from gammahw.studies.simulation.completion import Completion, for_stream, settled
from gammahw.studies.simulation.result import Circuit, Columns, Simulation
from gammahw.traces import State

MAX_FXPMATH_SAMPLES = 100_000
MAX_VALUES = 1 << 30
"""The most recorded values that a run may return in memory."""

_SIGNALS = {"x": ("input", "tap"), "w": ("weight",)}


@dataclass(frozen=True)
class Job:
    """The engine, the signals to record (None is all), and the state to start from."""

    engine: Engine | Circuit
    record: tuple[str, ...] | None
    state: State | None

    @property
    def fixed(self) -> bool:
        """Whether the engine needs formats."""
        return self.engine in ("fixed", "fxpmath")

    @property
    def circuit(self) -> bool:
        return self.engine in ("analog", "ngspice")

    def uses_desired(self, design: Design) -> bool:
        """Whether the desired signal has any effect on what is recorded."""
        if adapts(design):
            return True
        return self.record is None or "error" in self.record or "d" in self.record

    def check(self, stream: Stream, runs: int = 1) -> None:
        """Refuse what cannot be done, before any time goes into deriving."""
        design = stream.design
        self._columns(design, stream.has_desired)
        self._refuse_slow(runs * stream.samples)
        if not self.state:
            return
        if stream.input and not stream.desired and stream.has_desired and self.uses_desired(design):
            cause = (
                "the plant would start again" if design.signal.plant else "a block has no future"
            )
            raise InputError(f"give d to continue from a state: {cause}")
        if not settled(design, self.fixed, stream.has_desired):
            raise InputError(
                "a state continues the design that made it, and this one would be derived anew: "
                "pass the earlier trace's .design"
            )

    def in_memory(self, completion: Completion, signals: Pair) -> Simulation:
        """One call of the engine, on the arrays as they are."""
        u, d = signals
        columns = self._columns(completion.design, d is not None)
        self._refuse_slow(u.size)
        self._refuse_large(completion.design, columns, u.size)
        engine, inputs = self.engine, {"u": u, "d": d}
        if engine == "analog" or engine == "ngspice":
            completion, trace = run_circuit(completion, u, d, engine)
        else:
            trace = run(
                completion.graph, inputs, engine=engine, record=columns.outputs, state=self.state
            )
        rate = completion.design.signal.sample_rate
        return Simulation(
            columns.gather(trace, u, d, rate),
            trace.arrays,
            trace.peaks,
            trace.overflows,
            trace.state,
            sample_rate=rate,
            design=completion.design,
            derived=completion.notes,
            samples=u.shape[-1],
        )

    def whole(self, stream: Stream) -> Simulation:
        """A stream's run, in memory."""
        refuse_too_long(stream.samples, stream.label)
        columns = self._columns(stream.design, stream.has_desired)
        self._refuse_large(stream.design, columns, stream.samples)
        return self.in_memory(for_stream(stream, formats=self.fixed), stream.whole())

    def into_file(self, stream: Stream, path: Path, inputs: tuple[Path, ...]) -> Simulation:
        """A stream's run, written block by block. No file among `inputs` is replaced."""
        columns, engine = self._columns(stream.design, stream.has_desired), self.engine
        if not columns.names:
            raise InputError("a trace file needs at least one signal to record")
        refuse_overwrite([path], inputs)
        require_writable(path.parent)
        rate = stream.design.signal.sample_rate
        if engine == "analog" or engine == "ngspice":
            held = self.whole(stream)
            write_blocks(path, [held.columns], Extent(stream.samples, rate), inputs=inputs)
            return replace(held, columns={}, arrays={})
        completion = for_stream(stream, formats=self.fixed)
        running = BlockRun(completion.graph, engine, columns.outputs, self.state)

        def blocks() -> Iterator[Block]:
            done = 0
            with progress.task("Simulating", stream.samples) as advance:
                for trace, u, d in running.traces(stream.chunks()):
                    yield columns.gather(trace, u, d, rate, done)
                    done += len(u)
                    advance(len(u))

        double = self.fixed and _widest(completion.graph, columns.outputs) > 24
        write_blocks(path, blocks(), Extent(stream.samples, rate, double), inputs=inputs)
        return Simulation(
            {},
            peaks={name: float(peak) for name, peak in running.peaks.items()},
            overflows=running.overflows,
            state=running.state or {},
            sample_rate=rate,
            design=completion.design,
            derived=completion.notes,
            samples=stream.samples,
        )

    def _columns(self, design: Design, has_desired: bool) -> Columns:
        order = design.require_filter("simulate").order
        return filter_columns(self.record, order, self.circuit, has_desired)

    def _refuse_large(self, design: Design, columns: Columns, samples: int) -> None:
        if self.circuit and samples * (design.require_filter("a circuit").order + 2) > MAX_HELD:
            raise InputError(
                f"a circuit's run is held in memory, and {samples:,} samples of every tap are past "
                f"the limit of {MAX_HELD:,} values: take fewer (--samples)"
            )
        if samples * len(columns.outputs) > MAX_VALUES:
            raise InputError(
                f"{len(columns.outputs)} columns of {samples:,} samples are past the limit of "
                f"{MAX_VALUES:,} values in memory: record fewer, or give an output file"
            )
        require_memory(
            8 * samples * (len(columns.outputs) + 2),
            "this trace",
            "record fewer columns, or give an output file",
        )

    def _refuse_slow(self, samples: int) -> None:
        if self.engine == "fxpmath" and samples > MAX_FXPMATH_SAMPLES:
            raise InputError(
                f"fxpmath runs some hundreds of samples a second, and {samples:,} are past its "
                f"limit of {MAX_FXPMATH_SAMPLES:,}: take fewer (--samples 2000), or the engine "
                "'fixed', which gives the same bits"
            )


@lru_cache(maxsize=64)
def filter_columns(
    record: tuple[str, ...] | None, order: int, circuit: bool, has_desired: bool
) -> Columns:
    """The columns of a filter's datapath, or of its circuit, that `record` names."""
    groups = {name: [name] for name in (["output"] if circuit else ["output", "error", "mu"])}
    groups |= {n: [f"{n}{k}" for k in range(order + 1)] for n in ("x" if circuit else "xw")}
    return Columns.of(record, groups, has_desired=has_desired)


def _widest(graph: Graph, columns: list[str]) -> int:
    """The bits of the widest word that is recorded."""
    outputs = {graph.columns[column][0] for column in columns}
    signals = [signal for output in outputs for signal in _SIGNALS.get(output, [output])]
    return max((graph.quantizers[signal].format.bits for signal in signals), default=0)
