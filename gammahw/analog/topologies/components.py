"""The parts that circuits are made of.

A component is the one place that has a part's reference designator, and each of its values with
its unit and spread. The netlist, the parts list, the schematic and Monte Carlo all read it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from gammahw.analog.solver.model import ONE, Form
from gammahw.analog.spice.text import NetlistBuilder, number
from gammahw.design.tolerance import Spread, SpreadKey

if TYPE_CHECKING:
    from gammahw.analog.topologies.circuit import Circuit

GROUND = "0"
RESISTOR_SPREAD = Spread(mismatch=0.01)
CAPACITOR_SPREAD = Spread(mismatch=0.05)
BUFFER_GAIN_SPREAD = Spread(mismatch=0.001)


@dataclass(frozen=True, eq=False)
class Parameter:
    """One value of one component. `Circuit.value` gives it in a circuit or a batch of trials.

    Attributes:
        group: The entry of `Circuit.parts` that gathers it with its like, as "capacitance".
        nominal: The value as designed, in `unit`.
        unit: An SI unit, or "" for a ratio.
        spread_key: The key of `[analog.tolerance]` that varies it; None if nothing does.
        spread: Its usual spread, for a design that does not give that key.
        label: What follows the designator in reports, if the component has several parameters.
    """

    group: str
    nominal: float
    unit: str = ""
    spread_key: SpreadKey | None = None
    spread: Spread | None = None
    label: str = ""


def input_offset(volts: float, worst_case: float, group: str = "offset") -> Parameter:
    """An active part's input offset, which usually varies within ±`worst_case` volts."""
    return Parameter(group, volts, "V", "offset", Spread(mismatch=abs(worst_case)), "offset")


class Component:
    """One part of a circuit.

    Attributes:
        letter: The letter by which SPICE knows this type of element.
        name: The rest of its reference designator.
        kind: What the parts list calls it; "" for a mathematical element that it leaves out.
        rating: The parameter that the parts list and the schematic show, if any.
        parameters: All of its parameters.
    """

    letter: ClassVar[str]

    def __init__(
        self, name: str, kind: str, rating: Parameter | None = None, *others: Parameter
    ) -> None:
        self.name, self.kind, self.rating = name, kind, rating
        self.parameters = others if rating is None else (rating, *others)

    @property
    def designator(self) -> str:
        return self.letter + self.name


class Resistor(Component):
    letter = "R"

    def __init__(self, name: str, ohms: float, *, group: str = "resistance") -> None:
        self.resistance = Parameter(group, ohms, "Ω", "resistance", RESISTOR_SPREAD)
        super().__init__(name, "resistor", self.resistance)

    def connect(self, netlist: NetlistBuilder, circuit: "Circuit", start: str, end: str) -> None:
        netlist.R(self.name, start, end, number(circuit.value(self.resistance)))


class Capacitor(Component):
    letter = "C"

    def __init__(
        self,
        name: str,
        farads: float,
        *,
        group: str = "capacitance",
        spread: Spread | None = CAPACITOR_SPREAD,
    ) -> None:
        """With no `spread`, its value does not matter, and no trial varies it."""
        self.capacitance = Parameter(group, farads, "F", "capacitance" if spread else None, spread)
        super().__init__(name, "capacitor", self.capacitance)

    def connect(
        self, netlist: NetlistBuilder, circuit: "Circuit", start: str, end: str = GROUND
    ) -> None:
        netlist.C(self.name, start, end, number(circuit.value(self.capacitance)))


class Buffer(Component):
    """An ideal voltage follower, or amplifier. In a trial it has a gain error, and an offset
    within ±`worst_offset` volts.
    """

    letter = "E"

    def __init__(self, name: str, worst_offset: float, *, gain: float = 1.0) -> None:
        self.gain = Parameter("gain", gain, "", "gain", BUFFER_GAIN_SPREAD, "gain")
        self.offset = input_offset(0.0, worst_offset)
        super().__init__(name, "ideal buffer", None, self.gain, self.offset)

    def connect(self, netlist: NetlistBuilder, circuit: "Circuit", source: str, out: str) -> None:
        sensed = source
        if offset := circuit.value(self.offset):
            sensed = f"b{self.name}"
            netlist.V(f"os{self.name}", sensed, source, number(offset))
        netlist.VCVS(self.name, out, GROUND, sensed, GROUND, number(circuit.value(self.gain)))

    def output(self, circuit: "Circuit", source: Form) -> Form:
        return (source + ONE * circuit.value(self.offset)) * circuit.value(self.gain)
