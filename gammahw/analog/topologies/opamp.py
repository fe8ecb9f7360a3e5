"""The op-amp, as our macromodel or a vendor's, and the ladder that it buffers."""

import math
from dataclasses import dataclass

import numpy as np

from gammahw.analog.solver.model import INPUT, ONE, Equations, Form
from gammahw.analog.spice.library import vendor_part
from gammahw.analog.spice.text import Netlist, new_subcircuit, number, remark
from gammahw.analog.topologies.base import Topology, each_stage
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.ladders import add_section, section, size_section
from gammahw.arrays import Floats


@dataclass(frozen=True)
class Amplifier:
    """The figures in which one op-amp of a circuit differs from another."""

    offset: Floats
    gain: Floats | float
    gbw: Floats | float

    @classmethod
    def of_stage(cls, circuit: Circuit, tap: int) -> "Amplifier":
        return cls(*(circuit.part(name, tap - 1) for name in ("offset", "loop_gain", "gbw")))

    @classmethod
    def with_offset(cls, circuit: Circuit, offset: Floats) -> "Amplifier":
        return cls(offset, circuit.opamp.gain, circuit.opamp.gbw)


def add_supplies(netlist: Netlist, circuit: Circuit) -> None:
    """The supplies of a vendor's op-amps."""
    low, high = map(number, circuit.opamp.rails)
    netlist.V("pos", "vpos", 0, high)
    netlist.V("neg", "vneg", 0, low)


def macromodel(circuit: Circuit) -> Netlist:
    """The subcircuit `gamma_opamp`."""
    spec = circuit.opamp
    low, high = map(number, spec.rails)
    part = new_subcircuit("gamma_opamp", "inp", "inn", "out", gain=1, gbw=1, vos=0)
    remark(part, "One pole, with its drive limited to give the slew rate and cut off at the rails.")
    sensed = "inp"
    if spec.noise:
        remark(part, "No current flows in Rnoise: it is there for its thermal noise.")
        part.R("noise", "inp", sensed := "n", number(spec.noise**2 / (4 * circuit.thermal_energy)))
    most = f"{{{number(spec.slew / (2 * math.pi))}/gbw}}"
    drive = f"min(max(v({sensed},inn)+{{vos}}-v(s)/{{gain}},-{most}),{most})"
    part.B("drive", 0, "s", i=f"max(min({drive},100*({high}-v(s))),100*({low}-v(s)))")
    part.C("pole", "s", 0, f"{{{number(1 / (2 * math.pi))}/gbw}}")
    part.VCCS("leak", "s", 0, "s", 0, "1e-15")
    part.VCVS("out", "out", 0, "s", 0, 1)
    return part


def add_opamp(
    netlist: Netlist, circuit: Circuit, name: str, nodes: tuple[str, str, str], part: Amplifier
) -> None:
    """An op-amp whose `nodes` are its non-inverting input, inverting input and output."""
    spec = circuit.opamp
    if spec.model is None:
        figures = {"gain": part.gain, "gbw": part.gbw, "vos": part.offset}
        netlist.X(name, "gamma_opamp", *nodes, **{k: number(v) for k, v in figures.items()})
        return
    roles = dict(zip(("in+", "in-", "out"), nodes, strict=True))
    roles |= {"v+": "vpos", "v-": "vneg", "ground": "0"}
    pins = [roles.get(pin, f"open_{name}_{index}") for index, pin in enumerate(spec.pins)]
    netlist.X(name, vendor_part(spec).name, *pins)


def opamp_output(
    equations: Equations,
    circuit: Circuit,
    part: Amplifier,
    given: Form,
    feedback: Floats | float = 1.0,
    source_resistance: Floats | float = 0.0,
) -> Form:
    """The output of an op-amp that sees `given` less `feedback` times its own output.

    `source_resistance` is that of the resistors at its input, which add their noise.
    """
    spec = circuit.opamp
    loop = feedback + 1 / part.gain
    error = given + ONE * part.offset
    density = spec.noise**2 + 4 * circuit.thermal_energy * source_resistance
    if equations.clock is not None:
        return error * (1 / loop)  # it settles within each period
    output = equations.state(slew=spec.slew, rails=spec.rails)
    speed = 2 * np.pi * part.gbw
    equations.drive(output, (error - output * loop) * speed)
    equations.add_noise(output * speed, density / 2)
    return output


class OpAmpLadder(Topology):
    description = "RC ladder with op-amp followers"

    def size(self, circuit: Circuit, capacitance: float) -> dict[str, Floats]:
        spec = circuit.opamp
        followers = each_stage(circuit, offset=spec.offset, loop_gain=spec.gain, gbw=spec.gbw)
        return size_section(circuit, capacitance) | followers

    def stage(self, netlist: Netlist, circuit: Circuit, tap: int) -> None:
        add_section(netlist, circuit, tap, f"c{tap}")
        nodes = (f"c{tap}", f"x{tap}", f"x{tap}")
        add_opamp(netlist, circuit, str(tap), nodes, Amplifier.of_stage(circuit, tap))

    def taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT]
        for tap in range(1, circuit.order + 1):
            held = section(equations, circuit, tap, taps[-1])
            taps.append(opamp_output(equations, circuit, Amplifier.of_stage(circuit, tap), held))
        return taps
