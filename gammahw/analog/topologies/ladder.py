"""The gamma memory as a ladder of like stages, each from one tap to the next."""

import math
from abc import abstractmethod
from typing import ClassVar

from gammahw.analog.solver.model import INPUT, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder, remark
from gammahw.analog.topologies.base import Topology
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.schematic import Schematic

_ELISION_WIDTH = 1.4


class GammaLadder(Topology):
    """A topology that gives one stage's netlist and drawing, `stage_width` units wide."""

    memory = "gamma"
    stage_width: ClassVar[float]

    @abstractmethod
    def connect_stage(self, netlist: NetlistBuilder, circuit: Circuit, tap: int) -> None:
        """Add the elements from node x{tap − 1} to node x{tap}."""

    @abstractmethod
    def draw_stage(self, schematic: Schematic, tap: int, start: float, end: float) -> None:
        """Draw one stage along y = 0, from x = `start` to `end`."""

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        for tap in circuit.taps:
            remark(netlist, f"Stage {tap}")
            self.connect_stage(netlist, circuit, tap)

    def draw(self, schematic: Schematic) -> None:
        """Draw as many of the first stages as fit across a page, and the last."""
        order, x = schematic.circuit.order, 0.0
        schematic.node((x, 0), "x0")
        room = 3 if self.stage_width > 6 else 4
        if schematic.whole:
            room = order
        taps = range(1, order + 1) if order <= room else [*range(1, room), order]
        for place, tap in enumerate(taps, start=1):
            if tap != place:
                schematic.dotted((x, 0), (x + _ELISION_WIDTH, 0))
                x += _ELISION_WIDTH
                schematic.node((x, 0), f"x{tap - 1}")
            self.draw_stage(schematic, tap, x, x + self.stage_width)
            x += self.stage_width
            schematic.node((x, 0), f"x{tap}")

    def ideal_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        taps, rate = [INPUT], circuit.mu if self.clocked else circuit.rate
        for _ in circuit.taps:
            voltage = equations.state()
            equations.drive(voltage, (taps[-1] - voltage) * rate)
            taps.append(voltage)
        return taps

    def delay_spread(self, circuit: Circuit, delay: float) -> float:
        return delay / math.sqrt(circuit.order)
