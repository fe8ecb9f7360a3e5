"""Lowers graphs to floating-point primitives: the same recursion with the casts left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gammahw.graph import nodes, ops
from gammahw.graph.builder import Builder
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node
from gammahw.graph.ops import Each, Op, Plain, Range
from gammahw.graph.program import Program, Value
from gammahw.graph.walk import Walk

ROUNDER = 1.5 * 2.0**52
"""Adding and subtracting this rounds a double below 2^51 to an integer, ties to even."""


def lower_float(*graphs: Graph) -> Program:
    """One program for graphs of one `structure`; what differs between them is in its constants."""
    return _FloatWalk(graphs, Builder(len(graphs), fixed=False)).program()


@dataclass(frozen=True)
class _Real:
    """An operation with ordinary operators, in which a table's function can be written."""

    build: Builder
    op: Op

    def apply(self, kind: type[Plain], other: "_Real | float", *, swap: bool = False) -> "_Real":
        args = self.op, other.op if isinstance(other, _Real) else self.build.const(other)
        return _Real(self.build, self.build.op(kind, *(args[::-1] if swap else args)))

    def __add__(self, other: "_Real | float") -> "_Real":
        return self.apply(ops.Add, other)

    def __sub__(self, other: "_Real | float") -> "_Real":
        return self.apply(ops.Sub, other)

    def __rsub__(self, other: float) -> "_Real":
        return self.apply(ops.Sub, other, swap=True)

    def __mul__(self, other: "_Real | float") -> "_Real":
        return self.apply(ops.Mul, other)

    def __truediv__(self, other: "_Real | float") -> "_Real":
        return self.apply(ops.Div, other)

    def __rtruediv__(self, other: float) -> "_Real":
        return self.apply(ops.Div, other, swap=True)

    __radd__ = __add__
    __rmul__ = __mul__

    def nearest(self) -> "_Real":
        return self + ROUNDER - ROUNDER


def _exp(x: _Real) -> _Real:
    """exp(x) = 2^k · exp(r) with |r| ≤ ln(2)/2, where 14 terms of the series leave under 1e-17.

    It is inline because a call to the C library would take the lanes one at a time. ln(2) is
    split so that k times its first part is exact, and the series is summed in pairs for latency.
    """
    x = x.apply(ops.Max, -700.0).apply(ops.Min, 700.0)
    k = (x * math.log2(math.e)).nearest()
    power = x - k * 0.693359375 + k * 2.1219444005469058e-4
    terms = [power * (1 / math.factorial(n + 1)) + 1 / math.factorial(n) for n in range(0, 14, 2)]
    while len(terms) > 1:
        power = power * power
        pairs = [low + high * power for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
    return terms[0] * _Real(x.build, x.build.op(ops.Pow2, k.op))


class _FloatWalk(Walk):
    def aligned(self, *values: Value) -> Sequence[Value]:
        return values

    def stored(self, node: Node, holder: Value, value: Value) -> Op:
        return value.op

    def fractions(self, node: Node) -> Each:
        return self.build.zeros

    def limits(self, node: Node) -> Range:
        return self.build.zeros, self.build.zeros

    def _value(self, op: Op) -> Value:
        return Value(op, self.build.zeros)

    def constant(self, node: nodes.Constant) -> Value:
        rows = [node.numbers] * len(self.graphs)
        return self._value(self.build.array(rows, node.shape, literal=True))

    def coefficients(self, node: nodes.Coefficients) -> Value:
        rows = self.loaded(node).tolist()
        return self._value(self.build.array(rows, node.shape, coefficient=True))

    def shift(self, node: nodes.Shift, value: Value) -> Value:
        factors = [2.0**twin.places for twin in self.twins(node)]
        return self._value(self.build.by(ops.Mul, value.op, factors))

    def scale(self, node: nodes.Scale, value: Value, exponent: Value) -> Value:
        return self._value(self.build.op(ops.Mul, value.op, self.build.op(ops.Pow2, exponent.op)))

    def exponent(self, node: nodes.Exponent, value: Value) -> Value:
        floor = [2.0**twin.lowest for twin in self.twins(node)]
        found = _Real(self.build, self.build.op(ops.Log2, self.build.by(ops.Max, value.op, floor)))
        return self._value(((found * 0.5 - 0.25).nearest() if node.root else found).op)

    def round(self, node: nodes.Round, value: Value) -> Value:
        return value

    def fit(self, node: Node, value: Value) -> Value:
        peak = ops.Peak((value.op,), node.shape, value.op.within, signal=str(node.signal))
        return self._value(self.build.append(peak))

    def clamp(self, node: nodes.Clamp, value: Value) -> Value:
        lows, highs = map(list, zip(*(twin.bounds for twin in self.twins(node)), strict=True))
        held = self.build.by(ops.Min, self.build.by(ops.Max, value.op, lows), highs)
        return self.fit(node, self._value(held))

    def project(self, node: nodes.Project, matrix: Value, vector: Value) -> Value:
        values, name = self.graphs[0].loaded(node.matrix, fixed=False), node.matrix.name
        op = ops.Project(
            (vector.op,),
            node.shape,
            vector.op.within,
            matrix=values,
            matrix_name=name,
            matrix_fractions=matrix.fractions,
        )
        return self._value(self.build.append(op))

    def table(self, node: nodes.Table, address: Value) -> Value:
        result = node.function(_Real(self.build, address.op), _exp)
        return self.fit(node, self._value(result.op))
