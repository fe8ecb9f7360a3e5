"""Makes primitive operations, each with the range of its result."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from gammahw.graph import ops
from gammahw.graph.affine import Affine, Shape
from gammahw.graph.ops import Const, Each, Op, Plain, Range

_O = TypeVar("_O", bound=Op)


class Builder:
    """A list of operations for several variants at once. In floating point every range is 0.

    Aligning and rounding ask for many shifts and sums by 0, and those are never made. But a
    `general` builder makes all that other formats would need.
    """

    def __init__(self, variants: int, *, fixed: bool, general: bool = False) -> None:
        self.variants = variants
        self.fixed = fixed
        self.general = general
        self.ops: list[Op] = []
        self.zeros = self.each(0)

    def each(self, values: Any) -> Each:
        """One number, or one for each variant."""
        array = np.empty(self.variants, dtype=object)
        array[:] = values.tolist() if isinstance(values, np.ndarray) else values
        return array

    def append(self, op: _O) -> _O:
        self.ops.append(op)
        return op

    def op(
        self, kind: type[Plain], *args: Op, shape: Shape | None = None, within: Range | None = None
    ) -> Op:
        """An operation on `args`. `within` states a range that their own do not show."""
        if shape is None:
            shape = max((arg.shape for arg in args), key=len)
        if not self.fixed:
            within = self.zeros, self.zeros
        elif (same := self._unchanged(kind, args)) and same.shape == shape:
            return same
        return self.append(kind(args, shape, within or kind.bounds(*args)))

    def by(self, kind: type[Plain], value: Op, amount: Any) -> Op:
        """An operation whose second argument is a constant."""
        return self.op(kind, value, self.const(amount))

    def const(self, values: Any) -> Const:
        """A scalar: one number, which is a literal, or one for each variant."""
        each, literal = self.each(values), not isinstance(values, np.ndarray | list)
        within = (each, each) if self.fixed else (self.zeros, self.zeros)
        return self.append(Const((), (), within, values=each[:, None], literal=literal))

    def array(
        self,
        rows: Sequence[Any] | Each,
        shape: Shape,
        *,
        literal: bool = False,
        coefficient: bool = False,
    ) -> Const:
        """A constant with a row of flat elements for each variant."""
        values = np.array(rows, dtype=object).reshape(self.variants, -1)
        within = (values.min(1), values.max(1)) if self.fixed else (self.zeros, self.zeros)
        made = Const((), shape, within, values=values, literal=literal, coefficient=coefficient)
        return self.append(made)

    def view(self, source: Op, shape: Shape, rule: Affine) -> Op:
        """Elements of `source`, read by `rule`."""
        return self.append(ops.View((source,), shape, source.within, rule=rule))

    def spread(self, value: Op, shape: Shape) -> Op:
        """A scalar, or an array of that shape, in place of a result of that shape."""
        if value.shape == shape:
            return value
        return self.view(value, shape, Affine(0, (0,) * len(shape)))

    def _unchanged(self, kind: type[Plain], args: tuple[Op, ...]) -> Op | None:
        if kind in (ops.Add, ops.Sub, ops.ShiftLeft, ops.ShiftRight) and self._is_zero(args[1]):
            return args[0]
        if kind is ops.Add and self._is_zero(args[0]):
            return args[1]
        if kind in (ops.ShiftLeft, ops.ShiftRight) and self._is_zero(args[0]):
            return args[0]
        return None

    def _is_zero(self, op: Op) -> bool:
        return isinstance(op, Const) and op.low == op.high == 0 and (op.literal or not self.general)
