"""What the ladders of RC sections have in common."""

from collections.abc import Iterator

from gammahw.analog.solver.model import Equations, Form
from gammahw.analog.spice.text import NetlistBuilder
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import Capacitor, Component, Resistor
from gammahw.analog.topologies.ladder import GammaLadder
from gammahw.analog.topologies.schematic import Schematic
from gammahw.analog.topologies.series import preferred
from gammahw.arrays import Floats
from gammahw.design.values import show_si

PRACTICAL_OHMS = (500, 2e7)
SECTION_WIDTH = 3.2


class RcLadder(GammaLadder):
    """A ladder whose stages each start with a resistor into a grounded capacitor."""

    keys = frozenset({"resistance"})

    def __init__(self, required: Requirements, capacitance: float) -> None:
        sections = {tap: self.size_section(required, capacitance, tap) for tap in required.taps}
        self.resistors = [Resistor(str(tap), ohms) for tap, (ohms, _) in sections.items()]
        self.capacitors = [Capacitor(str(tap), farads) for tap, (_, farads) in sections.items()]

    def size_section(
        self, required: Requirements, capacitance: float, tap: int
    ) -> tuple[float, float]:
        """The ohms and farads of one stage: by default, the same for all."""
        wanted = 1 / (required.rate * capacitance)
        return required.spec.resistance or preferred(wanted, required.spec.series), capacitance

    def components(self) -> list[Component]:
        return [*self.resistors, *self.capacitors]

    def resistances(self, circuit: Circuit) -> Floats:
        return circuit.stacked(resistor.resistance for resistor in self.resistors)

    def rates(self, circuit: Circuit) -> Floats:
        return 1 / (self.resistances(circuit) * self.capacitances(circuit))

    def connect_section(
        self, netlist: NetlistBuilder, circuit: Circuit, tap: int, node: str
    ) -> None:
        """Add the stage's R from the tap before to `node`, and its C from there to ground."""
        self.resistors[tap - 1].connect(netlist, circuit, f"x{tap - 1}", node)
        self.capacitors[tap - 1].connect(netlist, circuit, node)

    def section_voltage(
        self, equations: Equations, circuit: Circuit, tap: int, source: Form
    ) -> Form:
        """Add the equation of an unloaded section, and return the voltage on its capacitor."""
        resistance = circuit.value(self.resistors[tap - 1].resistance)
        rate = 1 / (resistance * circuit.value(self.capacitors[tap - 1].capacitance))
        voltage = equations.state()
        equations.drive(voltage, (source - voltage) * rate)
        equations.add_load(source, (source - voltage) * (1 / resistance))
        equations.add_noise(voltage * rate, 2 * circuit.thermal_energy * resistance)
        return voltage

    def draw_section(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        schematic.resistor(self.resistors[tap - 1], (start, 0), end - start)
        schematic.shunt_capacitor(self.capacitors[tap - 1], end)

    def remarks(self, circuit: Circuit) -> Iterator[str]:
        ohms, (least, most) = self.resistances(circuit), PRACTICAL_OHMS
        if awkward := [value for value in (ohms.min(), ohms.max()) if not least <= value <= most]:
            yield (
                f"A resistor of {show_si(awkward[0], 'Ω')} is hard to use: real parts have limits "
                "of drive, leakage and parasitic capacitance that these results leave out."
            )
