"""The Laguerre memory as one RC stage with gain, and a chain of first-order all-passes."""

import math

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder
from gammahw.analog.topologies.amplifier import Amplifier
from gammahw.analog.topologies.base import BOARD_KEYS, Modelled, Topology
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import Buffer, Component, Resistor
from gammahw.analog.topologies.rc import SECTION_WIDTH, RcLadder
from gammahw.analog.topologies.schematic import Schematic
from gammahw.analog.topologies.series import decade, preferred
from gammahw.design.analog import Series
from gammahw.errors import InputError

_DIVIDER_OHMS = 1e4


class AllPassChain(RcLadder):
    """Each stage has an RC section. An all-pass is twice that section's voltage, less its input."""

    memory = "laguerre"

    @classmethod
    def time_constants(cls, order: int) -> float:
        return 2 * order - 1

    def ideal_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT]
        for tap in circuit.taps:
            voltage = equations.state()
            equations.drive(voltage, (taps[-1] - voltage) * circuit.rate)
            taps.append(voltage * circuit.gain if tap == 1 else voltage * 2 - taps[-1])
        return taps

    def delay_spread(self, circuit: Circuit, delay: float) -> float:
        return delay / math.sqrt(2 * circuit.order - 1)

    def ringing_time(self, circuit: Circuit) -> float:
        return (2 * circuit.order + 16 * circuit.order ** (1 / 3)) / circuit.rate


class IdealAllPassChain(AllPassChain, Modelled):
    name = "buffered"
    description = "all-pass chain with ideal amplifiers"
    stage_width = 6.6

    def __init__(self, required: Requirements, capacitance: float) -> None:
        super().__init__(required, capacitance)
        self.buffers = [
            Buffer(str(tap), required.opamp.offset, gain=required.gain if tap == 1 else 1.0)
            for tap in required.taps
        ]

    def components(self) -> list[Component]:
        return [*super().components(), *self.buffers]

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        section = source = f"c{tap}"
        self.connect_section(netlist, circuit, tap, section)
        if tap > 1:  # Only the buffer senses this source, so it draws nothing from the section.
            source = f"a{tap}"
            netlist.VCVS(source, source, section, section, f"x{tap - 1}", 1)
        self.buffers[tap - 1].connect(netlist, circuit, source, f"x{tap}")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT]
        for tap, buffer in enumerate(self.buffers, start=1):
            voltage = self.section_voltage(equations, circuit, tap, taps[-1])
            taps.append(buffer.output(circuit, voltage if tap == 1 else voltage * 2 - taps[-1]))
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        node = start + SECTION_WIDTH
        self.draw_section(schematic, tap, start, node)
        schematic.text((node, 0.35), f"c{tap}")
        schematic.buffer(self.buffers[tap - 1], node, end)
        gives = f"{schematic.circuit.gain:g}·c1" if tap == 1 else f"2·c{tap} − x{tap - 1}"
        schematic.text((node + 0.6, -1.0), gives, "left")

    def opamp_version(self) -> type[Topology] | None:
        return OpAmpAllPassChain if self.buffers[0].gain.nominal >= 1 else None


class OpAmpAllPassChain(AllPassChain, Modelled):
    """Each op-amp has a divider from its output to its stage's input; the first, to ground."""

    name = "opamp"
    description = "all-pass chain with op-amps"
    keys = RcLadder.keys | BOARD_KEYS
    stage_width = 7.2

    def __init__(self, required: Requirements, capacitance: float) -> None:
        if required.gain < 1:
            raise InputError(
                f"an op-amp's stage has no gain below 1, and filter.gain is {required.gain:g}: "
                'raise it, or set analog.topology = "buffered"'
            )
        super().__init__(required, capacitance)
        self.amplifiers = [Amplifier(str(tap), required.opamp) for tap in required.taps]
        self.dividers: dict[int, tuple[Resistor, Resistor]] = {}
        for tap in required.taps:
            if (ratio := required.gain - 1 if tap == 1 else 1.0) > 0:
                lower, feedback = _divider(ratio, required.spec.series)
                self.dividers[tap] = (
                    Resistor(f"a{tap}", lower, group="divider"),
                    Resistor(f"b{tap}", feedback, group="divider"),
                )

    def components(self) -> list[Component]:
        dividers = [resistor for pair in self.dividers.values() for resistor in pair]
        return [*super().components(), *dividers, *self.amplifiers]

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        out = minus = f"x{tap}"
        self.connect_section(netlist, circuit, tap, f"c{tap}")
        if tap in self.dividers:
            (lower, feedback), minus = self.dividers[tap], f"a{tap}"
            lower.connect(netlist, circuit, circuit.ground if tap == 1 else f"x{tap - 1}", minus)
            feedback.connect(netlist, circuit, minus, out)
        self.amplifiers[tap - 1].connect(netlist, circuit, f"c{tap}", minus, out)

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [equations.input]
        for tap, amplifier in enumerate(self.amplifiers, start=1):
            voltage = self.section_voltage(equations, circuit, tap, taps[-1])
            ohms = circuit.value(self.resistors[tap - 1].resistance)
            if tap not in self.dividers:
                taps.append(amplifier.output(equations, circuit, voltage, plus_ohms=ohms))
                continue
            lower, feedback = (circuit.value(each.resistance) for each in self.dividers[tap])
            foot, fed_back = equations.ground if tap == 1 else taps[-1], lower / (lower + feedback)
            given, both = voltage - foot * (1 - fed_back), feedback * fed_back
            out = amplifier.output(
                equations,
                circuit,
                given,
                fed_back,
                noisy_ohms=both,
                plus_ohms=ohms,
                minus_ohms=both,
            )
            amperes = (out - foot) * (1 / (lower + feedback))
            equations.add_load(out, amperes)
            equations.add_load(foot, amperes * -1.0)
            taps.append(out)
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        node, label = start + SECTION_WIDTH, self.amplifiers[tap - 1].designator
        self.draw_section(schematic, tap, start, node)
        if tap not in self.dividers:
            schematic.wire((node, 0), (node, 0.5), (node + 1.0, 0.5))
            schematic.follower(label, node + 1.0, end)
            return
        (lower, feedback), junction, right, top = self.dividers[tap], node + 0.4, end - 0.6, 1.9
        plus = (node + 1.0, -0.5)
        schematic.wire((node, 0), (junction, 0), (junction, plus[1]), plus)
        minus, out = schematic.amplifier(label, plus, plus_on_top=False)
        schematic.wire(minus, (junction, minus[1]), (junction, top))
        schematic.resistor(lower, (start + 0.5, top), junction - start - 0.5)
        schematic.resistor(feedback, (junction, top), right - junction)
        schematic.wire((right, top), (right, 0))
        schematic.wire(out, (end, 0))
        schematic.node((junction, top))
        schematic.node((right, 0))
        if tap == 1:
            schematic.signal_ground((start + 0.5, top))
        else:
            schematic.wire((start + 0.5, top), (start + 0.5, 0))
            schematic.node((start + 0.5, 0))


def _divider(ratio: float, series: Series | None) -> tuple[float, float]:
    """The ohms of two resistors, of the series if there is one, whose ratio is nearest."""
    least = _DIVIDER_OHMS / 10 ** math.floor(math.log10(max(ratio / 3, 1.0)))
    lowers = [least * digits / 100 for digits in decade(series)] if series else [least]
    pairs = [(lower, preferred(ratio * lower, series)) for lower in lowers]
    return min(pairs, key=lambda pair: round(abs(pair[1] / pair[0] - ratio), 9))
