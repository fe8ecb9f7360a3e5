"""A design's circuit on the same signals as its datapath."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.data import Completion, Feed
from gammahw.design import adapts
from gammahw.errors import InputError
from gammahw.files import PathLike
from gammahw.signals.signal import MAX_HELD, require_finite
from gammahw.signals.write import Extent, write_blocks
from gammahw.simulation.columns import Columns, stimulus_groups
from gammahw.simulation.result import Circuit, Simulation
from gammahw.studies.records.record import Record
from gammahw.traces import Trace


def simulate_feed(
    feed: Feed,
    engine: Circuit,
    record: tuple[str, ...] | None,
    output: PathLike | None,
    inputs: tuple[Path, ...],
) -> Simulation:
    """What `simulate` gives on a circuit. With `output` it goes there, and never over `inputs`."""
    order = feed.outline.design.require_filter("a circuit").order
    own = {"output": ["output"], "x": [f"x{k}" for k in range(order + 1)]}
    outside = stimulus_groups(feed.has_desired)
    usual = [name for name in (*outside, *own) if name != "time"]
    columns = Columns.of(usual if record is None else record, own, outside)
    if (samples := feed.samples * (feed.runs or 1)) * (order + 2) > MAX_HELD:
        raise InputError(
            f"a circuit's run is held in memory, and {samples:,} samples of every tap are past "
            f"the limit of {MAX_HELD:,} values: take fewer (--samples)"
        )
    if output is not None and not columns.names:
        raise InputError("a trace file needs at least one signal to record")
    signals = feed.whole()
    completion, trace = _run_circuit(feed.complete(), *signals, engine)
    rate = completion.design.signal.sample_rate
    trace = columns.gathered(replace(trace, sample_rate=rate), completion.core, signals)
    if output is not None:
        write_blocks(output, [trace.columns], Extent(feed.samples, rate), inputs=inputs)
        trace = replace(trace, columns={}, arrays={})
    return Simulation.of(trace, completion, feed.samples)


def _run_circuit(
    completion: Completion, u: Floats, d: Floats | None, engine: Circuit
) -> tuple[Completion, Trace]:
    """The taps and the output. An adaptive design's circuit takes the values that it learns."""
    from gammahw.analog.analysis.simulation import simulate_circuit
    from gammahw.analog.fitting.circuit_design import circuit_job
    from gammahw.analog.fitting.fit import CircuitFit
    from gammahw.analog.topologies.sizing import complete_circuit

    design, notes = completion.design, dict(completion.notes)
    if u.ndim not in (1, 2) or not u.size:
        raise InputError(f"u has the shape {u.shape}, but must be (samples,) or (runs, samples)")
    require_finite(u, "u")
    if adapts(design):
        if u.ndim > 1 or (d is not None and d.ndim > 1):
            raise InputError("each run would learn another circuit: give one, or a learned design")
        learned = circuit_job(design, u, d).design.filter
        design = design.updated({"adapt": None, "filter": learned})
        notes = {key: why for key, why in notes.items() if not key.startswith("adapt.")}
        notes |= dict.fromkeys(("filter.mu", "filter.weights"), "where learning ended")
    if design.analog.capacitance is None:
        notes["analog.capacitance"] = "keeps the other parts at practical values"
    # One circuit serves every run, and is fitted on the first.
    first = Record(np.atleast_2d(u)[0], None if d is None else np.atleast_2d(d)[0])
    if design.analog.weights is None and (fit := CircuitFit.of(design, first.for_design(design))):
        derived = ["analog.weights"] if design.analog.rate else ["analog.rate", "analog.weights"]
        notes |= dict.fromkeys(derived, f"the least error against {fit.label}")
        design = fit.design
    design = complete_circuit(design)
    trace = simulate_circuit(design, u - (design.signal.offset or 0.0), engine=engine)
    peaks = {"output": np.abs(trace["output"]).max(axis=-1)}
    return Completion(completion.core, design, notes), replace(trace, peaks=peaks)
