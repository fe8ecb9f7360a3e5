"""The devices of the sky130 ladder, and how they are wired.

A stage is a transconductor that follows its input onto a capacitor. It has a PMOS pair and an NMOS
mirror. An NMOS has a gain of only about 200 at any length, which would cost 0.5% of the signal in
each stage. So each side of the mirror has a wide cascode on the same gate: in weak inversion that
needs less gate voltage than the narrow transistor below it, and leaves that one saturated.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gammahw.analog.spice.library import Library
from gammahw.analog.spice.process import DEVICE_PREFIX, device_models
from gammahw.analog.spice.text import comment, number
from gammahw.analog.topologies.components import Capacitor, Component, Parameter
from gammahw.design.analog import Ota
from gammahw.design.tolerance import Spread
from gammahw.errors import InputError

PMOS, NMOS, MIM = "pfet_01v8", "nfet_01v8", "cap_mim_m3_1"
MIM_DENSITY = 2e-15
"""Farads on a square micrometre."""
_MIM_EDGE = 0.15
"""The micrometres by which a plate acts wider than it is drawn."""
_DIFFUSION = 0.29
"""The length of a source or drain, in micrometres. Its junction leaks and has capacitance."""
_OPTIONS = ".options gmin=1e-15 abstol=1e-15"
"""ngspice's defaults, 1e-12, are not small beside nanoamperes."""


class Role(NamedTuple):
    """One transistor of a stage: its `size` is a key of `[analog.ota]`, and its `nodes` are the
    drain, gate, source and body, with the stage's number for {k} and the one before for {j}.
    """

    letter: str
    job: str
    model: str
    size: str
    nodes: str


REFERENCE = Role("R", "bias mirror", PMOS, "tail", "vbias vbias vdd vdd")
STAGE = (
    Role("T", "tail", PMOS, "tail", "tail{k} vbias vdd vdd"),
    Role("A", "input", PMOS, "pair", "gate{k} x{j} tail{k} vdd"),
    Role("B", "feedback", PMOS, "pair", "x{k} x{k} tail{k} vdd"),
    Role("C", "input cascode", NMOS, "cascode", "gate{k} gate{k} left{k} vss"),
    Role("D", "output cascode", NMOS, "cascode", "x{k} gate{k} right{k} vss"),
    Role("E", "mirror input", NMOS, "mirror", "left{k} gate{k} vss vss"),
    Role("F", "mirror output", NMOS, "mirror", "right{k} gate{k} vss vss"),
)


class Transistor(Component):
    """The transistor of one `role` in stage `tap`. Its size is in micrometres."""

    letter = "XM"

    def __init__(self, role: Role, tap: int, spec: Ota) -> None:
        self.role, self.tap = role, tap
        self.width, self.length = getattr(spec, role.size)
        kind = f"{role.model} {self.width:g}/{self.length:g} um ({role.job})"
        super().__init__(f"{role.letter}{tap or ''}", kind)

    @property
    def line(self) -> str:
        nodes = self.role.nodes.format(k=self.tap, j=self.tap - 1)
        area, edge = self.width * _DIFFUSION, 2 * (self.width + _DIFFUSION)
        return (
            f"{self.designator} {nodes} {DEVICE_PREFIX}{self.role.model} w={self.width:g} "
            f"l={self.length:g} ad={area:.4g} as={area:.4g} pd={edge:.4g} ps={edge:.4g}"
        )


class MimCapacitor(Capacitor):
    """A square metal-insulator-metal capacitor. Its corners and mismatch are the process's."""

    letter = "XC"

    def __init__(self, name: str, farads: float) -> None:
        super().__init__(name, farads, spread=Spread())
        self.kind = f"{MIM} capacitor"


class BiasSource(Component):
    """The one current from outside, which the mirror copies into every stage."""

    letter = "I"

    def __init__(self, amperes: float) -> None:
        self.bias = Parameter("bias", amperes, "A", "gain", Spread())
        super().__init__("bias", "bias current", self.bias)


def plate_side(farads: float) -> float:
    """That of a square capacitor, in micrometres."""
    return math.sqrt(farads / MIM_DENSITY) - _MIM_EDGE


@dataclass(frozen=True)
class Chip:
    """All that the ladder's behaviour depends on, but for its bias and capacitors.

    The signal's ground, node 0, is `spec.common_mode` volts above the lower end of the `supply`.
    """

    order: int
    spec: Ota
    supply: float
    temperature: float
    pdk: Path

    def stage(self, tap: int) -> list[Transistor]:
        return [Transistor(role, tap, self.spec) for role in STAGE]

    @property
    def reference(self) -> Transistor:
        return Transistor(REFERENCE, 0, self.spec)

    def models(self, corner: str) -> Library:
        """The models of its devices at one corner.

        Raises:
            InputError: If the library cannot be read, or lacks that corner or a device.
        """
        instances = (*(each.line for each in self.stage(1)), f"X a b {DEVICE_PREFIX}{MIM}")
        library = device_models(self.pdk, corner, instances)
        for device in (PMOS, NMOS, MIM):
            if DEVICE_PREFIX + device not in library.subcircuits:
                raise InputError(f"{self.pdk} is not sky130: it has no {DEVICE_PREFIX}{device}")
        return library

    def bias_text(self, bias: float) -> str:
        """In SPICE, the supply and the bias mirror's input."""
        low = self.spec.common_mode
        return (
            f"{_OPTIONS}\n"
            + comment(f"One supply of {self.supply:g} V; the signal's ground is {low:g} V up.")
            + f"Vdd vdd vss {number(self.supply)}\nVcommon 0 vss {number(low)}\n"
            + comment("Ibias sets the rate of every stage.")
            + f"Ibias vbias vss {number(bias)}\n{self.reference.line}\n"
        )

    def stage_text(self, tap: int, capacitance: float) -> str:
        """In SPICE, one stage."""
        side = f"{plate_side(capacitance):.7g}"
        transistors = "".join(f"{transistor.line}\n" for transistor in self.stage(tap))
        return f"{transistors}XC{tap} x{tap} vss {DEVICE_PREFIX}{MIM} w={side} l={side}\n"

    def text(self, bias: float, capacitance: float, stages: int) -> str:
        """In SPICE, a ladder of like stages."""
        taps = range(1, stages + 1)
        return self.bias_text(bias) + "".join(self.stage_text(tap, capacitance) for tap in taps)
