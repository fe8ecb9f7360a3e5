"""A sized circuit: the value of every part, from which both a netlist and a model follow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.analog import Analog, OpAmp

BOLTZMANN = 1.380649e-23
CHARGE = 1.602176634e-19


@dataclass(frozen=True, kw_only=True, eq=False)
class Circuit:
    """`mu` and `weights` are what the design asks for; `parts` is what is built.

    Each entry of `parts` has one value a part on its last axis. Leading axes, on any of the
    entries, make a batch of trials: a model takes the whole batch, and a netlist one `trial`.

    | Entry | Length | In |
    |---|---|---|
    | `capacitance` | K | every topology; the holding capacitor of `switched-cap` |
    | `resistance` | K | `buffered`, `passive`, `opamp` |
    | `offset` | K | all but `passive`: input offset of the stage's active part |
    | `gain` | K | `buffered`, `switched-cap`: the buffer's gain, nominally 1 |
    | `loop_gain`, `gbw` | K | `opamp` |
    | `bias` | K | `gm-c` |
    | `sampling` | K | `switched-cap`: the switched capacitor |
    | `weight` | K + 1 | the ideal sum |
    | `summing` | K + 1 | the op-amp sum: each tap's resistor, infinite where there is none |
    | `feedback` | 3 | the op-amp sum: across the first op-amp, between the two, across the last |
    | `sum_offset` | 2 | the op-amp sum |
    | `follower_offset` | K | the op-amp sum on taps that cannot drive a resistor |
    """

    spec: Analog
    mu: float
    sample_rate: float
    weights: Floats
    parts: Mapping[str, Floats]

    @property
    def order(self) -> int:
        return len(self.weights) - 1

    @property
    def rate(self) -> float:
        """The 1/RC that the design asks for."""
        return self.mu * self.sample_rate

    @property
    def depth(self) -> float:
        """Mean delay of the ideal memory's last tap, in seconds."""
        return self.order / self.rate

    @property
    def capacitance(self) -> float:
        """That of the first stage, from which a design's other parts follow."""
        return float(self.parts["capacitance"][0])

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
        return self.spec.opamp or OpAmp()

    @property
    def clocked(self) -> bool:
        """It realises the discrete memory, not the continuous one."""
        return self.spec.topology == "switched-cap"

    @property
    def clock(self) -> float | None:
        return 1 / self.sample_rate if self.clocked else None

    @property
    def modelled(self) -> bool:
        """The built-in solver knows every part: none is a vendor's."""
        return self.opamp.model is None

    @property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(values.shape[:-1] for values in self.parts.values()))

    def part(self, name: str, index: int) -> Floats:
        """The values, over the batch, of one part. The first stage has index 0."""
        return self.parts[name][..., index]

    def with_parts(self, **parts: Floats) -> Self:
        """A copy with some entries of `parts` replaced."""
        return replace(self, parts={**self.parts, **parts})

    def trial(self, index: int) -> Self:
        """One circuit of a batch."""
        return self.with_parts(**{k: v[index] for k, v in self.parts.items() if v.ndim > 1})


def signal_names(order: int) -> list[str]:
    """The nodes that every memory has, in the order of the rows of every result."""
    return [*(f"x{tap}" for tap in range(order + 1)), "y"]
