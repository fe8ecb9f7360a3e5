"""Native loops over vectors of doubles, written as plain Python arithmetic.

A kernel is a function of a `Code` and its arrays. Calling it once records its operations as LLVM
text. Each lane of a vector is an independent trial.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats
from gammahw.engines.native.ir import DOUBLE, Function, Reg, splat, vector_type

LANES = 32
"""Several registers wide, so that a chain of dependent operations keeps the processor busy."""


class Code:
    """The body of the kernel that is being recorded."""

    def __init__(self, function: Function, lanes: int) -> None:
        self.function, self.lanes = function, lanes
        self.vector = vector_type(DOUBLE, lanes)

    def constant(self, number: float) -> "Vector":
        return Vector(self, splat(number, DOUBLE, self.lanes))

    def variable(self) -> "Array":
        """Room for one vector, as element 0, which lives in registers."""
        return Array(self, self.function.buffer(self.vector, 1))

    @contextmanager
    def loop(self, stop: "Index | int", start: "Index | int" = 0) -> Iterator["Index"]:
        """Repeat the block for each index from `start` up to `stop`."""
        with self.function.loop(_integer(start), _integer(stop)) as index:
            yield Index(self, index)


@dataclass(frozen=True)
class _Value:
    code: Code
    reg: Reg


class Index(_Value):
    """An integer that all lanes share."""

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.code, self.code.function.binary("add", self.reg, _integer(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.code, self.code.function.binary("mul", self.reg, _integer(other)))


def _integer(index: Index | int) -> Reg:
    return index.reg if isinstance(index, Index) else splat(index, "i64")


class Vector(_Value):
    """One double in each lane."""

    def _apply(self, opcode: str, other: "Vector | float") -> "Vector":
        return Vector(self.code, self.code.function.binary(opcode, self.reg, self._like(other)))

    def _like(self, other: "Vector | float") -> Reg:
        return (other if isinstance(other, Vector) else self.code.constant(other)).reg

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd contract", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub contract", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul contract", other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._apply("fdiv", other)

    def __neg__(self) -> "Vector":
        negated = self.code.function.emit(f"fneg {self.reg}", DOUBLE, self.code.lanes)
        return Vector(self.code, negated)

    __radd__, __rmul__ = __add__, __mul__

    def at_least(self, bound: "Vector | float") -> "Vector":
        """The greater of the two. A NaN in `self` stays."""
        return self._bounded("fcmp olt", self._like(bound))

    def at_most(self, bound: "Vector | float") -> "Vector":
        return self._bounded("fcmp ogt", self._like(bound))

    def _bounded(self, test: str, bound: Reg) -> "Vector":
        function = self.code.function
        past = function.binary(test, self.reg, bound)
        return Vector(self.code, function.select(past, bound, self.reg))

    def tanh(self) -> "Vector":
        """Within 1e-7: Lambert's continued fraction at half the angle, then doubled."""
        half = (self * 0.5).at_least(-4.9).at_most(4.9)
        square = half * half
        odd = half * (((square + 378.0) * square + 17325.0) * square + 135135.0)
        even = ((square * 28.0 + 3150.0) * square + 62370.0) * square + 135135.0
        return odd * even * 2.0 / (odd * odd + even * even)

    def exact_tanh(self) -> "Vector":
        """The C library's, which takes the lanes one at a time."""
        function, result = self.code.function, self.reg
        function.declarations["declare double @tanh(double)"] = None
        for lane in range(self.code.lanes):
            value = function.emit(f"call double @tanh({function.extract(self.reg, lane)})", DOUBLE)
            result = function.insert(result, value, lane)
        return Vector(self.code, result)


class Array(_Value):
    """Memory. Subscripts count whole vectors; the other methods count 8-byte values."""

    def _place(self, kind: str, index: Index | int) -> Reg:
        return self.code.function.at(self.reg, _integer(index), kind)

    def __getitem__(self, index: Index | int) -> Vector:
        code = self.code
        return Vector(code, code.function.load(self._place(code.vector, index), DOUBLE, code.lanes))

    def __setitem__(self, index: Index | int, value: Vector) -> None:
        self.code.function.store(value.reg, self._place(self.code.vector, index))

    def integer(self, index: Index | int) -> Index:
        return Index(self.code, self.code.function.load(self._place("i64", index), "i64"))

    def shared(self, index: Index | int) -> Vector:
        """One double, in every lane."""
        function = self.code.function
        number = function.load(self._place(DOUBLE, index), DOUBLE)
        return Vector(self.code, function.shuffle(number, [0] * self.code.lanes))

    def store_complex(self, index: Index | int, real: Vector, imaginary: Vector) -> None:
        """Write the vector at `index` of an array of complex numbers."""
        function, lanes = self.code.function, self.code.lanes
        order = [place // 2 + place % 2 * lanes for place in range(2 * lanes)]
        pairs = function.shuffle(real.reg, order, imaginary.reg)
        function.store(pairs, self._place(pairs.type, index))


def compile_kernel(body: Callable[..., None], *, lanes: int = LANES) -> Callable[..., None]:
    """Native code for `body(code, ...)`, whose further arguments are each `Array` or `Index`.

    Call the result with contiguous arrays of 8-byte values, and integers. It releases the GIL.
    """
    from gammahw.engines.native.jit import compile_function

    function = Function("void @run(ptr %arguments)")
    code = Code(function, lanes)
    table = Array(code, Reg("%arguments", "ptr"))
    arguments: list[Array | Index] = []
    for place, argument in enumerate(list(inspect.signature(body).parameters.values())[1:]):
        value = table.integer(place)
        if argument.annotation is Index:
            arguments.append(value)
        else:
            arguments.append(Array(code, function.convert("inttoptr", value.reg, "ptr")))
    body(code, *arguments)
    function.do("ret void")
    compiled = compile_function(function.module(), 1)

    def call(*given: NDArray[Any] | int) -> None:
        held = [v if isinstance(v, int) else np.ascontiguousarray(v) for v in given]
        words = np.array([v if isinstance(v, int) else v.ctypes.data for v in held], np.int64)
        compiled.call(words.ctypes.data)

    return call


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line."""
    spare = np.empty(math.prod(shape) + 8)
    return spare[-spare.ctypes.data // 8 % 8 :][: len(spare) - 8].reshape(shape)


def pack(values: Floats) -> Floats:
    """(trials, n) as (packs, n, `LANES`). The last trial fills what is left of the last pack."""
    packs, size = -(-len(values) // LANES), values.shape[1]
    if spare := packs * LANES - len(values):
        values = np.concatenate([values, np.repeat(values[-1:], spare, axis=0)])
    packed = aligned(packs, size, LANES)
    packed[:] = values.reshape(packs, LANES, size).transpose(0, 2, 1)
    return packed


def unpack(packed: Floats, trials: int) -> Floats:
    """(packs, ..., `LANES`) as (trials, ...)."""
    return np.moveaxis(packed, -1, 1).reshape(len(packed) * LANES, *packed.shape[1:-1])[:trials]
