"""A circuit's signals under any input, from the built-in solver or from ngspice."""

from typing import Literal

import numpy as np

from gammahw.analog.analysis.advice import instability_advice
from gammahw.analog.analysis.scaling import scaled
from gammahw.analog.solver.transient import Waveform, overdrive, solve
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.spice.stability import runaway
from gammahw.analog.topologies.assembly import (
    approximate_model,
    circuit_model,
    circuit_netlist,
)
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.sizing import size_circuit
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.traces import Trace


def simulate_circuit(
    design: Design, u: Floats, *, engine: Literal["analog", "ngspice"] = "analog"
) -> Trace:
    """A circuit's x0 to xK and `output` in the signal's units, for `u` less its offset.

    Each run starts at its first sample's operating point.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: Shaped (samples,) or (runs, samples).
        engine: The built-in solver, or ngspice.

    Raises:
        InputError: If the circuit cannot be built, is unstable, or has no model for that engine.
        ToolError: If ngspice is missing or fails.
    """
    runs = np.atleast_2d(u)
    sized = size_circuit(design)
    if engine == "analog" and not sized.modelled:
        raise InputError(
            f"the built-in solver cannot run {sized.unmodelled_part}: use the ngspice engine"
        )
    # One circuit serves every run, at the scale of the most demanding.
    circuit = min(
        (scaled(sized, row, design.limits.distortion) for row in runs), key=lambda c: c.scale
    )
    waves = [Waveform(row * circuit.scale, 1 / circuit.sample_rate) for row in runs]
    if engine == "analog":
        model = circuit_model(circuit)
        results = [solve(model, wave) for wave in waves]
    else:
        memory = circuit_netlist(circuit)
        if not circuit.modelled and runaway(memory, circuit.opamp.gbw).excursions.any():
            raise InputError(instability_advice(circuit))
        results = [run_transient(memory, wave, finer=_finer(circuit, wave)) for wave in waves]
    signals = results[0] if u.ndim == 1 else np.stack(results, axis=1)
    if circuit.scale != 1:
        signals /= circuit.scale
    names = [*signal_names(circuit.order)[:-1], "output"]
    return Trace(
        columns=dict(zip(names, signals, strict=True)),
        arrays={"x": np.moveaxis(signals[:-1], 0, -1)},
        sample_rate=circuit.sample_rate,
    )


def _finer(circuit: Circuit, wave: Waveform) -> int:
    """Parts that are driven past their limits need shorter time steps."""
    model = approximate_model(circuit)
    return 1 if model.linear or overdrive(model, wave).max() <= 1 else 16
