"""The weighted sum of the taps: ideal, or two inverting op-amps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gammahw.analog.solver.model import ONE, Equations, Form
from gammahw.analog.spice.text import NetlistBuilder, number, remark
from gammahw.analog.topologies.amplifier import Amplifier
from gammahw.analog.topologies.base import Topology
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import GROUND, Component, Parameter, Resistor
from gammahw.analog.topologies.schematic import Point, Schematic
from gammahw.analog.topologies.series import preferred, preferred_pair
from gammahw.arrays import Floats
from gammahw.design.tolerance import Spread
from gammahw.design.values import show_si
from gammahw.errors import InputError

FEEDBACK = 10e3
LEAST_WEIGHT = 1e-5
"""A weight below this fraction of the largest gets no resistor."""
_SETTLING = 16
_MOST_BRANCHES_DRAWN = 4


class Summer(ABC):
    """The sized circuit from the taps to y. Its schematic has a `caption`, and is `height` inches
    high.
    """

    caption: str
    height: float

    @abstractmethod
    def components(self) -> list[Component]:
        """Every part, like ones together. Monte Carlo draws them in this order."""

    @abstractmethod
    def built_weights(self, circuit: Circuit) -> Floats:
        """The weights that the parts of one circuit give, were its op-amps perfect."""

    @abstractmethod
    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        """Add the elements from the taps to the node y."""

    @abstractmethod
    def output(self, equations: Equations, circuit: Circuit, taps: list[Form]) -> Form:
        """Add the equations of the sum, and return y."""

    @abstractmethod
    def draw(self, schematic: Schematic) -> None:
        """Draw the sum below the memory."""


def size_summer(required: Requirements, topology: Topology) -> Summer:
    """The sum that `analog.summing` asks for, on the taps of `topology`.

    Raises:
        InputError: If op-amps could not settle within the period of a clocked topology.
    """
    if required.spec.summing == "ideal" or not required.weights.any():
        return IdealSummer(required)
    if topology.clocked and not required.has_vendor_opamps:
        _require_settling(required)
    return OpAmpSummer(required, buffered=topology.buffered)


def _require_settling(required: Requirements) -> None:
    """The model of a switched circuit takes the sum as settled, after half a period."""
    noise_gain = 2 + np.abs(required.weights).sum()
    needed = _SETTLING * noise_gain * required.sample_rate / np.pi
    if required.opamp.gbw < needed:
        raise InputError(
            f"the summing op-amps cannot settle within a clock period: analog.opamp.gbw is "
            f"{show_si(required.opamp.gbw, 'Hz')}, and needs {show_si(needed, 'Hz')} or more"
        )


class IdealWeight(Component):
    """A current of `weight` amperes for each volt on a tap."""

    letter = "G"

    def __init__(self, name: str, weight: float) -> None:
        self.weight = Parameter("weight", weight, "", "weight", Spread())
        super().__init__(name, "", self.weight)


class IdealSummer(Summer):
    caption = "The weighted sum y is ideal."
    height = 0.0

    def __init__(self, required: Requirements) -> None:
        weights = enumerate(required.weights.tolist())
        self.sources = {tap: IdealWeight(f"w{tap}", weight) for tap, weight in weights if weight}

    def components(self) -> list[Component]:
        return [*self.sources.values()]

    def built_weights(self, circuit: Circuit) -> Floats:
        weights = np.zeros(circuit.order + 1)
        for tap, source in self.sources.items():
            weights[tap] = circuit.value(source.weight)
        return weights

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        remark(netlist, "Ideal weighted sum: a current for each tap, into 1 ohm.")
        for tap, source in self.sources.items():
            siemens = number(circuit.value(source.weight))
            netlist.VCCS(source.name, GROUND, "sum", f"x{tap}", circuit.ground, siemens)
        netlist.VCCS("load", "sum", GROUND, "sum", GROUND, 1)
        netlist.VCVS("y", "y", circuit.ground, "sum", GROUND, 1)

    def output(self, equations: Equations, circuit: Circuit, taps: list[Form]) -> Form:
        weights = {tap: circuit.value(source.weight) for tap, source in self.sources.items()}
        terms = ((taps[tap] - equations.ground) * weight for tap, weight in weights.items())
        return sum(terms, equations.ground)

    def draw(self, schematic: Schematic) -> None:
        """It has no parts to draw."""


@dataclass(frozen=True)
class _Inverter:
    """An inverting amplifier that sums `taps` onto `node`."""

    node: str
    taps: list[int]
    feedback: Resistor
    amplifier: Amplifier

    @property
    def junction(self) -> str:
        return f"j{self.node}"


class OpAmpSummer(Summer):
    """Two inverting op-amps. Unless the taps are `buffered`, each gets a follower.

    The first sums the taps of positive weight, and is left out if there are none. The last sums
    its output with the taps of negative weight, so that each comes out with its own sign.
    Where one resistor of a series would miss one of `analog.weights`, a trim is in series with it.
    """

    height = 2.8

    def __init__(self, required: Requirements, *, buffered: bool) -> None:
        sizes, spec = np.abs(required.weights), required.opamp
        # The smallest resistor is 10 kΩ to 100 kΩ, a light load for the tap before it.
        ohms = preferred(FEEDBACK * 10 ** np.ceil(np.log10(sizes.max()) - 1e-9), None)
        summed = np.flatnonzero(sizes > LEAST_WEIGHT * sizes.max()).tolist()

        def inverter(node: str, sign: int) -> _Inverter:
            taps = [tap for tap in summed if sign * required.weights[tap] > 0]
            feedback = Resistor(f"f{node}", ohms, group="feedback")
            amplifier = Amplifier(node, spec, "sum", lag=required.spec.ideal_weights is not None)
            return _Inverter(node, taps, feedback, amplifier)

        self.first, self.last = inverter("p", 1), inverter("y", -1)
        self.link = Resistor("link", ohms, group="feedback")
        self.resistors: dict[int, Resistor] = {}
        self.trims: dict[int, Resistor] = {}
        self.followers: dict[int, Amplifier] = {}
        for tap in summed:
            values: tuple[float, ...] = (preferred(ohms / sizes[tap], required.spec.series),)
            if required.spec.series and required.spec.weights:
                values = preferred_pair(ohms / sizes[tap], required.spec.series)
            self.resistors[tap] = Resistor(f"w{tap}", values[0], group="summing")
            if len(values) > 1:
                self.trims[tap] = Resistor(f"t{tap}", values[1], group="trim")
            if tap and not buffered:
                self.followers[tap] = Amplifier(f"f{tap}", spec, "follower")
        if self.trims:
            self.height = 3.6
        self.caption = "The taps join the sum by name."
        if not buffered:
            self.caption = "Each tap of the sum has a follower ahead of its resistor."

    def components(self) -> list[Component]:
        feedback, amplifiers = [self.last.feedback], [self.last.amplifier]
        if self.first.taps:
            feedback = [self.first.feedback, self.link, *feedback]
            amplifiers = [self.first.amplifier, *amplifiers]
        branches = [*self.resistors.values(), *self.trims.values()]
        return [*branches, *feedback, *amplifiers, *self.followers.values()]

    def _ohms(self, circuit: Circuit, tap: int) -> Floats:
        """The resistance from a tap to its junction."""
        ohms = circuit.value(self.resistors[tap].resistance)
        return ohms + circuit.value(self.trims[tap].resistance) if tap in self.trims else ohms

    def built_weights(self, circuit: Circuit) -> Floats:
        first, link, last = (
            circuit.value(resistor.resistance)
            for resistor in (self.first.feedback, self.link, self.last.feedback)
        )
        weights = np.zeros(circuit.order + 1)
        for tap in self.resistors:
            gain = first / link if tap in self.first.taps else -1.0
            weights[tap] = gain * last / self._ohms(circuit, tap)
        return weights

    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        if self.first.taps:
            remark(netlist, "p is minus the sum of the taps of positive weight.")
            self._connect_inverter(netlist, circuit, self.first)
            self.link.connect(netlist, circuit, self.first.node, self.last.junction)
        remark(netlist, "y inverts p, if there is one, and the taps of negative weight.")
        self._connect_inverter(netlist, circuit, self.last)

    def _connect_inverter(
        self, netlist: NetlistBuilder, circuit: Circuit, inverter: _Inverter
    ) -> None:
        for tap in inverter.taps:
            node = f"x{tap}"
            if follower := self.followers.get(tap):
                node = follower.name
                follower.connect(netlist, circuit, f"x{tap}", node, node)
            if trim := self.trims.get(tap):
                trim.connect(netlist, circuit, node, trim.name)
                node = trim.name
            self.resistors[tap].connect(netlist, circuit, node, inverter.junction)
        inverter.feedback.connect(netlist, circuit, inverter.junction, inverter.node)
        inverter.amplifier.connect(
            netlist, circuit, circuit.ground, inverter.junction, inverter.node
        )

    def output(self, equations: Equations, circuit: Circuit, taps: list[Form]) -> Form:
        spec, earth = circuit.spec, ONE * -circuit.output_level

        def branch(tap: int) -> tuple[Form, Floats]:
            source = taps[tap]
            if follower := self.followers.get(tap):
                source = follower.output(equations, circuit, source)
            return source, 1 / self._ohms(circuit, tap)

        def inverted(inverter: _Inverter, branches: list[tuple[Form, Floats]]) -> Form:
            feedback = 1 / circuit.value(inverter.feedback.resistance)
            total = sum((siemens for _, siemens in branches), feedback)
            junction = sum((source * (siemens / total) for source, siemens in branches), Form())
            load, end = 1 / circuit.value(self.link.resistance), equations.ground
            if inverter is self.last:
                load, end = np.asarray(1 / (spec.load_resistance or np.inf)), earth
            out = inverter.amplifier.output(
                equations,
                circuit,
                equations.ground - junction,
                feedback / total,
                noisy_ohms=1 / total,
                minus_ohms=1 / total,
                load=(feedback * (1 - feedback / total) + load, junction * feedback + end * load),
            )
            for source, siemens in (*branches, (out, feedback)):
                equations.add_load(source, source * siemens)
            return out

        branches = [branch(tap) for tap in self.last.taps]
        if self.first.taps:
            first = inverted(self.first, [branch(tap) for tap in self.first.taps])
            branches.append((first, 1 / circuit.value(self.link.resistance)))
        y = inverted(self.last, branches)
        if spec.load_resistance:
            equations.add_load(y, (y - earth) * (1 / spec.load_resistance))
        if spec.load_capacitance:
            equations.add_load(y, equations.slope(y) * spec.load_capacitance)
        return y

    def draw(self, schematic: Schematic) -> None:
        x, y = 0.6, -6.0
        if schematic.whole and self.followers:
            self._draw_followers(schematic, y + 1)
            y -= 4
        if self.first.taps:
            x = self._draw_inverter(schematic, self.first, (x, y), 0)
            schematic.wire((x, y - 0.5), (x + 0.6, y - 0.5), (x + 0.6, y), (x + 2.0, y))
            x += 2.0
            schematic.resistor(self.link, (x, y), 3.6)
        self._draw_inverter(schematic, self.last, (x, y), 1 if self.first.taps else 0)

    def _draw_followers(self, schematic: Schematic, y: float) -> None:
        for place, (tap, follower) in enumerate(self.followers.items()):
            x = 1.2 + 6 * place
            schematic.node((x - 0.6, y + 0.5), f"x{tap}", "left")
            schematic.wire((x - 0.6, y + 0.5), (x, y + 0.5))
            schematic.follower(follower.designator, x, x + 3.4, y)
            schematic.node((x + 3.4, y), follower.name)

    def _draw_inverter(
        self, schematic: Schematic, inverter: _Inverter, at: Point, first_row: int
    ) -> float:
        """Draw it with its branches from `first_row` rows below `at`. Returns where it ends."""
        (x, y), taps = at, inverter.taps
        junction = x + 3.6
        many = len(taps) > _MOST_BRANCHES_DRAWN and not schematic.whole
        shown: list[int | None] = [*taps[:2], None, taps[-1]] if many else list(taps)
        for row, tap in enumerate(shown, start=first_row):
            level = y - (1.7 if self.trims else 1.2) * row
            if tap is None:
                schematic.text((x + 1.8, level + 0.2), f"{len(taps) - 3} more")
                continue
            follower = self.followers.get(tap) if schematic.whole else None
            schematic.node((x, level), follower.name if follower else f"x{tap}", "left")
            schematic.resistor(self.resistors[tap], (x, level), 3.6, self.trims.get(tap))
            if row:
                schematic.wire((junction, y), (junction, level))
        plus, end = (junction + 1.4, y - 1.0), junction + 3.8
        minus, out = schematic.amplifier(inverter.amplifier.designator, plus, plus_on_top=False)
        schematic.wire((junction, y + 1.4), (junction, y), (minus[0], y))
        schematic.wire(plus, (plus[0] - 0.4, plus[1]))
        schematic.signal_ground((plus[0] - 0.4, plus[1]))
        schematic.resistor(inverter.feedback, (junction, y + 1.4), end - junction)
        schematic.wire((end, y + 1.4), (end, out[1]), out)
        schematic.node((junction, y))
        schematic.node((end, out[1]), inverter.node, "bottom")
        return end
