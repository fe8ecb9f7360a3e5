"""The RC ladder with op-amp followers."""

from gammahw.analog.solver.model import Equations, Form
from gammahw.analog.spice.text import NetlistBuilder
from gammahw.analog.topologies.amplifier import Amplifier
from gammahw.analog.topologies.base import BOARD_KEYS, Modelled
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import Component
from gammahw.analog.topologies.rc import SECTION_WIDTH, RcLadder
from gammahw.analog.topologies.schematic import Schematic


class OpAmpLadder(RcLadder, Modelled):
    name = "opamp"
    description = "RC ladder with op-amp followers"
    keys = RcLadder.keys | BOARD_KEYS
    stage_width = 6.6

    def __init__(self, required: Requirements, capacitance: float) -> None:
        super().__init__(required, capacitance)
        self.followers = [Amplifier(str(tap), required.opamp) for tap in required.taps]

    def components(self) -> list[Component]:
        return [*super().components(), *self.followers]

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.connect_section(netlist, circuit, tap, f"c{tap}")
        self.followers[tap - 1].connect(netlist, circuit, f"c{tap}", f"x{tap}", f"x{tap}")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [equations.input]
        for tap, follower in enumerate(self.followers, start=1):
            voltage = self.section_voltage(equations, circuit, tap, taps[-1])
            ohms = circuit.value(self.resistors[tap - 1].resistance)
            taps.append(follower.output(equations, circuit, voltage, plus_ohms=ohms))
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        node = start + SECTION_WIDTH
        self.draw_section(schematic, tap, start, node)
        schematic.wire((node, 0), (node, 0.5), (node + 1.0, 0.5))
        schematic.follower(self.followers[tap - 1].designator, node + 1.0, end)
