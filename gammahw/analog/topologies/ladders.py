"""RC ladders: with ideal buffers, and with none."""

from itertools import pairwise

import numpy as np

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import Netlist, number
from gammahw.analog.topologies.base import Topology, add_buffer, buffer_output, each_stage
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.series import preferred, stocked
from gammahw.arrays import Floats
from gammahw.errors import InputError

MAX_TAPER = 1e18


def size_section(circuit: Circuit, capacitance: float) -> dict[str, Floats]:
    """The same R and C for every stage."""
    wanted = 1 / (circuit.rate * capacitance)
    resistance = circuit.spec.resistance or preferred(wanted, circuit.spec.series)
    return each_stage(circuit, resistance=resistance, capacitance=capacitance)


def add_section(netlist: Netlist, circuit: Circuit, tap: int, node: str) -> None:
    """The stage's R from the tap before to `node`, and its C from there to ground."""
    netlist.R(tap, f"x{tap - 1}", node, number(circuit.part("resistance", tap - 1)))
    netlist.C(tap, node, 0, number(circuit.part("capacitance", tap - 1)))


def section(equations: Equations, circuit: Circuit, tap: int, source: Form) -> Form:
    """The voltage on an unloaded section's capacitor."""
    resistance = circuit.part("resistance", tap - 1)
    rate = 1 / (resistance * circuit.part("capacitance", tap - 1))
    held = equations.state()
    equations.drive(held, (source - held) * rate)
    equations.add_noise(held * rate, 2 * circuit.thermal_energy * resistance)
    return held


class Buffered(Topology):
    description = "RC ladder with ideal buffers"

    def size(self, circuit: Circuit, capacitance: float) -> dict[str, Floats]:
        return size_section(circuit, capacitance) | each_stage(circuit, gain=1.0, offset=0.0)

    def stage(self, netlist: Netlist, circuit: Circuit, tap: int) -> None:
        add_section(netlist, circuit, tap, f"c{tap}")
        add_buffer(netlist, circuit, tap)

    def taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT]
        for tap in range(1, circuit.order + 1):
            taps.append(buffer_output(circuit, tap, section(equations, circuit, tap, taps[-1])))
        return taps


class Passive(Topology):
    description = "passive RC ladder"
    buffered = False

    def capacitance(self, circuit: Circuit) -> float:
        usual = super().capacitance(circuit)
        if circuit.spec.taper == 1 or circuit.spec.resistance is not None:
            return usual
        # Impedances only rise along the ladder, so the first R starts low: 1 kΩ to 10 kΩ.
        return float(f"1e{int(np.floor(np.log10(1e-3 / circuit.rate) + 1e-9))}")

    def size(self, circuit: Circuit, capacitance: float) -> dict[str, Floats]:
        spec = circuit.spec
        if (circuit.order - 1) * np.log(spec.taper) > np.log(MAX_TAPER):
            raise InputError(
                f"analog.taper = {spec.taper:g} spreads the impedances of {circuit.order} stages "
                f"over more than {MAX_TAPER:.0e}: lower it, or use buffers"
            )
        parts = size_section(circuit, capacitance)
        for index in range(1, circuit.order if spec.taper != 1 else 0):
            # With a series, R makes up for the rounding of C.
            shrunk = preferred(capacitance / spec.taper**index, stocked(spec.series))
            product = spec.resistance * capacitance if spec.resistance else 1 / circuit.rate
            parts["capacitance"][index] = shrunk
            parts["resistance"][index] = preferred(product / shrunk, spec.series)
        return parts

    def stage(self, netlist: Netlist, circuit: Circuit, tap: int) -> None:
        add_section(netlist, circuit, tap, f"x{tap}")

    def taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT, *(equations.state() for _ in range(circuit.order))]
        for index, (before, after) in enumerate(pairwise(taps)):
            conductance = 1 / circuit.part("resistance", index)
            current = (before - after) * conductance
            into = 1 / circuit.part("capacitance", index)
            equations.drive(after, current * into)
            reach = after * into
            if index:
                out_of = -1 / circuit.part("capacitance", index - 1)
                equations.drive(before, current * out_of)
                reach += before * out_of
            equations.add_noise(reach, 2 * circuit.thermal_energy * conductance)
        return taps
