"""Transconductors that charge capacitors: μ is set by a bias current."""

from gammahw.analog.solver.model import INPUT, ONE, Equations, Form
from gammahw.analog.spice.text import Netlist, number
from gammahw.analog.topologies.base import Topology, each_stage
from gammahw.analog.topologies.circuit import CHARGE, Circuit
from gammahw.arrays import Floats
from gammahw.design.analog import Transconductor


def knee(circuit: Circuit) -> float:
    """The volts by which the tanh's argument is divided: 2 · slope · kT/q."""
    return 2 * (circuit.spec.gm or Transconductor()).slope * circuit.thermal_energy / CHARGE


def noise_density(circuit: Circuit, tap: int) -> Floats:
    """Shot noise of the pair, 2·q·bias, referred to its input, in V²/Hz."""
    return 2 * CHARGE * knee(circuit) ** 2 / circuit.part("bias", tap - 1)


class GmC(Topology):
    description = "gm-C ladder"
    buffered = False

    def capacitance(self, circuit: Circuit) -> float:
        if circuit.spec.gm is not None and circuit.spec.gm.bias is not None:
            return circuit.spec.gm.bias / (knee(circuit) * circuit.rate)
        return super().capacitance(circuit)

    def size(self, circuit: Circuit, capacitance: float) -> dict[str, Floats]:
        spec = circuit.spec.gm or Transconductor()
        bias = spec.bias or knee(circuit) * capacitance * circuit.rate
        return each_stage(circuit, bias=bias, capacitance=capacitance, offset=spec.offset)

    def rates(self, circuit: Circuit) -> Floats:
        return circuit.parts["bias"] / (knee(circuit) * circuit.parts["capacitance"])

    def stage(self, netlist: Netlist, circuit: Circuit, tap: int) -> None:
        # A behavioural source is silent, so a resistor that carries no current gives the noise.
        resistance = noise_density(circuit, tap) / (4 * circuit.thermal_energy)
        netlist.R(f"noise{tap}", f"x{tap - 1}", f"n{tap}", number(resistance))
        bias, offset = circuit.part("bias", tap - 1), circuit.part("offset", tap - 1)
        sensed = f"(v(n{tap},x{tap})+({number(offset)}))" if offset else f"v(n{tap},x{tap})"
        netlist.B(tap, 0, f"x{tap}", i=f"{number(bias)}*tanh({sensed}/{number(knee(circuit))})")
        netlist.C(tap, f"x{tap}", 0, number(circuit.part("capacitance", tap - 1)))

    def taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps, rates = [INPUT], self.rates(circuit)
        for index in range(circuit.order):
            rate, offset = rates[..., index], circuit.part("offset", index)
            held = equations.state(slew=rate * knee(circuit), soft=True)
            equations.drive(held, (taps[-1] + ONE * offset - held) * rate)
            equations.add_noise(held * rate, noise_density(circuit, index + 1) / 2)
            taps.append(held)
        return taps
