"""The expressions of a folded module, in which roundings and saturations test bits directly.

Synthesis builds a carry chain for each comparison and each bias, and these would be most of the
logic that is left once the multipliers are shared.
"""

from gammahw.codegen.constants import Constants
from gammahw.codegen.expressions import Expressions, Text
from gammahw.codegen.indexing import Where
from gammahw.codegen.netlist import saturates_to_word
from gammahw.graph import ops
from gammahw.graph.formats import Rounding
from gammahw.graph.ops import Op


class Signal(ops.Input):
    """A named wire or register, as a leaf of an expression."""

    @classmethod
    def like(cls, op: Op, name: str) -> "Signal":
        return cls((), (), op.within, name=name, offsets=op.lows * 0, signal=None)


class Arithmetic(Expressions):
    """Scalar expressions over `Signal`s."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants, frozenset(), frozenset())
        self._cut_short: dict[str, None] = {}
        self._whole: set[str] = set()

    @property
    def partly_used(self) -> list[str]:
        """The signals whose high bits nothing reads, as after a wrap."""
        return [name for name in self._cut_short if name not in self._whole]

    def operand(self, op: Op, bits: int) -> str:
        """A value in that many bits, cast so that no unsigned neighbour changes how it shifts."""
        text = self._cut(op, bits, ())
        return f"{bits}'({text.code})" if text.operator else text.code

    def _cut(self, op: Op, bits: int, where: Where, own: bool = False) -> Text:
        if isinstance(op, Signal) and bits < op.width:
            self._cut_short[op.name] = None
        elif isinstance(op, Signal):
            self._whole.add(op.name)
        return super()._cut(op, bits, where, own)

    def _saturated(self, op: ops.Fit, where: Where) -> str:
        value = op.args[0]
        if not (saturates_to_word(op) and value.signed and value.width > op.width):
            return super()._saturated(op, where)
        name, top, kept = self.cut(value, value.width, ()), value.width - 1, op.width - 1
        low, high = (self.constants.limit(op, "MIN"), self.constants.limit(op, "MAX"))
        fits = f"{name}[{top}:{kept}] == {{{top - kept + 1}{{{name}[{top}]}}}}"
        if top == kept + 1:
            fits = f"{name}[{top}] == {name}[{kept}]"
        limits = f"{self.cut(low, op.width, ())} : {self.cut(high, op.width, ())}"
        return f"{fits} ? {name}[{kept}:0] : {name}[{top}] ? {limits}"


def _any(name: str, bits: int) -> str:
    """Whether any of a signal's low bits is set."""
    return f"|{name}[{bits - 1}:0]" if bits > 1 else f"{name}[0]"


def carry(value: Op, mode: Rounding, dropped: int) -> str:
    """Whether a signal that loses its `dropped` low bits is rounded up."""
    name = value.name
    half, some = f"{name}[{dropped - 1}]", _any(name, dropped)
    negative = f"{name}[{value.width - 1}]" if value.signed else "1'b0"
    past_half = f" || {_any(name, dropped - 1)}" if dropped > 1 else ""
    return {
        "ceil": some,
        "toward-zero": f"{negative} && {some}",
        "half-up": half,
        "half-away": f"{half} && (!{negative}{past_half})",
        "half-even": f"{half} && ({name}[{dropped}]{past_half})",
    }[mode]
