"""Plants: the systems whose output an adaptive filter is asked to match."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.signal import Plant
from gammahw.errors import InputError
from gammahw.recurrence import prefix_scan, squarings

_SPAN = 32
_LEVELS = 32
"""Doublings of the scan, which are enough for a chunk of 10¹¹ samples."""
_MAX_OUTPUT = 1e100


def plant_filter(plant: Plant) -> Callable[[Floats], Floats]:
    """The plant at rest, as a function from each chunk of its input to that of its output."""
    system: Callable[[Floats], Floats] = _RationalPlant(plant.b or (1.0,), plant.a or (1.0,))
    if plant.mu is not None and plant.weights is not None:
        system = _GammaPlant(plant.mu, plant.weights)

    def respond(chunk: Floats) -> Floats:
        with np.errstate(all="ignore"):
            output = system(chunk)
        if not max(output.max(), -output.min()) < _MAX_OUTPUT:
            raise InputError(f"the plant's output passes {_MAX_OUTPUT:g}: lower its gain")
        return output

    return respond


class _GammaPlant:
    """A gamma filter run by matrix products over spans of samples.

    That is faster than one `lfilter` for each tap, spares the import of `scipy.signal`, and stays
    accurate at orders where the expanded polynomial does not.
    """

    def __init__(self, mu: float, weights: Sequence[float]) -> None:
        order = len(weights) - 1
        step = (1 - mu) * np.eye(order) + mu * np.eye(order, k=-1)
        driven, observed = [mu * np.eye(1, order)[0]], [np.array(weights[1:])]
        for _ in range(_SPAN - 1):
            driven.append(step @ driven[-1])
            observed.append(observed[-1] @ step)
        impulse = np.r_[weights[0], np.array(driven[:-1]) @ observed[0]]
        lag = np.arange(_SPAN) - np.arange(_SPAN)[:, None]
        self._input_to_output = np.triu(impulse[lag])
        self._input_to_taps = np.array(driven[::-1])
        self._taps_to_output = np.array(observed).T
        self._leaps = list(islice(squarings(np.linalg.matrix_power(step.T, _SPAN)), _LEVELS))
        self._taps = np.zeros(order)

    def __call__(self, chunk: Floats) -> Floats:
        """Only the last chunk may end inside a span."""
        padding = -len(chunk) % _SPAN
        spans = (np.pad(chunk, (0, padding)) if padding else chunk).reshape(-1, _SPAN)
        taps = np.vstack([self._taps, spans @ self._input_to_taps])
        prefix_scan(taps, self._leaps)  # the taps at the start of every span
        self._taps = taps[-1]
        output = spans @ self._input_to_output
        output += taps[:-1] @ self._taps_to_output
        return output.ravel()[: len(chunk)]


class _RationalPlant:
    def __init__(self, b: Sequence[float], a: Sequence[float]) -> None:
        self._b, self._a = np.array(b), np.array(a)
        self._state = np.zeros(max(len(b), len(a)) - 1)

    def __call__(self, chunk: Floats) -> Floats:
        from scipy.signal import lfilter

        output, self._state = lfilter(self._b, self._a, chunk, zi=self._state)
        return output
