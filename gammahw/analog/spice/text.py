"""Writing SPICE text with PySpice, which this package uses for nothing else."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

from gammahw.design.analog import Dialect
from gammahw.errors import InputError

SEED, MOST_SEED = 1, (1 << 31) - 1

NetlistBuilder = Any
"""A PySpice circuit or subcircuit."""


@dataclass(frozen=True)
class Magnitudes:
    """The most volts, amperes and switched coulombs in a circuit for one volt of input."""

    volts: float = 1.0
    amperes: float = 0.0
    coulombs: float = 0.0


@dataclass(frozen=True)
class Terminations:
    """The source's resistance, and the load from y to ground. Each is None if there is none."""

    source_resistance: float | None = None
    load_resistance: float | None = None
    load_capacitance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Subcircuit:
    """A memory as SPICE text: ours, or anyone's.

    `text` defines `name` and all that it needs, and may include `files`. `ports` are the deck's
    nodes in the order of its pins: `x0` is the input, `x1`… are taps and `y` is the sum. `rate`
    is its 1/RC, which sets time steps and sweeps. A `clock` period marks a switched circuit.
    A resonance's `pitch`, its frequency over its half-width, sets how fine sweeps must be. Any
    random parameters in its models are drawn from `seed`.

    x0 rides on `input_level` volts, and the other signals on `output_level`. A deck adds the first
    to its input, and a run takes both out of its result. Its test circuit has the `terminations`.
    """

    name: str
    text: str
    ports: tuple[str, ...]
    rate: float
    title: str = "Gamma memory"
    clock: float | None = None
    temperature: float = 27.0
    magnitudes: Magnitudes = field(default_factory=Magnitudes)
    files: Mapping[str, bytes] = field(default_factory=dict)
    dialect: Dialect = "spice"
    pitch: float = 0.0
    seed: int = SEED
    input_level: float = 0.0
    output_level: float = 0.0
    terminations: Terminations = field(default_factory=Terminations)

    @property
    def signals(self) -> list[str]:
        """The input, taps and sum among the ports, in that order."""
        taps = {port for port in self.ports if port[0] == "x" and port[1:].isdigit()}
        return [*sorted(taps, key=lambda tap: int(tap[1:])), *({"y"} & set(self.ports))]

    @property
    def levels(self) -> list[float]:
        """The volts that each of `signals` rides on."""
        return [self.input_level if name == "x0" else self.output_level for name in self.signals]


def number(value: SupportsFloat) -> str:
    """A value in full and without a suffix, since SPICE reads `1M` as a thousandth."""
    if not math.isfinite(value):
        raise InputError(f"a part's value came out as {float(value)}: check the design's numbers")
    return repr(float(value))


def comment(text: str) -> str:
    """Any text as one comment line of printable ASCII, without the \\\\ that joins lines."""
    plain = text[:4000].replace("µ", "u").replace("μ", "mu")
    return "* " + "".join(c if " " <= c <= "~" and c != "\\" else "?" for c in plain) + "\n"


def new_subcircuit(name: str, *ports: str, **defaults: float) -> NetlistBuilder:
    from PySpice.Spice.Netlist import SubCircuit

    return SubCircuit(name, *ports, **defaults)


def remark(netlist: NetlistBuilder, text: str) -> None:
    """Put a comment after the element that was added last, or at the top."""
    if elements := list(netlist.elements):
        elements[-1].raw_spice += "\n" + comment(text).rstrip()
    else:
        netlist.raw_spice += comment(text)


def netlist_text(netlist: NetlistBuilder) -> str:
    return "".join(line.rstrip() + "\n" for line in str(netlist).splitlines() if line.strip())
