"""SystemVerilog expressions whose value does not depend on where they stand.

The language widens operands to their context, and makes a whole expression unsigned if one operand
is. So every operand here is brought to one width and one signedness, both of which hold the result.
"""

from collections.abc import Set
from typing import NamedTuple

from gammahw.codegen.constants import Constants, literal
from gammahw.codegen.indexing import Where, index_text
from gammahw.codegen.netlist import is_literal, is_negation, is_wrap, viewed
from gammahw.graph import ops
from gammahw.graph.affine import Affine
from gammahw.graph.ops import Op

_OPERATORS: dict[type, str] = {ops.Add: "+", ops.Sub: "-", ops.And: "&", ops.Xor: "^", ops.Mul: "*"}
_CLOSED = (ops.Less, ops.Bit, ops.BitLength, ops.View, ops.Const, ops.Input, ops.Register)
"""Operations whose text has a type of its own, like a name's. So has a wrap's."""


class Text(NamedTuple):
    """An expression, with its outermost operator unless it never needs brackets."""

    code: str
    operator: str = ""

    def within(self, *harmless: str) -> str:
        return f"({self.code})" if self.operator not in ("", *harmless) else self.code


class Expressions:
    """The text of a module's operations, inlined unless they are `wires`.

    The `local` arrays are declared inside their loops, and so take no index.
    """

    def __init__(self, constants: Constants, wires: Set[Op], local: Set[Op]) -> None:
        self.constants, self.wires, self.local = constants, wires, local

    def element(self, op: Op, rule: Affine, where: Where) -> str:
        """A wire, or one element of it. An array of one is a scalar: Icarus 11 needs that."""
        if isinstance(op, ops.Const):
            self.constants.declare(op)
        if (op.size == 1 and not (op.shape and isinstance(op, ops.Input))) or op in self.local:
            return op.name
        if not isinstance(op, ops.Const | ops.Input):
            return f"{op.name}[{index_text(rule, where)}]"
        part = part_select(op.name, index_text(rule, where), op.width)
        return f"$signed({part})" if op.signed else part

    def cut(self, op: Op, bits: int, where: Where, *, own: bool = False) -> str:
        """The low `bits` bits of an operation, or of its `own` definition, as a right side."""
        return self._cut(op, bits, where, own).code

    def condition(self, op: Op, where: Where) -> str:
        """One bit, as an operand."""
        return self._cut(op, 1, where).within()

    def definition(self, op: Op, where: Where) -> str:
        """The right side of a wire's statement."""
        if is_wrap(op) or isinstance(op, ops.Copy):
            return self.cut(op.args[0], op.width, where)
        if isinstance(op, ops.Scan):
            return self.cut(op.args[1], op.width, where)
        if isinstance(op, ops.Fit):
            return self._saturated(op, where)
        if isinstance(op, ops.Lookup):
            table, address_bits = self.constants.table(op)
            return f"{table}[{self._unsigned(op.args[0], address_bits, where)}]"
        if isinstance(op, ops.Mul):
            return self._product(op, where)
        return self.cut(op, op.width, where, own=True)

    def _named(self, op: Op, own: bool = False) -> bool:
        return isinstance(op, _CLOSED) or is_wrap(op) or (op in self.wires and not own)

    def _operands(self, op: Op) -> tuple[Op, ...]:
        """The arguments that take the width of the result."""
        if isinstance(op, ops.ShiftLeft | ops.ShiftRight):
            return op.args[:1]
        return op.args[1:] if isinstance(op, ops.Select) or is_negation(op) else op.args

    def _signed(self, op: Op, own: bool = False) -> bool:
        if op.signed or self._named(op, own):
            return op.signed
        return any(map(self._signed, self._operands(op)))

    def _need(self, op: Op, signed: bool, own: bool = False) -> int:
        """The width at which an operation's outermost operator loses nothing."""
        involved = (op,) if self._named(op, own) else (op, *self._operands(op))
        return max(each.width + (signed and not each.signed) for each in involved)

    def _cut(self, op: Op, bits: int, where: Where, own: bool = False) -> Text:
        if is_literal(viewed(op)):
            return Text(literal(op.low, bits, op.signed))
        if self._named(op, own):
            text, width = self._closed(op, where, own), op.width
        else:
            signed = self._signed(op, own)
            width = max(bits, self._need(op, signed, own))
            text = self._operation(op, width, signed, where)
        return text if width == bits else Text(f"{bits}'({text.code})")

    def _at(self, op: Op, width: int, signed: bool, where: Where) -> Text:
        """An operation's exact value, as an expression of that width and signedness."""
        if is_literal(viewed(op)):
            return Text(literal(op.low, width, signed), "neg" if op.low < 0 else "")
        if self._named(op):
            text = self._cut(op, width, where)
            return Text(f"$signed({text.code})") if signed and not op.signed else text
        need = self._need(op, signed)
        text = self._operation(op, max(width, need), signed, where)
        return text if need <= width else Text(f"{width}'({text.code})")

    def _closed(self, op: Op, where: Where, own: bool) -> Text:
        if isinstance(op, ops.View):
            return Text(self.element(op.args[0], op.rule, where))
        if not op.args or (op in self.wires and not own):
            return Text(self.element(op, Affine.flat(op.shape), where))
        if isinstance(op, ops.Less):
            return self._compared(op.args[0], op.args[1], where)
        value = op.args[0]
        if isinstance(op, ops.Bit):
            return self._bit(value, op.args[1].low, where)
        if isinstance(op, ops.BitLength):
            function = self.constants.bit_length(value.width, op.width)
            return Text(f"{function}({self._unsigned(value, value.width, where)})")
        return self._cut(value, op.width, where)

    def _unsigned(self, op: Op, bits: int, where: Where) -> str:
        text = self._cut(op, bits, where)
        return f"$unsigned({text.code})" if self._signed(op) else text.code

    def _bit(self, value: Op, place: int, where: Where) -> Text:
        source = viewed(value)
        flat = isinstance(source, ops.Const) or (isinstance(source, ops.Input) and source.shape)
        text = self._cut(value, value.width, where).code
        if place >= value.width and not value.signed:
            return Text("1'b0")
        place = min(place, value.width - 1)
        if not flat and value.width > 1:
            return Text(f"{text}[{place}]")
        return Text(f"1'($unsigned({text}) >> {place})")

    def _compared(self, a: Op, b: Op, where: Where) -> Text:
        signed = self._signed(a) or self._signed(b)
        width = max(self._need(a, signed), self._need(b, signed))
        left, right = (
            "0"
            if is_literal(op, 0) and signed
            else self._at(op, width, signed, where).within("neg")
            for op in (a, b)
        )
        return Text(f"{right} > {left}" if isinstance(a, ops.Const) else f"{left} < {right}", "<")

    def _operation(self, op: Op, width: int, signed: bool, where: Where) -> Text:
        parts = [self._at(arg, width, signed, where) for arg in self._operands(op)]
        if is_negation(op):
            # Yosys would take the sign for part of a cast's size.
            bare = parts[0].within()
            return Text(f"-({bare})" if bare[0].isdigit() else f"-{bare}", "neg")
        if isinstance(op, ops.Select):
            condition = self._cut(op.args[0], 1, where).within("<")
            return Text(
                f"{condition} ? {parts[0].within('neg')} : {parts[1].within('?', 'neg')}", "?"
            )
        if isinstance(op, ops.ShiftLeft | ops.ShiftRight):
            amount = op.args[1]
            places = amount.low if is_literal(amount) else self._cut(amount, amount.width, where)
            logical, arithmetic = ("<<", "<<<") if isinstance(op, ops.ShiftLeft) else (">>", ">>>")
            operator = arithmetic if signed else logical
            shown = places if isinstance(places, int) else places.within()
            return Text(f"{parts[0].within()} {operator} {shown}", operator)
        operator = _OPERATORS[type(op)]
        left = parts[0].within(*(("+", "-") if operator in "+-" else (operator,)))
        return Text(f"{left} {operator} {parts[1].within()}", operator)

    def _product(self, op: Op, where: Where) -> str:
        """Operands keep their own widths, so that synthesis sees the multiplier's true size."""
        signed = any(arg.signed for arg in op.args)
        if self._need(op, signed, own=True) > op.width:
            return self.cut(op, op.width, where, own=True)
        factors = []
        for arg in op.args:
            if is_literal(viewed(arg)):  # at its own width, -2'sd2 would be widened to +2
                factors.append(self._at(arg, op.width, signed, where).within())
            else:
                text = self.cut(arg, arg.width, where)
                factors.append(f"$signed({{1'b0, {text}}})" if signed and not arg.signed else text)
        return " * ".join(factors)

    def _saturated(self, op: ops.Fit, where: Where) -> str:
        """Only a limit that the value can pass is tested."""
        value, low, high = op.args
        choices = []
        if value.high > high.high:
            limit = self.constants.limit(op, "MAX")
            choices.append((self._compared(limit, value, where), limit))
        if value.low < low.low:
            limit = self.constants.limit(op, "MIN")
            choices.append((self._compared(value, limit, where), limit))
        tests = [f"{test.code} ? {self.cut(end, op.width, where)} : " for test, end in choices]
        return "".join(tests) + self.cut(value, op.width, where)


def part_select(name: str, index: str, bits: int) -> str:
    """Element `index` of a flat vector."""
    if index.isdigit():
        return f"{name}[{int(index) * bits} +: {bits}]"
    return f"{name}[{index if index.isalpha() else f'({index})'}*{bits} +: {bits}]"
