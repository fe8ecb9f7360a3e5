"""Transconductors that charge capacitors: μ is set by a bias current."""

from gammahw.analog.solver.model import INPUT, ONE, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder, number
from gammahw.analog.topologies.base import Modelled
from gammahw.analog.topologies.circuit import CHARGE, Circuit, Requirements
from gammahw.analog.topologies.components import (
    GROUND,
    Capacitor,
    Component,
    Parameter,
    input_offset,
)
from gammahw.analog.topologies.ladder import GammaLadder
from gammahw.analog.topologies.schematic import Schematic
from gammahw.arrays import Floats
from gammahw.design.analog import Analog, Transconductor
from gammahw.design.tolerance import Spread

BIAS_SPREAD = Spread(mismatch=0.02)


def knee(required: Requirements) -> float:
    """The volts by which the tanh's argument is divided: 2 · slope · kT/q."""
    return 2 * (required.spec.gm or Transconductor()).slope * required.thermal_energy / CHARGE


class DifferentialPair(Component):
    """A transconductor whose current is `bias` times a tanh of its input."""

    letter = "B"

    def __init__(self, name: str, bias: float, offset: float, worst_offset: float) -> None:
        self.bias = Parameter("bias", bias, "A", "gain", BIAS_SPREAD, "bias")
        self.offset = input_offset(offset, worst_offset)
        super().__init__(name, "transconductor", self.bias, self.offset)

    def noise_density(self, circuit: Circuit) -> Floats:
        """The pair's shot noise, 2·q·bias, with that of its mirrors: at its input, in V²/Hz."""
        factor = (circuit.spec.gm or Transconductor()).noise_factor
        return factor * 2 * CHARGE * knee(circuit) ** 2 / circuit.value(self.bias)

    def connect(self, netlist: NetlistBuilder, circuit: Circuit, source: str, out: str) -> None:
        """Add it as a follower: it drives `out` by the difference from `source` to `out`."""
        # A behavioural source is silent, so a resistor that carries no current gives the noise.
        resistance, noisy = (
            self.noise_density(circuit) / (4 * circuit.thermal_energy),
            f"n{self.name}",
        )
        netlist.R(f"noise{self.name}", source, noisy, number(resistance))
        sensed = f"v({noisy},{out})"
        if offset := circuit.value(self.offset):
            sensed = f"({sensed}+({number(offset)}))"
        current = f"{number(circuit.value(self.bias))}*tanh({sensed}/{number(knee(circuit))})"
        netlist.B(self.name, GROUND, out, i=current)


class GmC(GammaLadder, Modelled):
    name = "gm-c"
    description = "gm-C ladder"
    keys = frozenset({"gm"})
    buffered = False
    stage_width = 5.8

    def __init__(self, required: Requirements, capacitance: float) -> None:
        spec = required.spec.gm or Transconductor()
        bias = spec.bias or knee(required) * capacitance * required.rate
        worst = max(abs(spec.offset), abs(required.opamp.offset))
        self.capacitors = [Capacitor(str(tap), capacitance) for tap in required.taps]
        self.pairs = [DifferentialPair(str(tap), bias, spec.offset, worst) for tap in required.taps]

    @classmethod
    def usual_capacitance(cls, required: Requirements) -> float:
        if required.spec.gm is not None and required.spec.gm.bias is not None:
            return required.spec.gm.bias / (knee(required) * required.rate)
        return super().usual_capacitance(required)

    @classmethod
    def exact_spec(cls, spec: Analog) -> Analog:
        gm = spec.gm and spec.gm.model_copy(update={"bias": None})
        return super().exact_spec(spec).model_copy(update={"gm": gm})

    def components(self) -> list[Component]:
        return [*self.capacitors, *self.pairs]

    def rates(self, circuit: Circuit) -> Floats:
        biases = circuit.stacked(pair.bias for pair in self.pairs)
        return biases / (knee(circuit) * self.capacitances(circuit))

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.pairs[tap - 1].connect(netlist, circuit, f"x{tap - 1}", f"x{tap}")
        self.capacitors[tap - 1].connect(netlist, circuit, f"x{tap}")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps, rates = [INPUT], self.rates(circuit)
        for index, pair in enumerate(self.pairs):
            rate, offset = rates[..., index], circuit.value(pair.offset)
            voltage = equations.state(slew=rate * knee(circuit), soft=True)
            equations.drive(voltage, (taps[-1] + ONE * offset - voltage) * rate)
            equations.add_noise(voltage * rate, pair.noise_density(circuit) / 2)
            taps.append(voltage)
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        pair = self.pairs[tap - 1]
        schematic.wire((start, 0), (start + 0.7, 0), (start + 0.7, 0.5), (start + 1.2, 0.5))
        schematic.follower("", start + 1.2, end)
        schematic.text((start + 2.4, 1.3), f"{pair.designator}: gm, {schematic.rating(pair)}")
        schematic.shunt_capacitor(self.capacitors[tap - 1], end)

    @classmethod
    def rate_key(cls, spec: Analog) -> str | None:
        return "analog.gm.bias" if spec.gm and spec.gm.bias else None

    def offset_remedy(self, spec: Analog) -> str:
        if spec.gm and spec.gm.offset:
            return "lower analog.gm.offset"
        return super().offset_remedy(spec)

    def larger_signal_advice(self) -> str:
        return "raise analog.gm.slope"
