"""What ngspice says of the sky130 ladder: the bias for a rate, its power, ranges and offset."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from gammahw.analog.spice.decks import OPTIONS
from gammahw.analog.spice.ngspice import Deck, find_plots, run_deck
from gammahw.analog.spice.process import MISMATCH, TYPICAL, sections_of
from gammahw.analog.spice.raw import RawPlot
from gammahw.analog.spice.text import SEED, number
from gammahw.analog.topologies.ota_devices import Chip
from gammahw.arrays import Bools, Floats
from gammahw.design.values import show_si
from gammahw.errors import InputError

T = TypeVar("T")

BIASES = (20e-12, 600e-9)
"""Below these amperes leakage rules, and above them the transistors leave weak inversion."""
USUAL_KNEE = 0.08
"""About the volts of a stage's bias over its transconductance."""
COMPRESSION = 0.01
"""The fraction by which a stage's current or gain may be off within its linear range."""

_TOLERANCE = 1e-4
_MOST_RUNS = 12
_OFFSET_STAGES = 200


class Operation(NamedTuple):
    """At one `bias`: the stages over the last tap's mean delay, and the supply's amperes."""

    bias: float
    rate: float
    supply_current: float


class Ranges(NamedTuple):
    """The ± volts that a stage takes linearly: `across` it, and at both ends in `common`."""

    across: float
    common: float


def _run(chip: Chip, lines: str, read: Callable[[list[RawPlot]], T], corner: str = TYPICAL) -> T:
    models = chip.models(corner)
    options = f".options {OPTIONS} seed={SEED} temp={number(chip.temperature)}\n"
    text = f"* Sizing\n{models.include_line}{lines}{options}.end\n"
    return run_deck(Deck(text, {models.file_name: models.data}), read)


@lru_cache(maxsize=256)
def operation(chip: Chip, bias: float, capacitance: float) -> Operation:
    """The typical ladder at one bias.

    Raises:
        InputError: If it does not pass its input on.
        ToolError: If ngspice is missing or fails.
    """
    hertz = 1e-3 * bias / (USUAL_KNEE * capacitance * chip.order) / (2 * math.pi)
    lines = chip.text(bias, capacitance, chip.order)
    lines += f"Vx0 x0 0 DC 0 AC 1\n.op\n.ac lin 1 {number(hertz)} {number(hertz)}\n"

    def read(plots: list[RawPlot]) -> tuple[complex, float]:
        gain = complex(find_plots(plots, "AC")[0][f"x{chip.order}"][0])
        return gain, -float(find_plots(plots, "Operating")[0]["i(vdd)"][0])

    gain, current = _run(chip, lines, read)
    delay = -float(np.angle(gain)) / (2 * math.pi * hertz)
    if not (delay > 0 and abs(gain) ** (1 / chip.order) > 0.9):
        raise _no_room(chip, bias)
    return Operation(bias, chip.order / delay, current)


@lru_cache(maxsize=64)
def operation_for(chip: Chip, rate: float, capacitance: float) -> Operation:
    """The typical ladder at the bias that gives `rate`, by the secant method on logarithms.

    Raises:
        InputError: If no bias in `BIASES` does.
        ToolError: If ngspice is missing or fails.
    """
    bias, slope, last = USUAL_KNEE * capacitance * rate, 0.9, None
    for _ in range(_MOST_RUNS):
        found = operation(chip, float(f"{np.clip(bias, *BIASES):.5g}"), capacitance)
        if abs(found.rate / rate - 1) <= _TOLERANCE:
            return found._replace(rate=rate)
        if found.bias == BIASES[found.rate < rate]:
            change = "lower" if found.rate < rate else "raise"
            raise InputError(
                f"a rate of {rate:.4g} per second on {show_si(capacitance, 'F')} takes a bias "
                f"outside {' to '.join(show_si(each, 'A') for each in BIASES)}: {change} "
                "analog.capacitance"
            )
        if last is not None and last.bias != found.bias:
            rise = math.log(found.rate / last.rate) / math.log(found.bias / last.bias)
            slope = min(max(rise, 0.3), 1.2)
        bias, last = found.bias * (rate / found.rate) ** (1 / slope), found
    raise _no_room(chip, bias)


def _no_room(chip: Chip, bias: float) -> InputError:
    return InputError(
        f"at a bias of {show_si(bias, 'A', digits=3)} the transistors do not work on "
        f"{chip.supply:g} V with a common mode of {chip.spec.common_mode:g} V: look at the supply "
        "and [analog.ota]"
    )


@lru_cache(maxsize=64)
def ranges(chip: Chip, bias: float, capacitance: float) -> Ranges:
    """From DC sweeps of one typical stage: with its output held, and with it free.

    Raises:
        InputError: If it has no linear range.
        ToolError: If ngspice is missing or fails.
    """
    stage = chip.text(bias, capacitance, 1) + "Vx0 x0 0 0\n"

    def across(plots: list[RawPlot]) -> float:
        volts, amperes = plots[0]["x0"], plots[0]["i(vheld)"]
        middle = len(volts) // 2
        line = np.gradient(amperes, volts)[middle] * (volts - volts[middle])
        return _reach(volts, np.abs(amperes - amperes[middle] - line) <= COMPRESSION * np.abs(line))

    def common(plots: list[RawPlot]) -> float:
        volts = plots[0]["x0"]
        # The supply gives the tail's current and as much again to the mirror.
        tails, gains = -plots[0]["i(vdd)"] - bias, np.gradient(plots[0]["x1"], volts)
        changes = [np.abs(each / each[len(each) // 2] - 1) for each in (tails, gains)]
        return _reach(volts, np.maximum(*changes) <= COMPRESSION)

    found = Ranges(
        _run(chip, f"{stage}Vheld x1 0 0\n.dc Vx0 -0.06 0.06005 0.0002\n", across),
        _run(chip, f"{stage}.dc Vx0 -0.6 0.6005 0.005\n", common),
    )
    if not min(found) > 0:
        raise _no_room(chip, bias)
    return found


def _reach(volts: Floats, within: Bools) -> float:
    """How far from the middle of a sweep both sides stay `within`."""
    middle = len(volts) // 2
    both = within[middle + 1 :][:middle] & within[:middle][::-1]
    return round(float(volts[middle + int(np.cumprod(both).sum())] - volts[middle]), 6)


@lru_cache(maxsize=64)
def offset_spread(chip: Chip, bias: float, capacitance: float) -> float | None:
    """The standard deviation of the last tap's offset; None if the models have no mismatch.

    It comes from the offsets of many stages, each of which adds its own.

    Raises:
        ToolError: If ngspice is missing or fails.
    """
    if TYPICAL + MISMATCH not in sections_of(chip.pdk):
        return None

    def read(plots: list[RawPlot]) -> float:
        taps = [plots[0][f"x{tap}"][0] for tap in range(_OFFSET_STAGES + 1)]
        return float(np.diff(taps).std(ddof=1)) * math.sqrt(chip.order)

    lines = chip.text(bias, capacitance, _OFFSET_STAGES) + "Vx0 x0 0 0\n.op\n"
    return _run(chip, lines, read, TYPICAL + MISMATCH)
