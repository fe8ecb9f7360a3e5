"""The RC ladder with no buffers, whose stages load each other."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder
from gammahw.analog.topologies.base import Defect, Modelled
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.rc import RcLadder
from gammahw.analog.topologies.schematic import Schematic
from gammahw.analog.topologies.series import preferred, stocked
from gammahw.errors import InputError

MAX_TAPER = 1e18
_LOADING = "An untapered passive ladder is no gamma memory: each stage loads the one before"


class Passive(RcLadder, Modelled):
    name = "passive"
    description = "passive RC ladder"
    keys = RcLadder.keys | {"taper"}
    buffered = False
    stage_width = 3.6

    def __init__(self, required: Requirements, capacitance: float) -> None:
        taper = required.spec.taper
        if (required.order - 1) * np.log(taper) > np.log(MAX_TAPER):
            raise InputError(
                f"analog.taper = {taper:g} spreads the impedances of {required.order} stages "
                f"over more than {MAX_TAPER:.0e}: lower it, or use buffers"
            )
        super().__init__(required, capacitance)

    @classmethod
    def usual_capacitance(cls, required: Requirements) -> float:
        if required.spec.taper == 1 or required.spec.resistance is not None:
            return super().usual_capacitance(required)
        # Impedances only rise along the ladder, so the first R starts low: 1 kΩ to 10 kΩ.
        return float(f"1e{int(np.floor(np.log10(1e-3 / required.rate) + 1e-9))}")

    def size_section(
        self, required: Requirements, capacitance: float, tap: int
    ) -> tuple[float, float]:
        spec = required.spec
        if tap == 1 or spec.taper == 1:
            return super().size_section(required, capacitance, tap)
        # With a series, R makes up for the rounding of C.
        farads = preferred(capacitance / spec.taper ** (tap - 1), stocked(spec.series))
        product = spec.resistance * capacitance if spec.resistance else 1 / required.rate
        return preferred(product / farads, spec.series), farads

    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        self.connect_section(netlist, circuit, tap, f"x{tap}")

    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps = [INPUT, *(equations.state() for _ in circuit.taps)]
        resistances, capacitances = self.resistances(circuit), self.capacitances(circuit)
        for index, (before, after) in enumerate(pairwise(taps)):
            conductance = 1 / resistances[..., index]
            current = (before - after) * conductance
            into = 1 / capacitances[..., index]
            equations.drive(after, current * into)
            reach = after * into
            if index:
                out_of = -1 / capacitances[..., index - 1]
                equations.drive(before, current * out_of)
                reach += before * out_of
            equations.add_noise(reach, 2 * circuit.thermal_energy * conductance)
        return taps

    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        self.draw_section(schematic, tap, start, end)

    def delay_spread(self, circuit: Circuit, delay: float) -> float:
        return delay  # loading leaves one slow pole that dominates

    def defect(self, circuit: Circuit) -> Defect | None:
        if circuit.order == 1 or circuit.spec.taper != 1:
            return None
        remedy = 'Use analog.topology = "opamp" or "buffered", or set analog.taper.'
        return Defect(f"{_LOADING}.", remedy)

    def remarks(self, circuit: Circuit) -> Iterator[str]:
        if self.defect(circuit):
            yield f"{_LOADING}, so its taps are slower and broader than the gamma kernels."
        elif circuit.order > 1:
            yield (
                "A passive ladder only approaches a gamma memory: each stage, at "
                f"{circuit.spec.taper:g} times the impedance, still loads the one before."
            )
        yield from super().remarks(circuit)

    def structure_advice(self, circuit: Circuit) -> str:
        return 'The stages still load each other: raise analog.taper, or use "opamp".'
