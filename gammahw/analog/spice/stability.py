"""Whether a circuit's amplifiers latch or oscillate.

A memory's time steps are far longer than an op-amp's time constants. Over such steps ngspice can
balance on an unstable operating point, and a follower with its inputs swapped looks perfect.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gammahw.analog.spice.decks import step_deck
from gammahw.analog.spice.ngspice import Deck, find_plots, run_deck
from gammahw.analog.spice.raw import RawPlot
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
_MOST_POINTS = 10 * _STEPS
"""A circuit that settles takes about `_STEPS` time points. In an oscillation ngspice may crawl."""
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
    instants = step * np.r_[0, _STEPS // 2 : _STEPS]

    def deck(most_points: int | None) -> Deck:
        return step_deck(sudden, _HEIGHT, (_STEPS + 1) * step, step=step, most_points=most_points)

    def whole(plots: list[RawPlot]) -> Runaway:
        return _judged(memory, sample_transient(plots, memory.signals, instants))

    def as_far_as_it_came(plots: list[RawPlot]) -> Runaway | None:
        time = find_plots(plots, "transient")[0]["time"]
        if len(time) < _MOST_POINTS - 1 or time[-1] >= instants[-1]:
            return whole(plots)
        reached = np.linspace(time[-1] / 2, time[-1], _STEPS // 2)
        swinging = _swinging(sample_transient(plots, memory.signals, reached) / _HEIGHT, 2)
        return Runaway(np.where(swinging, float(_OVERSHOOT), 0.0), True) if swinging.any() else None

    found = run_deck(deck(_MOST_POINTS), as_far_as_it_came) if memory.clock is None else None
    return found or run_deck(deck(None), whole)


def _judged(memory: Subcircuit, signals: Floats) -> Runaway:
    """`signals` are those at rest, and then those of the second half of the run."""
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
    return np.asarray((turning & growing) | _swinging(last, _TURNS))


def _swinging(signals: Floats, turns: int) -> Bools:
    """Which signals cross a large ripple more than `turns` times."""
    ripple, travel = np.ptp(signals, axis=1), np.abs(np.diff(signals)).sum(axis=1)
    return np.asarray((ripple > _RIPPLE) & (travel > turns * ripple))
