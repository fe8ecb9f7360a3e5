"""Spans of frequency and time that show all of a circuit's response."""

import math

import numpy as np

from gammahw.analog.solver.linear import mean_delays
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.topologies import circuit_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.errors import InputError

_MOST_CLOCKS = 10**7


def sweep_limits(circuit: Circuit) -> tuple[float, float]:
    """Whole decades, in Hz, from well inside the last tap's pass band to well past the first's."""
    slowest = mean_delays(circuit_model(circuit))[-2]
    fastest = max(circuit.rate, circuit.order / slowest)
    low = float(f"1e{math.floor(math.log10(0.02 / (2 * math.pi * slowest)))}")
    return low, float(f"1e{math.ceil(math.log10(20 * fastest / (2 * math.pi)))}")


def step_wave(circuit: Circuit, samples: int = 600, *, thinned: bool = True) -> Waveform:
    """A unit step that rises over its first period, and lasts until the last tap has settled.

    A switched circuit's period is a whole number of clocks: one, as ngspice needs, unless
    `thinned`.
    """
    delay = mean_delays(circuit_model(circuit))[-2]
    spread = delay if circuit.spec.topology == "passive" else delay / math.sqrt(circuit.order)
    span = delay + 10 * spread
    period = float(f"{span / samples:.0e}")
    if circuit.clock is not None:
        period = circuit.clock * (math.ceil(period / circuit.clock) if thinned else 1)
    if span / period > _MOST_CLOCKS:
        raise InputError(f"this memory takes over {_MOST_CLOCKS:,} clocks to settle: raise mu")
    return Waveform(np.r_[0.0, np.ones(math.ceil(span / period))], period)
