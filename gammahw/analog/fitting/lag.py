"""Weights that make up for the op-amps' lag.

The two op-amps of a sum work at a gain of Σ|w|, and only the positive weights pass through both. So
where large weights cancel, a lag of microseconds costs tens of decibels.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from gammahw.analog.fitting.ladder import Ladder
from gammahw.analog.fitting.objectives import Objective
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import run_ac
from gammahw.analog.topologies.assembly import inverter_netlist, shortfall_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.sizing import size_circuit
from gammahw.arrays import Floats
from gammahw.design import Design

_ROUNDS = 5


def measured_figures(circuit: Circuit) -> dict[str, float]:
    """The design's keys for the one pole that a vendor's op-amp has near the memory's corner.

    There are none without ngspice, or if the part does not amplify as an op-amp does.

    Raises:
        ToolError: If the run of ngspice fails.
    """
    if not circuit.has_vendor_opamps or missing_ngspice():
        return {}
    corner = circuit.fastest_rate / (2 * math.pi)
    hertz, (_, junction, out) = run_ac(inverter_netlist(circuit), corner, 2 * corner)
    if not out[0]:
        return {}
    inverse = -junction[0] / out[0]  # 1 / gain + j · f / gbw
    if not inverse.imag > 0 or abs(inverse) > 0.5:
        return {}
    gbw, gain = hertz[0] / inverse.imag, 1 / max(inverse.real, 1e-9)
    return {"analog.opamp.gbw": float(f"{gbw:.4g}"), "analog.opamp.gain": float(f"{gain:.3g}")}


def compensated_weights(
    design: Design,
    ladder: Ladder,
    objective: Objective,
    choose: Callable[[Ladder], Floats],
    allowed: float,
) -> Floats | None:
    """The weights with which the circuit as built does best; None if the ideal ladder's will do.

    What the built y lacks of the ideal one is taken from the job, and the ladder is fitted again.
    That changes the lag a little, so it is done a few times.

    Args:
        design: One whose circuit has op-amps and buffered taps, at the ladder's rate.
        ladder: The ideal memory.
        objective: Its job.
        choose: The weights that can be built for a ladder.
        allowed: What the lag may add to the expected error before it is made up for.
    """
    weights, tried = choose(ladder), list[tuple[float, Floats]]()
    for _ in range(_ROUNDS):
        circuit = size_circuit(design.updated({"analog.weights": weights.tolist()}))
        products, cross, _ = objective.moments(shortfall_model(circuit))
        built = replace(
            ladder,
            cross=ladder.cross + products[-1, :-1],
            power=ladder.power + 2 * cross[-1] + products[-1, -1],
        )
        error = built.expected_mse(weights)
        if not tried and error <= ladder.expected_mse(weights) + allowed:
            return None
        tried.append((error, weights))
        weights = choose(built)
    best = min(tried, key=lambda each: each[0])
    return None if best is tried[0] else best[1]
