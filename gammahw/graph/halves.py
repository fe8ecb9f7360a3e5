"""Keeps a processor's arithmetic within 64 bits, the widest lane that vectors have.

A wider value is only ever on its way to being rounded. So its products and sums are carried as
high · 2^SPLIT + low, and the two meet in the shift that drops the low bits anyway. What this does
not cover stays wide, which is slower and just as exact.
"""

from gammahw.graph.affine import Shape
from gammahw.graph.builder import Builder
from gammahw.graph.ops import (
    Add,
    And,
    Bit,
    Less,
    Mul,
    Op,
    Plain,
    Range,
    ShiftLeft,
    ShiftRight,
    Sub,
    Sum,
)

SPLIT = 20
"""The low half of a product of 34-bit words then has 54 bits, and 512 of those can be summed."""


class HalvingBuilder(Builder):
    """A builder that takes a wide value apart when it is shifted down or its sign is tested."""

    def __init__(self, variants: int, *, general: bool) -> None:
        super().__init__(variants, fixed=True, general=general)
        self._halved: dict[Op, tuple[Op, Op]] = {}

    def op(
        self, kind: type[Plain], *args: Op, shape: Shape | None = None, within: Range | None = None
    ) -> Op:
        if kind is Bit:
            return self.by(And, self.op(ShiftRight, *args), 1)
        whole = super().op(kind, *args, shape=shape, within=within)
        if kind is ShiftRight and args[0].bits > 64 and args[1].low >= SPLIT:
            rest = self.by(Sub, args[1], SPLIT)
            return super().op(kind, self._top(args[0]), rest, within=whole.within)
        if kind is Less and args[0].bits > 64 and args[1].low == args[1].high == 0:
            return super().op(kind, self._top(args[0]), args[1])
        return whole

    def _top(self, value: Op) -> Op:
        """`value` >> SPLIT."""
        high, low = self._halves(value)
        return super().op(Add, high, super().op(ShiftRight, low, self.const(SPLIT)))

    def _halves(self, value: Op) -> tuple[Op, Op]:
        if value not in self._halved:
            self._halved[value] = self._split(value)
        return self._halved[value]

    def _split(self, value: Op) -> tuple[Op, Op]:
        plain = super().op
        if value.bits <= 64 or not isinstance(value, Add | Sub | Sum | Mul | ShiftLeft):
            return plain(ShiftRight, value, self.const(SPLIT)), self.by(
                And, value, (1 << SPLIT) - 1
            )
        if isinstance(value, Mul | ShiftLeft):
            sides = [(half, value.args[1]) for half in self._halves(value.args[0])]
        else:
            sides = list(zip(*map(self._halves, value.args), strict=True))
        high, low = (plain(type(value), *args, shape=value.shape) for args in sides)
        return high, low
