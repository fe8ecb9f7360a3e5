"""Makes primitive operations, works out their integer ranges, and drops those that do nothing."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gammahw.graph.nodes import Shape
from gammahw.graph.program import Each, Op

Range = tuple[Each, Each]
bit_length = np.frompyfunc(int.bit_length, 1, 1)


def _corners(function: Callable[[Each, Each], Each]) -> Callable[[Op, Op], Range]:
    """The range of a function that is monotonic in each argument."""

    def bounds(a: Op, b: Op) -> Range:
        corners = [function(x, y) for x in (a.lows, a.highs) for y in (b.lows, b.highs)]
        return np.min(corners, axis=0), np.max(corners, axis=0)

    return bounds


def _union(*ops: Op) -> Range:
    return np.min([op.lows for op in ops], axis=0), np.max([op.highs for op in ops], axis=0)


_RANGES: dict[str, Callable[..., Range]] = {
    "add": lambda a, b: (a.lows + b.lows, a.highs + b.highs),
    "sub": lambda a, b: (a.lows - b.highs, a.highs - b.lows),
    "mul": _corners(operator.mul),
    "shl": _corners(operator.lshift),
    "shr": _corners(operator.rshift),
    "min": _corners(np.minimum),
    "max": _corners(np.maximum),
    # The mask of `and` and both sides of `xor` are never negative.
    "and": lambda a, mask: (mask.lows * 0, mask.highs),
    "xor": lambda a, b: (a.lows * 0, (1 << bit_length(np.maximum(a.highs, b.highs))) - 1),
    "less": lambda a, b: (a.lows * 0, a.lows * 0 + 1),
    "select": lambda condition, a, b: _union(a, b),
    "gather": _union,
    "sum": lambda a: (a.lows * a.shape[-1], a.highs * a.shape[-1]),
    "bit_length": lambda a: (bit_length(a.lows), bit_length(a.highs)),
}


class Builder:
    """Operations for several variants at once. In floating point every range is left at 0."""

    def __init__(self, variants: int, *, fixed: bool) -> None:
        self.variants = variants
        self.fixed = fixed
        self.ops: list[Op] = []
        self.zeros = self.each(0)

    def each(self, values: Any) -> Each:
        """One number, or one for each variant."""
        array = np.empty(self.variants, dtype=object)
        array[:] = values.tolist() if isinstance(values, np.ndarray) else values
        return array

    def op(
        self,
        kind: str,
        *args: Op,
        shape: Shape | None = None,
        within: Range | None = None,
        **attrs: Any,
    ) -> Op:
        """`within` states a range that the arguments' own do not show."""
        if shape is None:
            shape = max((arg.shape for arg in args), key=len)
        if self.fixed and (same := self._identity(kind, args)) and same.shape == shape:
            return same
        if not self.fixed:
            within = self.zeros, self.zeros
        lows, highs = within or _RANGES[kind](*args)
        self.ops.append(Op(kind, args, shape, lows, highs, attrs))
        return self.ops[-1]

    def const(self, values: Any, *, literal: bool = False) -> Op:
        """A scalar: one number, or one for each variant. A `literal` is never a parameter."""
        literal = literal or not isinstance(values, np.ndarray | list)
        return self.array(self.each(values)[:, None], (), literal=literal)

    def array(self, rows: Sequence[Any] | Each, shape: Shape, *, literal: bool = False) -> Op:
        """A constant with a row of flat elements for each variant."""
        values = np.array(rows, dtype=object).reshape(self.variants, -1)
        within = values.min(axis=1), values.max(axis=1)
        return self.op("const", shape=shape, within=within, values=values, literal=literal)

    def by(self, kind: str, value: Op, amount: Any) -> Op:
        """An operation whose second argument is a constant."""
        return self.op(kind, value, self.const(amount))

    def needed(self, roots: Iterable[Op]) -> list[Op]:
        """The operations that `roots` depend on, in order."""
        live = set(roots)
        for op in reversed(self.ops):
            if op in live:
                live.update(op.args)
        return [op for op in self.ops if op in live]

    @staticmethod
    def _identity(kind: str, args: tuple[Op, ...]) -> Op | None:
        if kind in ("add", "sub", "shl", "shr") and _is_zero(args[1]):
            return args[0]
        if kind == "add" and _is_zero(args[0]):
            return args[1]
        if kind in ("shl", "shr") and _is_zero(args[0]):
            return args[0]
        return None


def _is_zero(op: Op) -> bool:
    return op.kind == "const" and op.low == op.high == 0
