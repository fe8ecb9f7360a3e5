"""The small-signal gains of many trials, by elimination that is compiled for the circuit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gammahw.analog.solver.linear import turns_of
from gammahw.analog.solver.model import StateSpace
from gammahw.arrays import Complexes, Floats
from gammahw.engines.native.vectors import Array, Code, Index, Vector, aligned, compile_kernel
from gammahw.resolvent import eliminate

_FREQUENCIES = 8


@dataclass(frozen=True)
class _Complex:
    """A complex vector in a kernel. It adds to the integer 0, which starts a sum."""

    real: Vector
    imaginary: Vector

    def __add__(self, other: "_Complex | int") -> "_Complex":
        if isinstance(other, int):
            return self
        return _Complex(self.real + other.real, self.imaginary + other.imaginary)

    __radd__ = __add__

    def __sub__(self, other: "_Complex | int") -> "_Complex":
        return self if isinstance(other, int) else self + (0 - other)

    def __rsub__(self, zero: int) -> "_Complex":
        return _Complex(-self.real, -self.imaginary)

    def __mul__(self, other: "_Complex") -> "_Complex":
        return _Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )

    def __truediv__(self, other: "_Complex") -> "_Complex":
        size = other.real * other.real + other.imaginary * other.imaginary
        inverse = size.code.constant(1.0) / size
        return self * _Complex(other.real * inverse, -other.imaginary * inverse)


def trial_gains(model: StateSpace, frequencies: Floats) -> Complexes:
    """`linear.frequency_response` for a model with one batch axis."""
    (trials, size), signals = model.b.shape, model.d.shape[1]
    inputs = np.hstack([model.b, model.d])[..., None]
    system = np.concatenate([np.hstack([model.a, model.c]), inputs], axis=-1)
    used = np.asarray(system.any(axis=0))
    packs = -(-len(frequencies) // _FREQUENCIES)
    turns = np.resize(turns_of(model, frequencies), packs * _FREQUENCIES)
    gains = aligned(trials, signals, 2 * len(turns)).view(np.complex128)
    kernel = _kernel(tuple(tuple(np.flatnonzero(row).tolist()) for row in used), size)
    entries = system.reshape(trials, -1).take(np.flatnonzero(used), axis=1)
    kernel(entries, turns.real, turns.imag, gains, trials, packs)
    return gains[..., : len(frequencies)]


@lru_cache(maxsize=16)
def _kernel(pattern: tuple[tuple[int, ...], ...], size: int) -> Callable[..., None]:
    """`pattern` has the columns in use in each row of [[a, b], [c, d]]; a has `size` rows."""
    places = [(row, column) for row, columns in enumerate(pattern) for column in columns]

    def body(
        code: Code,
        entries: Array,
        real: Array,
        imaginary: Array,
        gains: Array,
        trials: Index,
        packs: Index,
    ) -> None:
        zero = code.constant(0.0)
        with code.loop(trials) as trial, code.loop(packs) as pack:
            rows: list[dict[int, _Complex]] = [{} for _ in pattern]
            for entry, (row, column) in enumerate(places):
                rows[row][column] = _Complex(entries.shared(trial * len(places) + entry), zero)
            right = [row.pop(size, _Complex(zero, zero)) for row in rows]
            left = [{column: 0 - value for column, value in row.items()} for row in rows[:size]]
            states = eliminate(left, right[:size], _Complex(real[pack], imaginary[pack]))
            for signal, row_of_c in enumerate(rows[size:]):
                terms = (value * states[column] for column, value in row_of_c.items())
                gain = sum(terms, right[size + signal])
                place = (trial * (len(pattern) - size) + signal) * packs + pack
                gains.store_complex(place, gain.real, gain.imaginary)

    return compile_kernel(body, lanes=_FREQUENCIES)
