"""Native loops over vectors of doubles, written as plain Python arithmetic.

A kernel is a function of a `Code` and its arrays. Calling it once records its operations as LLVM
text. Each lane of a vector is an independent trial.
"""

import inspect
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Floats

LANES = 32
"""Several registers wide, so that a chain of dependent operations keeps the processor busy."""


class Code:
    """The body of the function that is being recorded."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self.vector = lanes, f"<{lanes} x double>"
        self.entry: list[str] = []
        self.lines: list[str] = []

    def value(self, operation: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {operation}")
        return name

    def constant(self, number: float) -> "Vector":
        return Vector(self, f"splat (double 0x{struct.pack('>d', number).hex()})")

    def variable(self) -> "Array":
        """Room for one vector, as element 0, which lives in registers."""
        name = f"%variable{len(self.entry)}"
        self.entry.append(f"{name} = alloca {self.vector}")
        return Array(self, name)

    @contextmanager
    def loop(self, stop: "Index | int", start: "Index | int" = 0) -> Iterator["Index"]:
        """Repeat the block for each index from `start` up to `stop`."""
        name = f"loop{len(self.lines)}"
        self.entry.append(f"%{name}.index = alloca i64")
        self.lines += [f"store i64 {start}, ptr %{name}.index", f"br label %{name}", f"{name}:"]
        index = Index(self, self.value(f"load i64, ptr %{name}.index"))
        more = self.value(f"icmp slt i64 {index}, {stop}")
        self.lines += [f"br i1 {more}, label %{name}.body, label %{name}.end", f"{name}.body:"]
        yield index
        following = index + 1
        self.lines += [f"store i64 {following}, ptr %{name}.index", f"br label %{name}"]
        self.lines.append(f"{name}.end:")


@dataclass(frozen=True)
class _Value:
    code: Code
    name: str

    def __str__(self) -> str:
        return self.name


class Index(_Value):
    """An integer that all lanes share."""

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.code, self.code.value(f"add i64 {self}, {other}"))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.code, self.code.value(f"mul i64 {self}, {other}"))


class Vector(_Value):
    """One double in each lane."""

    def _apply(self, operation: str, other: "Vector | float") -> "Vector":
        code = self.code
        return Vector(code, code.value(f"{operation} {code.vector} {self}, {self._like(other)}"))

    def _like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else self.code.constant(other)

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd contract", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub contract", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul contract", other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._apply("fdiv", other)

    def __neg__(self) -> "Vector":
        return Vector(self.code, self.code.value(f"fneg {self.code.vector} {self}"))

    __radd__, __rmul__ = __add__, __mul__

    def at_least(self, bound: "Vector | float") -> "Vector":
        """The greater of the two. A NaN in `self` stays."""
        return self._bounded("olt", self._like(bound))

    def at_most(self, bound: "Vector | float") -> "Vector":
        return self._bounded("ogt", self._like(bound))

    def _bounded(self, test: str, bound: "Vector") -> "Vector":
        code = self.code
        past = f"<{code.lanes} x i1> {self._apply(f'fcmp {test}', bound)}"
        return Vector(
            code, code.value(f"select {past}, {code.vector} {bound}, {code.vector} {self}")
        )

    def tanh(self) -> "Vector":
        """Within 1e-7: Lambert's continued fraction at half the angle, then doubled."""
        half = (self * 0.5).at_least(-4.9).at_most(4.9)
        square = half * half
        odd = half * (((square + 378.0) * square + 17325.0) * square + 135135.0)
        even = ((square * 28.0 + 3150.0) * square + 62370.0) * square + 135135.0
        return odd * even * 2.0 / (odd * odd + even * even)


class Array(_Value):
    """Memory. Subscripts count whole vectors; the other methods count 8-byte values."""

    def _place(self, kind: str, index: Index | int) -> str:
        return self.code.value(f"getelementptr {kind}, ptr {self}, i64 {index}")

    def __getitem__(self, index: Index | int) -> Vector:
        code, place = self.code, self._place(self.code.vector, index)
        return Vector(code, code.value(f"load {code.vector}, ptr {place}, align 8"))

    def __setitem__(self, index: Index | int, value: Vector) -> None:
        place = self._place(self.code.vector, index)
        self.code.lines.append(f"store {self.code.vector} {value}, ptr {place}, align 8")

    def integer(self, index: Index | int) -> Index:
        return Index(self.code, self.code.value(f"load i64, ptr {self._place('i64', index)}"))

    def shared(self, index: Index | int) -> Vector:
        """One double, in every lane."""
        code, kind = self.code, self.code.vector
        number = code.value(f"load double, ptr {self._place('double', index)}")
        first = code.value(f"insertelement {kind} poison, double {number}, i64 0")
        mask = f"<{code.lanes} x i32> zeroinitializer"
        return Vector(code, code.value(f"shufflevector {kind} {first}, {kind} poison, {mask}"))

    def store_complex(self, index: Index | int, real: Vector, imaginary: Vector) -> None:
        """Write the vector at `index` of an array of complex numbers."""
        code, count = self.code, 2 * self.code.lanes
        order = ", ".join(f"i32 {n // 2 + n % 2 * code.lanes}" for n in range(count))
        parts = f"{code.vector} {real}, {code.vector} {imaginary}"
        pairs = code.value(f"shufflevector {parts}, <{count} x i32> <{order}>")
        place = self._place(f"<{count} x double>", index)
        code.lines.append(f"store <{count} x double> {pairs}, ptr {place}, align 8")


def compile_kernel(body: Callable[..., None], *, lanes: int = LANES) -> Callable[..., None]:
    """Native code for `body(code, ...)`, whose further arguments are each `Array` or `Index`.

    Call the result with contiguous arrays of 8-byte values, and integers. It releases the GIL.
    """
    from gammahw.engines.native.jit import compile_function

    code = Code(lanes)
    table = Array(code, "%arguments")
    arguments: list[Array | Index] = []
    for place, argument in enumerate(list(inspect.signature(body).parameters.values())[1:]):
        value = table.integer(place)
        if argument.annotation is Index:
            arguments.append(value)
        else:
            arguments.append(Array(code, code.value(f"inttoptr i64 {value} to ptr")))
    body(code, *arguments)
    head = "define void @run(ptr %arguments, i64 %count, ptr %spare) {"
    function = compile_function("\n".join([head, *code.entry, *code.lines, "ret void", "}"]))

    def call(*given: NDArray[Any] | int) -> None:
        held = [v if isinstance(v, int) else np.ascontiguousarray(v) for v in given]
        words = np.array([v if isinstance(v, int) else v.ctypes.data for v in held], np.int64)
        function(words.ctypes.data, 0, 0)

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
