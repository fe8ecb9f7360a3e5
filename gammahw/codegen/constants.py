"""The localparams, tables and functions of a module, each declared when it is first used."""

from collections.abc import Sequence

from gammahw.codegen.layout import Names
from gammahw.codegen.nets import Net, constant
from gammahw.codegen.ports import spell

_PER_LINE = 8


def literal(value: int, bits: int, signed: bool) -> str:
    """The low `bits` bits of a value."""
    if bits == 1:
        return f"1'b{value & 1}"
    least = -(1 << bits - 1) * signed
    value = (value - least) % (1 << bits) + least
    return f"{'-' * (value < 0)}{bits}'{'s' * signed}d{abs(value)}"


def typed(bits: int, signed: bool) -> str:
    """What follows `logic` or `wire` in a declaration."""
    return f"{' signed' * signed} [{bits - 1}:0]" if bits > 1 else ""


def described(net: Net) -> str:
    """A net's format and what is done to it, as a comment."""
    form = "" if net.fraction is None else spell(net.bits, net.fraction, net.signed)
    words = ", ".join(filter(None, (form, net.note)))
    return f"  // {words}" if words else ""


def _rows(items: Sequence[str], separator: str, count: int = _PER_LINE) -> list[str]:
    return [separator.join(items[at : at + count]) for at in range(0, len(items), count)]


class Constants:
    """`lines` go ahead of the module's logic, and `tables` too."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.lines: list[str] = []
        self.tables: list[str] = []
        self._declared: set[Net] = set()
        self._known: dict[object, Net] = {}
        self._named: dict[object, str] = {}

    def declare(self, net: Net) -> None:
        if net in self._declared:
            return
        self._declared.add(net)
        items = [literal(code, net.bits, net.signed) for code in net.attrs["codes"]]
        if net.size == 1:
            if net.fraction is not None:
                net.note = f"{net.attrs['codes'][0] * 2.0**-net.fraction:.8g}"
            kind = typed(net.bits, net.signed)
            self.lines.append(f"localparam logic{kind} {net.name} = {items[0]};{described(net)}")
            return
        net.note = f"{' x '.join(map(str, net.shape))} of them, the last first"
        head = f"localparam logic [{net.size}*{net.bits}-1:0] {net.name} = {{{described(net)}"
        rows = ",\n".join(f"  {row}" for row in _rows(items[::-1], ", "))
        self.lines += [head, *rows.split("\n"), "};"]

    def named(self, name: str, net: Net, fraction: int | None) -> Net:
        """A constant under a name of its own. The same values and name give the same one."""
        key = name, tuple(net.attrs["codes"])
        if key not in self._known:
            net.name, net.fraction = self.names.fresh(name.upper()), fraction
            self._known[key] = net
        return self._known[key]

    def limit(self, net: Net, end: str) -> Net:
        """The `MIN` or `MAX` of a saturation, in a word that holds both."""
        limits = net.attrs["limits"]
        bound = constant(limits[end == "MAX"])
        bound.low, bound.high = limits
        return self.named(f"{net.attrs['signal']}_{end}", bound, net.fraction)

    def table(self, net: Net) -> tuple[str, int]:
        """The ROM of a lookup, and the width of its address."""
        entries = net.attrs["entries"]
        key = entries.tobytes()
        if key not in self._named:
            name = self._named[key] = self.names.fresh(f"{net.name}_table")
            kind = typed(net.bits, net.signed)
            words = [
                f"{name}[{at}] = {literal(code, net.bits, net.signed)};"
                for at, code in enumerate(entries.tolist())
            ]
            self.tables += ["", f"logic{kind} {name} [{len(words)}];{described(net)}"]
            self.tables += ["initial begin", *(f"  {row}" for row in _rows(words, " ", 2)), "end"]
        return self._named[key], (len(entries) - 1).bit_length()

    def bit_length(self, bits: int, result: int) -> str:
        """A function that gives the place of the highest set bit, from 1."""
        if (bits, result) not in self._named:
            name = self._named[bits, result] = self.names.fresh("bit_length")
            self.tables += [
                "",
                f"function automatic logic [{result - 1}:0] {name}"
                f"(input logic [{bits - 1}:0] value);",
                f"  {name} = '0;",
                f"  for (int i = 0; i < {bits}; i++) if (value[i]) {name} = {result}'(i + 1);",
                "endfunction",
            ]
        return self._named[bits, result]
