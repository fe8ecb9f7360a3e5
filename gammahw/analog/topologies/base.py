"""What a topology provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from gammahw.analog.solver.model import Equations, Form
from gammahw.analog.spice.library import Library
from gammahw.analog.spice.text import Magnitudes, NetlistBuilder
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.components import Capacitor, Component
from gammahw.analog.topologies.schematic import Schematic
from gammahw.arrays import Floats
from gammahw.design.analog import Analog

BOARD_KEYS = frozenset(
    {"opamp", "supply", "source_resistance", "load_resistance", "load_capacitance"}
)
"""The keys of a topology of op-amps. It takes its input from `Equations.input`, and its ground from
`Circuit.ground` and `Equations.ground`.
"""


class MuRange(NamedTuple):
    """The μ that a topology leaves to a design that derives it: the highest at which it may
    start, the highest to which it may then adapt, and why.
    """

    highest_start: float = math.inf
    highest_clamp: float = math.inf
    reason: str = ""


class Defect(NamedTuple):
    """Why a circuit cannot be the memory asked for, however exact its parts, and what to do."""

    cause: str
    remedy: str


class Topology(ABC):
    """One way to build a memory, from the input x0 to the taps.

    The class is what `analog.topology` names, once it is given to `register`. An instance is that
    memory sized for one design, and owns its components. A topology that is also `Modelled` runs
    in the built-in solver; any other runs in ngspice alone.

    Attributes:
        name: Its name in `analog.topology`.
        memory: The `filter.memory` that it builds. Other memories may use the same name.
        description: What reports call it.
        keys: Which of the keys of `[analog]` that only some topologies read it takes.
        clocked: It is switched at the sample rate, and so realises the discrete memory.
        buffered: Its taps can drive a resistor.
        on_chip: It takes `analog.supply` itself, with none of a board's parts around it.
        control: What tunes the rate of a built circuit, if anything does.
        height: The inches that its schematic takes in a report.
        capacitors: Those that set its rate, that of the first stage first.
    """

    name: ClassVar[str]
    memory: ClassVar[str]
    description: ClassVar[str]
    keys: ClassVar[frozenset[str]] = frozenset()
    clocked: ClassVar[bool] = False
    buffered: ClassVar[bool] = True
    on_chip: ClassVar[bool] = False
    control: ClassVar[str | None] = None
    height: ClassVar[float] = 2.0

    capacitors: Sequence[Capacitor]

    # Sizing

    @abstractmethod
    def __init__(self, required: Requirements, capacitance: float) -> None:
        """Size every component around the first stage's `capacitance`, or raise `InputError`."""

    @classmethod
    def usual_capacitance(cls, required: Requirements) -> float:
        """A practical capacitor for a design that names none."""
        if required.spec.resistance is not None:
            return 1 / (required.rate * required.spec.resistance)
        # The power of ten that puts R in 10 kΩ to 100 kΩ, or a decade off to spare an awkward C.
        exponent = math.floor(math.log10(1e-4 / required.rate) + 1e-9)
        return float(f"1e{exponent + (exponent < -11) - (exponent > -6)}")

    @classmethod
    def time_constants(cls, order: int) -> float:
        """The mean delay of the ideal memory's last tap, over RC."""
        return order

    @classmethod
    def mu_range(cls) -> MuRange:
        return MuRange()

    @classmethod
    def needs_opamps(cls, spec: Analog) -> bool:
        """Whether its circuit has op-amps, of its own or in the sum."""
        return "opamp" in cls.keys or spec.summing == "opamp"

    @classmethod
    def exact_spec(cls, spec: Analog) -> Analog:
        """`spec` without the keys that keep the parts from meeting μ exactly."""
        return spec.model_copy(update={"series": None, "resistance": None})

    # Parts, netlist and schematic

    @abstractmethod
    def components(self) -> Sequence[Component]:
        """Every part, like ones together. Monte Carlo draws them in this order."""

    @abstractmethod
    def connect(self, netlist: NetlistBuilder, circuit: Circuit) -> None:
        """Add the elements from the node x0 to the nodes x1 to xK."""

    @abstractmethod
    def draw(self, schematic: Schematic) -> None:
        """Draw the memory along y = 0."""

    def libraries(self, circuit: Circuit) -> list[Library]:
        """The files of device models that its netlist needs."""
        return []

    def process(self) -> Path | None:
        """The library of a process, if it uses one. `Circuit.corner` names one of its sections."""
        return None

    def magnitudes(self, circuit: Circuit) -> Magnitudes:
        """Its largest current and switched charge, which set ngspice's tolerances."""
        return Magnitudes(amperes=float(self.capacitances(circuit).max()) * circuit.rate)

    # Behaviour

    @property
    def has_model(self) -> bool:
        return isinstance(self, Modelled)

    @abstractmethod
    def ideal_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        """Add the equations of the memory that it is meant to be, and return x0 to xK."""

    def approximate_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        """What stands in for a missing model while the scale and the sweeps are chosen."""
        return self.ideal_taps(equations, circuit)

    @abstractmethod
    def rates(self, circuit: Circuit) -> Floats:
        """Each stage's μ times the sample rate, as its parts set it."""

    def capacitances(self, circuit: Circuit) -> Floats:
        return circuit.stacked(capacitor.capacitance for capacitor in self.capacitors)

    def retuned(self, circuit: Circuit, factor: Floats) -> Circuit:
        """`circuit` with every stage faster by about `factor`, as one tuning control would do."""
        tuned = [capacitor.capacitance for capacitor in self.capacitors]
        return circuit.with_values({each: circuit.value(each) / factor for each in tuned})

    def linear_range(self, circuit: Circuit) -> float:
        """The largest input in volts that it passes linearly, if it has no model to tell."""
        return math.inf

    def delay_spread(self, circuit: Circuit, delay: float) -> float:
        """About the standard deviation of the last tap's impulse response, of mean `delay`."""
        return delay

    def ringing_time(self, circuit: Circuit) -> float:
        """The seconds after which its kernels have died away, if they swing both ways."""
        return 0.0

    # Advice

    def defect(self, circuit: Circuit) -> Defect | None:
        return None

    def remarks(self, circuit: Circuit) -> Iterator[str]:
        """Sentences for the report, on what its figures do not show."""
        if defect := self.defect(circuit):
            yield defect.cause

    def caveats(self) -> tuple[str, ...]:
        """Sentences for the verdict's own line, on what one nominal circuit cannot show."""
        return ()

    def figures(self, circuit: Circuit) -> dict[str, float | None]:
        """Its own entries for `report.json`, in SI units."""
        return {}

    def structure_advice(self, circuit: Circuit) -> str | None:
        """What to do about any error that remains with exact parts and perfect op-amps."""
        return None

    def opamp_version(self) -> "type[Topology] | None":
        """The topology that has op-amps where this one has ideal amplifiers, if there is one."""
        return None

    @classmethod
    def rate_key(cls, spec: Analog) -> str | None:
        """The key that the design gives and that, with the capacitance, fixes the rate."""
        return "analog.resistance" if spec.resistance else None

    def offset_remedy(self, spec: Analog) -> str:
        """What to do where offsets are too large."""
        return "lower analog.opamp.offset"

    def larger_signal_advice(self) -> str:
        """How to make the signal larger beside the offsets."""
        return "raise analog.scale, if there is room"


class Modelled(ABC):
    """A topology with a built-in model. Its netlist and its equations are written apart, so that
    ngspice checks one against the other.
    """

    @abstractmethod
    def model_taps(self, equations: Equations, circuit: Circuit) -> list[Form]:
        """Add the equations of the memory as it is built, and return x0 to xK."""
