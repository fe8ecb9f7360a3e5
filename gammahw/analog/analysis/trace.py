"""A design's circuit on the same signals as its datapath."""

from dataclasses import replace

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import adapts
from gammahw.errors import InputError
from gammahw.signals.signal import require_finite
from gammahw.studies.simulation.completion import Completion
from gammahw.studies.simulation.result import Circuit
from gammahw.traces import Trace


def run_circuit(
    completion: Completion, u: Floats, d: Floats | None, engine: Circuit
) -> tuple[Completion, Trace]:
    """The taps and the output. An adaptive design's circuit takes the values that it learns."""
    from gammahw.analog.analysis.checks import simulate_circuit
    from gammahw.analog.topologies.sizing import complete_circuit
    from gammahw.studies.circuit_design import circuit_job

    design, notes = completion.design, dict(completion.notes)
    if u.ndim not in (1, 2) or not u.size:
        raise InputError(f"u has the shape {u.shape}, but must be (samples,) or (runs, samples)")
    require_finite(u, "u")
    if adapts(design):
        if u.ndim > 1 or (d is not None and d.ndim > 1):
            raise InputError("each run would learn another circuit: give one, or a learned design")
        design = design.updated({"adapt": None, "filter": circuit_job(design, u, d).design.filter})
        notes = {key: why for key, why in notes.items() if not key.startswith("adapt.")}
        notes |= dict.fromkeys(("filter.mu", "filter.weights"), "where learning ended")
    if design.analog.capacitance is None:
        notes["analog.capacitance"] = "keeps the other parts at practical values"
    design = complete_circuit(design)
    trace = simulate_circuit(design, u - (design.signal.offset or 0.0), engine=engine)
    peaks = {"output": np.abs(trace["output"]).max(axis=-1)}
    return Completion(design, notes), replace(trace, peaks=peaks)
