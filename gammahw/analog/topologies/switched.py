"""Switched capacitors, which realise the discrete memory itself."""

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import Netlist, number, remark
from gammahw.analog.topologies.base import Topology, add_buffer, buffer_output, each_stage
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.series import preferred
from gammahw.arrays import Floats
from gammahw.errors import InputError

MOST_MU = 0.9999
"""Sharing charge cannot give μ = 1, but comes as near as this."""
PHASE = 0.4
"""The share of a period for which each switch is closed."""
SETTLING = 25
"""Time constants of a switch and its capacitor in one phase."""


class SwitchedCap(Topology):
    """In the first half of a period Cs samples the tap before; in the second it shares its charge
    with C, so μ = Cs / (Cs + C).
    """

    description = "switched-capacitor ladder"

    def capacitance(self, circuit: Circuit) -> float:
        # The smaller of the two capacitors is 100 pF to 1 nF.
        ratio = max(self._ratio(circuit), 1 / self._ratio(circuit))
        return 1e-9 if circuit.mu >= 0.5 else float(f"1e{len(str(int(ratio))) - 10}")

    def size(self, circuit: Circuit, capacitance: float) -> dict[str, Floats]:
        sampling = preferred(capacitance * self._ratio(circuit), circuit.spec.series)
        return each_stage(circuit, capacitance=capacitance, sampling=sampling, gain=1.0, offset=0.0)

    def _ratio(self, circuit: Circuit) -> float:
        if circuit.mu > 1:
            raise InputError(
                f"switched-cap cannot give mu = {circuit.mu:g}, as sharing charge gives at most 1: "
                "lower filter.mu or adapt.mu_max, or raise the sample rate"
            )
        mu = min(circuit.mu, MOST_MU)
        return mu / (1 - mu)

    def rates(self, circuit: Circuit) -> Floats:
        sampling = circuit.parts["sampling"]
        return circuit.sample_rate * sampling / (sampling + circuit.parts["capacitance"])

    def shared(self, netlist: Netlist, circuit: Circuit) -> None:
        period = 1 / circuit.sample_rate
        remark(netlist, "Two clocks that do not overlap: phi1 samples, phi2 shares the charge.")
        for name, start in (("phi1", 0.04), ("phi2", 0.54)):
            pulse = " ".join(f"{time * period:.6g}" for time in (start, 0.01, 0.01, PHASE - 0.01))
            netlist.V(name, name, 0, f"PULSE(0 1 {pulse} {number(period)})")
        closed = PHASE * period / (SETTLING * circuit.parts["sampling"].max())
        netlist.model(
            "gamma_switch", "SW", vt=0.5, ron=f"{closed:.3g}", roff=f"{closed * 1e12:.3g}"
        )

    def stage(self, netlist: Netlist, circuit: Circuit, tap: int) -> None:
        netlist.S(f"a{tap}", f"x{tap - 1}", f"s{tap}", "phi1", 0, model="gamma_switch")
        netlist.C(f"s{tap}", f"s{tap}", 0, number(circuit.part("sampling", tap - 1)))
        netlist.S(f"b{tap}", f"s{tap}", f"c{tap}", "phi2", 0, model="gamma_switch")
        netlist.C(tap, f"c{tap}", 0, number(circuit.part("capacitance", tap - 1)))
        add_buffer(netlist, circuit, tap)

    def taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps, shares = [INPUT], self.rates(circuit) / circuit.sample_rate
        for index in range(circuit.order):
            mu, held = shares[..., index], equations.state()
            equations.drive(held, (taps[-1] - held) * mu)
            # kT/C on Cs as it is cut off from the tap, and again as it is cut off from C.
            variance = circuit.thermal_energy / circuit.part("capacitance", index)
            equations.add_noise(held, mu * (2 - mu) * variance)
            taps.append(buffer_output(circuit, index + 1, held))
        return taps
