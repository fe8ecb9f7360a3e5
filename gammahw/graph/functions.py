"""Real functions that a table can hold.

Each is written in plain arithmetic and the `exp` that it is given, so the same text fills a table
from NumPy and becomes vector code in the float engine.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Floats

Function = Callable[[Any, Callable[[Any], Any]], Any]


def logistic(x: Any, exp: Callable[[Any], Any]) -> Any:
    return 1.0 / (1.0 + exp(0.0 - x))


def tanh(x: Any, exp: Callable[[Any], Any]) -> Any:
    return 1.0 - 2.0 / (1.0 + exp(x + x))


def evaluate(function: Function, values: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(function(np.asarray(values, dtype=np.float64), np.exp))
