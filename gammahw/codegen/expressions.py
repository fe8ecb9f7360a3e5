"""SystemVerilog expressions whose value does not depend on where they stand.

The language widens operands to their context, and makes a whole expression unsigned if one operand
is. So every operand here is brought to one width and one signedness, both of which hold the result.
"""

from typing import NamedTuple

from gammahw.codegen.constants import Constants, literal
from gammahw.codegen.indexing import Affine, Where
from gammahw.codegen.layout import Layout
from gammahw.codegen.nets import Net, is_literal

_OPERATORS = {"add": "+", "sub": "-", "and": "&", "xor": "^", "mul": "*"}
_CLOSED = {"less", "bit", "bit_length", "wrap", "view", "const", "input", "register"}
"""Kinds whose text has a type of its own, like a name's."""


class Text(NamedTuple):
    """`operator` is the outermost one, or empty if the text needs no brackets."""

    code: str
    operator: str = ""

    def within(self, *harmless: str) -> str:
        return f"({self.code})" if self.operator not in ("", *harmless) else self.code


class Expressions:
    def __init__(self, layout: Layout, constants: Constants) -> None:
        self.layout = layout
        self.constants = constants

    def element(self, net: Net, rule: Affine, where: Where) -> str:
        """A named net, or one element of it. An array of one is a scalar: Icarus 11 needs that."""
        if net.kind == "const":
            self.constants.declare(net)
        if (net.size == 1 and not (net.shape and net.kind == "input")) or net in self.layout.local:
            return net.name
        if net.kind not in ("const", "input"):
            return f"{net.name}[{rule.text(where)}]"
        part = part_select(net.name, rule.text(where), net.bits)
        return f"$signed({part})" if net.signed else part

    def cut(self, net: Net, bits: int, where: Where, *, own: bool = False) -> str:
        """The low `bits` bits of a net, or of its `own` definition, to assign to something."""
        return self._cut(net, bits, where, own).code

    def condition(self, net: Net, where: Where) -> str:
        """One bit, as an operand."""
        return self._cut(net, 1, where).within()

    def definition(self, net: Net, where: Where) -> str:
        """The right side of a wire's statement."""
        if net.kind == "saturate":
            return self._saturated(net, where)
        if net.kind in ("wrap", "copy"):
            return self.cut(net.args[0], net.bits, where)
        if net.kind == "lookup":
            table, address_bits = self.constants.table(net)
            return f"{table}[{self._unsigned(net.args[0], address_bits, where)}]"
        if net.kind == "mul":
            return self._product(net, where)
        return self.cut(net, net.bits, where, own=True)

    def _named(self, net: Net, own: bool = False) -> bool:
        return net.kind in _CLOSED or (net in self.layout.wires and not own)

    def _operands(self, net: Net) -> tuple[Net, ...]:
        """The arguments that take the width of the result."""
        if net.kind in ("shl", "shr"):
            return net.args[:1]
        return net.args[1:] if net.kind == "select" else net.args

    def _signed(self, net: Net, own: bool = False) -> bool:
        if net.signed or self._named(net, own):
            return net.signed
        return any(map(self._signed, self._operands(net)))

    def _need(self, net: Net, signed: bool, own: bool = False) -> int:
        """The width at which a net's outermost operator loses nothing."""
        involved = (net,) if self._named(net, own) else (net, *self._operands(net))
        return max(each.bits + (signed and not each.signed) for each in involved)

    def _cut(self, net: Net, bits: int, where: Where, own: bool = False) -> Text:
        if is_literal(net.args[0] if net.kind == "view" else net):
            return Text(literal(net.low, bits, net.signed))
        if self._named(net, own):
            text, width = self._closed(net, where, own), net.bits
        else:
            signed = self._signed(net, own)
            width = max(bits, self._need(net, signed, own))
            text = self._operation(net, width, signed, where)
        return text if width == bits else Text(f"{bits}'({text.code})")

    def _at(self, net: Net, width: int, signed: bool, where: Where) -> Text:
        """A net's exact value, as an expression of that width and signedness."""
        if is_literal(net.args[0] if net.kind == "view" else net):
            return Text(literal(net.low, width, signed), "neg" * (net.low < 0))
        if self._named(net):
            text = self._cut(net, width, where)
            return Text(f"$signed({text.code})") if signed and not net.signed else text
        need = self._need(net, signed)
        text = self._operation(net, max(width, need), signed, where)
        return text if need <= width else Text(f"{width}'({text.code})")

    def _closed(self, net: Net, where: Where, own: bool) -> Text:
        if net.kind == "view":
            return Text(self.element(net.args[0], net.attrs["rule"], where))
        if not net.args or (net in self.layout.wires and not own):
            return Text(self.element(net, Affine.flat(net.shape), where))
        if net.kind == "less":
            return self._compared(net.args[0], net.args[1], where)
        value = net.args[0]
        if net.kind == "bit":
            return self._bit(value, net.attrs["place"], where)
        if net.kind == "bit_length":
            function = self.constants.bit_length(value.bits, net.bits)
            return Text(f"{function}({self._unsigned(value, value.bits, where)})")
        return self._cut(value, net.bits, where)

    def _unsigned(self, net: Net, bits: int, where: Where) -> str:
        text = self._cut(net, bits, where)
        return f"$unsigned({text.code})" if self._signed(net) else text.code

    def _bit(self, value: Net, place: int, where: Where) -> Text:
        source = value.args[0] if value.kind == "view" else value
        selectable = source.kind != "const" and not (source.kind == "input" and source.shape)
        text = self._cut(value, value.bits, where).code
        if place >= value.bits and not value.signed:
            return Text("1'b0")
        place = min(place, value.bits - 1)
        if selectable and value.bits > 1:
            return Text(f"{text}[{place}]")
        return Text(f"1'($unsigned({text}) >> {place})")

    def _compared(self, a: Net, b: Net, where: Where) -> Text:
        signed = self._signed(a) or self._signed(b)
        width = max(self._need(a, signed), self._need(b, signed))
        left, right = (
            "0"
            if is_literal(net, 0) and signed
            else self._at(net, width, signed, where).within("neg")
            for net in (a, b)
        )
        return Text(f"{right} > {left}" if a.kind == "const" else f"{left} < {right}", "<")

    def _operation(self, net: Net, width: int, signed: bool, where: Where) -> Text:
        parts = [self._at(arg, width, signed, where) for arg in self._operands(net)]
        if net.kind == "neg":
            # Yosys would take the sign for part of a cast's size.
            bare = parts[0].within()
            return Text(f"-({bare})" if bare[0].isdigit() else f"-{bare}", "neg")
        if net.kind == "select":
            condition = self._cut(net.args[0], 1, where).within("<")
            return Text(
                f"{condition} ? {parts[0].within('neg')} : {parts[1].within('?', 'neg')}", "?"
            )
        if net.kind in ("shl", "shr"):
            amount = net.args[1]
            places = amount.low if is_literal(amount) else self._cut(amount, amount.bits, where)
            operator = ("<" if net.kind == "shl" else ">") * (2 + signed)
            shown = places if isinstance(places, int) else places.within()
            return Text(f"{parts[0].within()} {operator} {shown}", operator)
        operator = _OPERATORS[net.kind]
        left = parts[0].within(*(("+", "-") if operator in "+-" else (operator,)))
        return Text(f"{left} {operator} {parts[1].within()}", operator)

    def _product(self, net: Net, where: Where) -> str:
        """Operands keep their own widths, so that synthesis sees the multiplier's true size."""
        signed = any(arg.signed for arg in net.args)
        if self._need(net, signed, own=True) > net.bits:
            return self.cut(net, net.bits, where, own=True)
        factors = []
        for arg in net.args:
            if is_literal(arg):
                factors.append(self._at(arg, net.bits, signed, where).within())
            else:
                text = self.cut(arg, arg.bits, where)
                factors.append(f"$signed({{1'b0, {text}}})" if signed and not arg.signed else text)
        return " * ".join(factors)

    def _saturated(self, net: Net, where: Where) -> str:
        """Only a limit that the value can pass is tested."""
        value, (low, high) = net.args[0], net.attrs["limits"]
        choices = []
        if value.high > high:
            limit = self.constants.limit(net, "MAX")
            choices.append((self._compared(limit, value, where), limit))
        if value.low < low:
            limit = self.constants.limit(net, "MIN")
            choices.append((self._compared(value, limit, where), limit))
        tests = [f"{test.code} ? {self.cut(end, net.bits, where)} : " for test, end in choices]
        return "".join(tests) + self.cut(value, net.bits, where)


def part_select(name: str, index: str, bits: int) -> str:
    """Element `index` of a flat vector."""
    if index.isdigit():
        return f"{name}[{int(index) * bits} +: {bits}]"
    return f"{name}[{index if index.isalpha() else f'({index})'}*{bits} +: {bits}]"
