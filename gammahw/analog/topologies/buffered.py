"""The RC ladder with ideal buffers."""

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder
from gammahw.analog.topologies.base import Modelled, Topology
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import Buffer, Component
from gammahw.analog.topologies.opamp import OpAmpLadder
from gammahw.analog.topologies.rc import SECTION_WIDTH, RcLadder
from gammahw.analog.topologies.schematic import Schematic


class Buffered(RcLadder, Modelled):
    name = "buffered"
    description = "RC ladder with ideal buffers"
    stage_width = 5.6

    def __init__(self, required: Requirements, capacitance: float) -> None:
        super().__init__(required, capacitance)
        self.buffers = [Buffer(str(tap), required.opamp.offset) for tap in required.taps]

    def components(self) -> list[Component]:
        return [*super().components(), *self.buffers]

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.connect_section(netlist, circuit, tap, f"c{tap}")
        self.buffers[tap - 1].connect(netlist, circuit, f"c{tap}", f"x{tap}")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT]
        for tap, buffer in enumerate(self.buffers, start=1):
            voltage = self.section_voltage(equations, circuit, tap, taps[-1])
            taps.append(buffer.output(circuit, voltage))
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        self.draw_section(schematic, tap, start, start + SECTION_WIDTH)
        schematic.buffer(self.buffers[tap - 1], start + SECTION_WIDTH, end)

    def opamp_version(self) -> type[Topology]:
        return OpAmpLadder
