"""One run of a design on one engine, into memory or into a file."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np

from gammahw.arguments import checked
from gammahw.design import Design, DesignLike, load_design
from gammahw.engines.run import Engine
from gammahw.errors import InputError, unknown
from gammahw.files import PathLike
from gammahw.signals.selection import SignalLike, is_path
from gammahw.signals.signal import Column, Signal, as_samples, require_finite
from gammahw.signals.stream import Pair, Stream, open_stream
from gammahw.signals.write import check_kind
from gammahw.studies.simulation.completion import for_batch, settled
from gammahw.studies.simulation.job import Job
from gammahw.studies.simulation.result import Circuit, Simulation
from gammahw.traces import State

_ENGINES = (*get_args(Engine), *get_args(Circuit))
_COLUMN = 64
"""More rows than this of one sample each are a column vector, not a batch."""


@checked
def simulate(
    design: DesignLike,
    u: SignalLike | None = None,
    d: SignalLike | None = None,
    *,
    engine: Engine | Circuit = "fixed",
    record: Iterable[str] | None = None,
    state: State | None = None,
    input_column: Column = None,
    desired_column: Column = None,
    samples: int | None = None,
    output: PathLike | None = None,
) -> Simulation:
    """Run a design on the input `u` and the desired signal `d`, or on its own `[signal]`.

    Each is an array, a `Signal` or a file; a 2-D array holds one independent run a row. `record`
    names the signals or columns to keep. `state` continues an earlier run. `samples` sets the
    length of a built-in stimulus, or takes the start of a recording. What the design leaves out is
    derived from the signals: see `.design` and `.derived` of the result.

    With `output`, a .csv, .tsv, .npz, .wav or .vcd file, the trace is written there block by
    block, and is not kept in memory.
    """
    design = load_design(design)
    if engine not in _ENGINES:
        raise unknown("engine", engine, _ENGINES)
    if output is not None and check_kind(output) == ".wav" and record is None:
        record = "output"
    names = (record,) if isinstance(record, str) else None if record is None else tuple(record)
    job = Job(engine, names, state)
    if state and job.circuit:
        raise InputError("a circuit starts at its operating point, and takes no state")
    columns: dict[str, Any] = {"input_column": input_column, "desired_column": desired_column}
    if design.network:
        from gammahw.studies.network.simulate import simulate_network

        return simulate_network(design, u, d, job, columns=columns, samples=samples, output=output)
    u, d = _loose(u, "u"), _loose(d, "d")
    if isinstance(u, np.ndarray) and u.shape[1:] == (1,) and len(u) > _COLUMN and state is None:
        raise InputError(
            f"u has the shape {u.shape}, which is {len(u):,} runs of one sample each: "
            "for one run, give u.ravel()"
        )

    plain = (input_column, desired_column, samples, output) == (None,) * 4
    arrays = _as_they_are(design, u, d, job) if plain else None
    if arrays and (ready := settled(_at_rate(design, u), job.fixed, d is not None)):
        return job.in_memory(ready, arrays)

    def stream_of(u: Any, d: Any) -> Stream:
        return open_stream(design, u, d, samples=samples, keep_length=True, **columns)

    if any(isinstance(given, np.ndarray) and given.ndim > 1 for given in (u, d)):
        if output is not None:
            raise InputError("a trace file holds one run: give u as one row, or leave out output")
        return _batch(job, stream_of, u, d)
    stream = stream_of(u, d)
    job.check(stream)
    if output is None:
        return job.whole(stream)
    inputs = (*design.input_files(), *stream.design.input_files())
    return job.into_file(stream, Path(output), inputs)


def _loose(given: SignalLike | None, name: str) -> Any:
    """Lists and the like as arrays; files and `Signal`s as they are."""
    if given is None or isinstance(given, Signal) or is_path(given):
        return given
    return as_samples(given, name)


def _as_they_are(design: Design, u: Any, d: Any, job: Job) -> Pair | None:
    """The arrays, if they are all that the run needs."""
    if isinstance(u, Signal):
        u = as_samples(u.samples, "u")
    if not isinstance(u, np.ndarray):
        return None
    if d is not None:
        return (u, d) if isinstance(d, np.ndarray) else None
    spec = design.signal
    targets = (design.adapt, spec.plant, spec.horizon, spec.desired, spec.desired_column)
    made = any(target is not None for target in targets)
    return None if made and job.uses_desired(design) else (u, None)


def _at_rate(design: Design, u: Any) -> Design:
    rate = u.sample_rate if isinstance(u, Signal) else None
    return _with_rate(design, rate) if rate and rate != design.signal.sample_rate else design


@lru_cache(maxsize=64)
def _with_rate(design: Design, rate: float) -> Design:
    return design.updated({"signal.sample_rate": rate})


def _batch(job: Job, stream_of: Callable[[Any, Any], Stream], u: Any, d: Any) -> Simulation:
    """Every row gets the desired signal that it would get alone, and all share one design."""
    given = {name: rows for name, rows in (("u", u), ("d", d)) if rows is not None}
    if u is None or not all(isinstance(rows, np.ndarray) for rows in given.values()):
        raise InputError("beside a batch, u and d must both be arrays")
    runs, tail = max(len(rows) for rows in given.values() if rows.ndim > 1), u.shape[-1:]
    if any(not r.size or r.shape not in (tail, (1, *tail), (runs, *tail)) for r in given.values()):
        shapes = " and ".join(f"{name} is {rows.shape}" for name, rows in given.items())
        raise InputError(f"a batch has the shape (runs, samples), but {shapes}")
    given = {name: np.broadcast_to(rows, (runs, *tail)) for name, rows in given.items()}
    for name, rows in given.items():
        require_finite(rows, name)

    def open_row(row: int) -> Stream:
        return stream_of(given["u"][row], None if d is None else given["d"][row])

    first = open_row(0)
    job.check(first, runs)
    inputs = given["u"][:, : first.samples]
    targets = None if d is None else given["d"][:, : first.samples]
    if targets is None and first.has_desired:
        targets = np.array([open_row(row).whole()[1] for row in range(runs)])
    return job.in_memory(for_batch(open_row, inputs, targets, formats=job.fixed), (inputs, targets))
