"""Spans of frequency and time that show all of a circuit's response."""

import math

import numpy as np

from gammahw.analog.solver.linear import mean_delays
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.topologies.assembly import approximate_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.errors import InputError

_MOST_CLOCKS = 10**7


def sweep_limits(circuit: Circuit) -> tuple[float, float]:
    """Whole decades, in Hz, from well inside the last tap's pass band to well past the first's."""
    slowest = mean_delays(approximate_model(circuit))[-2]
    fastest = max(circuit.rate, circuit.order / slowest)
    if circuit.pitch > 1:  # A resonance has next to no delay at DC.
        fastest = circuit.rate * circuit.pitch
        slowest = 1 / fastest
    low = float(f"1e{math.floor(math.log10(0.02 / (2 * math.pi * slowest)))}")
    return low, float(f"1e{math.ceil(math.log10(20 * fastest / (2 * math.pi)))}")


def step_wave(circuit: Circuit, samples: int = 600, *, decimated: bool = True) -> Waveform:
    """A unit step that rises over its first period, and lasts until the last tap has settled.

    Args:
        circuit: The circuit.
        samples: About how many samples the step has.
        decimated: A clocked circuit's period may be several clocks. ngspice needs it to be one.

    Raises:
        InputError: If the memory takes too many clocks to settle.
    """
    delay = mean_delays(approximate_model(circuit))[-2]
    span = delay + 10 * circuit.topology.delay_spread(circuit, delay)
    period = float(f"{span / samples:.0e}")
    if circuit.clock is not None:
        period = circuit.clock * (math.ceil(period / circuit.clock) if decimated else 1)
    if span / period > _MOST_CLOCKS:
        raise InputError(f"this memory takes over {_MOST_CLOCKS:,} clocks to settle: raise mu")
    return Waveform(np.r_[0.0, np.ones(math.ceil(span / period))], period)
