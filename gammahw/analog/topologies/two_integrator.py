"""The gamma II memory as a cascade of two-integrator loops, with a leak on both integrators."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gammahw.analog.solver.model import Equations, Form
from gammahw.analog.spice.text import NetlistBuilder, remark
from gammahw.analog.topologies.amplifier import Amplifier
from gammahw.analog.topologies.base import BOARD_KEYS, Modelled, Topology
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import GROUND, Buffer, Capacitor, Component, Resistor
from gammahw.analog.topologies.schematic import Schematic
from gammahw.analog.topologies.series import preferred
from gammahw.arrays import Floats

_INVERTER_OHMS = 1e4
_IDEAL_GAIN = 1e9
_BLOCK_WIDTH, _INPUT_WIDTH = 8.4, 3.4


class IdealOpAmp(Component):
    """An amplifier with no flaw but a gain of 10⁹."""

    letter = "E"

    def __init__(self, name: str) -> None:
        super().__init__(name, "ideal op-amp")

    def connect(
        self, netlist: NetlistBuilder, circuit: Circuit, plus: str, minus: str, out: str
    ) -> None:
        netlist.VCVS(self.name, out, GROUND, plus, minus, _IDEAL_GAIN)


@dataclass(frozen=True, eq=False)
class _Inverting:
    """An op-amp that drives `out`, with resistors from the nodes of `inputs` to its junction."""

    out: str
    inputs: dict[str, Resistor]
    feedback: Resistor
    amplifier: Amplifier | IdealOpAmp
    capacitor: Capacitor | None = None

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        junction = f"j{self.amplifier.name}"
        for node, resistor in {**self.inputs, self.out: self.feedback}.items():
            resistor.connect(netlist, circuit, node, junction)
        if self.capacitor:
            self.capacitor.connect(netlist, circuit, self.out, junction)
        self.amplifier.connect(netlist, circuit, circuit.ground, junction, self.out)

    def draw(self, schematic: Schematic, x: float, y: float) -> None:
        junction, end = x + _INPUT_WIDTH, x + _INPUT_WIDTH + 3.6
        for row, (node, resistor) in enumerate(self.inputs.items()):
            schematic.node((x, y - 1.2 * row), node, "left")
            schematic.resistor(resistor, (x, y - 1.2 * row), _INPUT_WIDTH)
        top, plus = y + (2.5 if self.capacitor else 1.2), (junction + 1.3, y - 1.0)
        minus, out = schematic.amplifier(self.amplifier.designator, plus, plus_on_top=False)
        schematic.wire((junction, y - 1.2 * (len(self.inputs) - 1)), (junction, top))
        schematic.wire((junction, y), (minus[0], y))
        schematic.wire(plus, (plus[0] - 0.4, plus[1]))
        schematic.signal_ground((plus[0] - 0.4, plus[1]))
        schematic.resistor(self.feedback, (junction, y + 1.2), end - junction)
        if self.capacitor:
            symbol = schematic.elements.Capacitor().endpoints((junction, top), (end, top))
            label = f"{self.capacitor.designator} {schematic.rating(self.capacitor)}"
            schematic.drawing.add(symbol.label(label))
        schematic.wire((end, top), (end, out[1]), out)
        schematic.node((junction, y))
        schematic.node((end, out[1]), self.out, "bottom")


class TwoIntegratorLoops(Topology):
    """For each pair of taps, p and q, two leaky integrators and two inverters.

    With σ the circuit's rate, ω its pitch times that, and G its gain,

        dp/dt = σ (G · input − p) − ω q        dq/dt = −σ q + ω p

    The integrators invert, so the first gives −p, and the second q. The node nK is minus tap K.
    """

    memory = "gamma2"

    def __init__(self, required: Requirements, capacitance: float) -> None:
        def resistor(name: str, rate: float, group: str) -> Resistor:
            ohms = preferred(1 / (rate * required.rate * capacitance), required.spec.series)
            return Resistor(name, ohms, group=group)

        self.integrators: list[_Inverting] = []
        self.capacitors = [Capacitor(str(tap), capacitance) for tap in required.taps]
        for tap, capacitor in zip(required.taps, self.capacitors, strict=True):
            partner, out = (tap + 1, f"n{tap}") if tap % 2 else (tap - 1, f"x{tap}")
            inputs = {f"n{partner}": resistor(str(tap), required.pitch, "resistance")}
            if tap % 2:
                inputs[f"x{tap - 1}"] = resistor(f"i{tap}", required.gain, "input")
            leak, amplifier = resistor(f"l{tap}", 1.0, "leak"), self.amplifier(str(tap), required)
            self.integrators.append(_Inverting(out, inputs, leak, amplifier, capacitor))

    @abstractmethod
    def amplifier(self, name: str, required: Requirements) -> Amplifier | IdealOpAmp:
        """That of an integrator."""

    @classmethod
    def usual_capacitance(cls, required: Requirements) -> float:
        """The faster of the two rates sets the smallest resistor, which the op-amps must drive."""
        faster = replace(required, mu=required.mu * max(required.pitch, required.gain, 1.0))
        return super().usual_capacitance(faster)

    @classmethod
    def time_constants(cls, order: int) -> float:
        """Of the ringing's envelope."""
        return order / 2

    def components(self) -> list[Component]:
        inputs = [resistor for each in self.integrators for resistor in each.inputs.values()]
        inputs.sort(key=lambda resistor: resistor.resistance.group, reverse=True)
        leaks = [each.feedback for each in self.integrators]
        return [*inputs, *leaks, *self.capacitors, *(each.amplifier for each in self.integrators)]

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        for tap, integrator in enumerate(self.integrators, start=1):
            remark(netlist, f"Tap {tap}, and its negative n{tap}")
            integrator.connect(netlist, circuit)
            self.connect_inverter(netlist, circuit, tap)

    @abstractmethod
    def connect_inverter(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        """Add what follows a tap's integrator."""

    def draw(self, schematic: Schematic) -> None:
        """The first pair, unless the schematic is whole. Nodes join by name."""
        for tap in schematic.circuit.taps if schematic.whole else (1, 2):
            x = 2 * (tap - 1) * _BLOCK_WIDTH
            self.integrators[tap - 1].draw(schematic, x, 0.0)
            self.draw_inverter(schematic, tap, x + _BLOCK_WIDTH)
        if (order := schematic.circuit.order) > 2 and not schematic.whole:
            text = f"x3 to x{order} come from more pairs like this one, each fed by the tap before."
            schematic.text((0, 4.0), text, "left")

    @abstractmethod
    def draw_inverter(self, schematic: Schematic, tap: int, x: float) -> None:
        """Draw what follows a tap's integrator, from `x` on."""

    def ideal_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps, leak, turn = [equations.input], circuit.rate, circuit.rate * circuit.pitch
        for _ in range(circuit.order // 2):
            p, q = equations.state(), equations.state()
            equations.drive(p, (taps[-1] * circuit.gain - p) * leak - q * turn)
            equations.drive(q, p * turn - q * leak)
            taps += [p, q]
        return taps

    def rates(self, circuit: Circuit) -> Floats:
        """σ as the faster of each integrator's two rates implies it, since that matters more."""
        if circuit.pitch > 1:
            resistors = [next(iter(each.inputs.values())) for each in self.integrators]
        else:
            resistors = [each.feedback for each in self.integrators]
        ohms = circuit.stacked(resistor.resistance for resistor in resistors)
        return 1 / (ohms * self.capacitances(circuit) * max(circuit.pitch, 1.0))

    def delay_spread(self, circuit: Circuit, delay: float) -> float:
        return math.sqrt(circuit.order / 2) / circuit.rate + circuit.depth / 10

    def ringing_time(self, circuit: Circuit) -> float:
        return (circuit.order + 14) / circuit.rate

    def remarks(self, circuit: Circuit) -> Iterator[str]:
        if circuit.pitch > 1:
            yield (
                f"It rings at {circuit.rate * circuit.pitch / (2 * math.pi):,.4g} Hz. An error of "
                f"1% in RC changes its output by about {circuit.pitch * circuit.order / 2:.2g}%."
            )


def _inverter_nodes(tap: int) -> tuple[str, str]:
    """The input and the output of the inverter that follows a tap's integrator."""
    return (f"n{tap}", f"x{tap}") if tap % 2 else (f"x{tap}", f"n{tap}")


class IdealTwoIntegratorLoops(TwoIntegratorLoops, Modelled):
    name = "buffered"
    description = "two-integrator loop with ideal amplifiers"

    def __init__(self, required: Requirements, capacitance: float) -> None:
        super().__init__(required, capacitance)
        offset = required.opamp.offset
        self.inverters = [Buffer(f"n{tap}", offset, gain=-1.0) for tap in required.taps]

    def amplifier(self, name: str, required: Requirements) -> IdealOpAmp:
        return IdealOpAmp(name)

    def components(self) -> list[Component]:
        return [*super().components(), *self.inverters]

    def connect_inverter(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.inverters[tap - 1].connect(netlist, circuit, *_inverter_nodes(tap))

    def draw_inverter(self, schematic: Schematic, tap: int, x: float) -> None:
        source, out = _inverter_nodes(tap)
        schematic.node((x + 1.5, 0), source, "left")
        schematic.buffer(self.inverters[tap - 1], x + 1.5, x + 4.5)
        schematic.text((x + 2.7, -0.9), "× −1")
        schematic.node((x + 4.5, 0), out, "right")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        nodes = {"x0": equations.input}
        for tap, inverter in enumerate(self.inverters, start=1):
            source, out = _inverter_nodes(tap)
            nodes[source] = equations.state()
            nodes[out] = inverter.output(circuit, nodes[source])
        for each, capacitor in zip(self.integrators, self.capacitors, strict=True):
            state, farads = nodes[each.out], circuit.value(capacitor.capacitance)
            for node, resistor in {**each.inputs, each.out: each.feedback}.items():
                ohms = circuit.value(resistor.resistance)
                equations.drive(state, nodes[node] * (-1 / (ohms * farads)))
                equations.add_noise(state * (1 / farads), 2 * circuit.thermal_energy / ohms)
        return [nodes[f"x{tap}"] for tap in range(circuit.order + 1)]


class OpAmpTwoIntegratorLoops(TwoIntegratorLoops):
    """It runs in ngspice alone, since the built-in solver limits only op-amps in cascade."""

    name = "opamp"
    description = "two-integrator loop with op-amps"
    keys = BOARD_KEYS

    def __init__(self, required: Requirements, capacitance: float) -> None:
        super().__init__(required, capacitance)
        self.inverters = []
        for tap in required.taps:
            source, out = _inverter_nodes(tap)
            inlet, feedback = (
                Resistor(f"{x}{tap}", _INVERTER_OHMS, group="inverter") for x in "ab"
            )
            amplifier = Amplifier(f"n{tap}", required.opamp)
            self.inverters.append(_Inverting(out, {source: inlet}, feedback, amplifier))

    def amplifier(self, name: str, required: Requirements) -> Amplifier:
        return Amplifier(name, required.opamp)

    def components(self) -> list[Component]:
        resistors = [r for each in self.inverters for r in (*each.inputs.values(), each.feedback)]
        return [*super().components(), *(each.amplifier for each in self.inverters), *resistors]

    def connect_inverter(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.inverters[tap - 1].connect(netlist, circuit)

    def draw_inverter(self, schematic: Schematic, tap: int, x: float) -> None:
        self.inverters[tap - 1].draw(schematic, x, 0.0)

    def ideal_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        """It also notes what each op-amp drives, for the `headroom` check."""
        taps = super().ideal_taps(equations, circuit)
        nodes = {f"x{tap}": form for tap, form in enumerate(taps)}
        nodes |= {f"n{tap}": taps[tap] * -1.0 for tap in circuit.taps}
        for each in (*self.integrators, *self.inverters):
            equations.amplifiers[each.amplifier.designator] = nodes[each.out]
            for node, resistor in each.inputs.items():
                amperes = nodes[node] * (1 / circuit.value(resistor.resistance))
                equations.add_load(nodes[node], amperes)
                equations.add_load(nodes[each.out], amperes * -1.0)
        return taps

    def linear_range(self, circuit: Circuit) -> float:
        """No input takes a pair's taps past its gain times that input's peak."""
        low, high = circuit.opamp.rails
        swing = min(-low, high, circuit.opamp.slew / (circuit.rate * (2 + circuit.pitch)))
        return float(swing / max(circuit.gain, 1.0) ** (circuit.order // 2))

    def structure_advice(self, circuit: Circuit) -> str:
        return (
            "The op-amps' lag undamps the loop, and their offsets add up: raise analog.opamp.gbw "
            "or lower analog.opamp.offset. Lower analog.scale if they clip."
        )
