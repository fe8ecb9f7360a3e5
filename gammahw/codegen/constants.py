"""The localparams, tables and functions of a module, each declared when it is first used."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gammahw.codegen.layout import Names
from gammahw.codegen.netlist import fraction
from gammahw.graph import ops
from gammahw.graph.affine import Shape
from gammahw.graph.formats import spell
from gammahw.graph.ops import Const, Op, Range

_PER_LINE = 8


def literal(value: int, bits: int, signed: bool) -> str:
    """The low `bits` bits of a value."""
    if bits == 1:
        return f"1'b{value & 1}"
    least = -(1 << bits - 1) if signed else 0
    value = (value - least) % (1 << bits) + least
    return f"{'-' if value < 0 else ''}{bits}'{'sd' if signed else 'd'}{abs(value)}"


def typed(bits: int, signed: bool) -> str:
    """What follows `logic` or `wire` in a declaration."""
    return f"{' signed' if signed else ''} [{bits - 1}:0]" if bits > 1 else ""


def described(op: Op, note: str = "") -> str:
    """An operation's format and what is done to it, as a comment."""
    places = fraction(op)
    form = "" if places is None else spell(op.width, places, op.signed)
    words = ", ".join(filter(None, (form, note)))
    return f"  // {words}" if words else ""


def in_rows(items: Sequence[str], separator: str, count: int) -> list[str]:
    """The items joined, `count` to a row."""
    return [separator.join(items[at : at + count]) for at in range(0, len(items), count)]


class Constants:
    """The declarations that go ahead of a module's logic: `lines`, then `tables`."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.lines: list[str] = []
        self.tables: list[str] = []
        self._declared: set[Op] = set()
        self._known: dict[object, Const] = {}
        self._named: dict[object, str] = {}

    def declare(self, op: Const) -> None:
        if op in self._declared:
            return
        self._declared.add(op)
        items = [literal(code, op.width, op.signed) for code in op.values[0]]
        if op.size == 1:
            places, kind = fraction(op), typed(op.width, op.signed)
            note = "" if places is None else f"{math.ldexp(op.values[0, 0], -places):.8g}"
            self.lines.append(
                f"localparam logic{kind} {op.name} = {items[0]};{described(op, note)}"
            )
            return
        note = f"{' x '.join(map(str, op.shape))} of them, the last first"
        head = f"localparam logic [{op.size}*{op.width}-1:0] {op.name} = {{{described(op, note)}"
        rows = ",\n".join(f"  {row}" for row in in_rows(items[::-1], ", ", _PER_LINE))
        self.lines += [head, *rows.split("\n"), "};"]

    def initial(self, register: ops.Register) -> Const:
        """What a register is reset to."""
        name, codes = f"{register.name}_init", register.initial_codes
        return self._named_constant(name, codes, register.shape, register.within, register)

    def limit(self, fit: ops.Fit, end: Literal["MIN", "MAX"]) -> Const:
        """One limit of a saturation, in a word that holds both."""
        _, low, high = fit.args
        code = high.low if end == "MAX" else low.low
        return self._named_constant(f"{fit.signal}_{end}", [code], (), (low.lows, high.highs), fit)

    def _named_constant(
        self, name: str, codes: list[int], shape: Shape, within: Range, like: Op
    ) -> Const:
        """A constant on the grid of `like`. The same name and codes give the same one."""
        key = name, tuple(codes)
        if key not in self._known:
            name, values = self.names.fresh(name.upper()), np.array([codes], dtype=object)
            self._known[key] = Const(
                (), shape, within, name=name, fractions=like.fractions, values=values
            )
        return self._known[key]

    def table(self, op: ops.Lookup) -> tuple[str, int]:
        """The ROM of a lookup, and the width of its address."""
        entries = op.entries
        key = tuple(entries.tolist()), op.width, op.signed
        if key not in self._named:
            name = self._named[key] = self.names.fresh(f"{op.name}_table")
            kind = typed(op.width, op.signed)
            words = [
                f"{name}[{at}] = {literal(code, op.width, op.signed)};"
                for at, code in enumerate(entries.tolist())
            ]
            self.tables += ["", f"logic{kind} {name} [{len(words)}];{described(op)}"]
            self.tables += ["initial begin", *(f"  {row}" for row in in_rows(words, " ", 2)), "end"]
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
