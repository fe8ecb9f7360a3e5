"""`simulate` on a network: one trace of its datapath, a row for each input frame."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.datapaths.dispatch import network_graph, require_datapath
from gammahw.design import Design, adapts
from gammahw.design.model import Model, model_of
from gammahw.design.network import Network
from gammahw.engines.run import Engine, run
from gammahw.errors import InputError
from gammahw.files import PathLike, refuse_overwrite
from gammahw.graph.graph import Graph
from gammahw.networks.packed import first_frames
from gammahw.networks.unpadded import run_unpadded
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.signal import Column
from gammahw.signals.write import Extent, write_blocks
from gammahw.studies.network.bench import as_port
from gammahw.studies.network.frames import Frames, frames_of
from gammahw.studies.network.prepare import prepare, require_learnable
from gammahw.studies.simulation.job import MAX_VALUES, Job
from gammahw.studies.simulation.result import Columns, Simulation
from gammahw.traces import State, Trace

_BLOCK_VALUES = 1 << 21
_MOST_FXPMATH_WORK = 1 << 26


def simulate_network(
    design: Design,
    u: Any,
    d: Any,
    job: Job,
    *,
    columns: Mapping[str, Column],
    samples: int | None,
    output: PathLike | None,
) -> Simulation:
    """`u` and `d` are in real units. The datapath's signals are in the network's own."""
    network = require_datapath(design)
    engine = job.engine
    if engine == "analog" or engine == "ngspice":
        raise InputError(f"a network has no circuit: use float, fixed or fxpmath, not {engine}")
    require_learnable(design)
    u, d = (np.asarray(given) if isinstance(given, list | tuple) else given for given in (u, d))
    inputs, notes = design.input_files(), dict[str, str]()
    model = None if adapts(design) and network.model is None else _model(network)
    frames = frames_of(design, model, u, d, columns=columns, samples=samples)
    if model is None or not _complete(design, model, job.fixed):
        if job.state:
            raise InputError(
                "a state continues the design that made it, and this one would be derived anew: "
                "use the design.toml that `gammahw verify -o DIR` writes"
            )
        own = u is None or (model and (network.data or design.signal.source))
        given = (None, None) if own else (_first_run(u), _first_run(d))
        prepared = prepare(
            design, *given, formats=job.fixed, **({} if own and u is not None else columns)
        )
        design, model, notes = prepared.design, prepared.model, dict(prepared.notes)
    design = (
        design if frames.signal is None else design.model_copy(update={"signal": frames.signal})
    )

    if job.state and frames.lengths is not None:
        raise InputError("sequences of unequal length each start from rest: leave out the state")
    recorder = _Recorder.of(design, model, engine, job.record, frames)
    rate = frames.rate or design.signal.sample_rate
    if output is None:
        trace = recorder.whole(frames, job.state, rate)
    else:
        inputs = (*inputs, *design.input_files(), *frames.files)
        trace = recorder.into_file(frames, job.state, rate, Path(output), inputs)
    count = frames.total if output else frames.u.shape[-2]
    return Simulation(**vars(trace), design=design, derived=notes, samples=count)


def _model(network: Network) -> Model:
    """A run in blocks reads the file, and compiles its graph, only once."""
    if network.model is None or not network.model.is_file():
        return model_of(network)
    status = network.model.stat()
    return _unchanged(network, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _unchanged(network: Network, stamp: tuple[int, ...]) -> Model:
    return model_of(network)


def _complete(design: Design, model: Model, fixed: bool) -> bool:
    adapt = design.adapt
    if adapt and adapt.weights != "off" and adapt.weight_step is None:
        return False
    if adapt and adapt.mu != "off" and None in (adapt.mu_step, adapt.mu_min, adapt.mu_max):
        return False
    graph = network_graph(design, model)
    return not fixed or all(name in graph.quantizers for name in graph.signals)


def _first_run(given: Any) -> Any:
    return given[0] if isinstance(given, np.ndarray) and given.ndim > 1 else given


def _split(name: str, frames: Floats) -> dict[str, Floats]:
    size = frames.shape[-1]
    return {f"{name}{k}" if size > 1 else name: frames[..., k] for k in range(size)}


@dataclass(frozen=True)
class _Recorder:
    graph: Graph
    model: Model
    engine: Engine
    names: tuple[str, ...]
    groups: Mapping[str, list[str]]

    @classmethod
    def of(
        cls,
        design: Design,
        model: Model,
        engine: Engine,
        record: tuple[str, ...] | None,
        frames: Frames,
    ) -> "_Recorder":
        plain, probed = (network_graph(design, model, probes=on) for on in (False, True))
        outside = {"u": frames.u, "d": frames.d, "estimate": model.target.scale}
        groups = {name: list(_split(name, a)) for name, a in outside.items() if a is not None}
        groups |= {"sequence": ["sequence"]} if frames.batch else {}
        if model.labels:
            del groups["estimate"]
        default = [*(n for n in ("sequence", "u", "d") if n in groups), *plain.outputs]
        default += ["estimate"] * ("estimate" in groups)
        for column, (name, _) in probed.columns.items():
            groups.setdefault(name, []).append(column)
        names = Columns.of(
            default if record is None else record, groups, has_desired=frames.d is not None
        ).names
        inner = any(name in probed.columns and name not in plain.columns for name in names)
        most = _MOST_FXPMATH_WORK // sum(node.size + 10 for node in plain.nodes)
        if engine == "fxpmath" and frames.u[..., 0].size > most:
            raise InputError(
                f"fxpmath takes up to {most:,} frames "
                "of this network: take fewer (--samples), or the engine 'fixed', with the same bits"
            )
        return cls(probed if inner else plain, model, engine, names, groups)

    def whole(self, frames: Frames, state: State | None, rate: float | None) -> Trace:
        if frames.u[..., 0].size * len(self.names) > MAX_VALUES:
            raise InputError(
                f"{len(self.names)} columns of {frames.u[..., 0].size:,} frames are past the limit "
                f"of {MAX_VALUES:,} values in memory: record fewer, or give an output file"
            )
        return self._run(frames.u, frames.d, state, rate, (0, 0), frames.lengths)

    def into_file(
        self,
        frames: Frames,
        state: State | None,
        rate: float | None,
        path: Path,
        inputs: tuple[Path, ...],
    ) -> Trace:
        """The sequences of a batch follow each other, each from rest."""
        if not self.names:
            raise InputError("a trace file needs at least one signal to record")
        refuse_overwrite([path], inputs)
        u, d, size = frames.u, frames.d, max(_BLOCK_VALUES // len(self.names), 1)
        total, seen = frames.total, list[Trace]()

        def blocks() -> Iterator[Mapping[str, Floats]]:
            held, step = state, max(size // u.shape[-2], 1) if frames.batch else size
            with progress.task("Simulating", len(u)) as advance:
                for start in range(0, len(u), step):
                    part, origin = (
                        slice(start, start + step),
                        (start, 0)[:: 1 if frames.batch else -1],
                    )
                    lengths = None if frames.lengths is None else frames.lengths[part]
                    trace = self._run(
                        u[part], None if d is None else d[part], held, rate, origin, lengths
                    )
                    rows = ... if lengths is None else first_frames(lengths, u.shape[1])
                    held = state if frames.batch else trace.state
                    seen.append(replace(trace, columns={}, arrays={}))
                    yield {name: column[rows].ravel() for name, column in trace.items()}
                    advance(len(u[part]))

        write_blocks(path, blocks(), Extent(total, rate, double=True), inputs=inputs)
        peaks = {n: max(float(np.max(t.peaks[n])) for t in seen) for n in seen[0].peaks}
        counts = {n: sum(int(np.sum(t.overflows[n])) for t in seen) for n in seen[0].overflows}
        return Trace({}, {}, peaks, counts, {} if frames.batch else seen[-1].state, None, rate)

    def _run(
        self,
        u: Floats,
        d: Floats | None,
        state: State | None,
        rate: float | None,
        origin: tuple[int, ...],
        lengths: Ints | None,
    ) -> Trace:
        """`origin` numbers the first sequence and the first frame."""
        graph, model, shape = self.graph, self.model, u.shape[:-1]
        ports = {"u": as_port(model.input.apply(u))}
        if d is not None and "d" in graph.inputs:
            ports["d"] = as_port(model.target.apply(d))
        estimates = any(name.startswith("estimate") for name in self.names)
        record = [name for name in self.names if name in graph.columns] + ["output"] * estimates
        if lengths is None:
            trace = run(graph, ports, engine=self.engine, record=record, state=state)
        else:
            trace = run_unpadded(graph, ports, lengths, engine=self.engine, record=record)
            u = np.where(first_frames(lengths, shape[1])[..., None], u, np.nan)
        outside = {"u": u} if d is None else {"u": u, "d": d}
        if estimates:
            outside["estimate"] = model.target.undo(trace["output"].reshape(*shape, -1))
        found = dict(trace.columns)
        for name, values in outside.items():
            found |= _split(name, values)
        if "time" in self.names:
            found["time"] = np.broadcast_to(
                (origin[1] + np.arange(shape[-1])) / (rate or ASSUMED_RATE), shape
            )
        if "sequence" in self.names:
            found["sequence"] = np.broadcast_to(origin[0] + np.arange(len(u))[:, None] + 0.0, shape)
        arrays = {name: a for name, a in outside.items() if a.shape[-1] > 1} | dict(trace.arrays)
        arrays = {name: a for name, a in arrays.items() if self.groups[name][0] in self.names}
        columns = {name: found[name] for name in self.names}
        return replace(trace, columns=columns, arrays=arrays, sample_rate=rate)
