"""Whether a circuit's amplifiers latch or oscillate.

A memory's time steps are far longer than an op-amp's time constants. Over such steps ngspice can
balance on an unstable operating point, and a follower with its inputs swapped looks perfect.
"""

from dataclasses import replace

import numpy as np

from gammahw.analog.spice.decks import step_deck
from gammahw.analog.spice.ngspice import run_deck
from gammahw.analog.spice.runs import sample_transient
from gammahw.analog.spice.text import Subcircuit
from gammahw.arrays import Floats

UNSTABLE = (
    "The op-amps latch or oscillate. Check that analog.opamp.pins has in+ and in- in the model's "
    "order, and that the part is stable at unity gain."
)

_HEIGHT = 0.01
_STEPS = 2000
_OVERSHOOT = 3


def runaway(memory: Subcircuit, gbw: float, *, bias: float = 0.0) -> Floats:
    """Each signal's excursion after a small, sudden step; 0 where it settles.

    It is in units of the most that the step explains.

    Args:
        memory: The subcircuit.
        gbw: The amplifiers' gain-bandwidth in Hz, to within a factor of 100.
        bias: The volts from which the step starts.

    Raises:
        ToolError: If ngspice is missing or fails.
    """
    step = 0.4 / gbw
    sudden = replace(memory, rate=1e-5 / step)
    deck = step_deck(sudden, _HEIGHT, (_STEPS + 1) * step, step=step, bias=bias)
    instants = step * np.r_[0, _STEPS // 2 : _STEPS]
    signals = run_deck(deck, lambda plots: sample_transient(plots, memory.signals, instants))
    excursion = np.abs(signals - signals[:, :1]).max(axis=1) / _HEIGHT
    excursion[-1] /= memory.magnitudes.volts
    return np.where(excursion > _OVERSHOOT, excursion, 0.0)
