"""Lowers graphs to floating-point primitives: the same recursion with the casts left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gammahw.graph.builder import Builder
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node
from gammahw.graph.program import Op, Program, Value
from gammahw.graph.walk import Walk

ROUNDER = 1.5 * 2.0**52
"""Adding and subtracting this rounds a double below 2^51 to an integer, ties to even."""


def lower_float(*graphs: Graph) -> Program:
    """One program for graphs of one `structure`; what differs between them is in its constants."""
    return _FloatWalk(graphs).program()


@dataclass(frozen=True)
class _Real:
    """Lets a table's function be written with ordinary operators."""

    build: Builder
    op: Op

    def apply(self, kind: str, other: "_Real | float", *, swap: bool = False) -> "_Real":
        args = self.op, other.op if isinstance(other, _Real) else self.build.const(other)
        return _Real(self.build, self.build.op(kind, *(args[::-1] if swap else args)))

    def __add__(self, other: "_Real | float") -> "_Real":
        return self.apply("add", other)

    def __sub__(self, other: "_Real | float") -> "_Real":
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> "_Real":
        return self.apply("sub", other, swap=True)

    def __mul__(self, other: "_Real | float") -> "_Real":
        return self.apply("mul", other)

    def __truediv__(self, other: "_Real | float") -> "_Real":
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> "_Real":
        return self.apply("div", other, swap=True)

    __radd__ = __add__
    __rmul__ = __mul__

    def nearest(self) -> "_Real":
        return self + ROUNDER - ROUNDER


def _exp(x: _Real) -> _Real:
    """exp(x) = 2^k · exp(r) with |r| ≤ ln(2)/2, where 14 terms of the series leave under 1e-17.

    It is inline because a call to the C library would take the lanes one at a time. ln(2) is
    split so that k times its first part is exact, and the series is summed in pairs for latency.
    """
    x = x.apply("max", -700.0).apply("min", 700.0)
    k = (x * math.log2(math.e)).nearest()
    power = x - k * 0.693359375 + k * 2.1219444005469058e-4
    terms = [power * (1 / math.factorial(n + 1)) + 1 / math.factorial(n) for n in range(0, 14, 2)]
    while len(terms) > 1:
        power = power * power
        pairs = [low + high * power for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
    return terms[0] * _Real(x.build, x.build.op("pow2", k.op))


class _FloatWalk(Walk):
    fixed = False

    def aligned(self, *values: Value) -> Sequence[Value]:
        return values

    def stored(self, node: Node, register: Value, following: Value) -> Op:
        return following.op

    def _value(self, op: Op) -> Value:
        return Value(op, self.build.zeros)

    def _input(self, node: Node) -> Value:
        offsets = self.across(lambda twin: twin.attrs["offset"])
        op = self.build.op("input", shape=node.shape, offsets=offsets, signal=node.signal)
        return self._value(op)

    def _constant(self, node: Node) -> Value:
        rows = [node.attrs["exact"]] * len(self.graphs)
        return self._value(self.build.array(rows, node.shape, literal=True))

    def _coefficients(self, node: Node) -> Value:
        return self._value(self.build.array(self.loaded().tolist(), node.shape))

    def _register(self, node: Node, *source: Value) -> Value:
        return self._value(self.state(node, None))

    _delay = _counter = _register

    def _shift(self, node: Node, value: Value) -> Value:
        factors = self.across(lambda twin: 2.0 ** twin.attrs["exponent"])
        return self._value(self.build.by("mul", value.op, factors))

    def _scale(self, node: Node, value: Value, exponent: Value) -> Value:
        return self._value(self.build.op("mul", value.op, self.build.op("pow2", exponent.op)))

    def _exponent(self, node: Node, value: Value) -> Value:
        floor = self.across(lambda twin: 2.0 ** twin.attrs["lowest"])
        found = _Real(self.build, self.build.op("exponent", self.build.by("max", value.op, floor)))
        return self._value(((found * 0.5 - 0.25).nearest() if node.attrs["root"] else found).op)

    def _round(self, node: Node, value: Value) -> Value:
        return value

    def _fit(self, node: Node, value: Value) -> Value:
        return self._value(self.build.op("fit", value.op, signal=node.signal))

    def _clamp(self, node: Node, value: Value) -> Value:
        lows, highs = (
            list(side) for side in zip(*(n.attrs["bounds"] for n in self.twins), strict=True)
        )
        held = self.build.by("min", self.build.by("max", value.op, lows), highs)
        return self._fit(node, self._value(held))

    def _project(self, node: Node, matrix: Value, vector: Value) -> Value:
        values = self.graphs[0].loaded(node.args[0], fixed=False)
        return self._value(self.build.op("project", vector.op, shape=node.shape, matrix=values))

    def _table(self, node: Node, address: Value) -> Value:
        result = node.attrs["function"](_Real(self.build, address.op), _exp)
        return self._fit(node, self._value(result.op))
