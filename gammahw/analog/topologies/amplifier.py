"""The op-amp, as our macromodel or a vendor's."""

import math

import numpy as np

from gammahw.analog.solver.model import ONE, Equations, Form
from gammahw.analog.spice.library import vendor_part
from gammahw.analog.spice.text import NetlistBuilder, new_subcircuit, number, remark
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.components import GROUND, Component, Parameter, input_offset
from gammahw.arrays import Floats
from gammahw.design.analog import OpAmp
from gammahw.design.tolerance import Spread

GAIN_SPREAD = Spread(mismatch=0.5)
GBW_SPREAD = Spread(mismatch=0.2)


class Amplifier(Component):
    """An op-amp with the figures of `spec`.

    One of the memory varies in offset, gain and gain-bandwidth. One with another `role`, such as
    "sum", varies only in offset, and the role starts the names of its parameters' groups.
    """

    letter = "X"

    def __init__(self, name: str, spec: OpAmp, role: str | None = None) -> None:
        if role is None:
            self.offset = input_offset(spec.offset, spec.offset)
            self.gain = Parameter("loop_gain", spec.gain, "", "gain", GAIN_SPREAD, "gain")
            self.gbw = Parameter("gbw", spec.gbw, "Hz", "gbw", GBW_SPREAD, "gbw")
        else:
            self.offset = input_offset(spec.offset, spec.offset, f"{role}_offset")
            self.gain = Parameter(f"{role}_gain", spec.gain)
            self.gbw = Parameter(f"{role}_gbw", spec.gbw, "Hz")
        self._vendor_name = None if spec.model is None else vendor_part(spec).name
        kind = f"op-amp {self._vendor_name}" if self._vendor_name else "op-amp"
        super().__init__(name, kind, None, self.offset, self.gain, self.gbw)

    def connect(
        self, netlist: NetlistBuilder, circuit: Circuit, plus: str, minus: str, out: str
    ) -> None:
        """Add it between the nodes of its non-inverting input, inverting input and output."""
        if self._vendor_name is None:
            figures = {"gain": self.gain, "gbw": self.gbw, "vos": self.offset}
            values = {key: number(circuit.value(each)) for key, each in figures.items()}
            netlist.X(self.name, "gamma_opamp", plus, minus, out, **values)
            return
        nodes = {"in+": plus, "in-": minus, "out": out}
        nodes |= {"v+": "vpos", "v-": "vneg", "ground": GROUND}
        roles = enumerate(circuit.opamp.pins)
        pins = [nodes.get(role, f"open_{self.name}_{index}") for index, role in roles]
        netlist.X(self.name, self._vendor_name, *pins)

    def output(
        self,
        equations: Equations,
        circuit: Circuit,
        given: Form,
        feedback: Floats | float = 1.0,
        source_resistance: Floats | float = 0.0,
    ) -> Form:
        """Its output when it sees `given` less `feedback` times that output.

        `source_resistance` is that of the resistors at its input, which add their noise.
        """
        spec = circuit.opamp
        loop = feedback + 1 / circuit.value(self.gain)
        error = given + ONE * circuit.value(self.offset)
        density = spec.noise**2 + 4 * circuit.thermal_energy * source_resistance
        if equations.clock is not None:
            output = error * (1 / loop)  # it settles within each period
            equations.amplifiers[self.designator] = output
            return output
        output = equations.state(slew=spec.slew, rails=spec.rails)
        equations.amplifiers[self.designator] = output
        speed = 2 * np.pi * circuit.value(self.gbw)
        equations.drive(output, (error - output * loop) * speed)
        equations.add_noise(output * speed, density / 2)
        return output


def add_supplies(netlist: NetlistBuilder, circuit: Circuit) -> None:
    """The supplies of a vendor's op-amps."""
    low, high = map(number, circuit.opamp.rails)
    netlist.V("pos", "vpos", 0, high)
    netlist.V("neg", "vneg", 0, low)


def macromodel(circuit: Circuit) -> NetlistBuilder:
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
