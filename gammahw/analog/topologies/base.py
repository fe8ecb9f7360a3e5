"""What a topology provides, and the pieces that several of them share."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gammahw.analog.solver.model import ONE, Equations, Form
from gammahw.analog.spice.text import Netlist, number
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats


class Topology(ABC):
    """One way to build the taps. Its netlist and its equations are written apart, so that
    ngspice checks one against the other.
    """

    description: ClassVar[str]
    buffered: ClassVar[bool] = True
    """Its taps can drive a resistor."""

    def capacitance(self, circuit: Circuit) -> float:
        """A practical capacitor for a design that names none. `circuit` has no parts yet."""
        if circuit.spec.resistance is not None:
            return 1 / (circuit.rate * circuit.spec.resistance)
        # The power of ten that puts R in 10 kΩ to 100 kΩ, or a decade off to spare an awkward C.
        exponent = math.floor(math.log10(1e-4 / circuit.rate) + 1e-9)
        return float(f"1e{exponent + (exponent < -11) - (exponent > -6)}")

    @abstractmethod
    def size(self, circuit: Circuit, capacitance: float) -> dict[str, Floats]:
        """The parts of the stages. `circuit` has none yet."""

    def rates(self, circuit: Circuit) -> Floats:
        """Each stage's μ times the sample rate, as its parts set it."""
        return 1 / (circuit.parts["resistance"] * circuit.parts["capacitance"])

    @abstractmethod
    def stage(self, netlist: Netlist, circuit: Circuit, tap: int) -> None:
        """Add the elements from node x{tap − 1} to node x{tap}."""

    @abstractmethod
    def taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        """Add the stages' equations, and return x0 to xK."""

    def shared(self, netlist: Netlist, circuit: Circuit) -> None:  # noqa: B027
        """Add what all stages use, ahead of them."""


def each_stage(circuit: Circuit, **values: float) -> dict[str, Floats]:
    return {name: np.full(circuit.order, value) for name, value in values.items()}


def add_buffer(netlist: Netlist, circuit: Circuit, tap: int) -> None:
    """An ideal buffer from node c{tap} to the tap, with the stage's gain and offset."""
    gain, offset = circuit.part("gain", tap - 1), circuit.part("offset", tap - 1)
    if offset:
        netlist.V(f"os{tap}", f"b{tap}", f"c{tap}", number(offset))
    netlist.VCVS(tap, f"x{tap}", 0, f"b{tap}" if offset else f"c{tap}", 0, number(gain))


def buffer_output(circuit: Circuit, tap: int, held: Form) -> Form:
    return (held + ONE * circuit.part("offset", tap - 1)) * circuit.part("gain", tap - 1)
