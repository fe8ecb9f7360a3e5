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
SUPPLY = "vpos"


class Amplifier(Component):
    """An op-amp with the figures of `spec`.

    One of the memory varies in offset, gain and gain-bandwidth. One with another `role`, such as
    "sum", varies only in offset, unless the weights rest on its `lag`. The role starts the names of
    its parameters' groups.
    """

    letter = "X"

    def __init__(
        self, name: str, spec: OpAmp, role: str | None = None, *, lag: bool = False
    ) -> None:
        offset = 0.0 if spec.model else spec.offset  # A vendor's model has its own.
        if role is None:
            self.offset = input_offset(offset, spec.offset)
            self.gain = Parameter("loop_gain", spec.gain, "", "gain", GAIN_SPREAD, "gain")
            self.gbw = Parameter("gbw", spec.gbw, "Hz", "gbw", GBW_SPREAD, "gbw")
        else:
            self.offset = input_offset(offset, spec.offset, f"{role}_offset")
            self.gain = Parameter(f"{role}_gain", spec.gain)
            self.gbw = Parameter(f"{role}_gbw", spec.gbw, "Hz")
            if lag:
                self.gbw = Parameter(f"{role}_gbw", spec.gbw, "Hz", "gbw", GBW_SPREAD, "gbw")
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
        if offset := circuit.value(self.offset):
            netlist.V(f"os{self.name}", f"os{self.name}", plus, number(offset))
            plus = f"os{self.name}"
        nodes = {"in+": plus, "in-": minus, "out": out}
        nodes |= {"v+": SUPPLY, "v-": GROUND if circuit.spec.supply else "vneg", "ground": GROUND}
        roles = enumerate(circuit.opamp.pins)
        pins = [nodes.get(role, f"open_{self.name}_{index}") for index, role in roles]
        netlist.X(self.name, self._vendor_name, *pins)

    def output(
        self,
        equations: Equations,
        circuit: Circuit,
        given: Form,
        feedback: Floats | float = 1.0,
        *,
        noisy_ohms: Floats | float = 0.0,
        plus_ohms: Floats | float = 0.0,
        minus_ohms: Floats | float = 0.0,
        load: tuple[Floats | float, Form] | None = None,
    ) -> Form:
        """Add its equations, and return its output.

        Args:
            equations: Those of the circuit.
            circuit: The circuit.
            given: What it sees between its inputs, less `feedback` times its output.
            feedback: That fraction.
            noisy_ohms: The resistance at its inputs that adds its noise here.
            plus_ohms: The resistance that the bias current of its non-inverting input crosses.
            minus_ohms: The same for its inverting input.
            load: The siemens at its output, and the amperes that those feed it at 0 V. Without
                them its output resistance does not count: a follower's loop gain hides it.
        """
        spec, leak = circuit.opamp, 1 / circuit.value(self.gain)
        biased = (spec.bias_current or 0.0) * (minus_ohms - plus_ohms)
        error = given + ONE * (circuit.value(self.offset) + biased)
        if equations.clock is not None:
            output = error * (1 / (feedback + leak))  # it settles within each period
            equations.amplifiers[self.designator] = output
            return output
        output = inner = equations.state(slew=spec.slew, rails=spec.rails)
        if load and (ohms := spec.output_resistance):
            output = (inner + load[1] * ohms) * (1 / (1 + load[0] * ohms))
        equations.amplifiers[self.designator] = output
        speed = 2 * np.pi * circuit.value(self.gbw)
        equations.drive(inner, (error - output * feedback - inner * leak) * speed)
        density = spec.noise**2 + 4 * circuit.thermal_energy * noisy_ohms
        equations.add_noise(inner * speed, density / 2)
        return output


def add_supplies(netlist: NetlistBuilder, circuit: Circuit) -> None:
    """The one supply, or else the two of a vendor's op-amps."""
    if circuit.spec.supply:
        netlist.V("pos", SUPPLY, 0, number(circuit.spec.supply))
    elif circuit.has_vendor_opamps:
        low, high = map(number, circuit.opamp.rails)
        netlist.V("pos", SUPPLY, 0, high)
        netlist.V("neg", "vneg", 0, low)


def macromodel(circuit: Circuit) -> NetlistBuilder:
    """The subcircuit `gamma_opamp`."""
    spec, middle = circuit.opamp, circuit.output_level
    low, high = (number(middle + rail) for rail in spec.rails)
    part = new_subcircuit("gamma_opamp", "inp", "inn", "out", gain=1, gbw=1, vos=0)
    remark(part, "One pole, with its drive limited to give the slew rate and cut off at the rails.")
    sensed = "inp"
    if spec.noise:
        remark(part, "No current flows in Rnoise: it is there for its thermal noise.")
        part.R("noise", "inp", sensed := "n", number(spec.noise**2 / (4 * circuit.thermal_energy)))
    most = f"{{{number(spec.slew / (2 * math.pi))}/gbw}}"
    swing = f"(v(s)-{number(middle)})" if middle else "v(s)"
    drive = f"min(max(v({sensed},inn)+{{vos}}-{swing}/{{gain}},-{most}),{most})"
    part.B("drive", 0, "s", i=f"max(min({drive},100*({high}-v(s))),100*({low}-v(s)))")
    part.C("pole", "s", 0, f"{{{number(1 / (2 * math.pi))}/gbw}}")
    part.VCCS("leak", "s", 0, "s", 0, "1e-15")
    if spec.output_resistance:
        remark(part, "The output resistance, as a conductance that has no noise.")
        part.VCCS("out", 0, "out", "s", "out", number(1 / spec.output_resistance))
    else:
        part.VCVS("out", "out", 0, "s", 0, 1)
    if spec.bias_current:
        for pin in ("inp", "inn"):
            part.I(pin, pin, 0, number(spec.bias_current))
    return part
