"""What a run of a network leaves behind, and the rounding that training can be made to see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from gammahw.graph.formats import Format
from gammahw.networks.units import Array, Arrays


@dataclass(frozen=True)
class Pass:
    """`signals` has every signal by its dotted name, and the last layer's again as `output`.

    `backward` takes ∂E/∂signal for `output` or any `layerN.output`, and returns ∂E/∂array.
    """

    signals: Arrays
    backward: Callable[[Mapping[str, Array]], Arrays]


@dataclass
class Rounder:
    """Rounds the signals that have a format, and lets gradients straight through.

    A signal that saturated passes no gradient. One that is not in `formats` is left as it is.
    """

    formats: Mapping[str, Format]
    _inside: Arrays = field(default_factory=dict)

    def __call__(self, name: str, values: Array) -> Array:
        grid = self.formats.get(name)
        if grid is None:
            return values
        held = np.clip(values, grid.min, grid.max)
        self._inside[name] = np.abs(held - values) <= grid.lsb
        return np.rint(held / grid.lsb) * grid.lsb

    def through(self, name: str, gradient: Array) -> Array:
        """The gradient before the rounding of `name`, from the one after it."""
        return gradient * self._inside[name] if name in self._inside else gradient
