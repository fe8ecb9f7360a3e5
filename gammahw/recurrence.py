"""A linear recurrence over a whole sequence at once, as a prefix scan by doubling.

`scipy.signal.lfilter` takes one state at a time and no batch of coefficients, and is slow to
import.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Product = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]


def squarings(
    step: NDArray[Any], *, product: Product = np.matmul, negligible: float = 1e-150
) -> Iterator[NDArray[Any]]:
    """`step` to the powers 1, 2, 4 and so on, until nothing is left of it.

    Args:
        step: Square matrices on the last two axes; for `np.multiply`, a pole for each channel.
        product: How two of them multiply.
        negligible: Smaller entries of a square become 0, since subnormal products are slow.
    """
    while step.any():
        yield step
        step = product(step, step)
        step[np.abs(step) < negligible] = 0


def prefix_scan(
    states: NDArray[Any], powers: Iterable[NDArray[Any]], *, product: Product = np.matmul
) -> None:
    """Solve s[n] = s[n − 1] · step + drive[n] from rest, in place.

    Args:
        states: The drive, shaped (..., samples, states), which becomes s.
        powers: The step's `squarings`. Each doubles the span of the past that is summed.
        product: How a row of states multiplies by one of them.
    """
    spans = (1 << level for level in range((states.shape[-2] - 1).bit_length()))
    for span, power in zip(spans, powers, strict=False):
        states[..., span:, :] += product(states[..., :-span, :], power)
