"""The units' activation functions, each with its slope in terms of its own value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gammahw.design.network import Activation

Array = NDArray[Any]
"""Float32 while Adam trains, and float64 otherwise: results take the type of the input."""

Arrays = dict[str, Array]


class Unit(NamedTuple):
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    """Takes what `value` returned."""


UNITS: dict[Activation, Unit] = {
    "tanh": Unit(np.tanh, lambda y: 1 - y * y),
    "logistic": Unit(lambda v: 0.5 + 0.5 * np.tanh(0.5 * v), lambda y: y * (1 - y)),
    "relu": Unit(lambda v: np.maximum(v, 0), lambda y: (y > 0).astype(y.dtype)),
    "linear": Unit(lambda v: v, np.ones_like),
}
