"""A memory's responses from ngspice, checked and laid out like those of the built-in solver."""

import math
from typing import NamedTuple

import numpy as np

from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.decks import ac_deck, linearizing_deck, transient_deck
from gammahw.analog.spice.ngspice import find_plots, run_deck
from gammahw.analog.spice.raw import RawPlot
from gammahw.analog.spice.text import Subcircuit
from gammahw.arrays import Complexes, Floats
from gammahw.errors import InputError, ToolError

STEP = 0.04
"""The longest time step in time constants. The trapezoidal rule then errs by about 6e-5."""
REFINEMENTS = (1, 4, 16)
"""The divisors of the time step that are tried in turn, while it is `worth_refining`."""

MAX_VALUES = 10**9
"""The most values, time points times signals, that one run may write: 8 GB on disk."""


def time_step(memory: Subcircuit, period: float) -> float:
    """The longest step that ngspice may take under an input with samples `period` apart."""
    if memory.clock is not None:
        return memory.clock / 20
    return min(STEP / memory.rate, period / 4)


def worth_refining(error: float, limit: float, finer: int) -> bool:
    """Whether the finest steps could bring an error within a limit that it misses at `finer`.

    The error of time steps goes with their square. That of a wrong model remains.
    """
    return limit < error <= limit * (REFINEMENTS[-1] / finer) ** 2


def points_per_sample(memory: Subcircuit, period: float) -> float:
    """About how many time points ngspice takes for each sample. It restarts on each breakpoint."""
    return period / time_step(memory, period) + (3 if memory.clock is None else 80)


def applied(memory: Subcircuit, wave: Waveform) -> tuple[Waveform, Floats]:
    """What drives the deck, and the instant at which each sample's response is read.

    A switched circuit gets each sample held through the first half of its period, while the
    stages sample it, and is read at the end of that half.
    """
    instants = wave.times
    if memory.clock is not None:
        return Waveform(np.repeat(wave.samples, 2), wave.period / 2), instants + wave.period / 2
    return Waveform(np.resize(wave.samples, max(len(instants), 2)), wave.period), instants


def run_transient(memory: Subcircuit, wave: Waveform, *, finer: float = 1.0) -> Floats:
    """ngspice's `memory.signals` at each sample, less their levels, shaped (signals, samples).

    Args:
        memory: The subcircuit.
        wave: The input, in volts.
        finer: Divides the time step.

    Raises:
        InputError: If the run would write too many values.
        ToolError: If ngspice is missing or fails.
    """
    points = len(wave.samples) * points_per_sample(memory, wave.period) * finer
    values = points * (len(memory.signals) + 1)
    if values > MAX_VALUES:
        raise InputError(
            f"{len(wave.samples):,} samples would take ngspice {values:.1e} values, past the "
            f"limit of {MAX_VALUES:.0e}: use fewer, or the built-in solver"
        )
    drive, instants = applied(memory, wave)
    deck = transient_deck(memory, drive, step=time_step(memory, wave.period) / finer)

    def read(plots: list[RawPlot]) -> Floats:
        signals = sample_transient(plots, memory.signals, instants) - np.c_[memory.levels]
        largest = np.abs(wave.samples).max() + abs(memory.input_level)
        allowed = 1e-4 * np.ptp(wave.samples) + 1e-12 * largest
        if np.abs(signals[0] - wave.samples).max() > allowed:
            raise ToolError("the input did not arrive at x0")
        return signals

    # Vendor and transistor models cost a hundred times more a point than ideal parts.
    return run_deck(deck, read, timeout=60 + values * (2e-3 if memory.files else 5e-5))


def sample_transient(plots: list[RawPlot], names: list[str], instants: Floats) -> Floats:
    """Vectors of a transient analysis at `instants`, which it must have reached."""
    plot = find_plots(plots, "transient")[0]
    time = np.ascontiguousarray(plot["time"])
    if len(time) < 2 or not time[-1] >= instants[-1] * (1 - 1e-9):
        reached = time[-1] if len(time) else 0.0
        raise ToolError(f"it stopped at {reached:g} s of {instants[-1]:g} s")
    after = np.searchsorted(time, instants).clip(1, len(time) - 1)
    fraction = (instants - time[after - 1]) / np.maximum(time[after] - time[after - 1], math.ulp(0))
    pairs = ((plot[name][after - 1], plot[name][after]) for name in names)
    signals = np.array([first + (second - first) * fraction.clip(0, 1) for first, second in pairs])
    if not np.isfinite(signals).all():
        raise ToolError("it gave values that are not finite")
    return signals


def run_ac(
    memory: Subcircuit, low: float, high: float, *, per_decade: int = 20
) -> tuple[Floats, Complexes]:
    """The frequencies of a sweep, and the gain to each of `memory.signals` at them.

    Args:
        memory: The subcircuit.
        low: The lowest frequency, in Hz.
        high: The highest.
        per_decade: Frequencies in each decade.

    Raises:
        ToolError: If ngspice is missing or fails.
    """

    def read(plots: list[RawPlot]) -> tuple[Floats, Complexes]:
        plot = find_plots(plots, "AC")[0]
        return np.array(plot["frequency"]), np.array([plot[name] for name in memory.signals])

    return run_deck(ac_deck(memory, low, high, per_decade=per_decade), read)


class Linearized(NamedTuple):
    """`memory.signals` at rest, less their levels, and their gains at `frequencies`."""

    operating_point: Floats
    frequencies: Floats
    gains: Complexes


def linearize(
    memory: Subcircuit, bias: float, low: float, high: float, per_decade: int
) -> Linearized:
    """An operating point and an AC sweep, in one run.

    Args:
        memory: The subcircuit.
        bias: The volts at x0, over its level.
        low: The lowest frequency, in Hz.
        high: The highest.
        per_decade: Frequencies in each decade.

    Raises:
        ToolError: If ngspice is missing or fails.
    """

    def read(plots: list[RawPlot]) -> Linearized:
        rest, sweep = (find_plots(plots, name)[0] for name in ("Operating", "AC"))
        volts = np.array([rest[name][0] for name in memory.signals]) - memory.levels
        gains = np.array([sweep[name] for name in memory.signals])
        if not (np.isfinite(volts).all() and np.isfinite(gains).all()):
            raise ToolError("it gave values that are not finite")
        return Linearized(volts, np.array(sweep["frequency"]), gains)

    return run_deck(linearizing_deck(memory, bias, low, high, per_decade), read)
