"""Switched capacitors, which realise the discrete memory itself."""

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import Magnitudes, NetlistBuilder, number, remark
from gammahw.analog.topologies.base import Modelled, MuRange
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import GROUND, Buffer, Capacitor, Component
from gammahw.analog.topologies.ladder import GammaLadder
from gammahw.analog.topologies.schematic import Schematic
from gammahw.analog.topologies.series import preferred
from gammahw.arrays import Floats
from gammahw.design.tolerance import Spread
from gammahw.errors import InputError

MOST_MU = 0.9999
"""Sharing charge cannot give μ = 1, but comes as near as this."""
PHASE = 0.4
"""The fraction of a period for which each switch is closed."""
SETTLING = 25
"""Time constants of a switch and its capacitor in one phase."""
MATCHED_SPREAD = Spread(common=0.1, mismatch=0.005)
"""Capacitors on one chip vary together, and match well."""

_SWITCH_MODEL = "gamma_switch"
_SWITCH_WIDTH = 2.9


class Switch(Component):
    """A switch that is closed in the clock's `phase`, 1 or 2."""

    letter = "S"

    def __init__(self, name: str, phase: int) -> None:
        self.phase = phase
        super().__init__(name, f"switch on phi{phase}")

    def connect(self, netlist: NetlistBuilder, start: str, end: str) -> None:
        netlist.S(self.name, start, end, f"phi{self.phase}", GROUND, model=_SWITCH_MODEL)


class SwitchedCap(GammaLadder, Modelled):
    """The switched-capacitor ladder.

    In the first half of a period Cs samples the tap before; in the second it shares its charge
    with C, so μ = Cs / (Cs + C).
    """

    name = "switched-cap"
    description = "switched-capacitor ladder"
    clocked = True
    stage_width = 8.2

    def __init__(self, required: Requirements, capacitance: float) -> None:
        taps = required.taps
        farads = preferred(capacitance * _capacitor_ratio(required.mu), required.spec.series)
        self.capacitors = [Capacitor(str(tap), capacitance, spread=MATCHED_SPREAD) for tap in taps]
        self.samplers = [
            Capacitor(f"s{tap}", farads, group="sampling", spread=MATCHED_SPREAD) for tap in taps
        ]
        self.sampling_switches = [Switch(f"a{tap}", 1) for tap in taps]
        self.sharing_switches = [Switch(f"b{tap}", 2) for tap in taps]
        self.buffers = [Buffer(str(tap), required.opamp.offset) for tap in taps]

    @classmethod
    def usual_capacitance(cls, required: Requirements) -> float:
        # The smaller of the two capacitors is 100 pF to 1 nF.
        ratio = _capacitor_ratio(required.mu)
        return 1e-9 if required.mu >= 0.5 else float(f"1e{len(str(int(1 / ratio))) - 10}")

    @classmethod
    def mu_range(cls) -> MuRange:
        return MuRange(0.9, 0.9375, "a switched capacitor needs μ below 1")

    def components(self) -> list[Component]:
        switches = [*self.sampling_switches, *self.sharing_switches]
        return [*self.capacitors, *self.samplers, *switches, *self.buffers]

    def _sampling(self, circuit: Circuit) -> Floats:
        return circuit.stacked(sampler.capacitance for sampler in self.samplers)

    def rates(self, circuit: Circuit) -> Floats:
        sampling = self._sampling(circuit)
        return circuit.sample_rate * sampling / (sampling + self.capacitances(circuit))

    def magnitudes(self, circuit: Circuit) -> Magnitudes:
        farads = float(self._sampling(circuit).max())
        return Magnitudes(amperes=farads * (100 * circuit.sample_rate), coulombs=farads)

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        period = 1 / circuit.sample_rate
        remark(netlist, "Two clocks that do not overlap: phi1 samples, phi2 shares the charge.")
        for name, start in (("phi1", 0.04), ("phi2", 0.54)):
            pulse = " ".join(f"{time * period:.6g}" for time in (start, 0.01, 0.01, PHASE - 0.01))
            netlist.V(name, name, GROUND, f"PULSE(0 1 {pulse} {number(period)})")
        closed = PHASE * period / (SETTLING * self._sampling(circuit).max())
        netlist.model(_SWITCH_MODEL, "SW", vt=0.5, ron=f"{closed:.3g}", roff=f"{closed * 1e12:.3g}")
        super().connect(netlist, circuit)

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.sampling_switches[tap - 1].connect(netlist, f"x{tap - 1}", f"s{tap}")
        self.samplers[tap - 1].connect(netlist, circuit, f"s{tap}")
        self.sharing_switches[tap - 1].connect(netlist, f"s{tap}", f"c{tap}")
        self.capacitors[tap - 1].connect(netlist, circuit, f"c{tap}")
        self.buffers[tap - 1].connect(netlist, circuit, f"c{tap}", f"x{tap}")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps, mus = [INPUT], self.rates(circuit) / circuit.sample_rate
        for index, (capacitor, buffer) in enumerate(
            zip(self.capacitors, self.buffers, strict=True)
        ):
            mu, voltage = mus[..., index], equations.state()
            equations.drive(voltage, (taps[-1] - voltage) * mu)
            # kT/C on Cs as it is cut off from the tap, and again as it is cut off from C.
            variance = circuit.thermal_energy / circuit.value(capacitor.capacitance)
            equations.add_noise(voltage, mu * (2 - mu) * variance)
            taps.append(buffer.output(circuit, voltage))
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        sampled, stored = start + _SWITCH_WIDTH, start + 2 * _SWITCH_WIDTH
        for switches, x in ((self.sampling_switches, start), (self.sharing_switches, sampled)):
            schematic.switch(f"φ{switches[tap - 1].phase}", (x, 0), _SWITCH_WIDTH)
        schematic.shunt_capacitor(self.samplers[tap - 1], sampled)
        schematic.shunt_capacitor(self.capacitors[tap - 1], stored)
        schematic.buffer(self.buffers[tap - 1], stored, end)


def _capacitor_ratio(mu: float) -> float:
    """Cs / C."""
    if mu > 1:
        raise InputError(
            f"switched-cap cannot give mu = {mu:g}, as sharing charge gives at most 1: "
            "lower filter.mu or adapt.mu_max, or raise the sample rate"
        )
    mu = min(mu, MOST_MU)
    return mu / (1 - mu)
