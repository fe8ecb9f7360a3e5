"""Whether a circuit's amplifiers latch or oscillate.

A memory's time steps are far longer than an op-amp's time constants. Over such steps ngspice can
balance on an unstable operating point, and a follower with its inputs swapped looks perfect.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gammahw.analog.spice.decks import step_deck
from gammahw.analog.spice.ngspice import run_deck
from gammahw.analog.spice.runs import sample_transient
from gammahw.analog.spice.text import Subcircuit
from gammahw.arrays import Bools, Floats

RUNS_AWAY = "at short time steps it latches or oscillates after a small step"
UNSTABLE = (
    "The op-amps latch or oscillate. Check that analog.opamp.pins has in+ and in- in the model's "
    "order, and that the part is stable at unity gain."
)

_HEIGHT = 0.01
_STEPS = 2000
_OVERSHOOT = 3
_RIPPLE, _TURNS = 0.1, 8
_GROWTH, _FAINTEST = 1.02, 1e-6


class Runaway(NamedTuple):
    """`excursions` are in units of what the step explains, and 0 where a signal settles."""

    excursions: Floats
    oscillates: bool


def runaway(memory: Subcircuit, gbw: float) -> Runaway:
    """What each signal does after a small, sudden step.

    Ask this before a long run: ngspice follows every cycle of an oscillation.

    Args:
        memory: The subcircuit.
        gbw: The amplifiers' gain-bandwidth in Hz, to within a factor of 100.

    Raises:
        ToolError: If ngspice is missing or fails.
    """
    step = 0.4 / gbw
    sudden = replace(memory, rate=1e-5 / step)
    deck = step_deck(sudden, _HEIGHT, (_STEPS + 1) * step, step=step)
    instants = step * np.r_[0, _STEPS // 2 : _STEPS]
    signals = run_deck(deck, lambda plots: sample_transient(plots, memory.signals, instants))
    excursion = np.abs(signals - signals[:, :1]).max(axis=1) / _HEIGHT
    excursion[-1] /= memory.magnitudes.volts
    ringing = _oscillating(signals[:, 1:] / _HEIGHT) & (memory.clock is None)
    excursion = np.where(ringing, np.maximum(excursion, _OVERSHOOT), excursion)
    return Runaway(np.where(excursion >= _OVERSHOOT, excursion, 0.0), bool(ringing.any()))


def _oscillating(signals: Floats) -> Bools:
    """Which signals go on turning, with a large ripple or one that keeps growing.

    The memory's first RC lets little of the step through, so an oscillation may still be tiny.
    """
    bends = np.diff(signals, 2)
    turning = np.count_nonzero(np.diff(np.sign(bends)), axis=1) >= _TURNS
    sizes = np.array([np.abs(part).mean(axis=1) for part in np.array_split(bends, 4, axis=1)])
    growing = (sizes[1:] > _GROWTH * sizes[:-1]).all(axis=0) & (sizes[0] > _FAINTEST)
    last = signals[:, -signals.shape[1] // 2 :]
    ripple, travel = np.ptp(last, axis=1), np.abs(np.diff(last)).sum(axis=1)
    return np.asarray((turning & growing) | ((ripple > _RIPPLE) & (travel > _TURNS * ripple)))
