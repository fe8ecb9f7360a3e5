"""What a board has ahead of its memory: a mid-rail reference, and an input stage.

The input pin is then `vin`, and the node x0 is the input stage's output. The equations count every
voltage from the middle of the supply, and the input from its own level.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from gammahw.analog.solver.model import INPUT, ONE, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder, remark
from gammahw.analog.topologies.amplifier import SUPPLY, Amplifier
from gammahw.analog.topologies.circuit import REFERENCE, Circuit, Requirements
from gammahw.analog.topologies.components import GROUND, Capacitor, Component, Resistor
from gammahw.analog.topologies.schematic import Point, Schematic
from gammahw.analog.topologies.series import preferred_pair
from gammahw.arrays import Floats
from gammahw.design.analog import Series

INPUT_PIN = "vin"

_DIVIDER_OHMS, _BYPASS_FARADS, _DECOUPLING_FARADS = 100e3, 1e-6, 100e-9
_SHIFT_OHMS, _MOST_OHMS = 10e3, 20e6
_TOP = 10.0
"""The height of the input stage in the schematic, above any memory."""


class InputStage(ABC):
    """The parts from the input pin to x0. They add `height` inches to a schematic."""

    height: float

    @abstractmethod
    def components(self) -> list[Component]:
        """Every part, like ones together."""

    @abstractmethod
    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        """Add the elements."""

    @abstractmethod
    def model(self, equations: Equations, circuit: Circuit) -> None:
        """Add the equations, and set `equations.input` and any `equations.ground`."""

    @abstractmethod
    def draw(self, schematic: Schematic) -> None:
        """Draw it above the memory."""


def size_input_stage(required: Requirements, opamps: int) -> InputStage | None:
    """The stage that a design's supply and source call for, if any.

    Args:
        required: What the design asks for.
        opamps: How many the memory and the sum have. Each gets a capacitor on one supply.
    """
    if required.spec.supply:
        return LevelShift(required, opamps)
    return InputFollower(required) if required.spec.source_resistance else None


class InputFollower(InputStage):
    """On split supplies, it keeps the source's resistance out of the first stage and the sum."""

    height = 1.0

    def __init__(self, required: Requirements) -> None:
        self.amplifier = Amplifier("in", required.opamp, "input")

    def components(self) -> list[Component]:
        return [self.amplifier]

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        remark(netlist, "x0 follows the input.")
        self.amplifier.connect(netlist, circuit, INPUT_PIN, "x0", "x0")

    def model(self, equations: Equations, circuit: Circuit) -> None:
        ohms = circuit.spec.source_resistance or 0.0
        equations.input = self.amplifier.output(
            equations, circuit, INPUT, noisy_ohms=ohms, plus_ohms=ohms
        )

    def draw(self, schematic: Schematic) -> None:
        y = _TOP - 4
        schematic.node((0, y + 0.5), INPUT_PIN, "left")
        schematic.wire((0, y + 0.5), (1.2, y + 0.5))
        schematic.follower(self.amplifier.designator, 1.2, 4.6, y)
        schematic.node((4.6, y), "x0", "right")


@dataclass(frozen=True)
class _Branch:
    """One resistor from the node `start`, or two in series where one of the series would miss."""

    start: str
    resistors: tuple[Resistor, ...]

    @classmethod
    def of(cls, name: str, start: str, ohms: float, series: Series | None) -> "_Branch":
        values = preferred_pair(ohms, series) if series else (float(f"{ohms:.6g}"),)
        named = zip((name, f"t{name}"), values, strict=False)
        return cls(start, tuple(Resistor(each, value, group="shift") for each, value in named))

    def ohms(self, circuit: Circuit) -> Floats:
        return circuit.stacked(each.resistance for each in self.resistors).sum(axis=-1)

    def connect(self, netlist: NetlistBuilder, circuit: Circuit, end: str) -> None:
        main, start = self.resistors[0], self.start
        for trim in self.resistors[1:]:
            trim.connect(netlist, circuit, start, trim.name)
            start = trim.name
        main.connect(netlist, circuit, start, end)

    def draw(self, schematic: Schematic, at: Point, length: float) -> None:
        if self.start == GROUND:
            schematic.ground(at)
        else:
            schematic.node(at, self.start, "left")
        schematic.resistor(self.resistors[0], at, length, *self.resistors[1:])


class LevelShift(InputStage):
    """For one supply: a buffered divider gives the reference, and a difference amplifier moves the
    input from its own level to that. It passes DC, so it adds no phase to the band.

    Two more equal resistors, one from the supply and one from ground, take away the input's level
    and leave the gain at 1. The source's resistance is part of the input's resistor.
    """

    height = 2.8

    def __init__(self, required: Requirements, opamps: int) -> None:
        spec, level = required.spec, required.input_level
        source = spec.source_resistance or 0.0
        ohms = 10.0 ** math.ceil(math.log10(max(_SHIFT_OHMS, 10 * source)))

        def branch(name: str, start: str, ohms: float) -> _Branch:
            return _Branch.of(name, start, ohms, spec.series)

        self.plus = [branch("in", INPUT_PIN, ohms - source), branch("sr", REFERENCE, ohms)]
        self.minus = [branch("sg", GROUND, ohms)]
        self.feedback = Resistor("sf", ohms, group="shift")
        if abs(level) * _MOST_OHMS > 2 * required.output_level * _SHIFT_OHMS:
            value = ohms * 2 * required.output_level / abs(level)
            self.plus.append(branch("sp", GROUND if level > 0 else SUPPLY, value))
            self.minus.append(branch("sm", SUPPLY if level > 0 else GROUND, value))
        self.divider = [Resistor(f"r{n}", _DIVIDER_OHMS, group="reference") for n in (1, 2)]
        self.bypass = Capacitor("r", _BYPASS_FARADS, group="bypass")
        self.buffer = Amplifier("ref", required.opamp, "input")
        self.amplifier = Amplifier("in", required.opamp, "input")
        self.decoupling = [
            Capacitor(f"d{n + 1}", _DECOUPLING_FARADS, group="decoupling", spread=None)
            for n in range(opamps + 2)
        ]

    def components(self) -> list[Component]:
        branches = [each for branch in (*self.plus, *self.minus) for each in branch.resistors]
        resistors = [*branches, self.feedback, *self.divider]
        return [*resistors, self.bypass, *self.decoupling, self.buffer, self.amplifier]

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        remark(netlist, "A capacitor at each op-amp's supply pin.")
        for capacitor in self.decoupling:
            capacitor.connect(netlist, circuit, SUPPLY)
        remark(netlist, f"{REFERENCE} is half the supply: the ground of every signal from x0 on.")
        self.divider[0].connect(netlist, circuit, SUPPLY, "half")
        self.divider[1].connect(netlist, circuit, "half", GROUND)
        self.bypass.connect(netlist, circuit, "half")
        self.buffer.connect(netlist, circuit, "half", REFERENCE, REFERENCE)
        remark(netlist, f"x0 is the input, moved from {circuit.input_level:g} V to {REFERENCE}.")
        for junction, branches in (("sp", self.plus), ("sm", self.minus)):
            for branch in branches:
                branch.connect(netlist, circuit, junction)
        self.feedback.connect(netlist, circuit, "sm", "x0")
        self.amplifier.connect(netlist, circuit, "sp", "sm", "x0")

    def model(self, equations: Equations, circuit: Circuit) -> None:
        middle = circuit.output_level
        equations.ground = self._reference(equations, circuit)
        volts = {
            INPUT_PIN: INPUT + ONE * (circuit.input_level - middle),
            REFERENCE: equations.ground,
            SUPPLY: ONE * middle,
            GROUND: ONE * -middle,
        }

        def siemens(branch: _Branch) -> Floats:
            source = circuit.spec.source_resistance if branch.start == INPUT_PIN else None
            return 1 / (branch.ohms(circuit) + (source or 0.0))

        def amperes(branches: list[_Branch]) -> Form:
            """Into their junction, were it at the middle of the supply."""
            return sum((volts[each.start] * siemens(each) for each in branches), Form())

        feedback = 1 / circuit.value(self.feedback.resistance)
        plus_ohms = 1 / sum(map(siemens, self.plus), 0 * feedback)
        minus_ohms = 1 / sum(map(siemens, self.minus), feedback)
        plus = amperes(self.plus) * plus_ohms
        equations.input = out = self.amplifier.output(
            equations,
            circuit,
            plus - amperes(self.minus) * minus_ohms,
            feedback * minus_ohms,
            noisy_ohms=plus_ohms + minus_ohms,
            plus_ohms=plus_ohms,
            minus_ohms=minus_ohms,
        )
        equations.add_load(out, (out - plus) * feedback)
        equations.add_load(equations.ground, (equations.ground - plus) * siemens(self.plus[1]))

    def _reference(self, equations: Equations, circuit: Circuit) -> Form:
        upper, lower = (1 / circuit.value(each.resistance) for each in self.divider)
        half, elastance = equations.state(), 1 / circuit.value(self.bypass.capacitance)
        amperes = ONE * (circuit.output_level * (upper - lower)) - half * (upper + lower)
        equations.drive(half, amperes * elastance)
        equations.add_noise(half * elastance, 2 * circuit.thermal_energy * (upper + lower))
        return self.buffer.output(equations, circuit, half, plus_ohms=1 / (upper + lower))

    def draw(self, schematic: Schematic) -> None:
        self._draw_shift(schematic, 0.6, _TOP)
        self._draw_reference(schematic, 11.5, _TOP)
        shown = self.decoupling if schematic.whole else self.decoupling[:1]
        for place, capacitor in enumerate(shown):
            x = 23.0 + 2.6 * place
            schematic.shunt_capacitor(capacitor, x, _TOP)
            schematic.text((x, _TOP + 0.4), SUPPLY)
        schematic.text((21.0, _TOP + 1.4), "One at each op-amp", "left")

    def _draw_shift(self, schematic: Schematic, x: float, y: float) -> None:
        junction, end, pitch = x + 3.6, x + 7.6, 1.7
        plus = (junction + 1.4, y - 1.0)
        minus, out = schematic.amplifier(self.amplifier.designator, plus, plus_on_top=False)
        for branches, first, step in ((self.minus, y + 0.9, pitch), (self.plus, y - 1.0, -pitch)):
            for row, branch in enumerate(branches):
                branch.draw(schematic, (x, first + step * row), junction - x)
            schematic.wire((junction, first), (junction, first + step * (len(branches) - 1)))
            schematic.node((junction, first))
        schematic.wire((junction, plus[1]), plus)
        schematic.wire((junction, y + 0.9), (junction, minus[1]), minus)
        schematic.resistor(self.feedback, (junction, y + 0.9), end - junction)
        schematic.wire((end, y + 0.9), (end, out[1]), out)
        schematic.node((end, out[1]), "x0", "bottom")

    def _draw_reference(self, schematic: Schematic, x: float, y: float) -> None:
        half = x + 3.0
        for resistor, level in zip(self.divider, (y + 1.7, y), strict=True):
            schematic.resistor(resistor, (x, level), half - x)
        schematic.node((x, y + 1.7), SUPPLY, "left")
        schematic.ground((x, y))
        schematic.wire((half, y + 1.7), (half, y))
        schematic.shunt_capacitor(self.bypass, half, y)
        schematic.wire((half, y + 0.5), (half + 1.0, y + 0.5))
        schematic.node((half, y + 0.5))
        schematic.follower(self.buffer.designator, half + 1.0, half + 4.4, y)
        schematic.node((half + 4.4, y), REFERENCE, "right")
