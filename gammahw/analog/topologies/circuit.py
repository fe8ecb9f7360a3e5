"""What a design asks of a circuit, and the sized circuit from which a netlist and model follow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from gammahw.analog.spice.text import Terminations
from gammahw.analog.topologies.components import GROUND, Component, Parameter
from gammahw.arrays import Floats
from gammahw.design.analog import Analog, OpAmp

if TYPE_CHECKING:
    from gammahw.analog.topologies.base import Topology
    from gammahw.analog.topologies.input_stage import InputStage
    from gammahw.analog.topologies.summing import Summer

BOLTZMANN = 1.380649e-23
CHARGE = 1.602176634e-19
REFERENCE = "ref"
"""The node at the middle of one supply."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Requirements:
    """What a design asks of its circuit. `spec` is its `[analog]` table.

    `mu` and `weights` are the circuit's own, where they differ from the filter's.
    """

    spec: Analog
    mu: float
    sample_rate: float
    weights: Floats
    stated_rate: float | None = field(default=None, kw_only=True)
    """The sample rate as the design has it: None if `sample_rate` is assumed."""
    gain: float = 1.0
    """With `pitch`, the shape of the memory at any rate: see `memories.base.Twin`."""
    pitch: float = 0.0
    offset: float = 0.0
    """The input's DC level, in the signal's units."""
    chip_supply: float | None = None
    """`analog.supply` for a topology that is `on_chip`, whose `spec` has none."""

    @property
    def order(self) -> int:
        return len(self.weights) - 1

    @property
    def taps(self) -> range:
        """The numbers of the taps that follow the input: 1 to K."""
        return range(1, self.order + 1)

    @property
    def rate(self) -> float:
        """The 1/RC that the design asks for."""
        return self.mu * self.sample_rate

    @property
    def fastest_rate(self) -> float:
        """`rate`, or the radians a second at which the memory rings if that is more."""
        return self.rate * max(self.pitch, 1.0)

    @property
    def output_row(self) -> int:
        """Which of `signal_names` is the output: y, or the last tap if every weight is 0."""
        return self.order + int(self.weights.any())

    @property
    def fitted(self) -> bool:
        """Its rate or its weights are its own, and not the discrete filter's."""
        return self.spec.rate is not None or self.spec.weights is not None

    @property
    def ideal_weights(self) -> Floats:
        """Those of the ideal memory that y is meant to equal."""
        ideal = self.spec.ideal_weights
        return np.array(ideal) if ideal and self.weights.any() else self.weights

    @property
    def scale(self) -> float:
        """Volts for one unit of the signal."""
        return self.spec.scale or 1.0

    @property
    def thermal_energy(self) -> float:
        """kT in joules."""
        return BOLTZMANN * (self.spec.temperature + 273.15)

    @property
    def opamp(self) -> OpAmp:
        """The op-amps' figures, with their rails about the signals' ground."""
        spec, half = self.spec.opamp or OpAmp(), self.output_level
        return spec.model_copy(update={"rails": (-half, half)}) if half else spec

    @property
    def ground(self) -> str:
        """The node about which the taps and y move."""
        return REFERENCE if self.spec.supply else GROUND

    @property
    def output_level(self) -> float:
        """The volts on that node."""
        return (self.spec.supply or 0.0) / 2

    @property
    def input_level(self) -> float:
        """The volts about which the input moves. Only a circuit on one supply shifts its level."""
        return self.offset * self.scale if self.spec.supply else 0.0

    @property
    def terminations(self) -> Terminations:
        spec = self.spec
        return Terminations(spec.source_resistance, spec.load_resistance, spec.load_capacitance)

    @property
    def has_vendor_opamps(self) -> bool:
        return self.opamp.model is not None


@dataclass(frozen=True, kw_only=True, eq=False)
class Circuit(Requirements):
    """A sized circuit, or a batch of Monte Carlo trials of one.

    Attributes:
        topology: The memory, from the input to the taps.
        summer: The weighted sum, from the taps to y.
        input_stage: What lies ahead of the memory, if anything.
        values: The parameters that are not at their nominal values. Arrays make a batch of
            trials: a model takes the whole batch, and a netlist one `trial`.
        corner: The section of its process's library, if not the typical one.
    """

    topology: "Topology"
    summer: "Summer"
    input_stage: "InputStage | None" = None
    values: Mapping[Parameter, Floats] = field(default_factory=dict)
    corner: str | None = None

    @property
    def title(self) -> str:
        return f"{self.topology.description} of order {self.order}"

    @property
    def depth(self) -> float:
        """Mean delay of the ideal memory's last tap, in seconds."""
        return self.topology.time_constants(self.order) / self.rate

    @property
    def depth_samples(self) -> float:
        return self.topology.time_constants(self.order) / self.mu

    @property
    def components(self) -> list[Component]:
        ahead = self.input_stage.components() if self.input_stage else []
        return [*self.topology.components(), *self.summer.components(), *ahead]

    @property
    def capacitance(self) -> float:
        """The nominal one of the first stage, from which a design's other parts follow."""
        return self.topology.capacitors[0].capacitance.nominal

    @property
    def clocked(self) -> bool:
        """It realises the discrete memory, not the continuous one."""
        return self.topology.clocked

    @property
    def clock(self) -> float | None:
        return 1 / self.sample_rate if self.clocked else None

    @property
    def has_opamps(self) -> bool:
        return self.topology.needs_opamps(self.spec)

    @property
    def unmodelled_part(self) -> str | None:
        """In words, what keeps it from the built-in solver, if anything."""
        opamp = self.opamp
        if not self.topology.has_model:
            return f"the {self.topology.description}"
        if self.has_vendor_opamps:
            return "a vendor's op-amp"
        if self.spec.load_capacitance and opamp.output_resistance:
            return "a capacitive load behind an op-amp's output resistance"
        if opamp.bias_current and not self.topology.buffered:
            return "an op-amp's bias current on a bare tap"
        return None

    @property
    def modelled(self) -> bool:
        """The built-in solver can run it."""
        return self.unmodelled_part is None

    @property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*{values.shape for values in self.values.values()})

    def value(self, parameter: Parameter) -> Floats:
        """The value of one parameter, over the batch."""
        return np.asarray(self.values.get(parameter, parameter.nominal), np.float64)

    def stacked(self, parameters: Iterable[Parameter]) -> Floats:
        """The values of several parameters, side by side on the last axis."""
        return np.stack(np.broadcast_arrays(*map(self.value, parameters)), axis=-1)

    @property
    def parts(self) -> dict[str, Floats]:
        """Every value by its parameter's group: "capacitance" has those of C1 to CK."""
        return {group: self.stacked(members) for group, members in self._groups().items()}

    def with_values(self, values: Mapping[Parameter, Floats]) -> Self:
        """A copy with other values for some parameters."""
        return replace(self, values={**self.values, **values})

    def with_parts(self, **parts: Floats) -> Self:
        """A copy with some entries of `parts` replaced."""
        groups, values = self._groups(), dict[Parameter, Floats]()
        for group, table in parts.items():
            values.update(zip(groups[group], np.moveaxis(table, -1, 0), strict=True))
        return self.with_values(values)

    def trial(self, index: int) -> Self:
        """One circuit of a batch."""
        return self.with_values({key: row[index] for key, row in self.values.items() if row.ndim})

    def _groups(self) -> dict[str, list[Parameter]]:
        groups: dict[str, list[Parameter]] = {}
        for component in self.components:
            for parameter in component.parameters:
                groups.setdefault(parameter.group, []).append(parameter)
        return groups


def signal_names(order: int) -> list[str]:
    """The nodes that every memory has, in the order of the rows of every result."""
    return [*(f"x{tap}" for tap in range(order + 1)), "y"]


def signal_rows(order: int, names: Iterable[str]) -> list[int]:
    """Where each of `names` is among `signal_names`."""
    return [*map(signal_names(order).index, names)]
